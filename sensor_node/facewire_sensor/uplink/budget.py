"""Counts the bytes that a node uses, and chooses the encoder, delay and heartbeat that make its budget last."""

import math
import threading
from calendar import monthrange
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from facewire_common.protocol.messages import Budget
from facewire_common.transport.base import CostModel
from facewire_sensor.encoder import FaceEncoder
from facewire_sensor.storage.outbox import Outbox
from facewire_sensor.uplink.clock_sync import ClockSynchroniser

HEARTBEAT_S = 150
"""Under the 5 minutes after which some carriers drop an idle connection."""
MAX_HEARTBEAT_S = 4 * 3600
MAX_DELAY_S = 3600
SIGHTING_FRAMING_BYTES = 26

_DAY_MS = 86_400_000
_HEARTBEAT_FRACTION = 0.2
# Sightings stop short of the limit, so that the node can still report that and receive a larger budget.
_SIGHTING_FRACTION = 0.95
# At the start of a period, the allowance must already cover a connection and some sightings.
_MIN_INITIAL_BYTES, _MAX_INITIAL_FRACTION = 6000, 0.2
# The fraction of the limit to use by the end of the period. The margin absorbs forecast errors.
_FINAL_FRACTION = 0.85
_GRACE_BYTES = 50_000
_MAX_RESERVE_BYTES = 64_000
_PACKET_HEADER_FACTOR = 1.06


class TransmitPolicy(NamedTuple):
    encoder_index: int = 0
    delay_s: int = 0
    """How long a sighting waits for others to share its batch."""
    heartbeat_s: int = HEARTBEAT_S


def get_budget_period(budget: Budget, now_ms: int) -> tuple[int, int]:
    """Start and end. Periods change at midnight UTC; a reset day that a month lacks means its last day."""
    now_ms = min(max(now_ms, 40 * _DAY_MS), 100_000 * _DAY_MS)
    if budget.period == "day":
        return now_ms - now_ms % _DAY_MS, now_ms - now_ms % _DAY_MS + _DAY_MS
    now = datetime.fromtimestamp(now_ms / 1000, UTC)

    def get_reset_ms(month_offset: int) -> int:
        year, month = divmod(now.year * 12 + now.month - 1 + month_offset, 12)
        day = min(budget.reset_day, monthrange(year, month + 1)[1])
        return round(datetime(year, month + 1, day, tzinfo=UTC).timestamp() * 1000)

    return (get_reset_ms(0), get_reset_ms(1)) if get_reset_ms(0) <= now_ms else (get_reset_ms(-1), get_reset_ms(0))


def _compute_allowance_bytes(budget: Budget, now_ms: int) -> float:
    """The bytes that the node may have used by `now_ms`. The allowance grows linearly over the period."""
    start_ms, end_ms = get_budget_period(budget, now_ms)
    limit_bytes = budget.limit_bytes
    initial_bytes = min(max(limit_bytes / 30, _MIN_INITIAL_BYTES), _MAX_INITIAL_FRACTION * limit_bytes)
    elapsed_fraction = min(max((now_ms - start_ms) / (end_ms - start_ms), 0), 1)
    return initial_bytes + (_FINAL_FRACTION * limit_bytes - initial_bytes) * elapsed_fraction


class BudgetTracker:
    """Camera workers call `select_encoder` and `record_sighting`; only the uplink thread changes anything else."""

    def __init__(self, outbox: Outbox, clock: ClockSynchroniser, cost_model: CostModel) -> None:
        self._outbox, self._clock, self.cost_model, self.state = outbox, clock, cost_model, outbox.state.budget
        self._lock = threading.Lock()
        self._mean_payload_bytes: WeakKeyDictionary[FaceEncoder, float] = WeakKeyDictionary()
        self.exchange_bytes = cost_model.estimate_billed_bytes(12) + cost_model.estimate_billed_bytes(10)
        """The cost of an empty batch and its acknowledgement."""
        self.heartbeat_bytes = cost_model.estimate_billed_bytes(80) + cost_model.estimate_billed_bytes(16)
        self.is_spent = False
        """Whether the last `update_spent` found too few bytes."""

    @property
    def budget(self) -> Budget | None:
        plan = self._outbox.state.plan.desired
        return plan.budget if plan else None

    @property
    def remaining_bytes(self) -> float:
        """What sightings and downloads may still use."""
        return _SIGHTING_FRACTION * budget.limit_bytes - self.state.used_bytes if (budget := self.budget) else math.inf

    def is_within_hard_limit(self, byte_count: int) -> bool:
        """Whether a heartbeat or a connection of this cost is allowed."""
        budget, state = self.budget, self.state
        return budget is None or state.used_bytes + byte_count <= max(budget.limit_bytes, state.heartbeat_limit_bytes)

    def update_spent(self, required_bytes: int) -> None:
        """Set `is_spent` from the cost of the smallest transfer that would deliver the next sighting."""
        self.is_spent = required_bytes > self.remaining_bytes

    def apply_budget(self, budget: Budget | None) -> None:
        """Call before the plan changes. A budget that is spent on arrival leaves bytes to receive a larger one."""
        if budget != self.budget:
            is_spent = budget is not None and self.state.used_bytes > _SIGHTING_FRACTION * budget.limit_bytes
            self.state.heartbeat_limit_bytes = self.state.used_bytes + _GRACE_BYTES if is_spent else 0

    def record_usage(self, billed_bytes: int) -> None:
        outbox, budget = self._outbox, self.budget
        self.state.used_bytes += billed_bytes
        outbox.reserve_bytes = min(_MAX_RESERVE_BYTES, budget.limit_bytes // 100) if budget else 0
        if budget and self.state.used_bytes > outbox.saved_used_bytes:
            outbox.save()

    def record_sighting(self, encoder: FaceEncoder, payload_bytes: int) -> None:
        with self._lock:
            self.state.sighting_count += 1
            if payload_bytes:
                mean = self._get_mean_payload_bytes(encoder)
                self._mean_payload_bytes[encoder] = mean + (payload_bytes - mean) / 16

    def _get_mean_payload_bytes(self, encoder: FaceEncoder) -> float:
        return self._mean_payload_bytes.get(encoder, encoder.expected_bytes)

    def reset_if_new_period(self) -> None:
        # Only the sink's time counts: a wrong clock on the node must not refill the budget.
        if not self._clock.is_synchronised:
            return
        state, now_ms = self.state, self._clock.now_ms()
        start_ms = get_budget_period(self.budget or Budget(1, "month", 1), now_ms)[0]
        if not state.counting_since_ms:
            state.counting_since_ms = now_ms
        elif start_ms > state.counting_since_ms:
            with self._lock:
                state.used_bytes = state.sighting_count = state.heartbeat_limit_bytes = 0
                state.counting_since_ms = start_ms

    def select_encoder(self, encoders: Sequence[FaceEncoder]) -> FaceEncoder | None:
        return encoders[self.select_policy(encoders).encoder_index] if encoders else None

    def select_policy(self, encoders: Sequence[FaceEncoder]) -> TransmitPolicy:
        """Sightings are delayed only while sending them would exceed the node's allowance for the period so far."""
        if (budget := self.budget) is None:
            return TransmitPolicy()
        now_ms = self._clock.now_ms()
        policy = self._select_sustainable_policy(encoders, budget, now_ms)
        required_bytes = self.state.used_bytes + self._outbox.backlog_bytes + self.exchange_bytes
        return policy._replace(delay_s=0) if required_bytes <= _compute_allowance_bytes(budget, now_ms) else policy

    def _select_sustainable_policy(
        self, encoders: Sequence[FaceEncoder], budget: Budget, now_ms: int
    ) -> TransmitPolicy:
        """Choose the first of `encoders` that the budget can sustain. A delay is preferred to a less accurate one."""
        state = self.state
        start_ms, end_ms = get_budget_period(budget, now_ms)
        remaining_s = max(1, (end_ms - now_ms) / 1000)
        heartbeat_allowance_bytes = _HEARTBEAT_FRACTION * max(1, budget.limit_bytes - state.used_bytes)
        affordable_interval_s = self.heartbeat_bytes * remaining_s / heartbeat_allowance_bytes
        heartbeat_s = round(min(max(affordable_interval_s, HEARTBEAT_S), MAX_HEARTBEAT_S))

        # The rate is averaged over at least a thirtieth of the period, so that a busy first minute is not extrapolated.
        sightings_per_s = state.sighting_count * 1000 / max(now_ms - state.counting_since_ms, (end_ms - start_ms) / 30)
        committed_bytes = self._outbox.backlog_bytes + self.heartbeat_bytes * remaining_s / heartbeat_s
        unspent_bytes = _FINAL_FRACTION * budget.limit_bytes - state.used_bytes
        bytes_per_sighting = (unspent_bytes - committed_bytes) / max(1, sightings_per_s * remaining_s)
        for index, encoder in enumerate(encoders):
            cost_bytes = _PACKET_HEADER_FACTOR * (self._get_mean_payload_bytes(encoder) + SIGHTING_FRAMING_BYTES)
            spare_bytes = bytes_per_sighting - cost_bytes
            if spare_bytes >= self.exchange_bytes:
                return TransmitPolicy(index, 0, heartbeat_s)
            if spare_bytes * sightings_per_s * MAX_DELAY_S >= self.exchange_bytes:
                return TransmitPolicy(index, round(self.exchange_bytes / spare_bytes / sightings_per_s), heartbeat_s)
        return TransmitPolicy(max(0, len(encoders) - 1), MAX_DELAY_S, heartbeat_s)
