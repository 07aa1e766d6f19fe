"""Bondi's network, on one face and one thread: beside ONNX Runtime, and operation by operation."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import Any

import numpy as np
import onnxruntime

from facewire_common import load_extractor
from facewire_common.datatypes import Floats, Pixels
from facewire_common.errors import ConfigError

NETWORK = "fg11-ht-l2-opt"
_TOLERANCE = 0.002
_CALLS_PER_BATCH = 10


def _generate_image(size: int) -> Pixels:
    """Noise that spans 0 to 255. Neither engine's work depends on what an image shows."""
    return np.random.default_rng(0).permutation(size * size).astype(np.uint8).reshape(size, size)


def _create_onnx_engine(model: bytes, pixels: Pixels) -> Callable[[], Floats]:
    """A fully optimised session on one thread. Scaling the image is left out of its time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: (pixels / np.float32(255))[None, None]}
    return lambda: np.ravel(session.run(None, feed)[0])


def measure_median_seconds(engines: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """The engines alternate in short batches, so that a change in load or clock speed affects all equally."""
    times: list[list[float]] = [[] for _ in engines]
    for call_count in range(0, repeats, _CALLS_PER_BATCH):
        for engine, seconds in zip(engines, times, strict=True):
            engine()  # refills the caches after the other engine's batch
            seconds += repeat(engine, repeat=min(_CALLS_PER_BATCH, repeats - call_count), number=1)
    return [median(seconds) for seconds in times]


def measure_engines(onnx: Path | None = None, name: str = NETWORK, repeats: int = 500) -> list[dict[str, Any]]:
    """A row for each engine. With no `onnx` file, the graph is built from the network's description.

    Raises ConfigError if the file is not that network.
    """
    network = load_extractor(name)
    pixels = _generate_image(network.size)
    if onnx is None:
        from facewire_lab.bench.onnx_graph import build_onnx

        model = build_onnx(network.description)
    else:
        model = onnx.read_bytes()
    hint = f"give an ONNX graph of {name}, or none"
    try:
        baseline = _create_onnx_engine(model, pixels)
        baseline_features = baseline().reshape(network.dimensions)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ConfigError(f"cannot run {onnx or name}: {' '.join(str(error).split())}; {hint}") from None
    difference = float(np.linalg.norm(network.extract(pixels) - baseline_features) / np.linalg.norm(baseline_features))
    if not difference <= _TOLERANCE:
        raise ConfigError(f"the features of {onnx or name} differ from the network's by {difference:.1%}; {hint}")

    native_s, baseline_s = measure_median_seconds([lambda: network.extract(pixels), baseline], repeats)
    return [
        {
            "network": name,
            "engine": engine,
            "ms_per_face": round(seconds * 1e3, 3),
            "faces_per_s": round(1 / seconds),
            "speed_up": round(baseline_s / seconds, 2),
            "difference_percent": percent,
        }
        for engine, seconds, percent in [
            ("Facewire", native_s, round(100 * difference, 4)),
            (f"ONNX Runtime {onnxruntime.__version__}", baseline_s, None),
        ]
    ]


def measure_layers(name: str = NETWORK, repeats: int = 200) -> list[dict[str, Any]]:
    """Table 2.12 of the thesis: each layer's time, followed by that of its operations, and then the total."""
    network = load_extractor(name)
    steps = network.profile(_generate_image(network.size), repeats)
    total = sum(seconds for _, _, seconds in steps)
    lines: list[tuple[int | None, str, float]] = []
    for layer_index in range(len(network.description.layers) + 1):
        layer_steps = [step for step in steps if step[0] == layer_index]
        lines += [(layer_index, "all", sum(seconds for _, _, seconds in layer_steps)), *layer_steps]
    return [
        {
            "layer": layer,
            "operation": operation,
            "ms": round(seconds * 1e3, 4),
            "percent": round(100 * seconds / total, 1),
        }
        for layer, operation, seconds in [*lines, (None, "total", total)]
    ]
