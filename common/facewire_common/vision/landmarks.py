"""Refines a face's landmarks by detecting it again in an aligned window.

YuNet's landmarks underestimate a head's tilt. A tilted face is then misaligned, which lowers its similarity to the
same person's other faces and raises its similarity to every other tilted face.
"""

import cmath
import math
from collections.abc import Callable

import numpy as np

from facewire_common.datatypes import Detections, Floats, Pixels
from facewire_common.vision.align import ARCFACE, fit_similarity, warp_face

_WINDOW = 96
_TEMPLATE = (0.5 + (ARCFACE - 0.5) * 0.8).astype(np.float32)  # With a margin around the head.
_EXPECTED = _TEMPLATE * np.float32(_WINDOW)
# A detection whose landmarks are further than this from the expected ones, on average, is a neighbour's.
_MAX_DRIFT = _WINDOW / 8
_CONVERGED_ANGLE = math.radians(3)
_MAX_ITERATIONS = 4
_MIRRORED_ORDER = [1, 0, 2, 4, 3]


def refine_landmarks(detect: Callable[[Pixels], Detections], pixels_bgr: Pixels, landmarks_xy: Floats) -> Floats:
    """Align the face at a size that suits the detector and detect it again, until the rotation converges."""
    for _ in range(_MAX_ITERATIONS):
        window = warp_face(pixels_bgr, landmarks_xy, _TEMPLATE, _WINDOW)
        # The mirror image's errors are partly independent, so the mean of the two estimates is more accurate.
        mirrored = detect(np.ascontiguousarray(window[:, ::-1])).landmarks_xy[:, _MIRRORED_ORDER]
        mirrored[..., 0] = _WINDOW - 1 - mirrored[..., 0]
        found = np.concatenate([detect(window).landmarks_xy, mirrored])
        found = found[np.linalg.norm(found - _EXPECTED, axis=2).mean(axis=1) < _MAX_DRIFT]
        if not len(found):
            break
        detected_xy = found.mean(axis=0)
        multiplier, shift = fit_similarity(landmarks_xy, _EXPECTED)
        points = (detected_xy[:, 0] + 1j * detected_xy[:, 1] - shift) / multiplier
        landmarks_xy = np.stack([points.real, points.imag], axis=1).astype(np.float32)
        if abs(cmath.phase(fit_similarity(detected_xy, _EXPECTED)[0])) < _CONVERGED_ANGLE:
            break
    return landmarks_xy
