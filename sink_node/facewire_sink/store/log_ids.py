"""Positions in the event log and the alert log, and the ranges of ids that restores have skipped."""

import secrets
from typing import NamedTuple

from sqlalchemy import Connection, Table, func, select, text

from facewire_common.clock import unix_time_ms
from facewire_sink.store.schema import alerts, events
from facewire_sink.store.settings import SettingKey

# After a restore, ids continue from the time since this epoch (2026-01-01), at a rate that no site sustains. So they
# exceed every id that the lost database, or an earlier restore on any machine, can have issued.
_EPOCH_MS, _IDS_PER_MS = 1_767_225_600_000, 100
# JavaScript's numbers are exact up to 2**53.
_MAX_RESTART_ID = 2**51
_FALLBACK_GAP = 10**9
# For each table, the pairs (last id before a restore, last id that it skipped).
_SKIPPED_IDS = SettingKey[dict[str, list[list[int]]]]("skipped_ids", {})

_SELECT_END = select(*(select(func.coalesce(func.max(table.c.id), 0)).scalar_subquery() for table in (events, alerts)))


class Cursor(NamedTuple):
    """A position in the two logs: just after this event and this alert."""

    event_id: int
    alert_id: int


def get_end(connection: Connection) -> Cursor:
    """The newest stored id of each log, or 0 if it is empty."""
    return Cursor._make(connection.execute(_SELECT_END).one())


def is_within_event_count(connection: Connection, after_id: int, event_id: int, event_count: int) -> bool:
    """Whether the stored event `event_id` is among the first `event_count` after `after_id`. Ids may have gaps."""
    if event_id - after_id <= event_count:
        return True
    query = select(events.c.id).where(events.c.id.between(after_id + 1, event_id)).order_by(events.c.id)
    return connection.scalar(query.offset(event_count).limit(1)) is None


def get_last_issued_id(connection: Connection, table: Table) -> int:
    """Unlike the newest stored id, it counts expired rows and skipped ids."""
    if connection.dialect.name == "sqlite":
        query = "SELECT seq FROM sqlite_sequence WHERE name = :name"
    else:
        query = "SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence(:name, 'id') AS regclass))"
    return connection.scalar(text(query), {"name": table.name}) or 0


def set_last_issued_id(connection: Connection, table: Table, last_id: int) -> None:
    if connection.dialect.name == "sqlite":
        parameters = {"name": table.name, "id": last_id}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), parameters)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :id)"), parameters)
    else:
        connection.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), last_id)))


def skip_lost_ids(connection: Connection, replaced_last_id: int = 0) -> None:
    """In a restored database, skip every event and alert id that may have been issued since the backup.

    `replaced_last_id` is the highest that the replaced database is known to have issued.
    """
    last_ids = {table: get_last_issued_id(connection, table) for table in (events, alerts)}
    known_id = max(replaced_last_id, *last_ids.values())
    restart_id = (unix_time_ms() - _EPOCH_MS) * _IDS_PER_MS
    if not known_id < restart_id < _MAX_RESTART_ID:  # The clock is wrong, or was at an earlier restore.
        restart_id = known_id + _FALLBACK_GAP + secrets.randbelow(_FALLBACK_GAP)
    skipped = _SKIPPED_IDS.read(connection)
    for table, last_id in last_ids.items():
        set_last_issued_id(connection, table, restart_id)
        skipped.setdefault(table.name, []).append([last_id, restart_id])
    _SKIPPED_IDS.write(connection, skipped)


def count_since(connection: Connection, cursor: Cursor) -> tuple[int, int]:
    """How many events and how many alerts have been logged after `cursor`, including any that have expired."""
    skipped = _SKIPPED_IDS.read(connection)

    def count_ids(table: Table, after_id: int) -> int:
        skipped_count = sum(max(0, last - max(first, after_id)) for first, last in skipped.get(table.name, ()))
        return max(0, get_last_issued_id(connection, table) - after_id - skipped_count)

    return count_ids(events, cursor.event_id), count_ids(alerts, cursor.alert_id)
