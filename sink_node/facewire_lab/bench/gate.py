"""What the motion gate saves: CPU time after decoding, on a video and on a still scene."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from facewire_common.datatypes import Frame
from facewire_common.errors import ConfigError
from facewire_common.vision.models import Models
from facewire_common.vision.registry import load_models
from facewire_lab.bench.video import read_frames
from facewire_sensor.pipeline import Pipeline, TrackingConfig

_STILL_SIZE = (640, 480)
_STILL_FPS, _STILL_FRAMES, _NOISE_LEVELS = 30, 900, 3
_WARM_UP_FRAMES = 30


def measure_gate(video: Path, models: str) -> list[dict[str, object]]:
    """The still scene is the video's first frame at 640x480, for 30 s, with fresh noise in each frame."""
    if not video.is_file():
        raise ConfigError(f"{video} is not a file; give a video")
    loaded_models = load_models(models)
    rows: list[dict[str, object]] = []
    with threadpool_limits(1):
        _time_pipeline(loaded_models, _generate_still_scene(video, _WARM_UP_FRAMES), is_gated=True)
        for scene, frame_source in (
            (video.name, read_frames),
            ("still", partial(_generate_still_scene, count=_STILL_FRAMES)),
        ):
            results = (
                {"detect in every frame": _time_detection(loaded_models, frame_source(video))}
                if frame_source is read_frames
                else {}
            )
            results["gate off"] = _time_pipeline(loaded_models, frame_source(video), is_gated=False)
            results["gate on"] = _time_pipeline(loaded_models, frame_source(video), is_gated=True)
            rows += [
                {
                    "scene": scene,
                    "method": method,
                    "frames": len(times_s),
                    "events": event_count,
                    "mean_ms": round(1e3 * float(np.mean(times_s)), 4),
                    "p95_ms": round(1e3 * float(np.percentile(times_s, 95)), 4),
                    "times_gate_on": round(sum(times_s) / sum(results["gate on"][0]), 1),
                }
                for method, (times_s, event_count) in results.items()
            ]
    return rows


def _generate_still_scene(video: Path, count: int) -> Iterator[Frame]:
    image = cv2.resize(next(read_frames(video)).pixels_bgr, _STILL_SIZE).ravel()
    generator = np.random.default_rng(0)
    noise = generator.normal(0, _NOISE_LEVELS, 2 * image.size).round().astype(np.int16)
    for index in range(count):
        pixels = np.clip(image + noise[generator.integers(image.size) :][: image.size], 0, 255).astype(np.uint8)
        yield Frame(pixels.reshape(*_STILL_SIZE[::-1], 3), index, 0, index / _STILL_FPS)


def _time_pipeline(models: Models, frames: Iterable[Frame], *, is_gated: bool) -> tuple[list[float], int]:
    pipeline = Pipeline(models, TrackingConfig(motion_gate=is_gated), faces=False)
    times_s, event_count = _time_frames(lambda frame: len(pipeline.step(frame)), frames)
    return times_s, event_count + len(pipeline.flush())


def _time_detection(models: Models, frames: Iterable[Frame]) -> tuple[list[float], int]:
    return _time_frames(lambda frame: len(models.detect(frame.pixels_bgr)), frames)


def _time_frames(step: Callable[[Frame], int], frames: Iterable[Frame]) -> tuple[list[float], int]:
    times_s, event_count = [], 0
    for frame in frames:
        started_s = time.thread_time()
        event_count += step(frame)
        times_s.append(time.thread_time() - started_s)
    return times_s, event_count
