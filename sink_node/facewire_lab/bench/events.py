"""API latency over a large event log."""

import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from facewire_common.clock import unix_time_ms
from facewire_common.datatypes import Progress
from facewire_common.transport.zeromq.keys import derive_public_key, generate_secret_key
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import create_site
from facewire_sink.store import events, nodes, people
from facewire_sink.store.database import Database

PEOPLE = 1000
_DAYS, _BATCH_SIZE = 30, 100_000
_BOX = 200, 140, 350, 330


def fill_log(database: Database, count: int, node_count: int, end_ms: int, progress: Progress) -> None:
    """Spread evenly over the days, new nodes and PEOPLE people. Half are strangers, and one in a hundred is a JPEG."""
    rng, span_ms = np.random.default_rng(0), _DAYS * 86_400_000
    with database.write() as connection:
        for index in range(node_count):
            nodes.insert_node(connection, f"node {index}", derive_public_key(generate_secret_key()))
    for start in range(0, count, _BATCH_SIZE):
        progress("Filling the log", start, count)
        draws = rng.integers(0, (node_count, PEOPLE, 100), (min(_BATCH_SIZE, count - start), 3)).tolist()
        rows: list[events.EventRow] = []
        for index, (node, person_index, percentile) in enumerate(draws, start):
            at_ms = end_ms - span_ms + index * span_ms // count
            sighting = node + 1, 1, int(percentile == 0), index, *_BOX, at_ms, at_ms + 40, 25, 92
            person_id = person_index + 1 if percentile % 2 else None
            rows.append(
                events.EventRow(
                    *sighting, person_id=person_id, candidate_id=person_index + 1, score=0.5, code=bytes(25)
                )
            )
        with database.write() as connection:
            events.append_events(connection, rows)


def measure_queries(
    count: int, node_count: int, progress: Progress, database: str | None = None
) -> list[dict[str, object]]:
    end_ms = unix_time_ms()

    def format_days_ago(days: float) -> str:
        return datetime.fromtimestamp(end_ms / 1000 - days * 86_400, UTC).isoformat()

    unaligned_range = {"since": format_days_ago(27.4321), "until": format_days_ago(1.2345)}
    queries: dict[str, tuple[str, dict[str, object]]] = {
        "newest page": ("/events", {"order": "newest"}),
        "page in the middle": ("/events", {"after": count // 2}),
        "page of one person": ("/events", {"person": "Person 7"}),
        "page of one node's strangers": ("/events", {"node": "node 0", "unknown": True}),
        "page of one node in a time range": ("/events", {"node": "node 0", **unaligned_range}),
        "page of a rare mode": ("/events", {"mode": "cta"}),
        "page of an unused mode": ("/events", {"node": "node 0", "mode": "local"}),
        "stats": ("/stats", {}),
        "stats in a time range": ("/stats", {**unaligned_range}),
        "stats of one node": ("/stats", {"node": "node 0", **unaligned_range}),
    }
    with (
        tempfile.TemporaryDirectory(dir=".") as temporary_directory,
        ProcessHarness(Path(temporary_directory), database) as harness,
    ):
        with create_site(harness.data, database) as site:
            with site.write() as connection:
                for index in range(PEOPLE):
                    people.add(connection, f"Person {index}")
            fill_log(site, count, node_count, end_ms, progress)
        harness.start_sink("--models", "builtin")
        rows: list[dict[str, object]] = []
        for name, (path, params) in queries.items():
            times_ms = []
            for _ in range(5):
                started_s = time.perf_counter()
                harness.call("GET", path, params=params)
                times_ms.append(round((time.perf_counter() - started_s) * 1000, 1))
            rows.append({"query": name, "median_ms": float(np.median(times_ms)), "worst_ms": max(times_ms)})
        return rows
