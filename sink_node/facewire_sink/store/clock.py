"""The stored state of the retention clock, which counts only time that is known to have passed.

The wall clock can jump, so nothing is deleted by it alone. alerts/clock_monitor.py advances this clock.
"""

from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from facewire_sink.store.log_ids import Cursor
from facewire_sink.store.schema import log_checkpoints
from facewire_sink.store.settings import SettingKey

_READING = SettingKey[list[int] | None]("clock", None)
LAST_JUMP_MS = SettingKey[int | None]("clock_jumped_at", None)
"""When a sink's wall clock was last seen to be wrong, on the retention clock."""


class ClockReading(NamedTuple):
    """The retention clock and the wall clock at one instant."""

    steady_ms: int
    wall_ms: int


def read_clock(connection: Connection) -> ClockReading | None:
    """The reading that the leader last saved."""
    return None if (saved := _READING.read(connection)) is None else ClockReading(*saved)


def save_clock(connection: Connection, reading: ClockReading) -> None:
    _READING.write(connection, list(reading))


def get_cutoff_ms(connection: Connection, age_ms: int) -> int:
    """A wall-clock time such that any row stamped before it is really older than `age_ms`.

    It is 0 until `age_ms` has passed since the last jump, because rows may have been stamped with a wrong time.
    """
    reading, last_jump_ms = read_clock(connection), LAST_JUMP_MS.read(connection)
    if reading is None or (last_jump_ms is not None and reading.steady_ms - last_jump_ms < age_ms):
        return 0
    return reading.wall_ms - age_ms


def add_checkpoint(connection: Connection, steady_ms: int, end: Cursor) -> None:
    # The same time recurs when the clock resumes after a gap that it does not count.
    statement = insert(log_checkpoints).values(steady_ms=steady_ms, **end._asdict())
    connection.execute(statement.on_conflict_do_update(index_elements=["steady_ms"], set_=end._asdict()))


def find_checkpoint(connection: Connection, before_ms: int) -> Cursor | None:
    """The position that the logs are known to have reached before `before_ms` on the retention clock."""
    columns = log_checkpoints.c
    query = select(func.max(columns.event_id), func.max(columns.alert_id)).where(columns.steady_ms < before_ms)
    event_id, alert_id = connection.execute(query).one()
    return None if event_id is None else Cursor(event_id, alert_id)


def delete_checkpoints(connection: Connection, before_ms: int) -> None:
    connection.execute(delete(log_checkpoints).where(log_checkpoints.c.steady_ms < before_ms))
