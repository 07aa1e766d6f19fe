"""Ingest throughput of a sink on one core: backlogs at full speed, and nodes that each send a sighting a second."""

import os
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import numpy as np

from facewire_common.codec import embedding_codec
from facewire_common.errors import ConfigError, LinkError
from facewire_common.protocol.messages import MAX_BATCH_SIGHTINGS, Ack
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.bench.memory import read_resident_mb
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import (
    SimulatedNode,
    create_site,
    generate_random_faces,
    get_embedder_profile,
    seed_gallery,
)

_BACKLOG_NODES = 8
# Each thread blocks until its ack, so at most this many sightings are in flight.
_FLEET_THREADS = 100


def send_batch(node: SimulatedNode, payloads: list[bytes]) -> None:
    if not isinstance(reply := node.request(node.batch(payloads)), Ack):
        raise LinkError(f"the sink answered a batch with {reply}")


def _measure_load(
    harness: ProcessHarness, load: str, groups: list[list[SimulatedNode]], payloads: list[bytes], seconds: int
) -> dict[str, object]:
    """A group of one sends full batches back to back. In a larger group each node sends one sighting a second."""
    initial_count, started = harness.call("GET", "/stats")["faces"], time.perf_counter()

    def send_load(index: int) -> list[float]:
        nodes, latencies_s = groups[index], list[float]()
        while (now := time.perf_counter()) < started + seconds:
            request_index = len(latencies_s) * len(groups) + index
            if len(nodes) == 1:
                scheduled_s, count = now, MAX_BATCH_SIGHTINGS
            else:
                # Timed from the scheduled time, so that a stall counts against every sighting that it delays.
                scheduled_s, count = started + request_index / (len(nodes) * len(groups)), 1
                time.sleep(max(0, scheduled_s - now))
            send_batch(
                nodes[len(latencies_s) % len(nodes)],
                payloads[request_index * count % (len(payloads) - count) :][:count],
            )
            latencies_s.append(time.perf_counter() - scheduled_s)
        return latencies_s

    api_s, memory = [], []
    with ThreadPoolExecutor(len(groups)) as pool:
        tasks = [pool.submit(send_load, index) for index in range(len(groups))]
        while not all(task.done() for task in tasks):
            requested_s = time.perf_counter()
            harness.call("GET", "/events", params={"order": "newest", "limit": 50})
            api_s.append(time.perf_counter() - requested_s)
            memory.append(read_resident_mb(harness.sink.pid))
            time.sleep(0.25)
        elapsed_s = time.perf_counter() - started
        latencies_s = [latency_s for task in tasks for latency_s in task.result()]
    return {
        "load": load,
        "logged_per_s": round((harness.call("GET", "/stats")["faces"] - initial_count) / elapsed_s),
        "ack_p50_ms": round(float(np.median(latencies_s)) * 1000, 1),
        "ack_p99_ms": round(float(np.percentile(latencies_s, 99)) * 1000, 1),
        "api_worst_ms": round(max(api_s) * 1000),
        "sink_mb_halfway": memory[len(memory) // 2],
        "sink_mb_at_end": memory[-1],
    }


def measure_ingest(
    models: str, people: int, nodes: int, seconds: int, database: str | None = None, sinks: int = 1
) -> list[dict[str, object]]:
    """Each sink is pinned to its own core while there are enough. Nodes are assigned to sinks round-robin."""
    if sinks > 1 and database is None:
        raise ConfigError("several sinks need PostgreSQL; give --database")
    profile, rng = get_embedder_profile(models), np.random.default_rng(0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=".")))
        harnesses = [
            stack.enter_context(ProcessHarness(temporary_directory / str(index), database)) for index in range(sinks)
        ]
        harness = harnesses[0]
        with create_site(harness.data, database) as site:
            centres = seed_gallery(site, profile, people, rng)
        codec = embedding_codec(profile.dimensions)
        payloads = [codec.encode(face) for face in generate_random_faces(rng, centres, 8192)]
        stack.callback(os.sched_setaffinity, 0, cores)
        for sink_harness, core in zip(harnesses, cycle(cores)):
            os.sched_setaffinity(0, [core])
            sink_harness.start_sink("--models", models)
        os.sched_setaffinity(0, cores[sinks:] or cores)
        wakeup, fleet = stack.enter_context(closing(WakeupSocket())), []
        for index, sink_harness in zip(range(nodes), cycle(harnesses)):
            sink_harness.add_node(f"node {index}")
            fleet.append(stack.enter_context(closing(SimulatedNode(sink_harness.config(f"node {index}"), wakeup))))
            fleet[-1].handshake()
        for node in fleet[:sinks]:
            send_batch(node, payloads[:1])
            while not is_ranked_by_svm(harness):
                time.sleep(0.2)
                send_batch(node, payloads[:1])
        fleet_groups = [fleet[start::_FLEET_THREADS] for start in range(_FLEET_THREADS)]
        return [
            _measure_load(harness, f"{len(fleet)} nodes, one a second each", fleet_groups, payloads, seconds),
            _measure_load(
                harness, f"{_BACKLOG_NODES} backlogs", [[node] for node in fleet[:_BACKLOG_NODES]], payloads, seconds
            ),
        ]


def is_ranked_by_svm(harness: ProcessHarness) -> bool:
    newest = harness.call("GET", "/events", params={"order": "newest", "limit": 1})["items"]
    return bool(newest and newest[0]["ranked_by"] == "svm")
