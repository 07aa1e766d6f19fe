"""The event log. Every write goes through this module, which keeps the rollups consistent with it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, case, delete, func, select, update

from facewire_common.protocol.messages import DEFAULT_CAMERA_NAME
from facewire_sink.store import bulk, rollups, search_index, sighting_blocks
from facewire_sink.store.hints import Unindexed
from facewire_sink.store.schema import events
from facewire_sink.store.settings import SettingKey

PENDING_STRANGER_ID = 0
"""The `stranger_id` of an event that a correction may have left unnamed, until numbering has considered it."""
NAME_REMOVAL_COUNT = SettingKey("name_removals", 0)
"""Counts the corrections that may have returned events to their stranger's number."""
_KEPT_OR_PENDING_NUMBER = func.coalesce(events.c.stranger_id, PENDING_STRANGER_ID)
_DELETE_BATCH_SIZE = 2000
_MAX_ID = 2**63 - 1


class Outcome(IntEnum):
    """What ranked the candidates, or why nothing did. The values are stored."""

    SVM = 0
    TEMPLATES = 1
    NODE = 2
    NO_FACE = 3
    UNDECODABLE = 4
    ERASED = 5


class EventRow(NamedTuple):
    """An event to insert. The field names are the column names."""

    node_id: int
    bundle_id: int
    mode: int
    frame: int
    x1: int
    y1: int
    x2: int
    y2: int
    captured_at: int
    received_at: int
    payload_bytes: int
    wire_bytes: int
    time_estimated: bool = False
    has_truth: bool = False
    truth_id: int | None = None
    outcome: int = Outcome.SVM.value
    person_id: int | None = None
    candidate_id: int | None = None
    score: float | None = None
    code: bytes | None = None
    quality: float | None = None
    low_quality: bool | None = None
    threshold: float | None = None
    camera: str = DEFAULT_CAMERA_NAME
    expired: bool | None = None


class EventRecord(NamedTuple):
    """A stored event. The field names are the column names, which schema.py explains."""

    id: int
    node_id: int
    bundle_id: int
    mode: int
    frame: int
    x1: int
    y1: int
    x2: int
    y2: int
    captured_at: int
    received_at: int
    payload_bytes: int
    wire_bytes: int
    time_estimated: bool
    has_truth: bool
    truth_id: int | None
    outcome: int
    person_id: int | None
    candidate_id: int | None
    score: float | None
    code: bytes | None
    quality: float | None
    low_quality: bool | None
    threshold: float | None
    was_named: bool | None
    expired: bool | None
    camera: str

    @property
    def is_expired(self) -> bool:
        """Whether `person_id` was past their expiry date. A correction to somebody else makes it False."""
        return bool(self.expired) and self.person_id is not None and self.person_id == self.candidate_id

    stranger_id: int | None

    @property
    def first_person_id(self) -> int | None:
        """`person_id` before any correction."""
        if self.was_named is None:
            return self.person_id
        return self.candidate_id if self.was_named else None


SELECT_EVENTS = select(*(events.c[name] for name in EventRecord._fields))
_SELECT_AFTER = SELECT_EVENTS.where(events.c.id > bindparam("after")).order_by(events.c.id).limit(bindparam("limit"))
# "+ 0" keeps SQLite from using the index on time and then sorting all that it found.
_SELECT_RECENT_AFTER = _SELECT_AFTER.where(events.c.captured_at + 0 >= bindparam("since_ms"), ~events.c.time_estimated)
_SELECT_BY_IDS = SELECT_EVENTS.where(events.c.id.in_(bindparam("ids", expanding=True)))
_SELECT_NEWEST_ID = select(func.coalesce(func.max(events.c.id), 0))
# With no upper bound, PostgreSQL reads the whole log until it has gathered statistics on it.
_IS_NEW = (events.c.id > bindparam("newest")) & (events.c.id < _MAX_ID)
_UPSERT_NEW = {"sqlite": rollups.build_upsert(_IS_NEW, regroup=False), "postgresql": rollups.build_upsert(_IS_NEW)}


def append_events(connection: Connection, rows: Sequence[EventRow]) -> None:
    if rows:
        newest = connection.scalar(_SELECT_NEWEST_ID)
        bulk.insert_rows(connection, events, EventRow._fields, rows)
        connection.execute(_UPSERT_NEW[connection.dialect.name], {"newest": newest})


def find_event(connection: Connection, event_id: int) -> EventRecord | None:
    row = connection.execute(SELECT_EVENTS.where(events.c.id == event_id)).first()
    return None if row is None else EventRecord._make(row)


def find_events(connection: Connection, event_ids: Collection[int]) -> dict[int, EventRecord]:
    """Those that exist, by id."""
    batches = (connection.execute(_SELECT_BY_IDS, {"ids": ids}).all() for ids in bulk.split_batches(event_ids))
    return {row[0]: EventRecord._make(row) for batch in batches for row in batch}


def list_events_after(connection: Connection, after_id: int, limit: int, since_ms: int | None) -> list[EventRecord]:
    """With `since_ms`, only the events that are known to have been captured at or after that time."""
    query = _SELECT_AFTER if since_ms is None else _SELECT_RECENT_AFTER
    rows = connection.execute(query, {"after": after_id, "limit": limit, "since_ms": since_ms}).all()
    return list(map(EventRecord._make, rows))


def _select_events(
    connection: Connection,
    scope: rollups.Scope,
    person_id: int | None,
    is_unnamed: bool,
    first: int = 0,
    last: int = _MAX_ID,
) -> Select[Any]:
    """The matching events with ids from `first` to `last`, read through an index that is in id order."""
    event = events.c
    conditions = list[ColumnElement[bool]]()
    if scope != rollups.Scope(node_id=scope.node_id):
        scope_first, scope_last = rollups.find_id_range(connection, scope)
        first, last = max(first, scope_first), min(last, scope_last)
        # SQLite would use the index on time, and then sort all that it found.
        conditions.append(Unindexed(event.captured_at).between(scope.since_ms, scope.until_ms - 1))
    # Likewise only the first active filter, which is the narrowest, may use its index.
    filters = [(event.person_id, person_id), (event.node_id, scope.node_id), (event.mode, scope.mode)]
    active = [(column, value) for column, value in filters if value is not None]
    conditions += [(Unindexed(column) if rank else column) == value for rank, (column, value) in enumerate(active)]
    if scope.camera is not None:
        conditions.append(event.camera == scope.camera)
    if is_unnamed:
        conditions.append((Unindexed(event.person_id) if active else event.person_id).is_(None))
    return SELECT_EVENTS.where(event.id.between(first, last), *conditions)


def list_events(
    connection: Connection,
    scope: rollups.Scope,
    *,
    after_id: int | None,
    limit: int,
    is_newest_first: bool = False,
    person_id: int | None = None,
    is_unnamed: bool = False,
) -> list[EventRecord]:
    """Events in the order they were logged, or its reverse, starting after `after_id`."""
    first, last = 0, _MAX_ID
    if after_id is not None:
        first, last = (first, after_id - 1) if is_newest_first else (after_id + 1, last)
    query = _select_events(connection, scope, person_id, is_unnamed, first, last)
    query = query.order_by(events.c.id.desc() if is_newest_first else events.c.id).limit(limit)
    return list(map(EventRecord._make, connection.execute(query).all()))


def list_events_by_capture_time(
    connection: Connection,
    scope: rollups.Scope,
    *,
    after_id: int | None,
    limit: int,
    person_id: int | None = None,
    is_unnamed: bool = False,
) -> list[EventRecord]:
    """Events by descending capture time and id, starting after the event `after_id`. Empty if that has expired."""
    captured_at, conditions = Unindexed(events.c.captured_at), list[ColumnElement[bool]]()
    if after_id is not None:
        if (cursor := find_event(connection, after_id)) is None or cursor.captured_at < scope.since_ms:
            return []
        scope = replace(scope, until_ms=min(scope.until_ms, cursor.captured_at + 1))
        conditions.append((captured_at < cursor.captured_at) | (events.c.id < after_id))
    # Any `limit` matches give a lower bound on the page's times, so that only a short range of the log is sorted.
    query = _select_events(connection, scope, person_id, is_unnamed).where(*conditions)
    rows = connection.execute(query.order_by(events.c.id.desc()).limit(limit)).all()
    if len(rows) == limit:
        scope = replace(scope, since_ms=min(row.captured_at for row in rows))
        query = _select_events(connection, scope, person_id, is_unnamed).where(*conditions)
        rows = connection.execute(query.order_by(captured_at.desc(), events.c.id.desc()).limit(limit)).all()
    return sorted(map(EventRecord._make, rows), key=lambda event: (event.captured_at, event.id), reverse=True)


def change(connection: Connection, condition: ColumnElement[bool], **values: object) -> Sequence[int]:
    """Return the ids of the events that were updated."""
    ids = connection.scalars(select(events.c.id).where(condition)).all()
    in_batch = events.c.id.in_(bindparam("ids", expanding=True))
    statements = (
        rollups.build_upsert(in_batch, -1),
        update(events).where(in_batch).values(values),
        rollups.build_upsert(in_batch),
    )
    for batch in bulk.split_batches(ids):
        for statement in statements:
            connection.execute(statement, {"ids": batch})
    sighting_blocks.invalidate_events(connection, ids)
    return ids


def correct_events(
    connection: Connection,
    event_ids: Collection[int],
    person_id: int | None,
    has_truth: bool | ColumnElement[bool] = True,
) -> None:
    """Set the identity and truth of these events to `person_id` (None for a stranger), keeping the original match.

    `has_truth` says whether an event counts towards the accuracy figures.
    """
    was_named = func.coalesce(events.c.was_named, events.c.person_id.is_not(None))
    values = {"person_id": person_id, "truth_id": person_id, "has_truth": has_truth, "was_named": was_named}
    if person_id is None:
        values["stranger_id"] = _KEPT_OR_PENDING_NUMBER
        _count_name_removal(connection)
    for batch in bulk.split_batches(event_ids):
        change(connection, events.c.id.in_(batch), **values)


def undo_corrections(connection: Connection, event_ids: Collection[int]) -> None:
    """Restore the original match of these events, and remove their truth label."""
    values = {"person_id": rollups.FIRST_PERSON_ID, "truth_id": None, "has_truth": False, "was_named": None}
    _count_name_removal(connection)
    for batch in bulk.split_batches(event_ids):
        change(connection, events.c.id.in_(batch), stranger_id=_KEPT_OR_PENDING_NUMBER, **values)


def _count_name_removal(connection: Connection) -> None:
    NAME_REMOVAL_COUNT.write(connection, NAME_REMOVAL_COUNT.read(connection) + 1)


def build_mention_filter(person_id: int) -> ColumnElement[bool]:
    return (events.c.candidate_id == person_id) | (events.c.truth_id == person_id)


def reassign_events(connection: Connection, source_id: int, target_id: int) -> None:
    columns = (events.c.person_id, events.c.candidate_id, events.c.truth_id)
    values = {column.name: case((column == source_id, target_id), else_=column) for column in columns}
    change(connection, build_mention_filter(source_id), **values)


def delete_oldest(connection: Connection, last_id: int) -> bool:
    """Delete one batch of the events with ids up to `last_id`. False if there were none."""
    query = select(events.c.id, events.c.captured_at).where(events.c.id <= last_id).order_by(events.c.id)
    if rows := connection.execute(query.limit(_DELETE_BATCH_SIZE)).all():
        condition = events.c.id <= rows[-1].id
        connection.execute(rollups.build_upsert(condition, -1))
        connection.execute(delete(events).where(condition))
        search_index.remove_events_up_to(connection, rows[-1].id)
        sighting_blocks.invalidate_events_up_to(connection, rows[-1].id)
        rollups.delete_empty(connection, max(row.captured_at for row in rows))
    return bool(rows)
