"""A detected face, and resampling the frame around it."""

import math
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from facewire_common.datatypes import Box, Detections, Floats, Pixels

Region = tuple[float, float, float, float]
"""x1, y1, x2, y2 as fractions of the frame."""

_MAX_HEIGHT_RATIO = 1.7


@dataclass(frozen=True)
class FaceBox:
    """In pixels. `centre` is x + yj."""

    centre: complex
    width: float
    height: float

    def measure_distance(self, other: "FaceBox") -> float:
        """Between centres, in face heights. Infinite if the heights are too different for one face."""
        low, high = sorted((self.height, other.height))
        return abs(self.centre - other.centre) / high if high < _MAX_HEIGHT_RATIO * low else math.inf

    def clip_to(self, frame_shape: tuple[int, ...]) -> Box:
        x, y = self.centre.real, self.centre.imag
        return (
            max(0, round(x - self.width / 2)),
            max(0, round(y - self.height / 2)),
            min(frame_shape[1], round(x + self.width / 2)),
            min(frame_shape[0], round(y + self.height / 2)),
        )


@dataclass(frozen=True, eq=False)
class Face:
    box: FaceBox
    score: float
    landmarks_xy: Floats


def to_faces(detections: Detections, scale: float = 1.0, left: float = 0.0, top: float = 0.0) -> list[Face]:
    """Map to the frame the detections in a patch that begins at (left, top) and has `scale` frame pixels per pixel."""
    origin = np.array([left, top], np.float32)
    return [
        Face(
            FaceBox(complex(left, top) + scale * complex(x1 + x2, y1 + y2) / 2, scale * (x2 - x1), scale * (y2 - y1)),
            score,
            (landmarks * scale + origin).astype(np.float32),
        )
        for (x1, y1, x2, y2), score, landmarks in zip(
            detections.boxes_xyxy.tolist(), detections.scores.tolist(), detections.landmarks_xy, strict=True
        )
    ]


def get_region_box(region: Region | None, frame_shape: tuple[int, ...]) -> Box:
    """At least one pixel, inside the frame."""
    height, width = frame_shape[:2]
    x1, y1, x2, y2 = region or (0, 0, 1, 1)
    left, top = min(max(round(x1 * width), 0), width - 1), min(max(round(y1 * height), 0), height - 1)
    return left, top, min(max(round(x2 * width), left + 1), width), min(max(round(y2 * height), top + 1), height)


def resample_patch(pixels: Pixels, left: float, top: float, scale: float, size: tuple[int, int]) -> Pixels:
    """A patch of `size` (width, height) from (left, top), with `scale` source pixels per pixel. Edges repeat."""
    # Bilinear sampling aliases when it shrinks by more than two, so sample finer and then halve, which is quick.
    halvings = min(2, max(0, math.ceil(math.log2(scale / 1.5))))
    step = scale / 2**halvings
    to_source = np.array([[step, 0, left + (step - 1) / 2], [0, step, top + (step - 1) / 2]])
    patch = cv2.warpAffine(
        pixels,
        to_source,
        (size[0] << halvings, size[1] << halvings),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    for _ in range(halvings):
        patch = cv2.resize(patch, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cast(Pixels, patch)


def sample_grey_patch(pixels_bgr: Pixels, centre: complex, height: float, size: tuple[int, int]) -> Floats:
    """The area of `height` pixels around `centre`, at `size` (width, height)."""
    scale = height / size[1]
    patch = resample_patch(pixels_bgr, centre.real - scale * size[0] / 2, centre.imag - height / 2, scale, size)
    return cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY).astype(np.float32)
