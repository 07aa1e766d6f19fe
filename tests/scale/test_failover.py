"""Real sensors and a steady load, through HAProxy, while sinks and the database fail."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from facewire_common.codec import embedding_codec
from facewire_common.errors import LinkError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.testing.simulated_node import SimulatedNode
from tests.integrations.support import Camera, photo, stream
from tests.scale.servers import PASSWORD, Haproxy
from tests.scale.support import config_at, enrol, leader_first
from tests.support.site import count_faces, list_events, repeat_photos
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system
CARRY_ON_S, STILLS = 15, 400


class Load:
    """A node that sends without pause and, like a sensor, dials again and resends what was not acknowledged."""

    def __init__(self, config):
        self._config, self.acknowledged, self.times_s = config, 0, [time.monotonic()]
        self._payload = embedding_codec(256).encode(np.full(256, 1 / 16, np.float32))

    def run(self, stop):
        unanswered = None
        with closing(WakeupSocket()) as wakeup:
            while not stop.is_set() or (unanswered and time.monotonic() - self.times_s[-1] < CARRY_ON_S):
                with suppress(LinkError), closing(SimulatedNode(self._config, wakeup)) as node:
                    node.handshake()
                    while not stop.is_set() or unanswered:
                        node.sequence = self.acknowledged + 1
                        unanswered = unanswered or node.batch([self._payload] * 10)
                        node.origin = unanswered.origin
                        node.connection.send(pack(unanswered))
                        if not isinstance(reply := node.receive(), m.Ack):
                            break
                        self.acknowledged, unanswered = reply.sequence, None
                        self.times_s.append(time.monotonic())
                        time.sleep(0.05)
                time.sleep(0.25)


def follow(front, seen, stop):
    """Resumes the stream wherever it can, until the node called `last` has been heard."""
    while not stop.wait(0.2):
        with suppress(httpx.HTTPError), stream(front, after=seen[-1] if seen else 0) as blocks:
            for block in blocks:
                if block.get("event") == "sighting":
                    seen.append(block["data"]["id"])
                    if block["data"]["node"] == "last":
                        return


def health(harness):
    return harness.api.get(f"{harness.url}/healthz").status_code


@contextmanager
def killed(harness):
    harness.sink.kill()
    harness.sink.wait()
    yield
    harness.start_sink()


@contextmanager
def frozen(harness, postgres):
    """At a moment when it has the turn to write, as when its machine loses power."""
    holder = """
        SELECT pid FROM pg_stat_activity WHERE state LIKE 'idle%' AND state_change < now() - interval '0.15 s'
        AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity)
    """

    def blocks_the_other():
        harness.sink.send_signal(signal.SIGCONT)
        time.sleep(0.03)
        harness.sink.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        return postgres.sql(holder)

    try:
        wait_until(blocks_the_other)
        yield
    finally:
        harness.sink.send_signal(signal.SIGCONT)


@contextmanager
def crashed(postgres, sinks):
    postgres.stop()
    try:
        wait_until(lambda: {health(harness) for harness in sinks} == {503})
        assert sinks[0].api.get("/people").status_code == 503
    finally:
        postgres.start()
    yield


def test_nothing_is_lost_or_doubled_when_sinks_and_the_database_fail(sinks, postgres, closer, tmp_path):
    a, b = sinks
    proxy = closer(Haproxy(tmp_path, sinks))
    url = f"http://127.0.0.1:{proxy.http_port}/api/v1"
    api = closer(httpx.Client(base_url=url, headers=a.api.headers, trust_env=False))
    front = SimpleNamespace(api=api, listen_port=proxy.listen_port, config=lambda name: tmp_path / f"{name}.toml")
    enrol(a, "Ana", 0)
    names = [f"load {number}" for number in range(4)]
    for name in (*names, "sensor"):
        a.add_node(name)
    loads = [Load(config_at(a, front, name)) for name in names]
    (tmp_path / "photo").mkdir()
    (tmp_path / "photo/ana.png").write_bytes(photo(0))
    stills = repeat_photos(tmp_path / "photo", tmp_path / "stills", STILLS)

    def all_carry_on():
        targets = [load.acknowledged + 30 for load in loads]
        wait_until(lambda: all(load.acknowledged > at for load, at in zip(loads, targets, strict=True)), CARRY_ON_S)

    faults = [
        lambda: killed(leader_first(sinks)[0]),
        lambda: killed(leader_first(sinks)[1]),
        lambda: crashed(postgres, sinks),
        lambda: frozen(leader_first(sinks)[0], postgres),
    ]
    stop_load, stop_stream, streamed = threading.Event(), threading.Event(), []
    with ThreadPoolExecutor(8) as pool:
        tasks = [pool.submit(load.run, stop_load) for load in loads]
        follower = pool.submit(follow, front, streamed, stop_stream)
        try:
            for number, fault in enumerate(faults):
                sensor = a.start_sensor("sensor", stills, "--faces", "--sink", f"127.0.0.1:{proxy.listen_port}")
                wait_until(lambda done=number * STILLS: count_faces(a, "sensor") > done)
                with fault():
                    all_carry_on()
                a.finish("sensor", sensor)
                wait_until(lambda: {health(harness) for harness in sinks} == {200})
            stop_load.set()
            for task in tasks:
                task.result(30)
            closer(Camera(b, "last")).see(0)
            follower.result(60)
        finally:
            stop_load.set()
            stop_stream.set()

    ids = []
    for name, load in zip(names, loads, strict=True):
        events = list_events(b, name)
        assert [event["frame"] for event in events] == list(range(1, load.acknowledged + 1))
        assert {event["status"] for event in events} == {"matched"}
        assert count_faces(a, name) == load.acknowledged
        assert max(later - earlier for earlier, later in pairwise(load.times_s)) < CARRY_ON_S
        ids += [event["id"] for event in events]
    events = list_events(a, "sensor")
    assert [event["frame"] for event in events] == list(range(STILLS)) * len(faults)
    assert {event["candidate"] for event in events} == {"Ana"}
    assert streamed[:-1] == sorted(ids + [event["id"] for event in events])
    for harness in sinks:
        assert not any(word in harness.log("sink") for word in ("Traceback", PASSWORD[:6]))
