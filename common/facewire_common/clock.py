"""Clocks and time conversions. Measure intervals monotonically: a Pi's wall clock jumps when NTP first answers."""

import time
from datetime import UTC, datetime, timedelta

DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Unlike the monotonic clock, Linux's boot clock goes on counting while the machine is suspended.
_MONOTONIC_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def monotonic_ns() -> int:
    """Nanoseconds on a clock that never jumps and is shared by every process until the next reboot."""
    return time.clock_gettime_ns(_MONOTONIC_CLOCK)


def monotonic_s() -> float:
    return monotonic_ns() / 1e9


def unix_time_ms() -> int:
    """Milliseconds since 1970 by this machine's time of day."""
    return time.time_ns() // 1_000_000


def to_datetime(unix_ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=unix_ms)


def to_unix_ms(when: datetime) -> int:
    return (when - _EPOCH) // timedelta(milliseconds=1)
