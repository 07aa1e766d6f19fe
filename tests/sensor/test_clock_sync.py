from facewire_sensor.storage.state import ClockState
from facewire_sensor.uplink.clock_sync import ClockSynchroniser

DAY_MS = 86_400_000


class Boot:
    """One boot of a node, whose time of day is out by `error_ms`."""

    def __init__(self, state, boot, booted_ms, error_ms):
        self.true_ms, self.error_ms = booted_ms + 20_000, error_ms
        self.clock = ClockSynchroniser(
            state, boot, lambda: (self.true_ms - booted_ms) * 10**6, lambda: self.true_ms + self.error_ms
        )

    def capture(self):
        return self.clock.make_timestamp(self.clock.monotonic_ms() * 10**6), self.true_ms

    def synchronise(self, request_ms=0, reply_ms=0):
        requested_at_ms, sink_ms = self.clock.monotonic_ms(), self.true_ms + request_ms
        self.true_ms += request_ms + reply_ms
        self.clock.update_offset(sink_ms, requested_at_ms)


def test_a_clock_that_is_wrong_and_then_jumps_changes_nothing():
    node = Boot(ClockState(), 1, 20_000 * DAY_MS, -20_000 * DAY_MS)
    captures = [node.capture()]
    node.true_ms, node.error_ms = node.true_ms + 5000, 7 * DAY_MS
    captures.append(node.capture())
    node.synchronise()
    node.true_ms, node.error_ms = node.true_ms + 5000, 0
    captures.append(node.capture())
    assert [node.clock.resolve_timestamp(stamp) for stamp, _ in captures] == [
        (true_ms, False) for _, true_ms in captures
    ]


def test_a_sighting_keeps_its_time_across_a_reboot():
    state = ClockState()
    first = Boot(state, 1, 20_000 * DAY_MS, -DAY_MS)
    stamp, true_ms = first.capture()
    first.synchronise()
    second = Boot(state, 2, 20_003 * DAY_MS, -4 * DAY_MS)
    second.synchronise()
    assert second.clock.resolve_timestamp(stamp) == (true_ms, False)


def test_a_boot_that_never_reached_the_sink_gives_a_flagged_estimate_between_its_neighbours():
    for error_ms in (-20_000 * DAY_MS, 0, 900 * DAY_MS):
        state = ClockState()
        Boot(state, 1, 20_000 * DAY_MS, 0).synchronise()
        stamp, true_ms = Boot(state, 2, 20_001 * DAY_MS, error_ms).capture()
        third = Boot(state, 3, 20_002 * DAY_MS, 0)
        third.synchronise()
        time_ms, estimated = third.clock.resolve_timestamp(stamp)
        assert estimated and 20_000 * DAY_MS < time_ms <= 20_002 * DAY_MS and (error_ms or time_ms == true_ms)


def test_a_delayed_reply_does_not_change_an_accurate_offset():
    node = Boot(ClockState(), 1, 20_000 * DAY_MS, 0)
    node.synchronise(10, 10)
    node.synchronise(25_000, 10)
    assert node.clock.now_ms() == node.true_ms
