"""Runs a walk through the production stages with every default, and through the baseline."""

import shutil
import time
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from facewire_common.errors import ConfigError
from facewire_common.vision.registry import load_models
from facewire_lab.bench.video import read_frames
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.walks.baseline import OpenCvLoop
from facewire_lab.walks.scoring import Report, Walk
from facewire_sensor.pipeline import Pipeline, TrackingConfig

_NODE = "walk"


def compare_methods(walk: Walk, models: str, *, with_baseline: bool) -> list[dict[str, Any]]:
    """One row for each method. Raises FacewireError."""
    baseline = OpenCvLoop() if with_baseline else None
    with threadpool_limits(1):
        costs = measure_pipeline(walk, models)
        with TemporaryDirectory() as directory, ProcessHarness(Path(directory)) as harness:
            rows = [{"method": "facewire", **score_processes(harness, walk, models), **costs}]
        if baseline:
            reports, embedding_count, cpu_s = baseline.run_walk(walk)
            counts = walk.score_reports(reports)
            costs = {"embeddings_per_visit": _divide(embedding_count, len(reports)), "cpu_s": round(cpu_s, 2)}
            rows.append(dict.fromkeys(rows[0]) | {"method": "opencv loop", **counts, **costs})
    return rows


def score_processes(harness: ProcessHarness, walk: Walk, models: str, mode: str = "atc") -> dict[str, Any]:
    """Start a sink, enrol the gallery, replay the video on a sensor process, and score the events."""
    for name, directory in walk.gallery.items():
        shutil.copytree(directory, harness.directory / "gallery" / name, copy_function=shutil.copyfile)
    harness.start_sink("--models", models)
    enrolment = harness.run("enroll", harness.directory / "gallery", check=False)
    if not harness.json("people", "list"):
        raise ConfigError(f"nobody in the gallery could be enrolled:\n{enrolment.stdout}{enrolment.stderr}")
    harness.add_node(_NODE, mode)
    harness.replay(_NODE, walk.video.absolute())
    events: list[dict[str, Any]] = []
    cursor: dict[str, Any] = {}
    while cursor.get("after", 0) is not None:
        page = harness.call("GET", "/events", params=cursor)
        events += page["items"]
        cursor = {"after": page["next"]}
    counts = walk.score_reports(Report(event["frame"], event["box"], event["person"]) for event in events)
    return {
        **counts,
        "messages_per_visit": _divide(len(events), counts["logged"] + counts["unlabelled"]),
        "payload_bytes": round(mean(event["payload_bytes"] for event in events), 1) if events else None,
    }


def measure_pipeline(walk: Walk, models: str) -> dict[str, Any]:
    """What events do not show: embeddings, CPU seconds with decoding, and the delay after a person's last label."""
    loaded_models = load_models(models)
    times_s: list[float] = []
    # The first frame loads or compiles kernels, which is not a cost of the video.
    Pipeline(loaded_models, TrackingConfig(), faces=False).step(next(read_frames(walk.video)))
    pipeline, started_s, reports = Pipeline(loaded_models, TrackingConfig(), faces=False), time.thread_time(), []
    for frame in read_frames(walk.video, pipeline):
        times_s += [frame.scene_time_s or 0.0] * (frame.index + 1 - len(times_s))
        reports += [(times_s[-1], visit) for visit in pipeline.step(frame)]
    reports += [(times_s[-1], visit) for visit in pipeline.flush()]
    cpu_s = time.thread_time() - started_s
    if outside := [label.frame for label in walk.labels if not 0 <= label.frame < len(times_s)]:
        raise ConfigError(f"faces.csv labels frame {outside[0]}, but {walk.video} has frames 0 to {len(times_s) - 1}")
    left_at_s = {label.person: times_s[label.frame] for label in sorted(walk.labels, key=lambda label: label.frame)}
    shown = [(at_s, walk.find_person(visit.frame, visit.box)) for at_s, visit in reports]
    delays_s = [at_s - left_at_s[person] for at_s, person in shown if person is not None]
    return {
        "embeddings_per_visit": _divide(pipeline.health().embeddings, len(reports)),
        "max_delay_s": round(max(delays_s), 2) if delays_s else None,
        "cpu_s": round(cpu_s, 2),
    }


def _divide(total: int, count: int) -> float | None:
    return round(total / count, 2) if count else None
