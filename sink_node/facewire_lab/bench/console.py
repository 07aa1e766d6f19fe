"""How quickly a browser with an empty cache shows each page of a large site."""

import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from facewire_common.clock import unix_time_ms
from facewire_common.codec import embedding_codec
from facewire_common.datatypes import Progress
from facewire_common.errors import FacewireError
from facewire_common.protocol.messages import MAX_BATCH_SIGHTINGS
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.bench.events import PEOPLE, fill_log
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import (
    SimulatedNode,
    create_site,
    generate_random_faces,
    get_embedder_profile,
    seed_gallery,
)
from facewire_sink.services.strangers import WINDOW

_PAGES = ("live", "people", "strangers", "alerts", "rules", "presence", "attendance", "nodes", "stats")
_NODE_COUNT, _VISITS_PER_STRANGER, _LOAD_COUNT = 100, 5, 5


def _send_strangers(harness: ProcessHarness, dimensions: int, rng: np.random.Generator) -> None:
    """As many as the console groups."""
    visitors = generate_random_faces(rng, np.zeros((1, dimensions), np.float32), WINDOW // _VISITS_PER_STRANGER)
    payloads = list(map(embedding_codec(dimensions).encode, generate_random_faces(rng, visitors, WINDOW)))
    harness.add_node("gate")
    with closing(WakeupSocket()) as wakeup, closing(SimulatedNode(harness.config("gate"), wakeup)) as node:
        node.handshake()
        for start in range(0, WINDOW, MAX_BATCH_SIGHTINGS):
            node.request(node.batch(payloads[start : start + MAX_BATCH_SIGHTINGS]))
    # Numbering this backlog would compete with the first page for the CPU.
    while not harness.is_newest_event_numbered():
        time.sleep(0.2)


def _measure_load_ms(browser: Browser, harness: ProcessHarness, name: str) -> int:
    with browser.new_context() as context:
        context.add_init_script(
            f"sessionStorage['facewire.login'] = JSON.stringify({{token: {json.dumps(harness.token)}}})"
        )
        page = context.new_page()
        started_s = time.perf_counter()
        page.goto(f"{harness.url}/#/{name}", wait_until="commit")
        page.wait_for_function("() => document.querySelector('.shell main:not([aria-busy])')", polling=5)
        elapsed_s = time.perf_counter() - started_s
        if page.get_by_text("This page could not be loaded").count():
            raise FacewireError(page.inner_text("main"))
        return round(elapsed_s * 1000)


def measure_page_loads(chromium: str, models: str, count: int, progress: Progress) -> list[dict[str, object]]:
    profile, rng = get_embedder_profile(models), np.random.default_rng(0)
    with (
        tempfile.TemporaryDirectory(dir=".") as temporary_directory,
        ProcessHarness(Path(temporary_directory)) as harness,
        sync_playwright() as playwright,
    ):
        with create_site(harness.data, None) as site:
            seed_gallery(site, profile, PEOPLE, rng)
            fill_log(site, count, _NODE_COUNT, unix_time_ms(), progress)
        harness.start_sink("--models", models)
        _send_strangers(harness, profile.dimensions, rng)
        browser = playwright.chromium.launch(executable_path=chromium)
        times_ms = {name: [_measure_load_ms(browser, harness, name) for _ in range(_LOAD_COUNT)] for name in _PAGES}
    return [
        {"page": name, "median_ms": int(np.median(samples)), "worst_ms": max(samples)}
        for name, samples in times_ms.items()
    ]
