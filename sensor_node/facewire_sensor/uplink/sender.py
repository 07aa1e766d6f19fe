"""Sends queued sightings in batches, and recovers those whose bundle the sink does not know."""

import logging
import math

from facewire_common.errors import LinkError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack
from facewire_common.transport.request_client import RefusedError, RequestClient
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sensor.plan.processing_config import ProcessingConfig
from facewire_sensor.plan.transcoder import Transcoder
from facewire_sensor.storage.record import Record
from facewire_sensor.uplink.context import NodeContext

_MAX_BATCH_PAYLOAD_BYTES = 48_000
_HOLD_DAYS = 7
_EXPIRY_INTERVAL_S = 3600

log = logging.getLogger(__name__)


def describe_held_sightings(count: int) -> str:
    return (
        f"{count} sightings cannot be decoded: their codec is unknown to this sink, which was probably restored from "
        f"an older backup. The node keeps them for {_HOLD_DAYS} days, and sends them if a newer backup is restored"
    )


class SightingSender:
    """Used by the uplink thread, across connections."""

    def __init__(self, node: NodeContext) -> None:
        self._node = node
        self.ignores_delay = False
        """Send everything now, even if waiting would save bytes."""
        self._reviewed_config: ProcessingConfig | None = None
        self._next_expiry_s = 0.0
        self._welcome_time_ms = 0
        self.last_origin: m.Origin | None = None
        """The origin that the sink last received on this connection, in a batch or a status."""
        self.has_held = False
        """Whether the sink has refused any sighting's bundle in this run."""

    def start_connection(self, welcome_time_ms: int, origin: m.Origin) -> None:
        self._welcome_time_ms, self.last_origin = welcome_time_ms, origin

    def is_batch_due(self) -> bool:
        """Whether a queued sighting has waited for the delay that the budget requires."""
        outbox, clock, delay_s = self._node.outbox, self._node.clock, self._node.select_policy().delay_s
        if not outbox.backlog or self.ignores_delay or not delay_s or outbox.backlog >= m.MAX_BATCH_SIGHTINGS:
            return outbox.backlog > 0
        oldest = outbox.peek_oldest()
        return oldest is None or clock.now_ms() - clock.resolve_timestamp(oldest.timestamp)[0] >= delay_s * 1000

    def send_batch(self, client: RequestClient) -> bool:
        """Send one batch if it is due and affordable. True if sightings left the queue. Raises LinkError."""
        outbox, budget, delivered_count = self._node.outbox, self._node.budget, 0
        if not self.is_batch_due():
            budget.update_spent(2 * budget.exchange_bytes)
            return False
        first_sequence, records = outbox.reserve_batch(_MAX_BATCH_PAYLOAD_BYTES)
        try:
            if not records:
                return False
            origin = m.Origin(*records[0].origin)
            sightings = tuple(self._build_sighting(record, client.connection.capabilities) for record in records)
            batch = m.Batch(None if origin == self.last_origin else origin, records[0].mode, first_sequence, sightings)
            batch = self._shrink_to_budget(batch)
            if budget.is_spent:
                return False
            self.last_origin = origin
            try:
                client.request(batch, m.Ack)
                delivered_count = len(batch.sightings)
            except RefusedError as refusal:
                if refusal.reason is not m.RefusalReason.UNKNOWN_BUNDLE:
                    raise
                self._hold(len(batch.sightings))
            return True
        finally:
            outbox.release(delivered_count)

    def _build_sighting(self, record: Record, capabilities: int) -> m.Sighting:
        time_ms, is_estimated = self._node.clock.resolve_timestamp(record.timestamp)
        x1, y1, x2, y2 = record.box
        payload, quality_percent = record.payload, record.quality_percent
        # A sink that cannot receive the quality might name a face that is too poor. It logs this one as `no_face`.
        if quality_percent and quality_percent / 100 < LOW_QUALITY and not capabilities & m.Capability.EXTRA_FIELDS:
            payload = b""
        local_match = m.LocalMatch(*record.local_match) if record.local_match and payload else None
        return m.Sighting(
            time_ms - self._welcome_time_ms, record.frame, x1, y1, x2 - x1, y2 - y1,
            payload, record.label, local_match, is_estimated, quality_percent, record.camera_index,
        )  # fmt: skip

    def _shrink_to_budget(self, batch: m.Batch) -> m.Batch:
        """Halve `batch` until the budget can pay for it. If one sighting costs too much, the budget is marked spent."""
        budget = self._node.budget
        while True:
            cost_bytes = budget.cost_model.estimate_billed_bytes(len(pack(batch))) if budget.budget else 0
            required_bytes = cost_bytes + budget.exchange_bytes
            if required_bytes <= budget.remaining_bytes or len(batch.sightings) == 1:
                budget.update_spent(required_bytes)
                return batch
            batch = batch._replace(sightings=batch.sightings[: len(batch.sightings) // 2])

    def _hold(self, count: int) -> None:
        log.warning("the sink does not know the bundle of %d sightings; they are held for transcoding", count)
        self.has_held = True
        if not self._node.outbox.hold(count, self._node.clock.now_ms()):
            raise LinkError(self._node.outbox.problem)

    def handle_plan_change(self, previous: m.Plan, plan: m.Plan) -> None:
        """Retry held sightings if the sink's bundles have changed, or else drop them after an erasure."""
        outbox, run_id = self._node.outbox, self._node.run_id
        if plan.bundles[0] != previous.bundles[0]:
            # Their new sequence numbers are known to be above the sink's high-water mark only in the current run.
            outbox.review_held(lambda record: record._replace(origin=(run_id, record.origin[1])))
        elif plan.erasures != previous.erasures:
            # The node cannot tell which of them show the erased person.
            outbox.drop_held(math.inf)

    def recover_held(self) -> None:
        """Once the plan is loaded, queue the held sightings that can be transcoded, and expire the rest."""
        node = self._node
        outbox, processing_config = node.outbox, node.plans.processing_config
        if not ((outbox.held_count or outbox.has_unreviewed_held) and node.plans.is_idle):
            return
        if outbox.has_unreviewed_held or processing_config is not self._reviewed_config:
            self._reviewed_config = processing_config
            if processing_config is not None and processing_config.plan == node.plans.state.desired:
                outbox.review_held(Transcoder(node.plans, processing_config, node.run_id).transcode)
            else:
                outbox.review_held(lambda _: None)
        if node.clock.monotonic_s() >= self._next_expiry_s:
            self._next_expiry_s = node.clock.monotonic_s() + _EXPIRY_INTERVAL_S
            outbox.drop_held(node.clock.now_ms() - _HOLD_DAYS * 86_400_000)
