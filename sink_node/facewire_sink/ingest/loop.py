"""The thread that serves the nodes. Slow work goes to a worker pool, and each iteration makes one commit."""

import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_common.errors import FacewireError, StorageError
from facewire_common.protocol import messages as m
from facewire_common.runtime.systemd import SystemdNotifier
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.ingest.batch import SightingBatch
from facewire_sink.ingest.event_writer import EventWriter
from facewire_sink.ingest.matching import UNDECODABLE, BatchMatcher, PendingBatch
from facewire_sink.ingest.node_requests import SnapshotRequests
from facewire_sink.ingest.session import Session
from facewire_sink.ingest.sessions import SESSIONS_PER_NODE, SessionManager
from facewire_sink.ingest.thumbnails import ThumbnailRelay
from facewire_sink.store import bundles
from facewire_sink.store.database import Database

_MESSAGES_PER_ITERATION = 256
_LOCAL_GALLERY_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


class Ingest:
    def __init__(
        self,
        sessions: SessionManager,
        database: Database,
        bundle_registry: BundleRegistry,
        matcher: BatchMatcher,
        event_writer: EventWriter,
        workers: Executor,
    ) -> None:
        self._sessions, self._transport = sessions, sessions.transport
        self._database, self._bundle_registry = database, bundle_registry
        self._matcher, self._event_writer, self._workers = matcher, event_writer, workers
        self._callbacks: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._ready: dict[PendingBatch, Session] = {}
        self._pending_task_counts = Counter[int]()
        self.snapshots = SnapshotRequests(sessions, database, workers, self._call_soon_threadsafe)
        self.thumbnails = ThumbnailRelay(sessions, database, self._call_soon_threadsafe)
        self._running = True

    def _call_soon_threadsafe(self, callback: Callable[[], object]) -> None:
        self._callbacks.put(callback)
        self._transport.wakeup.notify()

    def push_plans(self) -> None:
        self._call_soon_threadsafe(self._sessions.push_plans)

    def stop(self) -> None:
        self._running = False
        self._transport.wakeup.notify()

    def run(self) -> None:
        next_gallery_check_s, notifier = 0.0, SystemdNotifier()
        while self._running:
            notifier.feed_watchdog()
            for received in self._transport.receive(_LOCAL_GALLERY_INTERVAL_S, _MESSAGES_PER_ITERATION):
                match self._sessions.handle_message(received):
                    case session, m.Batch() as batch:
                        self._handle_batch(session, batch, len(received.data))
                    case session, m.Fetch() as fetch:
                        self._handle_fetch(session, fetch)
                    case session, m.Snapshot(jpeg, camera_index):
                        self.snapshots.complete_requests(session.node.id, camera_index, jpeg)
                        self._sessions.send(session, m.Pong(unix_time_ms()))
                    case session, m.Thumbnail() | m.ThumbnailReview() as message:
                        self.thumbnails.handle_message(session, message)
            while not self._callbacks.empty():
                self._callbacks.get()()
            if self._ready:
                self._commit()
            if monotonic_s() >= next_gallery_check_s:
                self._sessions.push_local_galleries()
                next_gallery_check_s = monotonic_s() + _LOCAL_GALLERY_INTERVAL_S

    def _handle_batch(self, session: Session, batch: m.Batch, message_bytes: int) -> None:
        node = session.node
        # Also counted for each node, because a new Hello opens a session while the old one's work is still queued.
        if session.has_pending_batch or self._pending_task_counts[node.id] >= SESSIONS_PER_NODE:
            return self._sessions.count_refusal(node, m.RefusalReason.TOO_FAST, "the previous batch is unanswered")
        origin = session.origin = batch.origin or session.origin
        if origin.bundle_tag not in self._bundle_registry.records_by_tag:
            # Another sink may only just have stored the bundle, and a node of release 0.1 drops what is refused.
            try:
                self._database.apply_remote_changes()
            except StorageError as error:
                return self._fail([session], error)
        if (record := self._bundle_registry.records_by_tag.get(origin.bundle_tag)) is None:
            detail = "its sightings name a bundle that this sink has never held"
            return self._sessions.refuse(session.routing_id, node, m.RefusalReason.UNKNOWN_BUNDLE, detail)
        session.has_pending_batch = True
        sighting_batch = SightingBatch(
            node=node,
            run_id=origin.run_id,
            bundle_tag=origin.bundle_tag,
            mode=batch.mode,
            first_sequence=batch.first_sequence,
            sightings=batch.sightings,
            time_origin_ms=session.welcomed_at_ms,
            received_at_ms=unix_time_ms(),
            wire_bytes=self._transport.cost_model.count_wire_bytes(message_bytes),
            has_thumbnails=session.has_thumbnails,
            camera_names=session.hello.camera_names,
        )
        return self._prepare(session, PendingBatch(sighting_batch, record))

    def _prepare(self, session: Session, pending: PendingBatch) -> None:
        if self._matcher.is_ready(pending):
            self._ready[pending] = session
        elif pending.batch.mode is m.Mode.CTA:
            # One task for each image, so that a single node's backlog uses every core. Workers take tasks in order,
            # so these have all started by the time that a worker waits for them.
            extract = partial(self._matcher.extract, pending.record)
            tasks = [self._workers.submit(extract, sighting) for sighting in pending.batch.sightings]
            self._run_in_worker(session, pending, lambda: pending.embeddings.extend([task.result() for task in tasks]))
        else:
            self._run_in_worker(session, pending, partial(self._matcher.load, pending))

    def _run_in_worker(self, session: Session, pending: PendingBatch, work: Callable[[], None]) -> None:
        def resume(task: Future[None]) -> None:
            self._pending_task_counts[session.node.id] -= 1
            try:
                task.result()
            except FacewireError as error:
                self._fail([session], error)
            else:
                self._ready[pending] = session

        self._pending_task_counts[session.node.id] += 1
        self._workers.submit(work).add_done_callback(lambda task: self._call_soon_threadsafe(partial(resume, task)))

    def _fail(self, sessions: list[Session], error: FacewireError) -> None:
        log.error("sightings stay on their nodes until this is fixed: %s", error)
        for session in sessions:
            self._sessions.close_session(session, m.RefusalReason.STORAGE)

    def _match(self, batches: dict[PendingBatch, Session]) -> dict[PendingBatch, Session]:
        """Match the batches that are still ready, and return them."""
        matched = {}
        for pending, session in batches.items():
            if session.node.revoked:
                continue
            if self._matcher.is_ready(pending):
                matched[pending] = session
            else:
                self._prepare(session, pending)
        self._matcher.match(list(matched))
        return matched

    def _commit(self) -> None:
        batches, self._ready = self._ready, {}
        # Matching and logging share a lock with erasure and revocation, so that neither can come between them.
        # Other sinks wait only for the logging, unless one of them has made a change since the matching.
        with self._database.state_lock:
            batches, matched_serial = self._match(batches), self._database.change_feed.applied_serial
            try:
                with self._database.write_lock:
                    if self._database.change_feed.applied_serial != matched_serial:
                        batches = self._match(batches)
                    self._event_writer.write_batches(list(batches))
            except StorageError as error:
                return self._fail(list(batches.values()), error)
        for pending, session in batches.items():
            session.has_pending_batch = False
            self._sessions.send(session, m.Ack(pending.batch.last_sequence))
            if pending.record.bundle is not None and (count := pending.results.count(UNDECODABLE)):
                self._sessions.count_refusal(
                    session.node, m.RefusalReason.MALFORMED, "a payload does not decode", count
                )
        return None

    def _handle_fetch(self, session: Session, fetch: m.Fetch) -> None:
        assignment, chunk = session.assignment, None
        if (gallery := assignment.local_gallery) is not None and fetch.blob == assignment.plan.local_gallery:
            chunk = len(gallery), gallery[fetch.offset : fetch.offset + fetch.length]
        elif fetch.blob.hex() in assignment.blobs:
            try:
                with self._database.read() as connection:
                    chunk = bundles.read_chunk(connection, fetch.blob.hex(), fetch.offset, fetch.length)
            except StorageError as error:
                return self._fail([session], error)
        # A new plan and a request for the previous one can cross on the wire, so this refusal is not counted.
        self._sessions.send(session, m.Refusal(m.RefusalReason.UNKNOWN_BUNDLE) if chunk is None else m.Chunk(*chunk))
        return None
