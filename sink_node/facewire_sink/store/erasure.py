"""Removes a person from the event log, and stores the progress of erasures."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, case, false, func, select, update

from facewire_sink.store import bulk, rule_matches, search_index, thumbnails
from facewire_sink.store.events import PENDING_STRANGER_ID, Outcome, change
from facewire_sink.store.schema import events, features, photos
from facewire_sink.store.settings import SettingKey

ERASURE_COUNT = SettingKey("erasures", 0)
"""Sent to nodes in their plan. A node deletes its classifier when this changes."""
UNFINISHED_ERASURE = SettingKey[int | None]("unfinished_erasure", None)
"""The count of the last erasure, until its purge is done. Any sink can then finish it."""
ERASED_PHOTO_OWNERS = SettingKey[dict[str, int]]("erased_photos", {})
"""Person id by photo id, for erased photos that a fitted codec may still reflect."""
LAST_ERASED_AT_MS = SettingKey("last_erased_at", 0)
"""When a person was last erased. It does not say who."""

RESEMBLANCE_THRESHOLD_FRACTION = 0.5
"""Where impostor scores are not tabulated, about 1% of strangers reach this fraction of the naming threshold."""

_PAGE_SIZE = 8192
_MATCH_COLUMNS = ("candidate_id", "score", "threshold")
_FACE_COLUMNS = ("person_id", "was_named", "expired", "code", "quality", "low_quality", "stranger_id")


class EventCode(NamedTuple):
    id: int
    bundle_id: int
    code: bytes
    person_id: int | None
    truth_id: int | None


@dataclass
class EventTraces:
    """The result of searching the stored features for the people to erase."""

    own_event_ids: list[int] = field(default_factory=list)
    """Events that name nobody, and whose best match they now are."""
    similar_event_ids: list[int] = field(default_factory=list)
    """Events whose features may be theirs, although the event is somebody else's or matches somebody else better."""
    incomparable_bundle_ids: set[int] = field(default_factory=set)
    """Bundles of earlier models that have not extracted all of their photos."""
    resemblance_scores: dict[int, float] = field(default_factory=dict)
    """By bundle id, the lowest score at which a face is plausibly theirs."""
    default_threshold: float = 1.0
    """The naming threshold to assume for an event that stores none, and whose bundle is deleted."""


def list_event_codes(connection: Connection, after_id: int) -> list[EventCode]:
    """Return the next page of events that hold features."""
    query = select(*events.c[EventCode._fields]).where(events.c.code.is_not(None), events.c.id > after_id)
    return list(map(EventCode._make, connection.execute(query.order_by(events.c.id).limit(_PAGE_SIZE)).all()))


def has_unextracted_photos(connection: Connection, person_ids: Collection[int], extractor_id: str) -> bool:
    """Whether any photo of these people has no features under this extractor."""
    is_extracted = select(features).where(features.c.photo_id == photos.c.id, features.c.extractor_id == extractor_id)
    query = select(photos.c.id).where(~is_extracted.exists()).limit(1)
    return any(connection.scalar(query.where(photos.c.person_id.in_(ids))) for ids in bulk.split_batches(person_ids))


def erase(connection: Connection, person_id: int, traces: EventTraces | None = None) -> None:
    """Erase the events that are plausibly this person's, and remove their id from the rest."""
    traces, event = traces or EventTraces(), events.c
    is_candidate = event.candidate_id == person_id
    # A label that names nobody enrolled may be a misspelling, so only a correction makes an event a stranger's.
    is_corrected = event.was_named.is_not(None)
    has_no_truth = ~is_corrected & event.truth_id.is_(None)
    is_plausible = event.person_id.is_not(None) | (event.score >= _select_resemblance_score(traces))
    # The other visits of a stranger whom an operator has identified as this person are theirs too.
    own_numbers = select(event.stranger_id).where(event.truth_id == person_id, event.stranger_id != PENDING_STRANGER_ID)
    has_own_number = event.stranger_id.in_(own_numbers.correlate(None)) & event.person_id.is_(None)
    belongs_to_person = (event.truth_id == person_id) | (
        has_no_truth & ((is_candidate & is_plausible) | has_own_number)
    )
    _erase_events(connection, belongs_to_person)

    # The search held no lock, so an event may have been corrected since. A truth label overrides a match.
    is_unattributed = event.person_id.is_(None) & event.truth_id.is_(None)
    is_ruled_out = is_candidate & is_corrected
    for event_ids in bulk.split_batches(traces.own_event_ids):
        is_own = event.id.in_(event_ids) & is_unattributed & case((is_ruled_out, False), else_=True)
        _erase_events(connection, is_own)
    clear_event_codes(connection, traces.similar_event_ids)
    if traces.incomparable_bundle_ids:
        is_incomparable = event.bundle_id.in_(traces.incomparable_bundle_ids) & event.code.is_not(None)
        clear_event_codes(
            connection, connection.scalars(select(event.id).where(is_incomparable, is_unattributed)).all()
        )

    other_person_id = case((event.person_id == person_id, None), else_=event.person_id)
    change(connection, is_candidate, person_id=other_person_id, **dict.fromkeys(_MATCH_COLUMNS))
    thumbnails.delete_after_erasure(connection, traces.similar_event_ids)


def _select_resemblance_score(traces: EventTraces) -> ColumnElement[float]:
    default: ColumnElement[float] = (
        func.coalesce(events.c.threshold, traces.default_threshold) * RESEMBLANCE_THRESHOLD_FRACTION
    )
    scores = traces.resemblance_scores
    return case(scores, value=events.c.bundle_id, else_=default) if scores else default


def _erase_events(connection: Connection, condition: ColumnElement[bool]) -> None:
    """Keep only the time, position and byte counts of these events."""
    event_ids = change(
        connection,
        condition,
        outcome=Outcome.ERASED.value,
        has_truth=false(),
        truth_id=None,
        **dict.fromkeys((*_MATCH_COLUMNS, *_FACE_COLUMNS)),
    )
    rule_matches.delete_matches(connection, event_ids)
    search_index.remove_events(connection, event_ids)


def clear_event_codes(connection: Connection, event_ids: Collection[int]) -> None:
    for batch in bulk.split_batches(event_ids):
        connection.execute(update(events).where(events.c.id.in_(batch)).values(code=None, stranger_id=None))
    search_index.remove_events(connection, event_ids)
