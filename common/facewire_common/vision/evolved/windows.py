"""Square windows on an image, at any size and tilt. A point is the complex number x + iy, counted from pixel edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]
Reals = NDArray[np.float64]

LANDMARKS: Points = np.array([-0.19 - 0.14j, 0.19 - 0.14j, 0.082j, -0.164 + 0.247j, 0.164 + 0.247j])
"""Where the eyes, nose tip and mouth corners lie in a window that fits a face, which runs from hairline to chin."""
MIRRORED_ORDER = [1, 0, 2, 4, 3]
_CENTRED = LANDMARKS - LANDMARKS.mean()
_FIT = _CENTRED.conj() / np.vdot(_CENTRED, _CENTRED)


@dataclass(frozen=True, eq=False)
class Windows:
    centres: Points
    spans: Points
    """From the middle of the left edge to the middle of the right: the side as a length, and the tilt as an angle."""

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, index: NDArray[Any] | slice) -> Windows:
        return Windows(self.centres[index], self.spans[index])

    @classmethod
    def concatenate(cls, parts: Sequence[Windows]) -> Windows:
        empty = np.empty(0, np.complex128)
        return cls(
            np.concatenate([empty, *(part.centres for part in parts)]),
            np.concatenate([empty, *(part.spans for part in parts)]),
        )

    @classmethod
    def fit_to_landmarks(cls, landmarks: Points) -> Windows:
        """The windows that best fit some faces' landmarks (n, 5)."""
        spans = (landmarks * _FIT).sum(axis=1)
        return cls(landmarks.mean(axis=1) - spans * LANDMARKS.mean(), spans)

    def moved(self, shifts: Points, log_scales: Points) -> Windows:
        """Shifted in units of each window's own span, then scaled and tilted by `exp(log_scales)`."""
        return Windows(self.centres + self.spans * shifts, self.spans * np.exp(log_scales))

    def repeated(self, count: int) -> Windows:
        return Windows(self.centres.repeat(count), self.spans.repeat(count))

    def to_image(self, points: Points) -> Points:
        """Points (n, k) or (k,) given within each window, whose edges are at -0.5 and 0.5, as (n, k) in the image."""
        return self.centres[:, None] + self.spans[:, None] * points

    def from_image(self, points: Points) -> Points:
        return (points - self.centres[:, None]) / self.spans[:, None]


def to_points(landmarks_xy: NDArray[np.float32]) -> Points:
    """From the (..., 2) of `Detections`, which counts from pixel centres."""
    return np.asarray(landmarks_xy[..., 0] + 1j * landmarks_xy[..., 1] + (0.5 + 0.5j), np.complex128)


def to_landmarks_xy(points: Points) -> NDArray[np.float32]:
    return np.stack([points.real - 0.5, points.imag - 0.5], axis=-1).astype(np.float32)


def mirror_landmarks(points: Points) -> Points:
    """Landmarks (..., 5) within a window, as its mirror image shows them."""
    return -points[..., MIRRORED_ORDER].conj()
