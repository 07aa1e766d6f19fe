"""Aligns a face with the similarity transform that maps its five landmarks onto a template."""

import math

import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_common.errors import InvalidImageError

# Eyes, nose tip and mouth corners, image-left first, as fractions of the crop's side.
ARCFACE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)], np.float32
) / np.float32(112)
PUBFIG83 = np.array([(36.7, 42.7), (64.3, 42.8), (50.1, 58.8), (38.9, 70.8), (62.5, 70.8)], np.float32) / np.float32(
    100
)


def fit_similarity(source_xy: Floats, target_xy: Floats) -> tuple[complex, complex]:
    """The least-squares (a, b) with target = a * source + b, where a point is x + iy. Raises InvalidImageError."""
    source, target = ([complex(x, y) for x, y in points.tolist()] for points in (source_xy, target_xy))
    source_mean, target_mean = sum(source) / len(source), sum(target) / len(target)
    spread = sum(abs(point - source_mean) ** 2 for point in source)
    covariance = sum((s - source_mean).conjugate() * (t - target_mean) for s, t in zip(source, target, strict=True))
    if not (0 < spread < math.inf and covariance):
        raise InvalidImageError("the face's landmarks do not outline a face")
    return covariance / spread, target_mean - covariance / spread * source_mean


def warp_face(pixels: Pixels, landmarks_xy: Floats, template: Floats, size: int) -> Pixels:
    """A (size, size) crop with the channels of `pixels`. Whatever lies outside the image is black."""
    import cv2

    multiplier, shift = fit_similarity(landmarks_xy, template * size)
    corners = [(corner - shift) / multiplier for corner in (0, size, size * 1j, size + size * 1j)]
    # Bilinear sampling aliases when it downscales by 2 or more, so a large face is first area-averaged.
    factor = max(1, int(1 / abs(multiplier)))
    xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
    left, top = (max(0, int(min(values)) - 2 * factor) for values in (xs, ys))
    right, bottom = (max(0, int(max(values)) + 3 * factor) for values in (xs, ys))
    window = pixels[top:bottom, left:right]
    height, width = window.shape[0] // factor, window.shape[1] // factor
    if not (height and width):
        raise InvalidImageError("the face's landmarks lie outside the picture")
    if factor > 1:
        window = np.asarray(
            cv2.resize(window[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)
        )
    shift += multiplier * (complex(left, top) + (factor - 1) / 2 * (1 + 1j))
    multiplier *= factor
    matrix = np.array([[multiplier.real, -multiplier.imag, shift.real], [multiplier.imag, multiplier.real, shift.imag]])
    return np.asarray(cv2.warpAffine(window, matrix, (size, size)))
