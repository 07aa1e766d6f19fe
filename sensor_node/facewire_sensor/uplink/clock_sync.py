"""Converts capture times from the node's monotonic clock to the sink's clock, whatever the node's wall clock says."""

import uuid
from collections.abc import Callable
from pathlib import Path

from facewire_common import clock
from facewire_sensor.storage.record import CaptureTimestamp
from facewire_sensor.storage.state import ClockState, generate_random_id

_MAX_STORED_OFFSETS = 16


def get_boot_id() -> int:
    """The same for every process until the machine restarts."""
    try:
        return uuid.UUID(Path("/proc/sys/kernel/random/boot_id").read_text().strip()).int % 2**32
    except OSError:
        return generate_random_id()


class ClockSynchroniser:
    """The uplink's only source of time. Only the uplink thread calls `update_offset`."""

    def __init__(
        self,
        state: ClockState,
        boot_id: int,
        monotonic_ns: Callable[[], int] = clock.monotonic_ns,
        unix_time_ms: Callable[[], int] = clock.unix_time_ms,
    ) -> None:
        self.state, self._boot_id, self._monotonic_ns, self._unix_time_ms = state, boot_id, monotonic_ns, unix_time_ms

    def monotonic_ms(self) -> int:
        return self._monotonic_ns() // 1_000_000

    def monotonic_s(self) -> float:
        return self._monotonic_ns() / 1e9

    @property
    def is_synchronised(self) -> bool:
        """Whether the sink has been reached since the machine started."""
        return self._boot_id in self.state.offsets_ms

    def now_ms(self) -> int:
        """The sink's time or, until synchronised, the wall clock corrected by its last known error."""
        if self.is_synchronised:
            return self.monotonic_ms() + self.state.offsets_ms[self._boot_id]
        return max(self._unix_time_ms() + self.state.wall_error_ms, self.state.last_contact_ms + self.monotonic_ms())

    def update_offset(self, sink_time_ms: int, requested_at_ms: int) -> None:
        """The sink read `sink_time_ms` between the monotonic time `requested_at_ms` and now."""
        state = self.state
        min_offset, max_offset = sink_time_ms - self.monotonic_ms(), sink_time_ms - requested_at_ms
        # A slow reply bounds the offset only loosely, so the known offset is clamped instead of replaced.
        offset = min(max(state.offsets_ms.get(self._boot_id, (min_offset + max_offset) // 2), min_offset), max_offset)
        state.offsets_ms = dict(list({**state.offsets_ms, self._boot_id: offset}.items())[-_MAX_STORED_OFFSETS:])
        state.last_contact_ms = self.now_ms()
        state.wall_error_ms = state.last_contact_ms - self._unix_time_ms()

    def make_timestamp(self, captured_at_ns: int) -> CaptureTimestamp:
        monotonic_ms = captured_at_ns // 1_000_000
        estimated_ms = self.now_ms() - (self.monotonic_ms() - monotonic_ms)
        return CaptureTimestamp(self._boot_id, monotonic_ms, estimated_ms, self.is_synchronised)

    def resolve_timestamp(self, timestamp: CaptureTimestamp) -> tuple[int, bool]:
        """The time on the sink's clock, and whether that is only an estimate."""
        if timestamp.is_synchronised:
            return timestamp.estimated_ms, False
        if (offset := self.state.offsets_ms.get(timestamp.boot_id)) is not None:
            return timestamp.monotonic_ms + offset, False
        if timestamp.boot_id == self._boot_id:
            return timestamp.estimated_ms, True
        return min(timestamp.estimated_ms, self.now_ms() - self.monotonic_ms()), True
