"""How quickly a long event log is searched for one face, and what that costs ingest."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from facewire_common.clock import unix_time_ms
from facewire_common.datatypes import Progress
from facewire_common.errors import FacewireError
from facewire_common.pretrained import get_default_codec
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.vision.registry import resolve_models
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import SimulatedNode, create_site, generate_random_faces, get_embedder_profile
from facewire_sink.store import events
from facewire_sink.store.database import Database
from facewire_sink.store.search_index import BLOCK_SIZE, INDEXED_EVENT_ID

_BATCH_SIZE, _DISTINCT_FACE_COUNT, _VISIT_COUNT, _REPEATS = 100_000, 20_000, 20, 5
_INGEST_BATCH_SIZE, _INGEST_DURATION_S = 64, 2
_BOX = 200, 140, 350, 330


def _fill_log(database: Database, count: int, codes: list[bytes], visits: dict[int, bytes], progress: Progress) -> None:
    """Event ids run from 1. `visits` gives the codes of some, and the rest repeat `codes`."""
    first_ms = unix_time_ms() - count
    for start in range(1, count + 1, _BATCH_SIZE):
        progress("Filling the log", start, count)
        rows = [
            events.EventRow(
                *(1, 1, 0, event_id, *_BOX, first_ms + event_id, first_ms + event_id, 25, 92),
                code=visits.get(event_id) or codes[event_id % len(codes)],
                quality=0.9,
            )
            for event_id in range(start, min(start + _BATCH_SIZE, count + 1))
        ]
        with database.write() as connection:
            events.append_events(connection, rows)


def wait_for_index(harness: ProcessHarness, database: Database, count: int, progress: Progress) -> None:
    while harness.sink.poll() is None:
        with database.read() as connection:
            indexed_id = INDEXED_EVENT_ID.read(connection)
        if indexed_id > count - BLOCK_SIZE:
            return
        progress("Indexing", indexed_id, count)
        time.sleep(0.1)
    raise FacewireError(f"the sink exited:\n{harness.log('sink')}")


def _measure_ingest_rate(node: SimulatedNode, codes: list[bytes]) -> int:
    started_s, count = time.perf_counter(), 0
    while (elapsed_s := time.perf_counter() - started_s) < _INGEST_DURATION_S:
        start = count % (len(codes) - _INGEST_BATCH_SIZE)
        node.request(node.batch(codes[start : start + _INGEST_BATCH_SIZE]))
        count += _INGEST_BATCH_SIZE
    return round(count / elapsed_s)


def _read_peak_memory_mb(process_id: int) -> int:
    return int(Path(f"/proc/{process_id}/status").read_text().split("VmHWM:")[1].split()[0]) // 1000


def measure_search(count: int, models: str, progress: Progress, database: str | None = None) -> list[dict[str, object]]:
    """One person's visits are spread over a log of invented strangers, and the first visit is searched for."""
    rng, origin = np.random.default_rng(0), np.zeros((1, get_embedder_profile(models).dimensions), np.float32)
    codec = get_default_codec(resolve_models(models)[0])
    assert codec is not None
    codes = list(map(codec.encode, generate_random_faces(rng, origin, _DISTINCT_FACE_COUNT)))
    faces = generate_random_faces(rng, 2 * generate_random_faces(rng, origin, 1), _VISIT_COUNT + 1)
    visits = dict(zip(np.linspace(1, count, len(faces), dtype=int).tolist(), map(codec.encode, faces), strict=True))
    with (
        tempfile.TemporaryDirectory(dir=".") as scratch,
        ProcessHarness(Path(scratch), database) as harness,
        create_site(harness.data, database) as site,
    ):
        _fill_log(site, count, codes, visits, progress)
        harness.start_sink("--models", models)
        started_s = time.perf_counter()
        harness.add_node("gate")
        wait_for_index(harness, site, count, progress)
        index_s, memory_before_mb = time.perf_counter() - started_s, _read_peak_memory_mb(harness.sink.pid)
        times_s = []
        for _ in range(_REPEATS):
            started_s = time.perf_counter()
            hit_ids = {hit["id"] for hit in harness.call("GET", "/events/1/similar")["items"]}
            times_s.append(time.perf_counter() - started_s)
        row: dict[str, object] = {
            "events": count,
            "median_s": float(np.median(times_s)),
            "worst_s": max(times_s),
            "found": f"{len(hit_ids & visits.keys())} of {_VISIT_COUNT}",
            "false_hits": len(hit_ids - visits.keys()),
            "index_s": index_s,
            "peak_mb_before": memory_before_mb,
            "peak_mb_after": _read_peak_memory_mb(harness.sink.pid),
        }
        with closing(SimulatedNode(harness.config("gate"), WakeupSocket())) as node, ThreadPoolExecutor(1) as pool:
            node.handshake()
            row["ingest_per_s"] = _measure_ingest_rate(node, codes)
            ingest = pool.submit(_measure_ingest_rate, node, codes)
            while not ingest.done():
                harness.call("GET", "/events/1/similar")
            row["ingest_per_s_searching"] = ingest.result()
        return [row]
