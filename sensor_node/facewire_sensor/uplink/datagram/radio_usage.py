"""Counts a radio's airtime and downlinks over the last day, in the node's persistent state."""

from facewire_common.clock import DAY_MS
from facewire_sensor.uplink.context import NodeContext

_PERIOD_MS = 600_000
# A reply waits at the network server for an uplink that it hears, and counts against the day on which it is sent.
_UPLINKS_UNTIL_REPLY = 4


class RadioUsage:
    def __init__(self, node: NodeContext) -> None:
        self._node, self._clock, self._state = node, node.clock, node.outbox.state.datagram
        self._was_synchronised, self._last_contact_ms = node.clock.is_synchronised, node.clock.state.last_contact_ms
        self._offset_ms = node.clock.now_ms() - node.clock.monotonic_ms()
        self._reply_period_ms = self._remaining_uplinks = 0

    def _follow_clock(self) -> None:
        """The first reply after a boot can correct the clock by years. Usage since the last contact moves with it."""
        if self._was_synchronised:
            return
        previous_offset_ms, self._offset_ms = self._offset_ms, self._clock.now_ms() - self._clock.monotonic_ms()
        self._was_synchronised = self._clock.is_synchronised
        if shift_ms := round((self._offset_ms - previous_offset_ms) / _PERIOD_MS) * _PERIOD_MS:
            usages, self._state.radio_usage = self._state.radio_usage, {}
            for period_ms, usage in usages.items():
                self._add(period_ms + shift_ms * (period_ms > self._last_contact_ms), *usage)
            self._remaining_uplinks = 0
            self._node.outbox.save()

    def _add(self, period_ms: int, airtime_s: float, downlink_count: int) -> None:
        """The dictionary is replaced, because a camera's thread may be saving it."""
        previous_s, previous_count = self._state.radio_usage.get(period_ms, (0, 0))
        usage = previous_s + airtime_s, max(0, previous_count + downlink_count)
        self._state.radio_usage = self._state.radio_usage | {period_ms: usage}

    def get_totals(self, window_ms: int = DAY_MS) -> tuple[float, int]:
        """Airtime in seconds and downlinks, in every period that overlaps the last `window_ms`."""
        self._follow_clock()
        now_ms = self._clock.now_ms()
        usages = [
            usage
            for period_ms, usage in self._state.radio_usage.items()
            if -window_ms - _PERIOD_MS < period_ms - now_ms < DAY_MS
        ]
        return sum(airtime_s for airtime_s, _ in usages), sum(count for _, count in usages)

    def record_uplink(self, airtime_s: float, *, requests_reply: bool) -> None:
        self._follow_clock()
        now_ms, state = self._clock.now_ms(), self._state
        period_ms = now_ms - now_ms % _PERIOD_MS
        state.radio_usage = {
            start: each for start, each in state.radio_usage.items() if abs(now_ms - start) < 2 * DAY_MS
        }
        if self._remaining_uplinks:
            self._add(self._reply_period_ms, 0, -1)
            self._add(period_ms, 0, 1)
        self._add(period_ms, airtime_s, requests_reply)
        self._reply_period_ms = period_ms
        self._remaining_uplinks = _UPLINKS_UNTIL_REPLY if requests_reply else max(0, self._remaining_uplinks - 1)
        self._node.outbox.save()

    def record_downlink(self) -> None:
        self._remaining_uplinks = 0
