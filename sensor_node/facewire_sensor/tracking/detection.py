"""Cheap detection in video: a small window around each predicted face, and downscaled scans for new ones."""

import math
from collections.abc import Callable
from typing import cast

import cv2

from facewire_common.datatypes import Box, Detections, Pixels
from facewire_sensor.tracking.face import Face, FaceBox, resample_patch, to_faces

_SCAN_FACE_PX = 20
"""A fine scan shrinks a face of `min_face_px` to this height, which the detectors still find reliably."""
_MIN_FINE_SIDE_PX = 400
"""Shrinking further would save little, and would hide the faces that should be counted as too small."""
_COARSE_SIDE_PX = 256
_MAX_SCAN_PIXELS = 205_000
"""YuNet needs about 50 bytes for each pixel, and ONNX Runtime keeps its peak."""
_WINDOW_PX = 128
_WINDOW_FACE_HEIGHTS = 2.0
_LOW_SCORE_RATIO = 0.7
"""Of the detector's own threshold: the least score that continues a track."""
# Distances between centres, in face heights.
_MAX_WINDOW_OFFSET = 0.4
_MAX_DUPLICATE_DISTANCE = 0.35


def _split_box(box: Box, scale: float, overlap_px: int) -> list[Box]:
    """Vertical strips that cover `box`, each of about `_MAX_SCAN_PIXELS` or fewer once shrunk by `scale`."""
    left, top, right, bottom = box
    count = math.ceil((right - left) * (bottom - top) / scale**2 / _MAX_SCAN_PIXELS)
    step = (right - left - overlap_px) / max(count, 1)
    if count <= 1 or step < overlap_px:
        return [box]
    return [(left + round(i * step), top, left + round((i + 1) * step) + overlap_px, bottom) for i in range(count)]


class FaceFinder:
    def __init__(self, detect: Callable[[Pixels, float], Detections], min_score: float, min_face_px: int) -> None:
        self._detect, self._min_face_px = detect, min_face_px
        self._low_score = _LOW_SCORE_RATIO * min_score
        self._scan_score = (self._low_score + min_score) / 2

    def find_faces(
        self, pixels_bgr: Pixels, area: Box, predicted: list[FaceBox], *, coarse: list[Box], fine: list[Box]
    ) -> list[Face]:
        """The faces in `area` near the `predicted` boxes, and those in the `coarse` and `fine` scan boxes."""
        faces: list[Face] = []

        def is_new(face: Face) -> bool:
            return all(face.box.measure_distance(other.box) > _MAX_DUPLICATE_DISTANCE for other in faces)

        for box in predicted:
            if self._needs_window(box) and (face := self._detect_near(pixels_bgr, area, box)) and is_new(face):
                faces.append(face)
        side = max(area[2] - area[0], area[3] - area[1])
        fine_scale = max(1.0, min(self._min_face_px / _SCAN_FACE_PX, side / _MIN_FINE_SIDE_PX))
        # Coarse scans are nearly free, and also find the close-ups that are too large for a fine one.
        coarse_scale = max(2 * fine_scale, side / _COARSE_SIDE_PX)
        # The strips overlap by the smallest face that a coarse scan finds.
        fine = [strip for part in fine for strip in _split_box(part, fine_scale, round(coarse_scale * _SCAN_FACE_PX))]
        for part, scale in [(part, fine_scale) for part in fine] + [(part, coarse_scale) for part in coarse]:
            for rough in filter(is_new, self._scan_box(pixels_bgr, part, scale)):
                face = self._detect_near(pixels_bgr, area, rough.box) if self._needs_window(rough.box) else rough
                if face and is_new(face):
                    faces.append(face)
        return faces

    def _needs_window(self, box: FaceBox) -> bool:
        return box.height >= 0.75 * self._min_face_px

    def _scan_box(self, pixels_bgr: Pixels, box: Box, scale: float) -> list[Face]:
        left, top, right, bottom = box
        pixels, remaining = pixels_bgr[top:bottom, left:right], scale
        if min(pixels.shape[:2]) < scale * _SCAN_FACE_PX / 2:
            return []
        while remaining > 1:
            step = min(remaining, 2.0)
            pixels = cast(Pixels, cv2.resize(pixels, None, fx=1 / step, fy=1 / step))
            remaining /= step
        return to_faces(self._detect(pixels, self._scan_score), scale, left, top)

    def _detect_near(self, pixels_bgr: Pixels, area: Box, box: FaceBox) -> Face | None:
        """The face nearest to `box`, detected at a standard size so that scores are comparable."""
        face = self._detect_in_window(pixels_bgr, area, box)
        if face is not None and box.measure_distance(face.box) > _MAX_WINDOW_OFFSET:
            # The window's edge may have cut it.
            return self._detect_in_window(pixels_bgr, area, face.box)
        return face

    def _detect_in_window(self, pixels_bgr: Pixels, area: Box, box: FaceBox) -> Face | None:
        left, top, right, bottom = area
        side = _WINDOW_FACE_HEIGHTS * box.height
        x, y, scale = box.centre.real - side / 2, box.centre.imag - side / 2, side / _WINDOW_PX
        window = resample_patch(pixels_bgr[top:bottom, left:right], x - left, y - top, scale, (_WINDOW_PX, _WINDOW_PX))
        faces = [
            face
            for face in to_faces(self._detect(window, self._low_score), scale, x, y)
            if left <= face.box.centre.real < right
            and top <= face.box.centre.imag < bottom
            and box.measure_distance(face.box) < math.inf
        ]
        return min(faces, key=lambda face: box.measure_distance(face.box), default=None)
