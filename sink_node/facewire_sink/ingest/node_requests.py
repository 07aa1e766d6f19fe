"""Requests a snapshot from a node, whichever sink the node is connected to."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_common.errors import LinkError, StorageError
from facewire_common.protocol.messages import SnapshotRequest
from facewire_sink.ingest.sessions import SessionManager
from facewire_sink.nodes.registry import Node
from facewire_sink.store import changes, snapshots
from facewire_sink.store.database import Connection, Database

TIMEOUT_S = 60
_POLL_INTERVAL_S = 0.1
# A node that has only just connected to another sink does not yet show as online here.
_PROPAGATION_DELAY_S = 5

log = logging.getLogger(__name__)


class SnapshotRequests:
    """Behind a load balancer the node is often on another sink, so requests and replies also go through a table."""

    def __init__(
        self,
        sessions: SessionManager,
        database: Database,
        workers: Executor,
        call_in_ingest_thread: Callable[[Callable[[], object]], None],
    ) -> None:
        self._sessions, self._database, self._workers = sessions, database, workers
        self._call_in_ingest_thread = call_in_ingest_thread
        self._local_requests: dict[tuple[int, int], list[Future[bytes | None]]] = {}
        """By node id and camera index."""
        self._peer_requests: set[tuple[int, int]] = set()
        database.change_feed.subscribe(changes.SNAPSHOTS, self._on_peer_requests, include_local_changes=False)

    def request_snapshot(self, node: Node, camera_index: int) -> bytes:
        """A JPEG, which the sink does not keep. Raises LinkError."""
        try:
            jpeg = self._request_locally(node, camera_index)
            if jpeg is None and self._database.is_shared:
                jpeg = self._request_via_peers(node, camera_index)
        except TimeoutError:
            raise LinkError(f"{node.name} did not answer within {TIMEOUT_S} s") from None
        if jpeg is None:
            raise LinkError(f"{node.name} is not connected")
        if not jpeg:
            raise LinkError(f"{node.name} sent no image: its camera has no frame, or its budget cannot carry one")
        return jpeg

    def _request_locally(self, node: Node, camera_index: int) -> bytes | None:
        reply: Future[bytes | None] = Future()
        key = node.id, camera_index

        def send_request() -> None:
            if self._sessions.send_to_node(node.id, SnapshotRequest(camera_index)):
                pending = [request for request in self._local_requests.get(key, ()) if not request.done()]
                self._local_requests[key] = [*pending, reply]
            elif reply.set_running_or_notify_cancel():
                reply.set_result(None)

        self._call_in_ingest_thread(send_request)
        try:
            return reply.result(TIMEOUT_S)
        finally:
            reply.cancel()

    def _request_via_peers(self, node: Node, camera_index: int) -> bytes | None:
        if not self._database.coordinator.count_peers():
            return None
        with self._database.write() as connection:
            request_id = snapshots.insert_request(connection, node.id, camera_index)
        try:
            requested_s = monotonic_s()
            while (waited_s := monotonic_s() - requested_s) < TIMEOUT_S:
                if waited_s > _PROPAGATION_DELAY_S and node.get_state(unix_time_ms()) != "online":
                    return None
                time.sleep(_POLL_INTERVAL_S)
                with self._database.read() as connection:
                    if (jpeg := snapshots.get_reply(connection, request_id)) is not None:
                        return jpeg
            raise TimeoutError
        finally:
            with suppress(StorageError), self._database.write() as connection:
                snapshots.delete_request(connection, request_id)

    def _on_peer_requests(self, connection: Connection, node_ids: set[int]) -> None:
        for node_id, camera_index in snapshots.list_unanswered(connection):
            if node_id in node_ids:
                self._call_in_ingest_thread(partial(self._request_for_peer, node_id, camera_index))

    def _request_for_peer(self, node_id: int, camera_index: int) -> None:
        if self._sessions.send_to_node(node_id, SnapshotRequest(camera_index)):
            self._peer_requests.add((node_id, camera_index))

    def complete_requests(self, node_id: int, camera_index: int, jpeg: bytes) -> None:
        """For the ingest thread."""
        for reply in self._local_requests.pop((node_id, camera_index), ()):
            if reply.set_running_or_notify_cancel():
                reply.set_result(jpeg)
        if (node_id, camera_index) in self._peer_requests:
            self._peer_requests.remove((node_id, camera_index))
            self._workers.submit(self._store_reply, node_id, camera_index, jpeg)

    def _store_reply(self, node_id: int, camera_index: int, jpeg: bytes) -> None:
        try:
            with self._database.write() as connection:
                snapshots.store_reply(connection, node_id, camera_index, jpeg)
        except StorageError as error:
            log.error("%s", error)
