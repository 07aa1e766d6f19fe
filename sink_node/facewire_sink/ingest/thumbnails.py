"""Forwards queued thumbnail requests to the nodes that are connected to this sink, and handles their replies."""

import logging
from collections.abc import Callable
from functools import partial

from facewire_common.clock import unix_time_ms
from facewire_common.errors import StorageError
from facewire_common.protocol import messages as m
from facewire_common.protocol.bitmap import pack_bitmap
from facewire_common.vision.image_io.thumbnail import is_valid_thumbnail
from facewire_sink.ingest.session import Session
from facewire_sink.ingest.sessions import SessionManager
from facewire_sink.store import changes, thumbnails
from facewire_sink.store.database import Connection, Database

log = logging.getLogger(__name__)


class ThumbnailRelay:
    """The queue is in the database, so it survives a restart, and any sink can serve any node."""

    def __init__(
        self,
        sessions: SessionManager,
        database: Database,
        call_in_ingest_thread: Callable[[Callable[[], object]], None],
    ) -> None:
        self._sessions, self._database, self._call_in_ingest_thread = sessions, database, call_in_ingest_thread
        sessions.on_status = self._push_requests
        database.change_feed.subscribe(changes.THUMBNAILS, self._on_peer_requests, include_local_changes=False)

    def notify_request(self, node_id: int) -> None:
        """For any thread, once a request for this node is committed."""
        self._call_in_ingest_thread(partial(self._push_to_node, node_id))

    def _on_peer_requests(self, _connection: Connection, node_ids: set[int]) -> None:
        for node_id in node_ids:
            self.notify_request(node_id)

    def _push_to_node(self, node_id: int) -> None:
        for session in self._sessions.list_node_sessions(node_id):
            self._push_requests(session)

    def _push_requests(self, session: Session) -> None:
        if not session.has_thumbnails or session.status.budget_spent or session.status.phase is not m.NodePhase.ONLINE:
            return
        try:
            with self._database.read() as connection:
                keys = thumbnails.list_requests(connection, session.node.id, m.MAX_THUMBNAIL_REQUESTS)
        except StorageError as error:
            log.error("%s", error)
            return
        for key in keys:
            if key not in session.thumbnail_requests and len(session.thumbnail_requests) < m.MAX_THUMBNAIL_REQUESTS:
                session.thumbnail_requests.add(key)
                self._sessions.send(session, m.ThumbnailRequest(*key))

    def handle_message(self, session: Session, message: m.Thumbnail | m.ThumbnailReview) -> None:
        """For the ingest thread."""
        try:
            if isinstance(message, m.Thumbnail):
                self._store_reply(session, message)
            else:
                with self._database.read() as connection:
                    sequences = thumbnails.list_sequences(connection, session.node.id, *message)
                self._sessions.send(session, m.KeptThumbnails(pack_bitmap(sequences, *message[1:])))
        except StorageError as error:
            log.error("%s", error)
            self._sessions.close_session(session, m.RefusalReason.STORAGE)

    def _store_reply(self, session: Session, reply: m.Thumbnail) -> None:
        if (key := (reply.run_id, reply.sequence)) in session.thumbnail_requests:
            content = reply.content if is_valid_thumbnail(reply.content) else None
            if reply.content and content is None:
                self._sessions.count_refusal(session.node, m.RefusalReason.MALFORMED, "a thumbnail is not a small WebP")
            with self._database.write() as connection:
                thumbnails.store_reply(connection, session.node.id, *key, content, unix_time_ms())
            session.thumbnail_requests.remove(key)
            self._push_requests(session)
        self._sessions.send(session, m.Pong(unix_time_ms()))
