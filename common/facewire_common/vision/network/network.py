"""Runs a network description on grey images."""

import time
from collections import deque
from functools import partial
from timeit import repeat

import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_common.errors import InvalidImageError
from facewire_common.vision.network.description import Description
from facewire_common.vision.network.forward import ALL_OPERATIONS, OPERATIONS, load_forward, select_operation
from facewire_common.vision.network.plan import allocate_aligned, make_plan


class Network:
    """Any number of threads may use one at once. Each call runs on one core and releases the GIL."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.size = description.size
        self.dimensions = description.dimensions
        self._plan = make_plan(description)
        self._forward = load_forward()
        # Scratch memory that no call is using. The pool grows to the peak number of concurrent calls.
        self._free_buffers: deque[Floats] = deque()

    def __reduce__(self) -> tuple[type["Network"], tuple[Description]]:
        # The plan is specific to this processor, so a worker on another machine makes its own.
        return Network, (self.description,)

    def extract(self, pixels: Pixels) -> Floats:
        """Grey uint8 (size, size) to float32 (dimensions,), in row, column, channel order. Raises InvalidImageError."""
        return self._run(self._flatten(pixels), ALL_OPERATIONS)

    def profile(self, pixels: Pixels, repeats: int) -> list[tuple[int, str, float]]:
        """(layer, operation, seconds) for each operation: the least CPU time of `repeats` runs of it alone."""
        flat = self._flatten(pixels)
        steps = [(0, "norm")] + [(layer, name) for layer in range(1, len(self._plan.layers)) for name in OPERATIONS]

        def measure_seconds(selection: int) -> float:
            run, refill = partial(self._run, flat, selection), partial(self._run, flat, ALL_OPERATIONS)
            return min(repeat(run, refill, time.thread_time, repeats, number=1))

        overhead = measure_seconds(0)
        return [
            (layer, name, max(measure_seconds(select_operation(layer, name)) - overhead, 0)) for layer, name in steps
        ]

    def _flatten(self, pixels: Pixels) -> Pixels:
        pixels = np.asarray(pixels)
        if pixels.dtype != np.uint8 or pixels.shape != (self.size, self.size):
            raise InvalidImageError(
                f"{self.description.name} takes a grey uint8 image of shape {(self.size, self.size)}, "
                f"not {pixels.dtype} of shape {pixels.shape}; convert and resize it first"
            )
        return pixels.ravel()

    def _run(self, flat: Pixels, selection: int) -> Floats:
        plan = self._plan
        try:
            scratch = self._free_buffers.pop()
        except IndexError:
            scratch = allocate_aligned(plan.scratch_size)
        result = np.empty(plan.result_size, np.float32)
        self._forward(flat, plan.layers, plan.weights, scratch, result, selection)
        self._free_buffers.append(scratch)
        return result[: self.dimensions]
