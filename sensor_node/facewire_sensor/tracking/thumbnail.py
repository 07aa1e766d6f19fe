"""Head thumbnails: an appearance descriptor that costs about a hundredth of an embedding."""

import cv2
import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_sensor.tracking.face import FaceBox, sample_grey_patch

_SIZE = (32, 40)
_HALVES = (np.s_[:23], np.s_[17:], np.s_[:, :19], np.s_[:, 13:])
_MAX_SHIFT_PX = 3
"""Tolerance for the jitter of detection boxes."""
_MIN_CONTRAST = 0.25


def make_thumbnail(pixels_bgr: Pixels, box: FaceBox) -> Floats:
    """High-pass filtered, since all faces under one lamp share their shading."""
    grey = sample_grey_patch(pixels_bgr, box.centre - 0.05j * box.height, 1.2 * box.height, _SIZE)
    return np.asarray(grey - cv2.GaussianBlur(grey, (0, 0), 2.5), np.float32)


def correlate_thumbnails(first: Floats, second: Floats) -> float:
    """The normalised correlation, from -1 to 1, of the best-matching halves, so that partial occlusion is tolerated."""
    return max(_correlate_patches(first[half], second[half]) for half in _HALVES)


def _correlate_patches(first: Floats, second: Floats) -> float:
    template = first[_MAX_SHIFT_PX:-_MAX_SHIFT_PX, _MAX_SHIFT_PX:-_MAX_SHIFT_PX]
    # OpenCV gives a constant template a perfect score.
    if cv2.meanStdDev(template)[1][0, 0] < _MIN_CONTRAST:
        return 0.0
    return cv2.minMaxLoc(cv2.matchTemplate(second, template, cv2.TM_CCOEFF_NORMED))[1]
