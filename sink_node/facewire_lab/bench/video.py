"""The sensor's pipeline beside a plain loop that detects and embeds in every frame."""

import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from facewire_common.datatypes import Frame
from facewire_common.errors import ConfigError
from facewire_common.vision.models import Models
from facewire_common.vision.registry import load_models
from facewire_sensor.capture import CameraConfig, open_source
from facewire_sensor.pipeline import Pipeline, TrackingConfig

_MAX_ROUNDS = 5
_TIME_BUDGET_S = 10.0


class _Counts(NamedTuple):
    frames: int
    events: int


def measure_pipeline(video: Path, models: str) -> list[dict[str, object]]:
    """Each method on one thread, opening and decoding included: the best wall time of up to five rounds, in turn."""
    if not video.is_file():
        raise ConfigError(f"{video} is not a file; give a video")
    loaded_models = load_models(models)
    methods: dict[str, Callable[[Path, Models], _Counts]] = {
        "plain loop": _run_plain_loop,
        "pipeline": _run_pipeline,
        "decoding alone": _decode_only,
    }
    times_s: dict[str, list[float]] = {name: [] for name in methods}
    counts_by_method: dict[str, _Counts] = {}
    with threadpool_limits(1):
        for _ in range(_MAX_ROUNDS):
            for name, method in methods.items():
                started_s = time.perf_counter()
                counts_by_method[name] = method(video, loaded_models)
                times_s[name].append(time.perf_counter() - started_s)
            if sum(map(sum, times_s.values())) > _TIME_BUDGET_S:
                break
    return [
        {
            "method": name,
            "frames": counts.frames,
            "events": counts.events,
            "frames_per_s": round(counts.frames / min(times_s[name]), 1),
            "speed_up": round(min(times_s["plain loop"]) / min(times_s[name]), 2),
        }
        for name, counts in counts_by_method.items()
    ]


def read_frames(video: Path, pipeline: Pipeline | None = None) -> Iterator[Frame]:
    """Every frame, or with `pipeline` those that a sensor would decode for it."""
    with open_source(str(video.absolute()), CameraConfig(), threading.Event()) as source:
        if source.stills:
            raise ConfigError(f"{video} is a still; give a video")
        source.scene_monitor = pipeline
        yield from iter(source.read, None)


def _run_plain_loop(video: Path, models: Models) -> _Counts:
    frames = events = 0
    for frame in read_frames(video):
        frames += 1
        for landmarks_xy in models.detect(frame.pixels_bgr).landmarks_xy:
            models.extract(models.align(frame.pixels_bgr, landmarks_xy))
            events += 1
    return _Counts(frames, events)


def _run_pipeline(video: Path, models: Models) -> _Counts:
    pipeline = Pipeline(models, TrackingConfig(), faces=False)
    events = sum(len(pipeline.step(frame)) for frame in read_frames(video, pipeline)) + len(pipeline.flush())
    return _Counts(pipeline.health().frames, events)


def _decode_only(video: Path, _models: Models) -> _Counts:
    return _Counts(sum(1 for _ in read_frames(video)), 0)
