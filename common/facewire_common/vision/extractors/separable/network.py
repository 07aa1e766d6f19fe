"""Runs a quantised separable network: ONNX Runtime multiplies the matrices, and numba does the rest."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from facewire_common.codec.projection import Projection
from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.extractors.separable.kernels import activate_output, run_depthwise
from facewire_common.vision.extractors.separable.schedule import STRIP_BYTES, BlockShape, plan_steps
from facewire_common.vision.extractors.separable.weights import SeparableWeights
from facewire_common.vision.onnx_graph import build_matmul_model
from facewire_common.vision.onnx_session import open_session

Arithmetic = Literal["integer", "float"]

_CACHE_LINE_BYTES = 64
_PROBE_SHAPE, _PROBE_RUNS = (196, 256), 5


def select_arithmetic() -> Arithmetic:
    """Time both forms of a matrix product. Without dot-product instructions, as on a Pi 4, floats may be faster."""
    activations = np.ones(_PROBE_SHAPE, np.uint8)
    weights = np.ones((_PROBE_SHAPE[1], _PROBE_SHAPE[1]), np.int8)

    def measure_cpu_s(arithmetic: Arithmetic) -> float:
        session, durations_s = open_session(build_matmul_model(weights, arithmetic == "float")), []
        for _ in range(_PROBE_RUNS):
            started_s = time.thread_time()
            session.run(None, {"x": activations})
            durations_s.append(time.thread_time() - started_s)
        return min(durations_s)

    choices: tuple[Arithmetic, ...] = get_args(Arithmetic)
    return min(choices, key=measure_cpu_s)


def _allocate_aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES :][:byte_count].view(dtype).reshape(shape)


def _copy_aligned(array: Floats) -> Floats:
    aligned = _allocate_aligned(array.shape, np.float32)
    aligned[:] = array
    return aligned


class _Workspace(NamedTuple):
    """One thread's buffers, and the calls that fill them in order."""

    padded_crop: Floats
    calls: list[Callable[[], object]]
    head_input: Floats


class SeparableNetwork:
    """Thread-safe. Neither `arithmetic` nor `strip_bytes` affects the features."""

    def __init__(
        self, weights: SeparableWeights, arithmetic: Arithmetic | None = None, strip_bytes: int = STRIP_BYTES
    ) -> None:
        self.arithmetic = arithmetic or select_arithmetic()
        self.size, self.dimensions = weights.size, len(weights.head)
        self._padding_bgr, self._stem = weights.padding_bgr, _copy_aligned(weights.stem)
        self._output_activation, self._head_bias = weights.output_activation, weights.head_affine[1]
        self._head = Projection(np.zeros(weights.head.shape[1], np.float32), weights.head, weights.head_affine[0])
        self._parameters = [_copy_aligned(block.parameters) for block in weights.blocks]
        self._shapes: list[BlockShape] = []
        for stride, _, pointwise in weights.blocks:
            size = self._shapes[-1].output_size if self._shapes else self.size
            self._shapes.append(BlockShape(size, stride, *pointwise.shape))
        self._steps = list(plan_steps(self._shapes, strip_bytes))
        use_floats = self.arithmetic == "float"
        self._sessions = [open_session(build_matmul_model(block.pointwise, use_floats)) for block in weights.blocks]
        self._thread_state = threading.local()
        # A warm-up run loads the kernels now, so that their memory peak does not coincide with that of video decoding.
        self.run(np.zeros((self.size, self.size, 3), np.uint8))
        del self._thread_state.workspace

    def run(self, crop_bgr: Pixels) -> Floats:
        """The raw output (dimensions,) for a uint8 crop (size, size, 3)."""
        if not hasattr(self._thread_state, "workspace"):
            self._thread_state.workspace = self._allocate_workspace()
        padded_crop, calls, head_input = self._thread_state.workspace
        padded_crop[1:-1, 1:-1] = crop_bgr
        for call in calls:
            call()
        features: Floats = self._head.apply(head_input)[0] + self._head_bias
        return features

    def _allocate_workspace(self) -> _Workspace:
        shapes = self._shapes
        padded_crop = np.tile(self._padding_bgr, (self.size + 2, self.size + 2, 1))
        rings = [_allocate_aligned((shape.channels, shape.input_size + 2, 3), np.float32) for shape in shapes]
        activations = [_allocate_aligned((shape.output_size,) * 2 + (shape.channels,), np.uint8) for shape in shapes]
        product_shapes = [
            (len(step.product_rows), shapes[step.block_index].output_size, shapes[step.block_index].output_channels)
            for step in self._steps
        ]
        # The next step consumes each product, so all share one buffer.
        product_buffer = _allocate_aligned((max(map(math.prod, product_shapes)),), np.int32)
        calls: list[Callable[[], object]] = []
        no_products = products = np.empty((0, 0, 0), np.int32)
        for (index, rows, buffered_row_count, _), product_shape in zip(self._steps, product_shapes, strict=True):
            inputs = padded_crop, self._stem, products if index else no_products, rows.start, rows.stop
            layer = shapes[index].stride, self._parameters[index], rings[index]
            calls.append(partial(run_depthwise, *inputs, *layer, activations[index][buffered_row_count:]))
            products = product_buffer[: math.prod(product_shape)].reshape(product_shape)
            if len(products):
                calls.append(_bind_product(self._sessions[index], activations[index][: len(products)], products))
        head_input = np.empty((1, products.size), np.float32)
        calls.append(partial(activate_output, products, self._output_activation, head_input))
        return _Workspace(padded_crop, calls, head_input)


def _bind_product(session: Any, activations: NDArray[np.uint8], products: NDArray[np.int32]) -> Callable[[], object]:
    """The caller keeps both arrays alive."""
    binding, pixel_count = session.io_binding(), math.prod(products.shape[:2])
    binding.bind_input("x", "cpu", 0, np.uint8, (pixel_count, activations.shape[2]), activations.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.int32, (pixel_count, products.shape[2]), products.ctypes.data)
    return partial(session.run_with_iobinding, binding)
