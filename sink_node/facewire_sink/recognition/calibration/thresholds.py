"""The stranger test: the score at which each person is named, for a false-positive identification rate.

A stranger is compared with every enrolled person, so each comparison gets that rate divided by the gallery size.
Every `compute_thresholds` returns an array in the layout of `Classifier.thresholds_by_quality`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facewire_common.codec import Codec
from facewire_common.datatypes import Floats
from facewire_common.recognition.classifier import QUALITY_LEVELS, Classifier
from facewire_sink.recognition.calibration.impostor_scores import (
    ImpostorTable,
    extrapolate_table,
    get_z_score,
    interpolate_threshold,
)
from facewire_sink.recognition.calibration.similarity import (
    ONE_CAMERA_MEAN_COSINE,
    UNKNOWN_QUALITY,
    combine_cosines,
    compute_impostor_cosine,
    estimate_degradation_cosine,
    estimate_one_camera_cosine,
    get_excess_similarity,
)
from facewire_sink.recognition.training.hard_negatives import l2_normalise
from facewire_sink.recognition.training.training_set import TrainingSet

Thresholds = NDArray[np.float64]

_PROBE_QUALITIES = np.append(QUALITY_LEVELS, UNKNOWN_QUALITY)

# Baseline term. Averaging removes noise from a template, which raises impostor cosines by this power of its shrinkage.
_AVERAGING_EXPONENT = 0.15
# The gallery's impostor pairs are compared with the model's table at these (false match rate, minimum people). With
# that many people, one person enrolled under two names does not move the quantile.
_COMPARED_QUANTILES = ((0.5, 3), (0.1, 12), (0.01, 50))
_MAX_COMPARED_PEOPLE = 1_000
# A measured site similarity up to the first value is sampling noise. The second is its standard error for one person.
_SIMILARITY_NOISE, _SIMILARITY_STANDARD_ERROR = 0.025, 0.1
# Cohort normalisation (Z-norm): a template that resembles the rest of the gallery resembles strangers too. Its measured
# excess is multiplied by this weight, and by people / (people + _COHORT_PRIOR_SIZE) to allow for sampling noise.
_COHORT_WEIGHT, _COHORT_PRIOR_SIZE = 0.75, 15

# One-camera term. It is the threshold for a gallery of this size that the probe's own camera filmed.
_ONE_CAMERA_GALLERY_SIZE = 100
# Its weight falls from 1 to 0 between these gallery sizes: a smaller gallery cannot show the site's look-alikes.
_SMALL_GALLERY_SIZES = (30, 70)
# Its weight rises from 0 to 1 between these mean cosines among a person's photos, which suggest one capture session.
_SAME_SESSION_COSINES = (0.76, 0.82)
# A single photo gives no evidence about its session.
_SINGLE_PHOTO_WEIGHT = 0.7
# A look-alike's cosine falls by at least this fraction per unit of quality that the probe is below the gallery.
_LOOKALIKE_ATTENUATION = 0.3


@dataclass(frozen=True, eq=False)
class ModelThresholdCalibration:
    """Thresholds for an embedding with a known impostor table: the larger of a baseline and a one-camera term."""

    table: ImpostorTable
    site_similarity: float
    """The fraction of variance that the site's people share beyond the table's population, from 0 to 1."""
    mean_resultant_lengths: NDArray[np.float64]
    """(people, 1), the length of the mean of each person's photos."""
    cohort_offsets: NDArray[np.float64]
    """(people, 1), how much higher than average strangers are expected to score against each template."""
    qualities: NDArray[np.float64]
    """(people, 1), the quality of each template."""
    from_sighting: NDArray[np.bool_]
    """(people, 1), whether any of the person's faces is a sighting."""
    one_camera_weights: NDArray[np.float64]
    """(people, 1), from 0 to 1."""

    @classmethod
    def measure(cls, table: ImpostorTable, training: TrainingSet) -> ModelThresholdCalibration:
        table, counts = extrapolate_table(table), training.counts
        lengths = np.clip(np.linalg.norm(training.sums, axis=1) / counts, 0.5, 1)
        # The photos' degradation is in one direction, so averaging and normalising a template amplifies it.
        degradation = np.bincount(training.class_indices, 1 - training.qualities) / counts / lengths
        from_sighting = np.bincount(training.class_indices, training.from_sighting) > 0
        mean_pair_cosines = (counts * lengths**2 - 1) / np.maximum(counts - 1, 1)
        weights = np.where(
            counts > 1, np.interp(mean_pair_cosines, _SAME_SESSION_COSINES, (0, 1)), _SINGLE_PHOTO_WEIGHT
        )
        weights = np.maximum(weights, np.maximum(from_sighting, np.interp(len(counts), _SMALL_GALLERY_SIZES, (1, 0))))
        return cls(
            table,
            _measure_site_similarity(table, training),
            lengths[:, np.newaxis],
            _measure_cohort_offsets(training)[:, np.newaxis],
            np.maximum(1 - degradation, 0)[:, np.newaxis],
            from_sighting[:, np.newaxis],
            weights[:, np.newaxis],
        )

    def compute_thresholds(self, stranger_rate: float, codec: Codec | None) -> Thresholds:
        false_match_rate = stranger_rate / max(1, len(self.qualities))
        means, baseline = self._compute_baseline(false_match_rate)
        excess = np.maximum(self._compute_one_camera_thresholds(stranger_rate) - baseline, 0)
        thresholds = baseline + self.one_camera_weights * excess
        if codec is not None:
            thresholds = adjust_for_noise(thresholds, means, false_match_rate, codec.expected_cosine, codec.components)
        # A probe of unknown quality may have any quality.
        thresholds[:, -1] = thresholds.max(axis=1)
        return thresholds

    def _compute_baseline(self, false_match_rate: float) -> tuple[Thresholds, Thresholds]:
        """Return the median impostor score and its quantile, given site similarity, quality and averaging."""
        lengths = self.mean_resultant_lengths
        degradation = get_excess_similarity(self.table, estimate_degradation_cosine(self.qualities, _PROBE_QUALITIES))
        similarity = combine_cosines(self.site_similarity, degradation * lengths)
        # Averaging preserves the common component and shortens only the rest.
        individual_lengths = np.sqrt(np.clip((lengths**2 - similarity) / (1 - similarity), 0.25, 1))
        scales = _compute_scale(similarity) * individual_lengths ** (1 - _AVERAGING_EXPONENT) / lengths
        offsets = similarity / lengths + self.cohort_offsets
        median, quantile = (interpolate_threshold(self.table, rate) for rate in (0.5, false_match_rate))
        return offsets + scales * median, offsets + scales * quantile

    def _compute_one_camera_thresholds(self, stranger_rate: float) -> Thresholds:
        """Return the scores that look-alikes reach when gallery and probe come from similar cameras."""
        # A sighting shares the probe's kind of degradation as well as its camera.
        sighting_cosines = estimate_one_camera_cosine(self.qualities, _PROBE_QUALITIES)
        mean_cosines = np.where(self.from_sighting, sighting_cosines, ONE_CAMERA_MEAN_COSINE)
        thresholds = compute_impostor_cosine(self.table, stranger_rate / _ONE_CAMERA_GALLERY_SIZE, mean_cosines)
        quality_gaps = np.where(self.from_sighting, 0, np.maximum(self.qualities - _PROBE_QUALITIES, 0))
        return thresholds * (1 - _LOOKALIKE_ATTENUATION * quality_gaps)


@dataclass(frozen=True, eq=False)
class GalleryThresholdCalibration:
    """Thresholds for any other space, from leave-one-person-out scores. They are infinite without enough pairs."""

    tables: tuple[ImpostorTable, ...]
    """The strictest applies."""
    template_lengths: Floats

    def compute_thresholds(self, stranger_rate: float, codec: Codec | None) -> Thresholds:
        false_match_rate = stranger_rate / max(1, len(self.template_lengths))
        threshold = max(0.0, *(interpolate_threshold(table, false_match_rate) for table in self.tables))
        thresholds = np.full((len(self.template_lengths), len(_PROBE_QUALITIES)), threshold)
        return _add_rounding_margin(thresholds, self.template_lengths, false_match_rate, codec)


@dataclass(frozen=True, eq=False)
class FeatureSpaceBound:
    """A lower bound on the thresholds of a codec that is fitted to a learned embedding.

    A gallery has too few pairs to show the tail of its impostor scores, but the model's table does. A score in the
    fitted space is the product of the centred features with one direction. That direction is treated as a noisy
    copy of the person's template, and the model's thresholds are converted accordingly.
    """

    calibration: ModelThresholdCalibration
    """Of the gallery's raw features."""
    rows: NDArray[np.intp]
    """(people,), each person's index in `calibration`."""
    directions: Floats
    """(people, d)"""
    correlations: Floats
    """(people,), the cosine between each direction and the person's centred template."""
    template_lengths: Floats

    @classmethod
    def measure(
        cls, table: ImpostorTable, source: TrainingSet, codec: Codec, classifier: Classifier
    ) -> FeatureSpaceBound:
        assert codec.projection is not None
        rows = np.searchsorted(source.person_ids, classifier.person_ids)
        directions = ((classifier.templates * codec.projection.scales) @ codec.projection.weights).astype(np.float32)
        templates = l2_normalise(
            source.sums[rows] - np.multiply.outer(source.counts[rows], source.mean, dtype=np.float32)
        )
        return cls(
            ModelThresholdCalibration.measure(table, source),
            rows,
            directions,
            np.einsum("ij,ij->i", l2_normalise(directions), templates),
            np.linalg.norm(classifier.templates, axis=1),
        )

    def compute_thresholds(self, stranger_rate: float, codec: Codec | None) -> Thresholds:
        calibration, false_match_rate = self.calibration, stranger_rate / max(1, len(self.rows))
        # Centring on the gallery's mean removes the component that all of its faces share.
        offset = combine_cosines(calibration.site_similarity, interpolate_threshold(calibration.table, 0.5))
        cosines = calibration.compute_thresholds(stranger_rate, None)[self.rows] - offset
        correlations, dimensions = self.correlations[:, np.newaxis], self.directions.shape[1]
        cosines = adjust_for_noise(cosines, 0, false_match_rate, correlations, dimensions)
        thresholds = np.linalg.norm(self.directions, axis=1, keepdims=True) * cosines
        return _add_rounding_margin(thresholds, self.template_lengths, false_match_rate, codec)


def adjust_for_noise(
    thresholds: Thresholds, means: ArrayLike, false_match_rate: float, correlation: ArrayLike, dimensions: int
) -> Thresholds:
    """Return the thresholds for when one vector is replaced by a noisy copy whose cosine with it is `correlation`.

    Every cosine shrinks by that factor, and the noise widens the impostor distribution around `means`.
    """
    correlation, means = np.asarray(correlation, np.float64), np.asarray(means, np.float64)
    noise = np.sqrt(np.maximum(0, 1 - correlation**2) * np.maximum(0, 1 - (correlation * thresholds) ** 2) / dimensions)
    margins = np.hypot(correlation * (thresholds - means), get_z_score(false_match_rate) * noise)
    return np.asarray(correlation * means + margins)


def _add_rounding_margin(
    thresholds: Thresholds, template_lengths: Floats, false_match_rate: float, codec: Codec | None
) -> Thresholds:
    """Rounding moves a product by up to half a step if one component dominates, and by normal noise otherwise."""
    if codec is None:
        return thresholds
    steps = template_lengths.astype(np.float64)[:, np.newaxis] * codec.spacing
    noise_margins = get_z_score(false_match_rate) * steps / math.sqrt(12)
    return np.maximum(thresholds + steps / 2, np.hypot(thresholds, noise_margins))


def _compute_scale(similarity: NDArray[np.float64]) -> NDArray[np.float64]:
    """With this fraction of variance common to all faces, a cosine c becomes about `similarity + scale * c`."""
    return (1 - similarity) * np.sqrt(1 + 2 * similarity * (1 - similarity))


def _measure_cohort_offsets(training: TrainingSet) -> NDArray[np.float64]:
    templates = l2_normalise(training.sums)
    cosine_sums = (templates @ templates.sum(axis=0)).astype(np.float64)
    deviations: NDArray[np.float64] = cosine_sums - cosine_sums.sum() / max(1, len(templates))
    return _COHORT_WEIGHT * deviations / (len(templates) + _COHORT_PRIOR_SIZE)


def _measure_site_similarity(table: ImpostorTable, training: TrainingSet) -> float:
    """Return the similarity at which the table's pairs would score as the gallery's do, with one photo per person."""
    first_rows = np.unique(training.class_indices, return_index=True)[1]
    photos = l2_normalise(training.rows.take(first_rows[:: max(1, math.ceil(len(first_rows) / _MAX_COMPARED_PEOPLE))]))
    pair_cosines = np.sort((photos @ photos.T)[np.tri(len(photos), k=-1, dtype=np.bool_)])
    candidates = np.linspace(0, 0.95, 39)
    similarity = 0.0
    for false_match_rate, min_people in _COMPARED_QUANTILES:
        if len(photos) >= min_people:
            observed = pair_cosines[int((1 - false_match_rate) * (len(pair_cosines) - 1))]
            expected = candidates + _compute_scale(candidates) * interpolate_threshold(table, false_match_rate)
            similarity = max(similarity, float(np.interp(observed, expected, candidates)))
    margin = _SIMILARITY_STANDARD_ERROR / math.sqrt(max(1, len(photos)))
    return min(0.99, float(np.interp(similarity, [_SIMILARITY_NOISE, 0.1, 1], [0, 0.1 + margin, 1 + margin])))
