"""Queries for unnamed events, and for the gallery faces that were enrolled from events."""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, update

from facewire_sink.store import bulk
from facewire_sink.store.events import EventRecord, correct_events, undo_corrections
from facewire_sink.store.hints import Unindexed
from facewire_sink.store.schema import events, people, photos

_EVENTS = select(*(events.c[name] for name in EventRecord._fields))
_UNNAMED_EVENTS = _EVENTS.where(
    Unindexed(events.c.person_id).is_(None), events.c.truth_id.is_(None), events.c.code.is_not(None)
).order_by(events.c.id.desc())


class SightingFace(NamedTuple):
    """A row of `photos` that has no image."""

    id: int
    person_id: int
    event_id: int | None
    labelled_event_ids: list[int] | None


def find_unnamed(connection: Connection, event_ids: Sequence[int]) -> list[EventRecord]:
    return list(map(EventRecord._make, connection.execute(_UNNAMED_EVENTS.where(events.c.id.in_(event_ids)))))


def attribute_events(
    connection: Connection,
    event_ids: Sequence[int],
    matching_ids: Sequence[int],
    person_id: int,
    photo_ids: Sequence[int],
) -> None:
    """Name the events that the operator chose and those that match them, and record that on the enrolled faces.

    Only the chosen events count towards the accuracy figures, and only if the person was enrolled at the time.
    """
    enrolled_at = select(people.c.created_at).where(people.c.id == person_id).scalar_subquery()
    was_missed = events.c.id.in_(event_ids) & (events.c.received_at > enrolled_at)
    labelled_ids = sorted({*event_ids, *matching_ids})
    correct_events(connection, labelled_ids, person_id, was_missed)
    connection.execute(update(photos).where(photos.c.id.in_(photo_ids)).values(labelled_event_ids=labelled_ids))


def undo_attribution(connection: Connection, event_ids: Collection[int], person_id: int) -> None:
    """Events that have since been corrected to somebody else keep that correction."""
    for batch in bulk.split_batches(event_ids):
        query = select(events.c.id).where(events.c.id.in_(batch), events.c.truth_id == person_id)
        undo_corrections(connection, connection.scalars(query).all())


def list_sighting_faces(connection: Connection, event: EventRecord) -> list[SightingFace]:
    """Return the face that was enrolled from `event`, and those of the person whom it has been attributed to."""
    query = select(*(photos.c[name] for name in SightingFace._fields)).where(
        photos.c.content.is_(None), (photos.c.event_id == event.id) | (photos.c.person_id == event.truth_id)
    )
    return list(map(SightingFace._make, connection.execute(query)))


def link_sighting_faces(connection: Connection) -> list[tuple[int, EventRecord]]:
    """Set `event_id` where it is missing, by the digest of the event's code. Return each photo id and its event."""
    unlinked = select(photos.c.digest, photos.c.id).where(photos.c.content.is_(None), photos.c.event_id.is_(None))
    photo_ids = {row.digest: row.id for row in connection.execute(unlinked)}
    links: list[tuple[int, EventRecord]] = []
    after_id = 0
    query = _EVENTS.where(events.c.code.is_not(None)).order_by(events.c.id).limit(10_000)
    while photo_ids and (rows := connection.execute(query.where(events.c.id > after_id)).all()):
        after_id = rows[-1].id
        for row in rows:
            if photo_id := photo_ids.pop(hashlib.sha256(row.code).hexdigest(), None):
                connection.execute(update(photos).where(photos.c.id == photo_id).values(event_id=row.id))
                links.append((photo_id, EventRecord._make(row)))
    return links
