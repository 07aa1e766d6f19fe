"""How quickly a month's attendance and the list of people on site come from a long event log."""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from facewire_common.clock import unix_time_ms
from facewire_common.datatypes import Progress
from facewire_common.errors import FacewireError
from facewire_lab.bench.events import PEOPLE, fill_log
from facewire_lab.bench.search import wait_for_index
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import create_site
from facewire_sink.store import nodes, people, sighting_blocks
from facewire_sink.store.database import Database

_NODE_COUNT, _REPEATS = 10, 5


def _wait_for_blocks(harness: ProcessHarness, database: Database, count: int, progress: Progress) -> None:
    while harness.sink.poll() is None:
        with database.read() as connection:
            if (id_range := sighting_blocks.find_packable_range(connection)) is None:
                return
        progress("Packing sightings", id_range[0], count)
        time.sleep(0.2)
    raise FacewireError(f"the sink exited:\n{harness.log('sink')}")


def _time_request(harness: ProcessHarness, path: str, params: dict[str, str]) -> dict[str, object]:
    times_s = []
    for _ in range(_REPEATS):
        started_s = time.perf_counter()
        response = harness.api.get(path, params=params).raise_for_status()
        times_s.append(time.perf_counter() - started_s)
    row_count = response.text.count("\n") - 1 if path.endswith(".csv") else len(response.json()["items"])
    return {"query": path, "rows": row_count, "median_s": float(np.median(times_s)), "worst_s": max(times_s)}


def measure_attendance(count: int, progress: Progress, database: str | None = None) -> list[dict[str, object]]:
    """Every event is in the month, half of them name one of PEOPLE people, and every node is `in` or `out`."""
    today = datetime.now(UTC).date()
    month = {"since": str(today - timedelta(30)), "until": str(today)}
    with tempfile.TemporaryDirectory(dir=".") as scratch, ProcessHarness(Path(scratch), database) as harness:
        with create_site(harness.data, database) as site:
            fill_log(site, count, _NODE_COUNT, unix_time_ms(), progress)
            with site.write() as connection:
                for number in range(PEOPLE):
                    people.add(connection, f"Person {number}")
                for node in nodes.list_nodes(connection):
                    nodes.update_node(connection, node.id, settings={"direction": "in" if node.id % 2 else "out"})
            harness.start_sink("--models", "builtin")
            _wait_for_blocks(harness, site, count, progress)
            wait_for_index(harness, site, count, progress)
        requests = {"/attendance": month, "/attendance.csv": month, "/presence": {}}
        return [_time_request(harness, path, params) for path, params in requests.items()]
