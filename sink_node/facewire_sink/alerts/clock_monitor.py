"""Advances the retention clock, and raises an alert when the sink's wall clock jumps."""

import logging
import math
from collections.abc import Callable

from facewire_common.clock import DAY_MS, monotonic_s, unix_time_ms
from facewire_sink.store import alerts, clock
from facewire_sink.store.clock import ClockReading
from facewire_sink.store.database import Database

_JUMP_TOLERANCE_MS = 60_000
# A longer interval between updates, as in a suspend or a database outage, is treated as a restart.
_MAX_UPDATE_INTERVAL_MS = 30_000
_SAVE_INTERVAL_MS = 60_000
# Across a restart, downtime and a forward jump look alike. A gap counts as downtime up to this fraction of the
# retention period, within these limits, which bounds how early an undetected jump can make an event expire.
_DOWNTIME_FRACTION, _MIN_DOWNTIME_MS, _MAX_DOWNTIME_MS = 0.1, 300_000, 7 * DAY_MS

log = logging.getLogger(__name__)


def _format_duration(duration_ms: int) -> str:
    units = (("days", DAY_MS), ("hours", 3_600_000), ("minutes", 60_000), ("seconds", 1000))
    unit, unit_ms = next((pair for pair in units if abs(duration_ms) >= 2 * pair[1]), units[-1])
    return f"{abs(duration_ms) / unit_ms:,.0f} {unit}"


def _describe_jump(jump_ms: int) -> str:
    return f"the clock jumped {_format_duration(jump_ms)} {'ahead' if jump_ms > 0 else 'back'}"


def _resume(previous: ClockReading, wall_ms: int, retention_ms: int) -> tuple[int, str | None]:
    """The retention clock after an interval that was not measured, and an alert's detail if it is implausible."""
    gap_ms = wall_ms - previous.wall_ms
    if gap_ms < -_JUMP_TOLERANCE_MS:
        return previous.steady_ms, _describe_jump(gap_ms)
    if gap_ms > min(max(retention_ms * _DOWNTIME_FRACTION, _MIN_DOWNTIME_MS), _MAX_DOWNTIME_MS):
        return previous.steady_ms, f"{_describe_jump(gap_ms)}, or the sink was off for that long"
    # Never beyond the wall clock: the gap may be the correction of an earlier jump back.
    return max(previous.steady_ms, min(previous.steady_ms + gap_ms, wall_ms)), None


class ClockMonitor:
    """Every sink runs one. Only the leader saves its readings, and the others compare their clocks with those."""

    def __init__(
        self,
        database: Database,
        get_wall_ms: Callable[[], int] = unix_time_ms,
        get_monotonic_s: Callable[[], float] = monotonic_s,
    ) -> None:
        self._database, self._get_wall_ms, self._get_monotonic_s = database, get_wall_ms, get_monotonic_s
        self._reading: ClockReading | None = None
        self._saved: ClockReading | None = None
        self._updated_at_s = -math.inf
        self._is_skew_reported = False

    def update(self, retention_ms: int) -> int:
        """Return the time on the retention clock. Call it every few seconds. Raises StorageError."""
        with self._database.read() as connection:
            saved = clock.read_clock(connection)
        wall_ms, now_s = self._get_wall_ms(), self._get_monotonic_s()
        elapsed_ms, is_saved_new = (now_s - self._updated_at_s) * 1000, saved != self._saved
        detail, is_skewed = None, False
        if self._reading is None or elapsed_ms > _MAX_UPDATE_INTERVAL_MS:
            previous = (saved if is_saved_new else self._reading) or ClockReading(wall_ms, wall_ms)
            steady_ms, detail = _resume(previous, wall_ms, retention_ms)
        else:
            steady_ms = self._reading.steady_ms + round(elapsed_ms)
            if abs(jump_ms := wall_ms - self._reading.wall_ms - round(elapsed_ms)) > _JUMP_TOLERANCE_MS:
                detail = _describe_jump(jump_ms)
            if saved is not None and is_saved_new:
                steady_ms, skew_ms = saved.steady_ms, wall_ms - saved.wall_ms
                is_skewed = abs(skew_ms) > _JUMP_TOLERANCE_MS
                self._is_skew_reported &= is_skewed
                if is_skewed and not self._is_skew_reported and detail is None:
                    detail = f"the clocks of two sinks differ by {_format_duration(skew_ms)}"
        reading = ClockReading(steady_ms, wall_ms)
        is_save_due = saved is None or detail is not None or steady_ms - saved.steady_ms >= _SAVE_INTERVAL_MS
        should_save = is_save_due and self._database.coordinator.is_leader
        if should_save or detail is not None or is_skewed:
            with self._database.write() as connection:
                if should_save:
                    clock.save_clock(connection, saved := reading)
                if detail is not None or is_skewed:
                    clock.LAST_JUMP_MS.write(connection, steady_ms)
                if detail is not None:
                    alerts.append_alert(connection, None, "clock_jumped", detail, wall_ms)
        if detail is not None:
            self._is_skew_reported = True
            log.warning("%s; retention does not count that time", detail, extra={"alert": "clock_jumped"})
        # Only after the commit, so that a jump whose alert could not be stored is detected again.
        self._reading, self._saved, self._updated_at_s = reading, saved, now_s
        return steady_ms
