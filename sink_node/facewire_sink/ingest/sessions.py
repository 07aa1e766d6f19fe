"""Tracks the nodes' sessions: authorises, counts and refuses messages, and sends plan updates."""

import logging
from collections import defaultdict
from collections.abc import Callable

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_common.errors import MalformedMessageError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import UnsupportedVersionError, pack, unpack_up
from facewire_common.transport.base import CostModel, ReceivedMessage, ServerTransport
from facewire_sink.ingest.rate_limit import TokenBucket
from facewire_sink.ingest.session import Session
from facewire_sink.nodes.duplicates import SensorRun, find_duplicate, record_run
from facewire_sink.nodes.planner import Planner, is_preview
from facewire_sink.nodes.registry import Node, NodeRegistry

# The transport does not report closed connections, so a node's oldest session is evicted when it opens one too many.
SESSIONS_PER_NODE = 4

_ForwardedMessage = m.Batch | m.Fetch | m.Snapshot | m.Thumbnail | m.ThumbnailReview

log = logging.getLogger(__name__)


def authorise_key(node_registry: NodeRegistry, cost_model: CostModel, public_key: str) -> bool:
    """Whether `public_key` may connect. A transport calls this during the handshake, from any thread."""
    node = node_registry.authorise_key(public_key)
    if node is None:
        node_registry.refusals[m.RefusalReason.UNKNOWN_KEY.label] += 1
        log.warning("refused a connection with a key that belongs to no node")
        return False
    node.report.bytes_up += cost_model.handshake_up_bytes
    node.report.bytes_down += cost_model.handshake_down_bytes
    return True


class SessionManager:
    """For the ingest thread only. Its only I/O is `transport.send`."""

    def __init__(
        self,
        transport: ServerTransport,
        node_registry: NodeRegistry,
        planner: Planner,
        get_unix_time_ms: Callable[[], int] = unix_time_ms,
        get_monotonic_s: Callable[[], float] = monotonic_s,
    ) -> None:
        self.transport, self._node_registry, self._planner = transport, node_registry, planner
        self._get_unix_time_ms, self._get_monotonic_s = get_unix_time_ms, get_monotonic_s
        self._sessions: dict[int, dict[bytes, Session]] = defaultdict(dict)
        self._rate_limits: dict[int, TokenBucket] = defaultdict(TokenBucket)
        self._previous_gallery_digests: dict[Session, bytes | None] = {}
        self.on_status: Callable[[Session], None] = lambda _: None
        """Called after the reply to each Hello and Status."""

    def send(self, session: Session, message: m.DownlinkMessage) -> bool:
        return self._send(session.routing_id, session.node, message, session.hello.capabilities)

    def _send(self, routing_id: bytes, node: Node, message: m.DownlinkMessage, capabilities: int = 0) -> bool:
        data = pack(message, capabilities)
        if sent := self.transport.send(routing_id, data):
            node.report.bytes_down += self.transport.cost_model.count_wire_bytes(len(data))
        else:
            self._sessions[node.id].pop(routing_id, None)
        return sent

    def count_refusal(self, node: Node, reason: m.RefusalReason, detail: str, count: int = 1) -> None:
        self._node_registry.refusals[reason.label] += count
        node.report.refused += count
        log.warning("refused a message from node %d: %s", node.id, detail)

    def refuse(self, routing_id: bytes, node: Node, reason: m.RefusalReason, detail: str) -> None:
        self.count_refusal(node, reason, detail)
        self._send(routing_id, node, m.Refusal(reason))

    def handle_message(self, received: ReceivedMessage) -> tuple[Session, _ForwardedMessage] | None:
        """Reply to a message that concerns only the session. Return any other for the caller to handle."""
        routing_id, public_key, data = received
        # The key was checked at the handshake, but the node may have been revoked since.
        if (node := self._node_registry.find_by_key(public_key)) is None:
            self._node_registry.refusals[m.RefusalReason.UNKNOWN_KEY.label] += 1
            self.transport.send(routing_id, pack(m.Refusal(m.RefusalReason.UNKNOWN_KEY), 0))
            return None
        node.report.bytes_up += self.transport.cost_model.count_wire_bytes(len(data))
        try:
            return self._dispatch(routing_id, node, data)
        finally:
            # Set last, so that a concurrent save cannot clear it before the telemetry has changed.
            node.is_dirty = True

    def _dispatch(self, routing_id: bytes, node: Node, data: bytes) -> tuple[Session, _ForwardedMessage] | None:
        if not self._rate_limits[node.id].try_acquire(self._get_monotonic_s()):
            self.count_refusal(node, m.RefusalReason.TOO_FAST, f"over {m.MAX_MESSAGES_PER_S} messages a second")
            return None
        try:
            message = unpack_up(data)
        except MalformedMessageError as error:
            is_version = isinstance(error, UnsupportedVersionError)
            self.refuse(
                routing_id, node, m.RefusalReason.VERSION if is_version else m.RefusalReason.MALFORMED, str(error)
            )
            return None
        now_ms = self._get_unix_time_ms()
        if isinstance(message, m.Probe):
            self._send(routing_id, node, m.Pong(now_ms))
        elif isinstance(message, m.Hello):
            self._handle_hello(routing_id, node, message, now_ms)
        elif (session := self._sessions[node.id].get(routing_id)) is None or session.node is not node:
            self.refuse(routing_id, node, m.RefusalReason.NO_HELLO, "the connection has sent no Hello")
        else:
            if isinstance(message, m.Status):
                self._apply_status(session, message, now_ms)
            if not is_preview(session.hello):
                node.report.last_seen_ms = now_ms
            self._track_run(session, isinstance(message, m.Batch))
            if not isinstance(message, m.Status):
                return session, message
            self.send(session, m.Pong(now_ms))
            self.on_status(session)
        return None

    def _handle_hello(self, routing_id: bytes, node: Node, hello: m.Hello, now_ms: int) -> None:
        sessions, status = self._sessions[node.id], hello.status
        assignment = self._planner.build_assignment(node, hello)
        session = Session(routing_id, node, hello, now_ms, assignment, status.origin, status, node.report.runs)
        sessions[routing_id] = session
        if len(sessions) > SESSIONS_PER_NODE:
            self.close_session(next(iter(sessions.values())), m.RefusalReason.NO_HELLO)
        if not is_preview(hello):
            node.report.last_seen_ms = now_ms
            node.report.apply_hello(hello)
        self._apply_status(session, status, now_ms)
        self.send(session, m.Welcome(now_ms, assignment.plan, hello.capabilities & m.ALL_CAPABILITIES))
        self.on_status(session)

    def _apply_status(self, session: Session, status: m.Status, now_ms: int) -> None:
        session.status, session.origin = status, status.origin
        if status.phase is not m.NodePhase.ONLINE:
            self._sessions[session.node.id].pop(session.routing_id, None)
        if is_preview(session.hello):
            return
        report, tag = session.node.report, status.origin.bundle_tag
        report.update(status)
        if not status.backlog and tag and any(bundle.startswith(tag) for bundle in session.assignment.plan.bundles):
            report.drained_at_ms = now_ms

    def _track_run(self, session: Session, is_batch: bool) -> None:
        """Check for a duplicate key, on each request after the Hello.

        A message can arrive after its process has ended and been restarted. So it proves only that the process was
        alive at the previous reply, and a Hello proves nothing.
        """
        hello, report = session.hello, session.node.report
        # A preview of release 0.1 has no start count to identify it, but it processes no frames.
        if hello.start_count == 0 or not (hello.start_count or is_batch or any(session.status.cpu_ms)):
            return
        run_id = hello.status.origin.run_id
        run = SensorRun(hello.outbox_id, hello.start_count, session.status.erasures)
        known = report.runs.get(run_id)
        if known != run or sum(each.successor_outbox_id is None for each in report.runs.values()) > 1:
            # Replacing a card takes longer than a message is in transit, so another outbox needs no such proof.
            is_replaced = known is not None and known.successor_outbox_id not in (None, run.outbox_id)
            earlier_runs = report.runs if is_replaced else session.runs_at_last_request
            if not report.has_duplicate_key and (other := find_duplicate(earlier_runs, run_id, run)) is not None:
                report.flag_duplicate_key(run.erasures, other.erasures)
            report.runs = record_run(report.runs, earlier_runs, run_id, run)
        session.runs_at_last_request = report.runs

    def close_session(self, session: Session, reason: m.RefusalReason) -> None:
        self._sessions[session.node.id].pop(session.routing_id, None)
        self.send(session, m.Refusal(reason))

    def send_to_node(self, node_id: int, message: m.DownlinkMessage) -> bool:
        """Send on the node's newest open connection. False if it has none."""
        sessions = [session for session in self._sessions[node_id].values() if not is_preview(session.hello)]
        return any(self.send(session, message) for session in reversed(sessions))

    def list_node_sessions(self, node_id: int) -> list[Session]:
        return list(self._sessions[node_id].values())

    def _list_sessions(self) -> list[Session]:
        return [session for sessions in self._sessions.values() for session in sessions.values()]

    def _update_plan(self, session: Session) -> None:
        previous, session.assignment = session.assignment, self._planner.build_assignment(session.node, session.hello)
        if session.assignment.plan != previous.plan:
            self.send(session, session.assignment.plan)

    def push_plans(self) -> None:
        for session in self._list_sessions():
            if session.node.revoked:
                self.close_session(session, m.RefusalReason.UNKNOWN_KEY)
            else:
                self._update_plan(session)

    def push_local_galleries(self) -> None:
        """Send a changed gallery once it is the same on two calls, so that a long enrolment costs one download."""
        digests = {
            session: self._planner.build_assignment(session.node, session.hello).plan.local_gallery
            for session in self._list_sessions()
            if session.assignment.local_gallery is not None
        }
        for session, digest in digests.items():
            if session.assignment.plan.local_gallery != digest == self._previous_gallery_digests.get(session):
                self._update_plan(session)
        self._previous_gallery_digests = digests
