"""What an empty 1080p scene costs a sensor, beside merely decoding it."""

import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import av
import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from facewire_common.datatypes import Pixels
from facewire_common.vision.models import Models
from facewire_common.vision.registry import load_models
from facewire_lab.bench.encoding import encode_h264
from facewire_lab.bench.video import read_frames
from facewire_sensor.pipeline import Pipeline, TrackingConfig

_SIZE, _FPS, _KEY_INTERVAL_S = (1920, 1080), 25, 2
_NOISE_SIGMA, _NOISE_PATTERN_COUNT = 2.0, 7
_ENCODED_S = 6
_BIT_RATES = {"variable": None, "constant": 4_000_000}


def measure_idle_cpu(video: Path, models: str, duration_s: int) -> list[dict[str, object]]:
    """The scene is the first frame of `video` with sensor noise. CPU times are one thread's, start-up included."""
    loaded_models, first_frame = load_models(models), next(read_frames(video))
    # This loads the kernels, which is not a cost of the scene.
    Pipeline(loaded_models, TrackingConfig(), faces=False).step(first_frame)
    rows: list[dict[str, object]] = []
    with TemporaryDirectory() as directory, threadpool_limits(1):
        clip, looped = Path(directory, "clip.mp4"), Path(directory, "looped.mp4")
        for name, bit_rate in _BIT_RATES.items():
            encode_h264(clip, _add_noise(first_frame.pixels_bgr), _FPS, _KEY_INTERVAL_S, bit_rate)
            _loop_clip(clip, looped, duration_s * _FPS)
            decoding_s, (sensor_s, decoded_count) = _time_decoding(looped), _time_sensor(looped, loaded_models)
            rows.append(
                {
                    "bit_rate": name,
                    "mbit_per_s": round(looped.stat().st_size * 8e-6 / duration_s, 2),
                    "frames": duration_s * _FPS,
                    "decoded": decoded_count,
                    "decoding_cpu_s": round(decoding_s, 3),
                    "sensor_cpu_s": round(sensor_s, 3),
                    "ratio": round(sensor_s / decoding_s, 3),
                }
            )
    return rows


def _add_noise(pixels_bgr: Pixels) -> Iterator[Pixels]:
    scene, rng = cv2.resize(pixels_bgr, _SIZE), np.random.default_rng(0)
    noises = (rng.standard_normal((*_SIZE[::-1], 1), np.float32) * _NOISE_SIGMA for _ in range(_NOISE_PATTERN_COUNT))
    pictures = [cast(Pixels, np.clip(scene + noise, 0, 255).astype(np.uint8)) for noise in noises]
    return islice(cycle(pictures), _ENCODED_S * _FPS)


def _loop_clip(clip: Path, target: Path, frame_count: int) -> None:
    """Encoding takes far longer than decoding, so two groups of pictures are repeated."""
    with av.open(clip) as source, av.open(target, "w") as output:
        template = source.streams.video[0]
        stream = output.add_stream_from_template(template)
        originals = [packet for packet in source.demux(template) if packet.size]
        # The first group is left out, since the rate control has not settled in it.
        for index, original in enumerate(islice(cycle(originals[_KEY_INTERVAL_S * _FPS :]), frame_count)):
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
            packet.pts = packet.dts = index * (original.duration or 1)
            output.mux(packet)


def _time_decoding(video: Path) -> float:
    started_s = time.thread_time()
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass
    return time.thread_time() - started_s


def _time_sensor(video: Path, models: Models) -> tuple[float, int]:
    started_s, decoded_count = time.thread_time(), 0
    pipeline = Pipeline(models, TrackingConfig(), faces=False)
    for frame in read_frames(video, pipeline):
        pipeline.step(frame)
        decoded_count += 1
    return time.thread_time() - started_s, decoded_count
