"""Runs the built-in cascade on an image, and refines the landmarks of its detections."""

import cv2
import numpy as np

from facewire_common.datatypes import Detections, Floats, Pixels
from facewire_common.vision.evolved.cascade import SIFT, Cascade
from facewire_common.vision.evolved.pyramid import Pyramids
from facewire_common.vision.evolved.skin import SkinMap
from facewire_common.vision.evolved.windows import LANDMARKS, Windows, to_landmarks_xy, to_points
from facewire_common.vision.spec import EvolvedSpec

_REFINEMENT_PASSES = 2
_MIN_CONFIDENT_MARGIN = 4.0


class EvolvedDetector:
    def __init__(self, spec: EvolvedSpec) -> None:
        cv2.setNumThreads(1)
        self._spec, self._cascade = spec, Cascade()

    def detect(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        """Faces of every size. Best score first; boxes are clipped to the image, landmarks are not."""
        if not pixels_bgr.size:
            return Detections.empty()
        return self._cascade.detect(
            _to_grey(pixels_bgr),
            self._spec.min_score if min_score is None else min_score,
            self._spec.min_face_px,
            SkinMap(pixels_bgr) if self._spec.skin_filter else None,
        )

    def estimate_landmarks(self, grey: Pixels, landmarks_xy: Floats) -> Floats | None:
        """Coarse landmarks of a face near `landmarks_xy`, from one small window; None if the confidence is low."""
        expected = Windows.fit_to_landmarks(to_points(landmarks_xy)[None])
        moved, margins = self._cascade.run_stage(SIFT, Pyramids([grey]), expected)
        return to_landmarks_xy(moved.to_image(LANDMARKS)[0]) if margins[0] > _MIN_CONFIDENT_MARGIN else None

    def refine(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Floats:
        """Run the locator again: it is most accurate on a window that already fits the face."""
        points = to_points(landmarks_xy)[None]
        face = Windows.fit_to_landmarks(points)
        centre, radius = face.centres[0], abs(face.spans[0])
        left, top = max(0, int(centre.real - radius)), max(0, int(centre.imag - radius))
        crop = pixels_bgr[top : max(0, int(centre.imag + radius)), left : max(0, int(centre.real + radius))]
        if not crop.size:
            return landmarks_xy
        pyramids, corner = Pyramids([_to_grey(crop)]), complex(left, top)
        points = points - corner
        for _ in range(_REFINEMENT_PASSES):
            points = self._cascade.locate(pyramids, Windows.fit_to_landmarks(points))
        return to_landmarks_xy(points[0] + corner)


def _to_grey(pixels_bgr: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(pixels_bgr, cv2.COLOR_BGR2GRAY), np.uint8)
