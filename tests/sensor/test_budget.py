from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from facewire_common.protocol.messages import Budget, Mode, Plan
from facewire_common.transport.zeromq.cost import COST_MODEL, ip_bytes
from facewire_sensor.encoder import FaceEncoder
from facewire_sensor.storage.state import PersistentState
from facewire_sensor.uplink import budget as b

ENCODERS = [FaceEncoder(Mode.ATC, b"", payload_bytes) for payload_bytes in (1300, 25, 20)]


def make_tracker(budget):
    """Returns the tracker, and stubs of its outbox and clock."""
    outbox = SimpleNamespace(state=PersistentState(), backlog_bytes=0)
    outbox.state.plan.desired = Plan(None, 30, (bytes(32),), None, None, None, budget, 0)
    clock = SimpleNamespace(is_synchronised=True, now_ms=lambda: clock.time_ms)
    return b.BudgetTracker(outbox, clock, COST_MODEL), outbox, clock


def to_unix_ms(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


@pytest.mark.parametrize(
    ("budget", "now", "start", "end"),
    [
        (Budget(1, "month", 1), "2027-01-01", "2027-01-01", "2027-02-01"),
        (Budget(1, "month", 15), "2027-01-14T23:59", "2026-12-15", "2027-01-15"),
        (Budget(1, "month", 31), "2027-03-01", "2027-02-28", "2027-03-31"),
        (Budget(1, "day", 1), "2027-12-31T12:00", "2027-12-31", "2028-01-01"),
    ],
)
def test_periods(budget, now, start, end):
    assert b.get_budget_period(budget, to_unix_ms(now)) == (to_unix_ms(start), to_unix_ms(end))


def test_the_count_resets_on_the_chosen_day_but_not_when_the_clock_goes_back():
    tracker, _, clock = make_tracker(Budget(10**6, "month", 15))
    tracker.state.used_bytes = 500
    for date, used_bytes in (("2027-01-02", 500), ("2027-01-14", 500), ("2026-06-01", 500), ("2027-01-15", 0)):
        clock.time_ms = to_unix_ms(date)
        tracker.reset_if_new_period()
        assert tracker.state.used_bytes == used_bytes


def simulate_period(faces_per_hour, budget, encoders):
    """Follow the policy minute by minute. Returns the bytes used, the final backlog and the policy of each minute."""
    tracker, outbox, clock = make_tracker(budget)
    state, queue, policies, face_fraction = tracker.state, [], [], 0.0
    state.counting_since_ms = last_heartbeat_ms = to_unix_ms("2027-04-01")
    for now_ms in range(*b.get_budget_period(budget, last_heartbeat_ms), 60_000):
        clock.time_ms, outbox.backlog_bytes = now_ms, sum(size for _, size in queue[:512])
        policy = tracker.select_policy(encoders)
        face_count, face_fraction = divmod(face_fraction + faces_per_hour / 60, 1)
        state.sighting_count += int(face_count)
        queue += [(now_ms, encoders[policy.encoder_index].expected_bytes + b.SIGHTING_FRAMING_BYTES)] * int(face_count)
        cost_bytes = ip_bytes(sum(size for _, size in queue[:512])) + ip_bytes(10)
        if queue and now_ms - queue[0][0] >= policy.delay_s * 1000 and cost_bytes <= tracker.remaining_bytes:
            state.used_bytes += cost_bytes
            del queue[:512]
        if now_ms - last_heartbeat_ms >= policy.heartbeat_s * 1000:
            state.used_bytes, last_heartbeat_ms = state.used_bytes + tracker.heartbeat_bytes, now_ms
        policies.append(policy)
    return state.used_bytes, len(queue), policies


@pytest.mark.parametrize(("faces_per_hour", "encoder_index", "delays"), [(1, 0, False), (10, 1, False), (60, 1, True)])
def test_a_month_uses_the_most_accurate_encoder_that_fits(faces_per_hour, encoder_index, delays):
    used_bytes, backlog, policies = simulate_period(faces_per_hour, Budget(5_000_000, "month", 1), ENCODERS)
    policy = max(policies[len(policies) // 2 :][:60], key=lambda policy: policy.delay_s)
    assert used_bytes <= 5_000_000 and backlog < 100
    assert (policy.encoder_index, policy.delay_s > 0) == (encoder_index, delays) and policy.heartbeat_s > b.HEARTBEAT_S


@pytest.mark.parametrize("now", ["2027-04-01T00:01", "2027-04-01T02:00", "2027-04-01T23:00"])
def test_a_node_within_its_share_sends_at_once_after_a_burst(now):
    tracker, outbox, clock = make_tracker(Budget(30_000, "day", 1))
    clock.time_ms, outbox.backlog_bytes = to_unix_ms(now), 51
    tracker.state.counting_since_ms, tracker.state.sighting_count = clock.time_ms - 30_000, 25
    tracker.state.used_bytes = 5000
    assert tracker.select_policy(ENCODERS[1:]).delay_s == 0
    tracker.state.used_bytes = 28_000
    assert tracker.select_policy(ENCODERS[1:]).delay_s > 0


@pytest.mark.parametrize("faces_per_hour", [2, 6, 9])
def test_a_small_daily_budget_lasts_until_the_end_of_the_day(faces_per_hour):
    used_bytes, backlog, _ = simulate_period(faces_per_hour, Budget(30_000, "day", 1), ENCODERS[1:])
    assert used_bytes <= 30_000 and backlog <= faces_per_hour  # No more than the longest delay holds.


def test_an_idle_node_costs_under_10_kb_an_hour_with_ip_overhead():
    tracker = make_tracker(None)[0]
    assert tracker.heartbeat_bytes * 3600 / tracker.select_policy(ENCODERS).heartbeat_s < 10_000
