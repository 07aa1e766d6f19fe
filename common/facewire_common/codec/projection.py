"""A projection stored as one byte a weight."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Floats

# Twelve-bit inputs times eight-bit weights, summed in runs of this length, cannot overflow 32 bits.
_INPUT_PEAK = 2047
_RUN = 8192
# From this batch size it is faster to convert the weights to floats, in blocks, and multiply matrices.
_BATCH = 24
_BLOCK_WEIGHTS = 1 << 23


@njit(inline="always")
def _accumulate(total: np.int32, weight: np.int8, value: np.int16) -> np.int32:
    # The casts undo numba's widening to 64 bits, so that LLVM picks the CPU's 16-bit multiply-add.
    return np.int32(total + np.int32(np.int32(weight) * np.int32(value)))


@njit(cache=True, nogil=True, fastmath=True)
def _apply_one(weights: NDArray[np.int8], centred: Floats, peak: float, out: Floats) -> None:
    rows, columns = weights.shape
    levels = np.empty(columns, np.int16)
    gain = np.float32(_INPUT_PEAK / peak)
    for index in range(columns):
        levels[index] = np.int32(np.rint(centred[index] * gain))
    for row in range(0, rows, 4):
        # Four rows share each load of the input. Indices past the end are clamped to the last row.
        row1, row2, row3 = min(row + 1, rows - 1), min(row + 2, rows - 1), min(row + 3, rows - 1)
        sum0 = sum1 = sum2 = sum3 = 0.0
        for start in range(0, columns, _RUN):
            run = slice(start, start + _RUN)
            values = levels[run]
            line0, line1, line2, line3 = weights[row][run], weights[row1][run], weights[row2][run], weights[row3][run]
            part0 = part1 = part2 = part3 = np.int32(0)
            for index in range(len(values)):
                part0 = _accumulate(part0, line0[index], values[index])
                part1 = _accumulate(part1, line1[index], values[index])
                part2 = _accumulate(part2, line2[index], values[index])
                part3 = _accumulate(part3, line3[index], values[index])
            sum0, sum1, sum2, sum3 = sum0 + float(part0), sum1 + float(part1), sum2 + float(part2), sum3 + float(part3)
        out[row], out[row1], out[row2], out[row3] = sum0 / gain, sum1 / gain, sum2 / gain, sum3 / gain


@dataclass(frozen=True, eq=False)
class Projection:
    """Component j is `scales[j] * weights[j] @ (features - mean)`. Raises ValueError if the parts disagree."""

    mean: Floats
    weights: NDArray[np.int8]
    scales: Floats

    def __post_init__(self) -> None:
        if self.weights.shape != (len(self.scales), len(self.mean)) or not self.weights.size:
            raise ValueError("the projection's mean, weights and scales differ in size")
        if not (np.isfinite(self.mean).all() and np.isfinite(self.scales).all()):
            raise ValueError("the projection is not finite")
        # Numba compiles once for writable arrays and again for mapped files, unless all are read-only.
        self.weights.setflags(write=False)

    @cached_property
    def is_identity(self) -> bool:
        """Whether it only subtracts the mean."""
        rows, columns = self.weights.shape
        return bool(
            rows == columns == np.count_nonzero(self.weights) and (self.weights.diagonal() * self.scales == 1).all()
        )

    def apply(self, features: Floats) -> Floats:
        """(n, d) features to (n, k) vectors. A row that is not finite, or too large to square, gives zeros."""
        vectors = np.zeros((len(features), len(self.scales)), np.float32)
        with np.errstate(all="ignore"):
            if len(features) < _BATCH:
                for centred, vector in zip(features - self.mean, vectors, strict=True):
                    peak = max(float(centred.max()), -float(centred.min()))
                    if 1e-18 < peak < 1e18:
                        _apply_one(self.weights, centred, peak, vector)
            else:
                block = max(1, _BLOCK_WEIGHTS // len(self.mean))
                for start in range(0, len(self.scales), block):
                    widened = self.weights[start : start + block].astype(np.float32)
                    vectors[:, start : start + block] = features @ widened.T - widened @ self.mean
            vectors *= self.scales
        vectors[~np.isfinite(vectors).all(axis=1)] = 0
        return vectors


def quantise_weights(directions: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Rows of floats as the weights and scales of a Projection. Overwrites `directions`."""
    scales = np.maximum(np.maximum(directions.max(axis=1), -directions.min(axis=1)) / 127, 1e-30).astype(np.float32)
    directions /= scales[:, np.newaxis]
    return np.rint(directions, out=directions).astype(np.int8), scales
