"""Grey image pyramids, and windows sampled from them. Windows are columns: (side * side, windows)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Ids, Pixels
from facewire_common.vision.evolved.engine import LANES, round_up_to_lanes
from facewire_common.vision.evolved.fixed import FIXED_MAX, FIXED_MIN, ONE, Fixed
from facewire_common.vision.evolved.windows import Points, Reals, Windows

_STRIDE = 2
_BAND_WINDOWS = 2048
"""About this many windows are scanned together, so that their inputs stay in the processor's cache."""
_MAX_STEP_PX = 1.75
"""Samples further apart than this, in pixels, are taken from the next octave instead."""
_MAX_FACE_RATIO = 1.6
"""As a multiple of the image's shorter side."""
_NOISE_VARIANCE = 6.0
"""In grey levels squared. It keeps the noise on a blank wall from being stretched to full contrast."""


@dataclass(frozen=True, eq=False)
class Band:
    """Some rows of upright windows. Input `i` of window `n` is `pixels[offsets[i] + n]`."""

    pixels: Pixels
    offsets: Ids
    count: int
    """It includes windows that run off the end of a row, which `select_windows` drops."""
    pitch: int
    per_row: int
    first_centre: complex
    scale_xy: tuple[float, float]
    span: float

    def select_windows(self, indices: Ids) -> tuple[Windows, Ids]:
        """The windows at those `indices` that lie within a row, and their indices."""
        indices = indices[(indices % self.pitch < self.per_row) & (indices < self.count)]
        rows, columns = np.divmod(indices, self.pitch)
        centres = columns * (_STRIDE * self.scale_xy[0]) + rows * (_STRIDE * self.scale_xy[1] * 1j) + self.first_centre
        return Windows(centres, np.full(len(indices), self.span, np.complex128)), indices


class Pyramids:
    """One image or, for training, thousands. Whatever lies outside an image repeats its edge."""

    def __init__(self, images: Sequence[Pixels]) -> None:
        octaves = max(1, max(min(image.shape) for image in images).bit_length() - 3)
        sides = np.maximum(np.array([image.shape for image in images])[:, None] >> np.arange(octaves)[:, None], 1)
        sizes = sides[..., 0] * sides[..., 1]
        starts = sizes.cumsum().reshape(sizes.shape) - sizes
        self._layout: Ids = np.concatenate([starts[..., None], sides], axis=2).astype(np.int64)
        self._pixels = np.empty(sizes.sum(), np.uint8)
        for index, image in enumerate(images):
            larger = self.get_octave(index, 0)
            larger[:] = image
            for octave in range(1, octaves):
                smaller = self.get_octave(index, octave)
                height, width = smaller.shape
                cv2.resize(larger[: 2 * height, : 2 * width], (width, height), smaller, interpolation=cv2.INTER_AREA)
                larger = smaller

    def __len__(self) -> int:
        return len(self._layout)

    def get_octave(self, image_index: int, octave: int) -> Pixels:
        start, height, width = self._layout[image_index, octave].tolist()
        return self._pixels[start : start + height * width].reshape(height, width)

    def extract_windows(
        self, windows: Windows, side: int, image_indices: Ids | int = 0, stretches: Reals | float = 1.0
    ) -> Pixels:
        """The windows as columns, padded with black ones to whole blocks. A stretch widens one; -1 mirrors it."""
        columns = np.zeros((side * side, round_up_to_lanes(len(windows))), np.uint8)
        steps_y = windows.spans * (1j / side)
        steps_x = windows.spans * (stretches / side)
        corners = windows.centres - (steps_x + steps_y) * ((side - 1) / 2)
        indices = np.full(len(windows), image_indices, np.int64)
        _sample_windows(self._pixels, self._layout, indices, corners, steps_x, steps_y, side, columns)
        return columns

    def iter_bands(self, side: int, min_side_px: float, scale_factor: float, image_index: int = 0) -> Iterator[Band]:
        """Windows every two samples, at each size from `min_side_px` up. They overhang the image a little."""
        span, shortest = min_side_px, min(self.get_octave(image_index, 0).shape)
        while span <= _MAX_FACE_RATIO * shortest:
            # A close-up is likelier to be cut off, and its few windows cost little.
            margin = side // (3 if span > shortest / 3 else 6)
            octave = min(max(0, math.ceil(math.log2(span / side / _MAX_STEP_PX))), self._layout.shape[1] - 1)
            source = self.get_octave(image_index, octave)
            height, width = (round((length << octave) * side / span) for length in source.shape)
            scale_xy = (source.shape[1] << octave) / width, (source.shape[0] << octave) / height
            level = cv2.copyMakeBorder(
                cv2.resize(source, (width, height)),
                *(margin, margin + height % 2, margin, margin + width % 2),
                cv2.BORDER_REPLICATE,
            )
            yield from _split_into_bands(np.asarray(level, np.uint8), side, margin, scale_xy, span)
            span *= scale_factor


@lru_cache(maxsize=256)
def _compute_offsets(side: int, height: int, pitch: int) -> Ids:
    quotient, phase = np.divmod(np.arange(side, dtype=np.int64), _STRIDE)
    offsets: Ids = np.add.outer(
        (phase * _STRIDE * height + quotient) * pitch, phase * height * pitch + quotient
    ).ravel()
    return offsets


def _split_into_bands(
    level: Pixels, side: int, margin: int, scale_xy: tuple[float, float], span: float
) -> Iterator[Band]:
    """Split odd and even rows and columns into planes, so that one input of adjacent windows is contiguous."""
    height, pitch = level.shape[0] // _STRIDE, level.shape[1] // _STRIDE
    window_rows = side // _STRIDE
    pixels = np.zeros(level.size + window_rows + LANES, np.uint8)
    planes = pixels[: level.size].reshape(_STRIDE, _STRIDE, height, pitch)
    for phase in range(_STRIDE):
        cv2.split(level[phase::_STRIDE].reshape(height, pitch, _STRIDE), list(planes[phase]))
    offsets = _compute_offsets(side, height, pitch)
    rows, band_rows = height - window_rows + 1, max(1, _BAND_WINDOWS // pitch)
    for top in range(0, rows, band_rows):
        first = complex((side / 2 - margin) * scale_xy[0], (side / 2 - margin + top * _STRIDE) * scale_xy[1])
        count = min(band_rows, rows - top) * pitch
        yield Band(pixels[top * pitch :], offsets, count, pitch, pitch - window_rows + 1, first, scale_xy, span)


@njit(cache=True, nogil=True, error_model="numpy")
def _sample_windows(
    pixels: Pixels,
    layout: Ids,
    image_indices: Ids,
    corners: Points,
    steps_x: Points,
    steps_y: Points,
    side: int,
    columns: Pixels,
) -> None:
    """Bilinear sampling, with positions in 1/65536 of a pixel."""
    for window in range(len(image_indices)):
        octave, unit = 0, 65536.0
        step = math.hypot(steps_y[window].real, steps_y[window].imag)
        while step > _MAX_STEP_PX and octave + 1 < layout.shape[1]:
            octave, unit, step = octave + 1, unit / 2, step / 2
        octave_layout = layout[image_indices[window], octave]
        start, height, width = octave_layout[0], octave_layout[1], octave_layout[2]
        last_x, last_y = ((width - 1) << 16) - 1, ((height - 1) << 16) - 1
        right, below = min(1, width - 1), width if height > 1 else 0
        row_x, row_y = int(corners[window].real * unit) - 32768, int(corners[window].imag * unit) - 32768
        step_x, step_y = int(steps_x[window].real * unit), int(steps_x[window].imag * unit)
        for row in range(side):
            for column in range(side):
                x, y = max(0, min(row_x + column * step_x, last_x)), max(0, min(row_y + column * step_y, last_y))
                offset, fraction_x, fraction_y = start + (y >> 16) * width + (x >> 16), x & 65535, y & 65535
                first, third = np.int64(pixels[np.uint64(offset)]), np.int64(pixels[np.uint64(offset + below)])
                upper = (first << 16) + (pixels[np.uint64(offset + right)] - first) * fraction_x
                lower = (third << 16) + (pixels[np.uint64(offset + below + right)] - third) * fraction_x
                value = ((upper << 16) + (lower - upper) * fraction_y + (1 << 31)) >> 32
                columns[np.uint64(row * side + column), window] = value
            row_x, row_y = row_x + int(steps_y[window].real * unit), row_y + int(steps_y[window].imag * unit)


@njit(cache=True, nogil=True, error_model="numpy")
def _standardise_into(pixels: Pixels, offsets: Ids, sums: NDArray[np.float32], columns: Fixed) -> None:
    means, gains, count = sums[0], sums[1], columns.shape[1]
    for offset in offsets:
        row = pixels[offset:]
        for window in range(count):
            value = np.float32(row[window]) - np.float32(128)
            means[window] += value
            gains[window] += value * value
    for window in range(count):
        mean = means[window] / len(offsets)
        gains[window] = ONE / math.sqrt(gains[window] / len(offsets) - mean * mean + _NOISE_VARIANCE)
        means[window] = mean + 128
    for index in range(len(offsets)):
        row, target = pixels[offsets[index] :], columns[index]
        for window in range(count):
            value = (np.float32(row[window]) - means[window]) * gains[window]
            target[window] = np.int16(min(max(value, np.float32(FIXED_MIN)), np.float32(FIXED_MAX)))


def _standardise_windows(pixels: Pixels, offsets: Ids, count: int) -> Fixed:
    columns = np.empty((len(offsets), count), np.int16)
    _standardise_into(pixels, offsets, np.zeros((2, count), np.float32), columns)
    return columns


def standardise(columns: Pixels) -> Fixed:
    """Each window scaled to a mean of 0 and a standard deviation of 1."""
    return _standardise_windows(
        columns.ravel(), np.arange(len(columns), dtype=np.int64) * columns.shape[1], columns.shape[1]
    )


def standardise_band(band: Band) -> Fixed:
    return _standardise_windows(band.pixels, band.offsets, round_up_to_lanes(band.count))
