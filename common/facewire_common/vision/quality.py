"""Face quality: a model-independent estimate of how much identity information an aligned crop retains.

The scale approximates the cosine between a crop's embedding and that of an undegraded capture of the same face.
docs/recognition.md gives the degradations that the curves were calibrated on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.align import ARCFACE, fit_similarity

LOW_QUALITY = 0.33
"""A face below this quality is too poor to judge: it is never named, grouped or enrolled."""
MIN_ENROLMENT_QUALITY = 0.6
"""A photo or sighting below this quality is refused for enrolment."""

_Curve = tuple[tuple[float, float], ...]
# Piecewise-linear curves of (measurement, quality), constant beyond their ends.
_SHARPNESS_CURVE: _Curve = ((1.3, 0.05), (1.8, 0.3), (2.25, 0.5), (2.7, 0.62), (3.2, 0.8), (4.0, 0.92), (5.0, 1.0))
_HEIGHT_PX_CURVE: _Curve = ((12, 0.05), (24, 0.26), (32, 0.42), (42, 0.6), (56, 0.8), (80, 0.95), (100, 1.0))
_DETECTION_SCORE_CURVE: _Curve = ((0.0, 0.0), (0.6, 0.5), (0.8, 0.85), (0.9, 1.0))
_COLOUR_CONTRAST_CURVE: _Curve = ((0.05, 0.0), (0.15, 0.35), (0.3, 0.7), (0.5, 0.88), (1.0, 1.0))
# Cameras switch to monochrome in low light, where low contrast implies high sensor noise.
_MONOCHROME_CONTRAST_CURVE: _Curve = ((0.05, 0.0), (0.35, 0.44), (0.8, 0.58), (1.2, 0.9), (1.5, 1.0))
_MOUTH_DETAIL_CURVE: _Curve = ((0.0, 0.2), (0.25, 0.3), (0.5, 1.0))
_MISSING_FRACTION_CURVE: _Curve = ((0.03, 1.0), (0.22, 0.7), (0.5, 0.2))

# Coordinates are pixels of a 112-pixel ArcFace crop, whatever the size and template of the measured crop.
_REFERENCE_SIZE_PX = 112
_FACE_COLUMNS, _FACE_ROWS = np.arange(26, 86), np.arange(38, 102)
_SIGMAS_PX = (1.0, 2.0, 4.0)
# Index ranges within that face region.
_EYE_REGION, _MOUTH_REGION = np.s_[2:24, :], np.s_[38:60, 14:46]
# Grey levels. Compression leaves a monochrome image with slightly unequal channels.
_MAX_MONOCHROME_CHROMA = 2.0
_EPSILON = 1e-4


class Embedding(NamedTuple):
    features: Floats
    """(dimensions,), as `Models.extract` returns them."""
    quality: float
    """From 0 to 1, in whole hundredths."""


class QualityEstimator:
    """Estimates the quality of crops of one size and alignment template. Thread-safe."""

    def __init__(self, template: Floats, crop_size: int) -> None:
        """`template` is the (5, 2) landmark positions as fractions of `crop_size`."""
        transform, offset = fit_similarity(ARCFACE * _REFERENCE_SIZE_PX, template * crop_size)
        scale = abs(transform)
        columns, rows = _FACE_COLUMNS * scale + offset.real, _FACE_ROWS * scale + offset.imag
        self._face_region = np.s_[round(rows[0]) : round(rows[-1]), round(columns[0]) : round(columns[-1])]
        self._filters = [
            (
                _build_gaussian_filter(rows, sigma * scale, crop_size),
                _build_gaussian_filter(columns, sigma * scale, crop_size),
            )
            for sigma in _SIGMAS_PX
        ]

    def estimate_quality(
        self, crop: Pixels, face_height_px: float | None = None, detection_score: float | None = None
    ) -> float:
        """Return the quality of a grey or BGR crop. `face_height_px` is the box height in the source frame."""
        channels = np.moveaxis(np.atleast_3d(crop), 2, 0).astype(np.float32, order="C")
        grey = channels.mean(axis=0)
        fine, medium, coarse = (row_filter @ grey @ column_filter.T for row_filter, column_filter in self._filters)

        # The worse axis decides, which detects motion blur as well as defocus.
        sharpness = (_measure_curvature(fine) / (_measure_curvature(coarse) + _EPSILON)).min()
        # These three are symptoms of the same loss of resolution, so they are not multiplied.
        resolution = min(
            _evaluate_curve(_SHARPNESS_CURVE, sharpness),
            _evaluate_curve(_HEIGHT_PX_CURVE, face_height_px),
            _evaluate_curve(_DETECTION_SCORE_CURVE, detection_score),
        )

        is_monochrome = len(channels) > 1 and np.abs(channels - grey).mean() * 3 < _MAX_MONOCHROME_CHROMA
        contrast_curve = _MONOCHROME_CONTRAST_CURVE if is_monochrome else _COLOUR_CONTRAST_CURVE
        contrast = _evaluate_curve(contrast_curve, np.linalg.norm(_measure_curvature(medium)))

        # A mask has fewer horizontal edges than a mouth. Alignment fills whatever is outside the frame with zeros.
        edges = np.abs(np.diff(medium, 2, axis=0))
        mouth_detail = edges[_MOUTH_REGION].mean() / (edges[_EYE_REGION].mean() + _EPSILON)
        missing_fraction = np.mean(grey[self._face_region] == 0)
        visibility = min(
            _evaluate_curve(_MOUTH_DETAIL_CURVE, mouth_detail),
            _evaluate_curve(_MISSING_FRACTION_CURVE, missing_fraction),
        )
        return round(resolution * contrast * visibility, 2)


def estimate_quality_from_height(face_height_px: float) -> float:
    """Return the highest quality that a face of this box height can have, for when its pixels are unavailable."""
    return round(_evaluate_curve(_HEIGHT_PX_CURVE, face_height_px), 2)


def fuse_embeddings(embeddings: Sequence[Embedding]) -> Embedding:
    """Return the quality-weighted mean of one visit's embeddings. Raises ValueError if there are none.

    Unit-length features give a unit-length result. The quality is the weighted mean too, and does not grow with the
    count: blur and darkness bias every embedding of a visit in the same direction.
    """
    if not embeddings:
        raise ValueError("embeddings is empty; at least one is required")
    features = np.stack([embedding.features for embedding in embeddings])
    qualities = np.array([embedding.quality for embedding in embeddings])
    weights = qualities**3 + _EPSILON**2
    weights /= weights.sum()
    fused = weights @ features
    if np.abs(np.linalg.norm(features, axis=1) - 1).max() < 1e-3:
        fused /= max(float(np.linalg.norm(fused)), _EPSILON)
    return Embedding(fused.astype(np.float32), round(float(weights @ qualities), 2))


def _build_gaussian_filter(positions: Floats, sigma_px: float, length: int) -> Floats:
    """Return the (len(positions), length) matrix that smooths a line of pixels and samples it at `positions`."""
    weights = np.exp(-0.5 * (np.subtract.outer(positions, np.arange(length)) / sigma_px) ** 2)
    # Subnormal weights would make the matrix products many times slower.
    weights[weights < 1e-8] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _measure_curvature(image: Floats) -> Floats:
    """Return the root mean square of the second difference along each axis. Lighting gradients do not affect it."""
    return np.array([np.sqrt(np.mean(np.diff(image, 2, axis=axis) ** 2)) for axis in (0, 1)], np.float32)


def _evaluate_curve(curve: _Curve, measurement: float | np.floating | None) -> float:
    """An absent measurement does not limit the quality."""
    if measurement is None:
        return 1.0
    measurements, qualities = zip(*curve, strict=True)
    return float(np.interp(float(measurement), measurements, qualities))
