"""SessionManager on an in-memory transport and a fake clock, with a real node registry."""

import itertools
import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack, unpack_down, unpack_with_crc
from facewire_common.transport.base import ReceivedMessage
from facewire_common.transport.zeromq.cost import COST_MODEL
from facewire_lab.testing.simulated_node import build_idle_status
from facewire_sink.ingest.sessions import SESSIONS_PER_NODE, SessionManager
from facewire_sink.nodes.planner import NodeAssignment
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.store.database import Database

PLAN = m.Plan(None, 30, (bytes(32),), None, None, None, None, 0)
NEXT_ID = itertools.count(1)


class FakeSink:
    """It is also the transport and the planner of its SessionManager."""

    cost_model = COST_MODEL

    def __init__(self, database):
        self.database, self.registry, self.plan = database, NodeRegistry(database), PLAN
        self.now_s, self.sent = 1_800_000_000, []
        self.sessions = SessionManager(self, self.registry, self, lambda: int(self.now_s * 1000), lambda: self.now_s)

    @property
    def node(self):
        return self.registry.find("gate")

    def build_assignment(self, node, hello):
        return NodeAssignment(self.plan, frozenset(), self.plan.local_gallery)

    def send(self, routing_id, data):
        self.sent.append((routing_id, data))
        return True

    def pop_sent(self):
        sent, self.sent = self.sent, []
        return [(routing_id, unpack_down(data)) for routing_id, data in sent]

    def receive(self, routing_id, message):
        self.sessions.handle_message(ReceivedMessage(routing_id, "key", pack(message)))
        return [reply for _, reply in self.pop_sent()]


class Process:
    """One run of a sensor. Without `start_count`, it is of release 0.1."""

    def __init__(self, sink, outbox_id=1, start_count=None, **status):
        self.hello_fields = {"outbox_id": outbox_id, "start_count": start_count}
        self.status = (
            build_idle_status(m.Origin(next(NEXT_ID), b"tag"))._replace(cpu_ms=(1, 0, 0, 0, 0))._replace(**status)
        )
        self.connect(sink)

    def connect(self, sink):
        self.sink, self.routing_id = sink, b"%d" % next(NEXT_ID)
        hello = m.Hello(default_mode=m.Mode.ATC, allows_pixels=False, status=self.status, **self.hello_fields)
        sink.receive(self.routing_id, hello)
        return self

    def report(self, **status):
        self.status = self.status._replace(**status)
        self.replies = self.sink.receive(self.routing_id, self.status)
        return self

    def stop(self):
        return self.report(phase=m.NodePhase.ASLEEP)


@pytest.fixture
def sink(tmp_path):
    with closing(Database(tmp_path / "facewire.db")) as database:
        sink = FakeSink(database)
        sink.registry.add("gate", "key", NodeSettings(), "test")
        yield sink


def test_a_request_needs_a_hello_on_its_connection(sink):
    assert sink.receive(b"a", build_idle_status(m.Origin(1, b""))) == [m.Refusal(m.RefusalReason.NO_HELLO)]
    assert Process(sink).report().replies == [m.Pong(sink.now_s * 1000)]


def test_a_goodbye_ends_the_session(sink):
    assert Process(sink).stop().report().replies == [m.Refusal(m.RefusalReason.NO_HELLO)]


def test_the_oldest_session_is_evicted(sink):
    oldest, second, *_ = (Process(sink) for _ in range(SESSIONS_PER_NODE + 1))
    assert oldest.report().replies == [m.Refusal(m.RefusalReason.NO_HELLO)]
    assert second.report().replies == [m.Pong(sink.now_s * 1000)]


def test_the_rate_limit_refills_with_time(sink):
    def count_replies():
        return sum(len(sink.receive(b"a", m.Probe())) for _ in range(m.MAX_MESSAGES_PER_S + 50))

    assert count_replies() == m.MAX_MESSAGES_PER_S
    sink.now_s += 0.25
    assert count_replies() == m.MAX_MESSAGES_PER_S // 4


@pytest.mark.parametrize(("capabilities", "expected"), [(0, ()), (1 | 1 << 40, (1,))])
def test_a_welcome_has_only_the_fields_and_capabilities_of_both_ends(sink, capabilities, expected):
    hello = m.Hello(1, m.Mode.ATC, False, build_idle_status(m.Origin(1, b"")), capabilities)
    sink.sessions.handle_message(ReceivedMessage(b"a", "key", pack(hello)))
    assert unpack_with_crc(sink.sent[0][1])[4:] == expected


def test_a_changed_local_gallery_is_sent_once_it_is_stable(sink):
    sink.plan = PLAN._replace(local_gallery=b"a" * 32)
    routing_id = Process(sink).routing_id
    for digest in (b"b", b"c", b"c", b"c"):
        sink.plan = PLAN._replace(local_gallery=digest * 32)
        sink.sessions.push_local_galleries()
    assert sink.pop_sent() == [(routing_id, sink.plan)]


def test_a_node_becomes_silent_after_two_heartbeats(sink):
    Process(sink)
    assert [sink.node.get_state((sink.now_s + seconds) * 1000) for seconds in (330, 331)] == ["online", "silent"]


@pytest.mark.parametrize("start_counts", [(None, None), (4, 4), (4, 5), (5, 4)])
@pytest.mark.parametrize("second_outbox_id", [1, 2])
def test_concurrent_sensors_are_detected(sink, start_counts, second_outbox_id):
    first = Process(sink, 1, start_counts[0]).report()
    second = Process(sink, second_outbox_id, start_counts[1]).report()
    first.report().report()
    second.report(erasures=1)
    assert sink.node.report.has_duplicate_key and sink.node.report.is_erasure_pending(1)
    assert not sink.node.report.is_erasure_pending(0)


@pytest.mark.parametrize(
    "runs",
    [
        [(1, 4), (1, 5), (1, 5)],
        [(1, 9), (1, 5)],
        [(1, None), (2, None), (1, None)],
        [(1, 1), *((2, count) for count in range(1, 40)), (1, 2)],
    ],
)
def test_sensors_that_never_overlap_are_detected_across_sink_restarts(sink, runs):
    for outbox_id, start_count in runs:
        assert not sink.node.report.has_duplicate_key
        Process(sink, outbox_id, start_count).stop()
        sink.registry.save()
        sink = FakeSink(sink.database)
    assert sink.node.report.has_duplicate_key


@pytest.mark.parametrize("seed", range(20))
def test_one_sensor_is_never_taken_for_two(sink, seed):
    """Restarts, crashes, messages from dead processes, previews, new cards, clock jumps and crashes of the sink."""
    rng = random.Random(seed)
    card = SimpleNamespace(outbox_id=1, start_count=0)
    late_sender = None
    for step in range(60):
        if rng.random() < 0.1:
            card, late_sender = SimpleNamespace(outbox_id=next(NEXT_ID) + 1, start_count=0), None
        card.start_count += rng.randint(1, 3)
        start_count = None if step < seed or rng.random() < 0.1 else card.start_count
        process = Process(sink, card.outbox_id, start_count)
        for _ in range(rng.randrange(4)):
            process.report()
            if late_sender and rng.random() < 0.5:
                late_sender = rng.choice((late_sender.report, lambda old=late_sender: old.connect(old.sink)))() and None
            if rng.random() < 0.2:
                Process(sink, next(NEXT_ID) + 1, rng.choice((0, None)), cpu_ms=(0,) * 5).report().stop()
            if rng.random() < 0.2:
                process.connect(sink)
        late_sender = process if rng.random() < 0.5 else process.stop() and None
        sink.now_s += 60
        if rng.random() < 0.2:
            sink.registry.save()
        if rng.random() < 0.1:
            sink, late_sender = FakeSink(sink.database), None
            sink.now_s += rng.choice((-1, 1)) * 10**7
        assert not sink.node.report.has_duplicate_key


@pytest.mark.parametrize("preview_outbox_id", [1, 2])
def test_a_preview_changes_no_health_and_confirms_no_erasure(sink, preview_outbox_id):
    Process(sink, 1, 1, dropped=5).report()
    Process(sink, preview_outbox_id, 0, erasures=1).report().stop()
    assert (sink.node.get_state(sink.now_s * 1000), sink.node.report.is_erasure_pending(1)) == ("online", True)
    Process(sink, 1, 2, dropped=5)
    assert sink.node.report.dropped == 5
