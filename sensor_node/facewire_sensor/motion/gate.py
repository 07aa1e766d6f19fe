"""Which parts of the picture have changed enough to hold a new face since the detector last scanned them."""

import math
from itertools import combinations

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Box, Pixels
from facewire_sensor.motion.bits import Bits
from facewire_sensor.motion.contrast_map import TILE, ContrastMap, ContrastMapBuilder, count_changes

_Tiles = NDArray[np.uint8]

# The two scans, as flags. The fine one finds the smallest faces; the coarse one needs twice the size.
_FINE, _COARSE = 1, 2

_FACE_CELLS = 8
"""Cells are as large as leaves the smallest face this many high, and at least four pixels."""
_FACE_CHANGES = 14
"""In two tiles by two. A face eight cells high changes half as many again, or more, when it appears."""
_LARGE_FACE_MULTIPLE = 3
_MARGIN_CELLS = {_FINE: 4, _COARSE: 12}
_CALL_CELLS = {_FINE: 1500, _COARSE: 6000}
"""Calling the detector once more costs about as much as scanning this many more cells."""
_MAX_BOXES = 12
_FULL_SCAN_PERIOD_S = 30.0
_FULL_SCAN_BRIGHTNESS_RATIO = 1.5


class MotionGate:
    """Both scans of the whole area are scheduled at the start, when a light comes on, and every half minute."""

    def __init__(self, min_face_px: int) -> None:
        self._cell_px = 4 * max(1, min_face_px // (4 * _FACE_CELLS))
        self._face_changes = math.ceil(_FACE_CHANGES * min(1, min_face_px / self._cell_px / _FACE_CELLS) ** 2)
        self._builder = ContrastMapBuilder(self._cell_px)
        self._area: Box = (0, 0, 0, 0)
        self._scanned: Bits = np.empty(0, np.uint8)
        """Each tile as it was when a scan was last scheduled for it, so that slow changes add up."""
        self._inside = self._pending_tiles = np.empty((0, 0), np.uint8)
        self._pending_scans, self._is_coarse_deferred = 0, False
        self._full_scan_at_s, self._full_scan_brightness = -math.inf, 0.0
        self.changed_at_s = -math.inf
        """When the picture last changed. The periodic full scan is no change."""
        # The search compiles now, not while the first visitor waits.
        blank = ContrastMapBuilder(self._cell_px).sketch(np.zeros((1, 1), np.uint8))
        blank.shift_since(blank, self._area)

    def update(self, pixels: Pixels, area: Box, now_s: float) -> ContrastMap:
        """`pixels` is BGR or luma."""
        contrast = self._builder.sketch(pixels)
        if self._is_new_scene(contrast, area):
            self.changed_at_s = now_s
            self._schedule_full_scan(contrast, area, now_s)
        elif scans := _mark_changes(
            contrast.planes, self._scanned, self._inside, self._face_changes, self._pending_tiles
        ):
            self.changed_at_s = now_s
            self._pending_scans |= scans
        if now_s - self._full_scan_at_s >= _FULL_SCAN_PERIOD_S:
            self._schedule_full_scan(contrast, area, now_s)
        return contrast

    def sketch_if_unchanged(self, pixels: Pixels, area: Box) -> ContrastMap | None:
        """None if `update` would find a change. The gate's state stays as it is."""
        contrast = self._builder.sketch(pixels, updates_noise=False)
        is_changed = self._is_new_scene(contrast, area) or _mark_changes(
            contrast.planes, self._scanned.copy(), self._inside, self._face_changes, self._pending_tiles.copy()
        )
        return None if is_changed else contrast

    def _is_new_scene(self, contrast: ContrastMap, area: Box) -> bool:
        is_brighter = contrast.brightness > _FULL_SCAN_BRIGHTNESS_RATIO * self._full_scan_brightness + 1
        return is_brighter or (area, contrast.planes.shape) != (self._area, self._scanned.shape)

    def pop_scan_boxes(self, *, coarse: bool, fine: bool) -> tuple[list[Box], list[Box]]:
        """The pending boxes of the requested scans, with a margin for a face that has only partly changed."""
        fine_boxes = self._pop_boxes(_FINE) if fine else []
        # A fine scan of a small part sees any face that fits in it, so the coarse scan can wait for one turn.
        self._is_coarse_deferred = (
            not self._is_coarse_deferred and 0 < sum(map(_get_area, fine_boxes)) < _get_area(self._area) / 2
        )
        return self._pop_boxes(_COARSE) if coarse and not self._is_coarse_deferred else [], fine_boxes

    def _pop_boxes(self, scan: int) -> list[Box]:
        if not self._pending_scans & scan:
            return []
        self._pending_scans &= ~scan
        pending = self._pending_tiles & scan
        self._pending_tiles ^= pending
        boxes = [
            self._get_scan_box(extent, scan) for extent in cv2.connectedComponentsWithStats(pending)[2][1:, :4].tolist()
        ]
        return _merge_boxes(boxes, _CALL_CELLS[scan] * self._cell_px**2)

    def _schedule_full_scan(self, contrast: ContrastMap, area: Box, now_s: float) -> None:
        self._area, self._scanned = area, contrast.planes.copy()
        self._full_scan_at_s, self._full_scan_brightness = now_s, contrast.brightness
        self._inside = np.zeros((contrast.planes.shape[1] // TILE, contrast.planes.shape[2]), np.uint8)
        self._inside[contrast.tiles(area)] = 1
        self._pending_scans = _FINE | _COARSE
        self._pending_tiles = self._inside * np.uint8(self._pending_scans)

    def _get_scan_box(self, extent: list[int], scan: int) -> Box:
        x, y, width, height = (tiles * TILE * self._cell_px for tiles in extent)
        left, top, right, bottom = self._area
        margin = _MARGIN_CELLS[scan] * self._cell_px
        return (
            max(left, x - margin),
            max(top, y - margin),
            min(right, x + width + margin),
            min(bottom, y + height + margin),
        )


def _get_area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _get_hull(*boxes: Box) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _merge_boxes(boxes: list[Box], call_px: int) -> list[Box]:
    """Joins boxes wherever one scan is cheaper than several."""
    while len(boxes) > 1:
        if len(boxes) > _MAX_BOXES or _get_area(_get_hull(*boxes)) <= sum(map(_get_area, boxes)) + call_px * (
            len(boxes) - 1
        ):
            return [_get_hull(*boxes)]
        cost, first, second = min(
            (_get_area(_get_hull(a, b)) - _get_area(a) - _get_area(b), a, b) for a, b in combinations(boxes, 2)
        )
        if cost > call_px:
            break
        boxes = [_get_hull(first, second), *(box for box in boxes if box not in (first, second))]
    return boxes


@njit(cache=True, nogil=True)
def _mark_changes(now: Bits, scanned: Bits, inside: _Tiles, min_changes: int, pending: _Tiles) -> int:
    """Schedule scans of the tiles that are part of a face-sized change, and return the flags of those scans."""
    counts = count_changes(now, scanned)
    height, width = counts.shape
    pending_scans = 0
    for y in range(height):
        for x in range(width):
            if not inside[y, x] or 5 * counts[y, x] < min_changes:
                continue
            max_changes = 0
            for corner in range(4):
                total = 0
                for row in range(max(0, y - (corner >> 1)), min(height, y - (corner >> 1) + 2)):
                    for column in range(max(0, x - (corner & 1)), min(width, x - (corner & 1) + 2)):
                        total += counts[row, column]
                max_changes = max(max_changes, total)
            if max_changes >= min_changes:
                scans = _FINE | _COARSE if max_changes >= _LARGE_FACE_MULTIPLE * min_changes else _FINE
                pending[y, x] |= scans
                pending_scans |= scans
                for plane in range(4):
                    for row in range(y * TILE, (y + 1) * TILE):
                        scanned[plane, row, x] = now[plane, row, x]
    return pending_scans
