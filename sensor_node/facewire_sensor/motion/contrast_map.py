"""Reduces a frame to a few bits for each small cell, which are robust to noise and to lighting changes.

A bit says that a cell is lighter, or darker, than the cells around it, which stays true when the light changes. Each
has a weak and a strong form. Only a move between strong and not even weak is a change, and noise seldom makes one.
"""

import statistics
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Box, Pixels
from facewire_sensor.motion.bits import POPCOUNT, Bits
from facewire_sensor.motion.search import BLOCK, search

TILE = 8
"""Changes are counted in squares of this many cells: a byte across."""

_Sums = NDArray[np.int32]

# A cell sums 24 bytes, and its contrast is nine times that less the sum of the nine cells that it is the middle of.
_GREY_LEVEL = 24 * 9
_MIN_STRONG = 3 * _GREY_LEVEL // 2
_MAX_FOR_NOISE = 16 * _GREY_LEVEL
_NOISE_MULTIPLE = 8
_NOISE_SAMPLES = 512
_NOISE_BIN = 16
_BRIGHTNESS_SHIFT = 5

_MIN_CHANGED_CELLS = 4
_MIN_CHANGED_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class ContrastMap:
    planes: Bits
    """Weakly light, weakly dark, strongly light and strongly dark, each padded with black to whole tiles."""
    shape: tuple[int, ...]
    """Of the frame."""
    cell_px: int
    brightness: float
    """The mean grey level."""

    def alters(self, previous: "ContrastMap", box: Box) -> bool:
        """Whether the tiles under a box have changed even slightly, as a face does when it turns or speaks."""
        if previous.shape != self.shape:
            return True
        counts = count_changes(self.planes, previous.planes)[self.tiles(box)]
        return bool(counts.sum() >= max(_MIN_CHANGED_CELLS, _MIN_CHANGED_FRACTION * TILE**2 * counts.size))

    def tiles(self, box: Box) -> tuple[slice, slice]:
        tile_px = TILE * self.cell_px
        return slice(box[1] // tile_px, -(-box[3] // tile_px)), slice(box[0] // tile_px, -(-box[2] // tile_px))

    def shift_since(self, previous: "ContrastMap", box: Box) -> complex:
        """The estimated displacement of the box's content since `previous`, in pixels as x + yj."""
        left, top, right, bottom = (edge / self.cell_px for edge in box)
        corners = [(x, y) for x in _get_block_starts(left, right) for y in _get_block_starts(top, bottom)]
        vectors = search(previous.planes[0], self.planes[0], corners).vectors_xy
        return complex(*map(statistics.median, vectors.T.tolist())) * self.cell_px


def _get_block_starts(low: float, high: float) -> list[int]:
    """The start of one block in the middle of a span, or of two where they fit."""
    middle = round((low + high) / 2)
    return [middle - BLOCK, middle] if high - low >= 1.5 * BLOCK else [middle - BLOCK // 2]


class ContrastMapBuilder:
    """Builds the contrast maps of one camera, and tracks its noise level. `cell_px` is a multiple of 4."""

    def __init__(self, cell_px: int) -> None:
        self._cell_px = cell_px
        self._samples = np.zeros(_NOISE_SAMPLES, np.int32)
        self._noise_estimates = (0, 0, 0)

    def sketch(self, pixels: Pixels, *, updates_noise: bool = True) -> ContrastMap:
        """`pixels` is BGR (h, w, 3) or luma (h, w)."""
        if pixels.ndim == 2:
            # Only two rows of each cell are read, so only those are copied out of a padded plane.
            upper, lower = (np.array(pixels[row :: self._cell_px], order="C") for row in (1, 3))
            cells = _sum_luma_cells(upper[: len(pixels) // self._cell_px], lower, self._cell_px)
        else:
            cells = _sum_cells(np.ascontiguousarray(pixels).reshape(len(pixels), -1), self._cell_px)
        # Noise persists, so the minimum of the last few estimates ignores a scene cut or a large movement.
        min_strong = max(_MIN_STRONG, _NOISE_MULTIPLE * min(self._noise_estimates))
        planes, noise, brightness = _binarise(
            cells, min_strong, self._samples if updates_noise else self._samples.copy()
        )
        if updates_noise:
            self._noise_estimates = (*self._noise_estimates[1:], noise)
        return ContrastMap(planes, pixels.shape, self._cell_px, brightness)


@njit(cache=True, nogil=True)
def _sum_luma_cells(upper: Pixels, lower: Pixels, cell_px: int) -> _Sums:
    """As `_sum_cells`, with each pixel counted for three colours."""
    cells = np.empty((upper.shape[0], upper.shape[1] // cell_px), np.int32)
    pair = np.empty(upper.shape[1] // 4 * 4, np.uint16)
    quads = pair.view(np.int64)
    for y in range(cells.shape[0]):
        for x in range(len(pair)):
            pair[x] = np.uint16(upper[y, x]) + np.uint16(lower[y, x])
        for x in range(cells.shape[1]):
            cells[y, x] = 3 * (quads[np.uint64(x * (cell_px // 4))] * 0x0001000100010001 >> 48)
    return cells


@njit(cache=True, nogil=True)
def _sum_cells(rows: Pixels, cell_px: int) -> _Sums:
    """For each whole cell, the three colours of four pixels in each of two rows."""
    cells = np.empty((rows.shape[0] // cell_px, rows.shape[1] // 3 // cell_px), np.int32)
    pair = np.empty(rows.shape[1] // 4 * 4, np.uint16)
    quads = pair.view(np.int64)
    for y in range(cells.shape[0]):
        upper, lower, out = rows[y * cell_px + 1], rows[y * cell_px + 3], cells[y]
        for x in range(len(pair)):
            pair[x] = np.uint16(upper[x]) + np.uint16(lower[x])
        for x in range(len(out)):
            offset = np.uint64(x * (3 * cell_px // 4))
            # Four pixels are three words of four sums each, and the product adds up a word's four.
            out[x] = (
                quads[offset] + quads[offset + np.uint64(1)] + quads[offset + np.uint64(2)]
            ) * 0x0001000100010001 >> 48
    return cells


@njit(cache=True, nogil=True)
def _binarise(cells: _Sums, min_strong: int, samples: _Sums) -> tuple[Bits, int, float]:
    """The planes; the median change of contrast at a few cells, whose last values `samples` holds; the brightness."""
    height, width = cells.shape
    planes = np.zeros((4, (height // TILE + 1) * TILE, width // TILE + 1), np.uint8)
    lines = np.zeros((4, width), np.int32)
    sums, highs, lows, contrast = lines[0], lines[1], lines[2], lines[3]
    codes = np.zeros(planes.shape[2] * TILE, np.uint8)
    octets = codes.view(np.int64)
    changes = np.zeros(_MAX_FOR_NOISE // _NOISE_MULTIPLE // _NOISE_BIN + 1, np.int32)
    stride, sampled, brightness_sum = (height * width // len(samples) + 1) | 1, 0, 0
    for y in range(1, height - 1):
        above, middle, below = cells[y - 1], cells[y], cells[y + 1]
        for x in range(width):
            sums[x] = above[x] + middle[x] + below[x]
        for x in range(width):
            highs[x], lows[x] = max(above[x], middle[x], below[x]), min(above[x], middle[x], below[x])
        for x in range(width - 2):
            contrast[x + 1] = 9 * middle[x + 1] - sums[x] - sums[x + 1] - sums[x + 2]
        for x in range(width - 2):
            # Strong contrast stands out from the noise, from the brightness, and from a nearby edge that may jitter.
            brightness = np.int32(sums[x] + sums[x + 1] + sums[x + 2] >> _BRIGHTNESS_SHIFT)
            edge = np.int32(max(highs[x], highs[x + 1], highs[x + 2]) - min(lows[x], lows[x + 1], lows[x + 2]))
            level, strong = contrast[x + 1], max(np.int32(min_strong), brightness, edge)
            weak = np.int32(strong >> 2)
            codes[x + 1] = (level > weak) | (level < -weak) << 1 | (level > strong) << 2 | (level < -strong) << 3
        for plane in range(4):
            for x in range(len(octets)):
                # The product gathers one bit from each of eight bytes.
                planes[plane, y, x] = (octets[x] >> plane & 0x0101010101010101) * 0x0102040810204080 >> 56
        while sampled * stride < y * width:
            x = sampled * stride - (y - 1) * width
            changes[min(abs(contrast[x] - samples[sampled]) // _NOISE_BIN, len(changes) - 1)] += 1
            samples[sampled] = contrast[x]
            brightness_sum += sums[x]
            sampled += 1
    median, counted = 0, changes[0]
    while 2 * counted < sampled:
        median += 1
        counted += changes[median]
    return planes, median * _NOISE_BIN, 3 * brightness_sum / _GREY_LEVEL / max(sampled, 1)


@njit(cache=True, nogil=True)
def count_changes(current: Bits, previous: Bits) -> NDArray[np.uint8]:
    """For each tile, the cells that are strong in one map and not even weak in the other."""
    counts = np.zeros((current.shape[1] // TILE, current.shape[2]), np.uint8)
    for y in range(current.shape[1]):
        for x in range(current.shape[2]):
            changed = 0
            for weak in range(2):
                changed |= (
                    current[weak + 2, y, x] & ~previous[weak, y, x] | previous[weak + 2, y, x] & ~current[weak, y, x]
                )
            counts[y // TILE, x] += POPCOUNT[changed]
    return counts
