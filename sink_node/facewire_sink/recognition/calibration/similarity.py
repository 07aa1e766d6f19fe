"""Models how a shared camera and poor quality raise the cosine between different people's embeddings.

Both add a common component to every embedding, which is described by the mean impostor cosine that results. The
stranger test and stranger grouping use these definitions. docs/recognition.md has the measurements.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facewire_sink.recognition.calibration.impostor_scores import ImpostorTable, interpolate_threshold

ONE_CAMERA_MEAN_COSINE = 0.26
"""The mean impostor cosine under the most distorting simulated camera, for SFace and MobileFaceNet."""
UNKNOWN_QUALITY = 0.25
"""Assumed where a node sends no quality. Such a node reports faces below LOW_QUALITY too."""


def estimate_degradation_cosine(first_quality: ArrayLike, second_quality: ArrayLike) -> NDArray[np.float64]:
    """Return the mean impostor cosine between faces of these qualities.

    Degradation moves every embedding in the same direction by about `1 - quality`, so both faces must be degraded.
    """
    return (1 - np.asarray(first_quality, np.float64)) * (1 - np.asarray(second_quality, np.float64))


def estimate_one_camera_cosine(first_quality: ArrayLike, second_quality: ArrayLike) -> NDArray[np.float64]:
    """Return the mean impostor cosine between faces of these qualities that one camera filmed."""
    return combine_cosines(ONE_CAMERA_MEAN_COSINE, estimate_degradation_cosine(first_quality, second_quality))


def combine_cosines(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Return the mean cosine that two independent common components produce together."""
    return 1 - (1 - np.asarray(first, np.float64)) * (1 - np.asarray(second, np.float64))


def get_excess_similarity(table: ImpostorTable, mean_cosine: ArrayLike) -> NDArray[np.float64]:
    """Return the common fraction of variance that raises the median of an extrapolated `table` to `mean_cosine`."""
    median = interpolate_threshold(table, 0.5)
    return np.maximum(0, (np.asarray(mean_cosine, np.float64) - median) / (1 - median))


def compute_impostor_cosine(
    table: ImpostorTable, false_match_rate: float, mean_cosine: ArrayLike
) -> NDArray[np.float64]:
    """Return the cosine that this fraction of impostor pairs exceeds when their mean is `mean_cosine`."""
    return combine_cosines(get_excess_similarity(table, mean_cosine), interpolate_threshold(table, false_match_rate))
