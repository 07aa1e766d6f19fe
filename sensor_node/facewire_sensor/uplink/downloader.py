"""Downloads the blobs that the plan needs, one chunk at a time."""

import logging

from facewire_common.errors import BudgetExceededError, MalformedBundleError, StorageError
from facewire_common.protocol import messages as m
from facewire_common.transport.request_client import RefusedError, RequestClient
from facewire_sensor.uplink.context import NodeContext

_FIRST_CHUNK_BYTES = 1024
_MIN_CHUNK_BYTES = 16 * 1024
_TARGET_CHUNK_S = 1.0
_RETRY_S = 10

log = logging.getLogger(__name__)


class Downloader:
    """Lives for one connection."""

    def __init__(self, node: NodeContext, client: RequestClient) -> None:
        self._node, self._client = node, client
        self._chunk_bytes = _FIRST_CHUNK_BYTES
        self._blob_sizes: dict[str, int] = {}
        self._deferred_until_s = 0.0

    def resume(self) -> None:
        self._deferred_until_s = 0.0

    def download_chunk(self) -> bool:
        """Reconcile the plan. True if that downloaded a chunk. Raises LinkError."""
        plans, clock = self._node.plans, self._node.clock
        if clock.monotonic_s() < self._deferred_until_s:
            return False
        try:
            if (digest := plans.reconcile()) is not None:
                self._fetch(digest)
                plans.download_problem = None
                return True
        except RefusedError as refusal:
            # The sink's plan has changed, and the new one is in transit.
            if refusal.reason is not m.RefusalReason.UNKNOWN_BUNDLE:
                raise
            self._deferred_until_s = clock.monotonic_s() + 1
        except (BudgetExceededError, MalformedBundleError, StorageError) as error:
            plans.download_problem, self._deferred_until_s = str(error), clock.monotonic_s() + _RETRY_S
            log.error("%s", error)
        return False

    def _fetch(self, digest: str) -> None:
        budget, clock, blobs = self._node.budget, self._node.clock, self._node.plans.blobs
        offset, size = blobs.get_partial_size(digest), self._blob_sizes.get(digest)
        # On a budget, a small first chunk reveals the blob's size before much is spent on it.
        length = self._chunk_bytes if size or not budget.budget else _FIRST_CHUNK_BYTES
        if budget.cost_model.estimate_billed_bytes(size - offset if size else length) > budget.remaining_bytes:
            raise BudgetExceededError("the bundle does not fit in what is left of this node's budget; raise the budget")
        started_s = clock.monotonic_s()
        chunk = self._client.request(m.Fetch(bytes.fromhex(digest), offset, length), m.Chunk)
        # Chunks grow until each takes about _TARGET_CHUNK_S, which bounds how long a sighting waits behind one.
        is_fast = clock.monotonic_s() - started_s < _TARGET_CHUNK_S
        next_bytes = self._chunk_bytes * 4 if is_fast else self._chunk_bytes // 2
        self._chunk_bytes = min(max(next_bytes, _MIN_CHUNK_BYTES), m.MAX_CHUNK_BYTES)
        self._blob_sizes[digest] = chunk.blob_bytes
        blobs.append_chunk(digest, chunk.blob_bytes, chunk.data)
