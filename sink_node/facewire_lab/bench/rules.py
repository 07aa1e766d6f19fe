"""What rules cost ingest: backlogs at full speed on one core, in alternating rounds without and with the rules."""

import os
import queue
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from facewire_common.codec import embedding_codec
from facewire_common.errors import LinkError
from facewire_common.protocol.messages import MAX_BATCH_SIGHTINGS, Ack
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.bench.ingest import is_ranked_by_svm
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import (
    SimulatedNode,
    create_site,
    generate_random_faces,
    get_embedder_profile,
    seed_gallery,
)

_NODE_COUNT, _PERSON_COUNT, _ROUND_COUNT, _LATENCY_SAMPLE_COUNT = 4, 1000, 12, 10
_STRANGER_COUNT, _QUALITY_PERCENT = 100, 90
_COOLDOWN_S, _TIMEOUT_S = 600, 120


def _start_receiver(stack: ExitStack, probe_arrivals: queue.Queue[float]) -> str:
    """Return its Apprise URL. The time of each request to /probe is put in `probe_arrivals`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/probe":
                probe_arrivals.put(time.perf_counter())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return f"json://127.0.0.1:{server.server_port}"


def _add_rules(harness: ProcessHarness, rule_count: int, receiver_url: str) -> list[int]:
    """One rule for the probe, who is person 0, one for strangers, and one for each of as many other people."""
    bodies: list[dict[str, object]] = [
        {"people": ["Person 0"], "notify": [f"{receiver_url}/probe"], "cooldown_s": 0},
        {"strangers": True, "between": "00:00-24:00"},
    ]
    for number in range(1, rule_count - 1):
        bodies.append({"people": [f"Person {number}"]})
    defaults = {"enabled": False, "cooldown_s": _COOLDOWN_S}
    return [
        harness.call(
            "POST", "/rules", json={"name": f"rule {index}", "notify": [f"{receiver_url}/{index}"]} | defaults | body
        )["id"]
        for index, body in enumerate(bodies)
    ]


def _send_batch(node: SimulatedNode, payloads: list[bytes]) -> None:
    """Without a quality, most of the faces would not be named."""
    batch = node.batch(payloads)
    sightings = tuple(sighting._replace(quality_percent=_QUALITY_PERCENT) for sighting in batch.sightings)
    if not isinstance(reply := node.request(batch._replace(sightings=sightings)), Ack):
        raise LinkError(f"the sink answered a batch with {reply}")


def _read_cpu_s(pid: int) -> float:
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def _send_backlogs(nodes: list[SimulatedNode], payloads: list[bytes], duration_s: float) -> int:
    """Return the number of sightings that were acknowledged."""
    deadline_s = time.perf_counter() + duration_s

    def send_backlog(node: SimulatedNode) -> int:
        sent_count = 0
        while time.perf_counter() < deadline_s:
            start = sent_count % (len(payloads) - MAX_BATCH_SIGHTINGS)
            _send_batch(node, payloads[start : start + MAX_BATCH_SIGHTINGS])
            sent_count += MAX_BATCH_SIGHTINGS
        return sent_count

    with ThreadPoolExecutor(len(nodes)) as pool:
        return sum(pool.map(send_backlog, nodes))


def measure_rules(models: str, rule_count: int, round_s: float, database: str | None) -> list[dict[str, object]]:
    """A round with rules ends when a last sighting's message arrives, so work that the rules postpone is counted.

    In the first round every rule sends its message. That recurs only once in a cooldown, so it is reported separately.
    """
    profile, rng, cores = get_embedder_profile(models), np.random.default_rng(0), sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=".")))
        harness = stack.enter_context(ProcessHarness(scratch, database))
        with create_site(harness.data, database) as site:
            centres = seed_gallery(site, profile, _PERSON_COUNT, rng)
        codec = embedding_codec(profile.dimensions)
        strangers = generate_random_faces(rng, np.zeros_like(centres[:1]), _STRANGER_COUNT)
        faces = generate_random_faces(rng, np.concatenate([centres[1:], strangers]), 8192)
        payloads = [codec.encode(face) for face in faces]
        probe = [codec.encode(centres[0])]
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, cores[:1])
        harness.start_sink("--models", models)
        os.sched_setaffinity(0, cores[1:] or cores)
        probe_arrivals = queue.Queue[float]()
        rule_ids = _add_rules(harness, rule_count, _start_receiver(stack, probe_arrivals))
        wakeup, nodes = stack.enter_context(closing(WakeupSocket())), []
        for number in range(_NODE_COUNT):
            harness.add_node(f"node {number}")
            nodes.append(stack.enter_context(closing(SimulatedNode(harness.config(f"node {number}"), wakeup))))
            nodes[-1].handshake()
        while not is_ranked_by_svm(harness):
            _send_batch(nodes[0], payloads[:1])
            time.sleep(0.2)

        def measure_latency_s() -> float:
            sent_s = time.perf_counter()
            _send_batch(nodes[0], probe)
            return probe_arrivals.get(timeout=_TIMEOUT_S) - sent_s

        sighting_counts, elapsed_s, cpu_s, loaded_latencies_s = [0, 0], [0.0, 0.0], [0.0, 0.0], []
        first_round_rate = 0.0
        for has_rules in (True, *(False, True) * _ROUND_COUNT):
            for rule_id in rule_ids:
                harness.call("PATCH", f"/rules/{rule_id}", json={"enabled": has_rules})
            started_s, started_cpu_s = time.perf_counter(), _read_cpu_s(harness.sink.pid)
            sighting_counts[has_rules] += _send_backlogs(nodes, payloads, round_s)
            if has_rules:
                loaded_latencies_s.append(measure_latency_s())
            elapsed_s[has_rules] += time.perf_counter() - started_s
            cpu_s[has_rules] += _read_cpu_s(harness.sink.pid) - started_cpu_s
            if not first_round_rate:
                first_round_rate = sighting_counts[True] / elapsed_s[True]
                sighting_counts[True], elapsed_s[True], cpu_s[True] = 0, 0.0, 0.0
        idle_latencies_s = [measure_latency_s() for _ in range(_LATENCY_SAMPLE_COUNT)]
        delivered_count = sum(rule["delivered"] for rule in harness.call("GET", "/rules")["items"])
        statistics = harness.call("GET", "/stats")
    rate_without, rate_with = np.divide(sighting_counts, elapsed_s).tolist()
    return [
        {
            "rules": rule_count,
            "per_s_without": round(rate_without),
            "per_s_with": round(rate_with),
            "lost_percent": round(100 * (1 - rate_with / rate_without), 1),
            "first_round_lost_percent": round(100 * (1 - first_round_rate / rate_without), 1),
            "cpu_us_without": round(1e6 * cpu_s[False] / sighting_counts[False], 1),
            "cpu_us_with": round(1e6 * cpu_s[True] / sighting_counts[True], 1),
            "named_percent": round(100 * statistics["named"] / statistics["faces"]),
            "messages": delivered_count,
            "message_worst_ms": round(max(idle_latencies_s) * 1000),
            "after_backlog_worst_ms": round(max(loaded_latencies_s) * 1000),
        }
    ]
