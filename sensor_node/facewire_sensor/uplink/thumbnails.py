"""Answers the sink's requests for thumbnails, and applies erasures and expiry to the node's store."""

from facewire_common.clock import DAY_MS
from facewire_common.protocol import messages as m
from facewire_common.protocol.bitmap import unpack_bitmap
from facewire_common.transport.request_client import RequestClient
from facewire_sensor.storage.thumbnails import ThumbnailStore
from facewire_sensor.uplink.context import NodeContext

_FRAMING_BYTES = 32


def expire_thumbnails(node: NodeContext) -> None:
    """Apply the shorter of the node's and the site's retention periods."""
    if node.thumbnails is not None:
        plan = node.plans.state.desired
        site_retention_s = plan.thumbnail_retention_s if plan else m.DEFAULT_THUMBNAIL_RETENTION_S
        max_age_ms = min(node.config.thumbnail_days * DAY_MS, site_retention_s * 1000)
        node.thumbnails.delete_expired(node.clock.now_ms(), max_age_ms)


def get_confirmed_erasures(node: NodeContext) -> int:
    """The erasure count of the applied plan, or the previous one while thumbnails await their review."""
    plans, store = node.plans.state, node.thumbnails
    reviewed_count = store.erasure_count if store else None
    if plans.desired is not None and reviewed_count not in (None, plans.desired.erasures):
        return reviewed_count or 0
    return plans.applied.erasures if plans.applied else 0


class ThumbnailResponder:
    """Lives for one connection, in the uplink thread. The sink repeats unanswered requests on the next one."""

    def __init__(self, node: NodeContext, client: RequestClient) -> None:
        self._node, self._client = node, client
        self._requests: list[m.ThumbnailRequest] = []
        if node.thumbnails is not None:
            client.connection.capabilities |= m.Capability.THUMBNAILS.value

    def queue_request(self, request: m.ThumbnailRequest) -> None:
        if self._node.thumbnails is not None and len(self._requests) < m.MAX_THUMBNAIL_REQUESTS:
            self._requests.append(request)

    def handle_plan(self, plan: m.Plan) -> None:
        if self._node.thumbnails is not None:
            self._node.thumbnails.start_review(plan.erasures)

    def step(self, *, can_review: bool = True) -> bool:
        """Finish any review, then send one thumbnail if the budget allows. True if one was sent. Raises LinkError.

        Pass False for `can_review` while a backlog is being sent: a review deletes the thumbnails of queued sightings.
        """
        if (store := self._node.thumbnails) is None:
            return False
        if can_review:
            self._review(store)
        if not self._requests:
            return False
        content = store.find(*self._requests[0]) or b""
        if not self._is_affordable(len(content)):
            return False
        self._client.request(m.Thumbnail(*self._requests.pop(0), content), m.Pong)
        return True

    def finish(self) -> None:
        """Answer the requests that have arrived, before a shutdown. Raises LinkError."""
        if self._node.thumbnails is not None:
            self._client.poll(0)
            while self.step():
                self._client.poll(0)

    def _is_affordable(self, payload_bytes: int) -> bool:
        budget = self._node.budget
        cost_bytes = budget.cost_model.estimate_billed_bytes(payload_bytes + _FRAMING_BYTES) + budget.exchange_bytes
        return cost_bytes <= budget.remaining_bytes

    def _review(self, store: ThumbnailStore) -> None:
        """The node knows no names, so it asks which thumbnails it may keep. If it cannot ask, it keeps none."""
        plans, client = self._node.plans.state, self._client
        while (plan := plans.desired) is not None and plan.erasures != store.erasure_count:
            unreviewed = store.find_unreviewed_range(m.MAX_REVIEW_COUNT)
            is_supported = client.connection.capabilities & m.Capability.THUMBNAILS
            if unreviewed is None or not is_supported or not self._is_affordable(unreviewed[2] // 8):
                store.finish_review(plan.erasures)
                return
            reply = client.request(m.ThumbnailReview(*unreviewed), m.KeptThumbnails)
            # A reply that crossed a newer plan may predate that plan's erasure.
            if plans.desired is plan:
                store.apply_review(*unreviewed, unpack_bitmap(reply.bitmap, *unreviewed[1:]))
