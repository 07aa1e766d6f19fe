"""Queries on `events.stranger_id`, which holds the id of a stranger's first event.

An event keeps the value when it is corrected to a person, so that undoing the correction restores the number.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

from facewire_sink.store import bulk
from facewire_sink.store.events import PENDING_STRANGER_ID, SELECT_EVENTS, EventRecord
from facewire_sink.store.hints import Unindexed
from facewire_sink.store.schema import events
from facewire_sink.store.settings import SettingKey

NUMBERED_EVENT_ID = SettingKey[int | None]("numbered_event_id", None)
"""Every event up to this id has been considered for a number. None until numbering first runs."""
MAX_CURSOR_LAG = 1000
"""`NUMBERED_EVENT_ID` follows the log within this many events, even if none of them needs a number."""

_IS_UNNAMED = events.c.person_id.is_(None)
# For queries that select by id or by number, where SQLite would otherwise use the index on `person_id`.
_IS_STRANGER = Unindexed(events.c.person_id).is_(None) & Unindexed(events.c.truth_id).is_(None)
_IS_NUMBERED = Unindexed(events.c.stranger_id) > PENDING_STRANGER_ID
# These run once for each listed stranger, and building a statement takes longer than running it.
_IS_VISIT = (events.c.stranger_id == bindparam("stranger")) & _IS_STRANGER
_SELECT_VISIT_IDS = select(events.c.id).where(_IS_VISIT).order_by(events.c.id.desc()).limit(bindparam("limit"))
_COUNT_BY_NODE = (
    select(events.c.node_id, func.count(), func.min(events.c.captured_at))
    .where(_IS_VISIT)
    .group_by(events.c.node_id)
    .order_by(func.count().desc(), events.c.node_id)
)


class NodeVisits(NamedTuple):
    node_id: int
    visit_count: int
    first_seen_ms: int


def find_window_start(connection: Connection, event_count: int, last_id: int = 2**62) -> int:
    """Return the id after which the log holds at most `event_count` unnamed events, up to `last_id`."""
    query = select(events.c.id).where(_IS_UNNAMED, events.c.id <= last_id).order_by(events.c.id.desc())
    return connection.scalar(query.offset(event_count).limit(1)) or 0


def get_oldest_event_id(connection: Connection) -> int | None:
    event_id: int | None = connection.scalar(select(func.min(events.c.id)))
    return event_id


def list_unnamed_events(connection: Connection, after_id: int, last_id: int, limit: int) -> list[EventRecord]:
    """Return the events in this id range that name nobody and hold features, oldest first."""
    in_range = events.c.id.between(after_id + 1, last_id)
    query = SELECT_EVENTS.where(_IS_UNNAMED, in_range, events.c.code.is_not(None)).order_by(events.c.id)
    return list(map(EventRecord._make, connection.execute(query.limit(limit))))


def list_numbered_events(connection: Connection, after_id: int, last_id: int) -> list[EventRecord]:
    query = SELECT_EVENTS.where(_IS_UNNAMED, events.c.id.between(after_id + 1, last_id), _IS_NUMBERED)
    return list(map(EventRecord._make, connection.execute(query.order_by(events.c.id))))


def list_pending_events(connection: Connection, limit: int) -> list[EventRecord]:
    query = SELECT_EVENTS.where(events.c.stranger_id == PENDING_STRANGER_ID).order_by(events.c.id)
    return list(map(EventRecord._make, connection.execute(query.limit(limit))))


def select_stranger_event_ids(connection: Connection, event_ids: Collection[int]) -> set[int]:
    """Return those of `event_ids` that still have a number and name nobody."""
    query = select(events.c.id).where(_IS_STRANGER, _IS_NUMBERED)
    batches = (connection.scalars(query.where(events.c.id.in_(ids))) for ids in bulk.split_batches(event_ids))
    return {event_id for batch in batches for event_id in batch}


def set_numbers(connection: Connection, numbers_by_event_id: Mapping[int, int | None]) -> None:
    if numbers_by_event_id:
        statement = update(events).where(events.c.id == bindparam("event")).values(stranger_id=bindparam("number"))
        connection.execute(statement, [{"event": id_, "number": number} for id_, number in numbers_by_event_id.items()])


def list_repeat_strangers(connection: Connection, after_id: int, limit: int) -> list[int]:
    """Return the numbers of the repeat visitors who were seen after event `after_id`, the most often seen first."""
    recent = select(events.c.stranger_id).where(_IS_UNNAMED, events.c.id > after_id, _IS_NUMBERED).correlate(None)
    query = select(events.c.stranger_id).where(events.c.stranger_id.in_(recent), _IS_STRANGER)
    query = query.group_by(events.c.stranger_id).having(func.count() > 1)
    return list(connection.scalars(query.order_by(func.count().desc(), func.max(events.c.id).desc()).limit(limit)))


def list_visits(
    connection: Connection, stranger_id: int, limit: int, before_id: int | None = None
) -> list[EventRecord]:
    """Return a stranger's events, newest first."""
    query = SELECT_EVENTS.where(events.c.stranger_id == stranger_id, _IS_STRANGER)
    if before_id is not None:
        query = query.where(events.c.id < before_id)
    return list(map(EventRecord._make, connection.execute(query.order_by(events.c.id.desc()).limit(limit))))


def list_visit_ids(connection: Connection, stranger_id: int, limit: int = 2**31 - 1) -> list[int]:
    """Newest first."""
    return list(connection.scalars(_SELECT_VISIT_IDS, {"stranger": stranger_id, "limit": limit}).all())


def count_visits(connection: Connection, stranger_id: int, last_event_id: int) -> int:
    """Return how many of a stranger's events have ids up to `last_event_id`."""
    conditions = events.c.stranger_id == stranger_id, events.c.id <= last_event_id, _IS_STRANGER
    return connection.execute(select(func.count()).where(*conditions)).scalar_one()


def count_visits_by_node(connection: Connection, stranger_id: int) -> list[NodeVisits]:
    """The node with the most visits comes first."""
    return list(map(NodeVisits._make, connection.execute(_COUNT_BY_NODE, {"stranger": stranger_id})))
