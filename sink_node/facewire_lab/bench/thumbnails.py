"""Measures the size of thumbnails, and the time to fetch one from a connected node."""

import statistics
import tempfile
import time
from pathlib import Path

from facewire_common.errors import FacewireError
from facewire_lab.demo.photos import write_orl
from facewire_lab.testing.harness import ProcessHarness

_NODE = "gate"


def _get_link_bytes(harness: ProcessHarness) -> int:
    node = harness.call("GET", "/nodes")["items"][0]
    return int(node["bytes_up"] + node["bytes_down"])


def measure_thumbnails(source: Path | None, models: str, max_count: int) -> dict[str, float]:
    """Replay `source`, or else the ORL faces, and then fetch up to `max_count` thumbnails one at a time."""
    with tempfile.TemporaryDirectory(prefix="facewire-bench-") as scratch, ProcessHarness(Path(scratch)) as harness:
        if source is None:
            write_orl(source := harness.directory / "orl", crops=False)
        harness.start_sink("--models", models)
        harness.run("node", "add", _NODE, "--out", harness.config(_NODE), "--thumbnails")
        harness.replay(_NODE, source)
        events = harness.call("GET", "/events", params={"limit": max_count})["items"]
        if not events:
            raise FacewireError(f"the sensor found no face in {source}")
        sensor = harness.start_sensor(_NODE, source, "--stay")
        # The second replay competes for the CPU, so the timing starts once it has ended.
        event_count = harness.call("GET", "/stats")["faces"]
        while sensor.poll() is None and harness.call("GET", "/stats")["faces"] < 2 * event_count:
            time.sleep(0.2)
        sizes, latencies_s, link_bytes = [], [], _get_link_bytes(harness)
        for event in events:
            started_s = time.perf_counter()
            response = harness.api.post(f"/events/{event['id']}/thumbnail", params={"timeout_s": 30})
            if response.status_code != 200:
                raise FacewireError(response.json()["detail"])
            latencies_s.append(time.perf_counter() - started_s)
            sizes.append(len(response.content))
        return {
            "thumbnails": len(sizes),
            "mean_bytes": round(statistics.mean(sizes)),
            "max_bytes": max(sizes),
            "mean_link_bytes": round((_get_link_bytes(harness) - link_bytes) / len(sizes)),
            "median_latency_ms": round(1000 * statistics.median(latencies_s)),
            "max_latency_ms": round(1000 * max(latencies_s)),
        }
