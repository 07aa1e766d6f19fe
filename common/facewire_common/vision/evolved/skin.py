"""Rejects windows by skin colour, with an integral image (Larkin, section 5.3)."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Pixels
from facewire_common.vision.evolved.windows import Windows

# Chai and Ngan's ranges of Cr and Cb, widened to include grey: shade, glare and dark skin all have little chroma.
_MIN_YCRCB, _MAX_YCRCB = np.array([0, 126, 70]), np.array([255, 185, 133])
_DARK_LUMA = 60
_MIN_SKIN_FRACTION = 0.25
_MONOCHROME_HUE_AGREEMENT = 0.9
"""An image whose hues agree this well is grey, infrared or lit by one colour, and says nothing about skin."""


class SkinMap:
    """Counts the pixels that could be skin. In a monochrome image, all count."""

    def __init__(self, pixels_bgr: Pixels) -> None:
        colours = np.asarray(cv2.cvtColor(pixels_bgr, cv2.COLOR_BGR2YCrCb), np.uint8)
        may_be_skin = (cv2.inRange(colours, _MIN_YCRCB, _MAX_YCRCB) > 0) | (colours[..., 0] < _DARK_LUMA)
        chroma = (colours[::4, ::4, 1] - 128.0) + 1j * (colours[::4, ::4, 2] - 128.0)
        if abs(chroma.sum()) >= _MONOCHROME_HUE_AGREEMENT * np.abs(chroma).sum():
            may_be_skin[:] = True
        self._integral = np.asarray(cv2.integral(may_be_skin.view(np.uint8)), np.int32)

    def allows(self, windows: Windows) -> NDArray[np.bool_]:
        """Whether enough of the middle of each window could be skin."""
        offsets = np.abs(windows.spans) * np.array([[-0.3], [0.3]])
        left, right = np.clip(windows.centres.real + offsets, 0, self._integral.shape[1] - 1).astype(np.intp)
        top, bottom = np.clip(windows.centres.imag + offsets, 0, self._integral.shape[0] - 1).astype(np.intp)
        skin = (
            self._integral[bottom, right]
            - self._integral[top, right]
            - self._integral[bottom, left]
            + self._integral[top, left]
        )
        return np.asarray(skin >= _MIN_SKIN_FRACTION * (right - left) * (bottom - top))
