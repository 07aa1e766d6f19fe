"""Builds a gallery's RecognitionModel: from templates, which is immediate, or with trained SVMs."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from facewire_common.codec import Codec
from facewire_common.datatypes import ExtractorProfile, Floats
from facewire_common.errors import ConfigError
from facewire_common.recognition.classifier import QUALITY_LEVELS, REJECT_ALL_THRESHOLD, Classifier
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sink.recognition.calibration.impostor_scores import MIN_PEOPLE, ImpostorTable, estimate_gallery_table
from facewire_sink.recognition.calibration.thresholds import (
    FeatureSpaceBound,
    GalleryThresholdCalibration,
    ModelThresholdCalibration,
)
from facewire_sink.recognition.training.hard_negatives import SvmCache, l2_normalise, train_directions
from facewire_sink.recognition.training.ridge import compute_count_gains
from facewire_sink.recognition.training.svm import train_svms
from facewire_sink.recognition.training.training_set import TrainingSet

# In Bondi's features, 80% of faces and almost no non-faces lie within this multiple of the typical centred norm.
_MAX_RESIDUAL_RATIO = 1.05
# Templates are rebuilt after every upload, so they are calibrated on a sample.
_SAMPLE_PHOTOS = 256


def check_rate(stranger_rate: float) -> float:
    if not 1e-9 <= stranger_rate < 1:
        raise ConfigError(f"the stranger rate is {stranger_rate:g}; use a share from 1e-9 to below 1, such as 0.001")
    return stranger_rate


@dataclass(frozen=True, eq=False)
class RecognitionModel:
    """A trained model, from which a Classifier is built for a stranger rate and a quantiser step."""

    uncalibrated_classifier: Classifier
    """Ranks and scores, with thresholds that reject every face."""
    calibration: ModelThresholdCalibration | GalleryThresholdCalibration
    feature_bound: FeatureSpaceBound | None = None

    def classifier(self, stranger_rate: float, codec: Codec | None = None, *, quantised: bool = True) -> Classifier:
        """For vectors that `codec` decoded or, if not `quantised`, projected. Raises ConfigError for a bad rate."""
        quantiser = codec if quantised else None
        table = self.calibration.compute_thresholds(check_rate(stranger_rate), quantiser)
        if self.feature_bound is not None:
            table = np.maximum(table, self.feature_bound.compute_thresholds(stranger_rate, quantiser))
        by_quality = np.minimum(table, REJECT_ALL_THRESHOLD).astype(np.float32)
        thresholds = by_quality[:, len(QUALITY_LEVELS) - 1].copy()
        classifier = restore_codec_mean(self.uncalibrated_classifier, codec, quantised=quantised)
        return replace(classifier, thresholds=thresholds, thresholds_by_quality=by_quality)


def restore_codec_mean(classifier: Classifier, codec: Codec | None, *, quantised: bool = True) -> Classifier:
    """Adapt a classifier of raw features to the vectors of an invertible codec that subtracts a mean.

    Subtracting the new centre adds that mean back, at the scale of the codec's vectors. Scores remain cosines between
    features, also on nodes that pass decoded vectors straight to the classifier.
    """
    if codec is None or (mean := codec.subtracted_mean) is None:
        return classifier
    scale = (codec.gain if quantised else 1) / math.sqrt(1 - float(mean @ mean))
    return replace(classifier, centre=mean * np.float32(-scale))


def build_verifier(
    profile: ExtractorProfile, stranger_rate: float, features: Floats, quality: float = 1.0
) -> Classifier:
    """Return the classifier of a gallery that holds one face, (d,) `features`, under person id 1."""
    training = TrainingSet(features[np.newaxis], np.ones(1, np.int64), qualities=np.full(1, quality, np.float32))
    model = build_template_model(training, profile)
    return model.classifier(stranger_rate) if quality >= LOW_QUALITY else model.uncalibrated_classifier


def build_template_model(
    training: TrainingSet, profile: ExtractorProfile, codec: Codec | None = None, source: TrainingSet | None = None
) -> RecognitionModel:
    """Build a model whose template for each person is the mean of their photos' vectors.

    `training` is in the codec's space, or raw. `source` is the same gallery as raw features, for a fitted codec.
    """
    return _add_feature_bound(_build_template_model(training, profile, codec), profile, codec, source)


def _add_feature_bound(
    model: RecognitionModel, profile: ExtractorProfile, codec: Codec | None, source: TrainingSet | None
) -> RecognitionModel:
    if codec is None or not codec.fitted or source is None or len(profile.impostor_cosine) < 2:
        return model
    bound = FeatureSpaceBound.measure(profile.impostor_cosine, source, codec, model.uncalibrated_classifier)
    return replace(model, feature_bound=bound)


def _build_template_model(training: TrainingSet, profile: ExtractorProfile, codec: Codec | None) -> RecognitionModel:
    fitted = codec if codec is not None and codec.fitted else None
    origin = np.zeros(training.rows.width, np.float32)
    impostor_table = profile.impostor_cosine if codec is None or codec.is_invertible else codec.impostor_scores
    if fitted is None and len(impostor_table) > 1:
        templates = l2_normalise(training.sums)
        calibration = ModelThresholdCalibration.measure(impostor_table, training)
        return RecognitionModel(_build_uncalibrated_classifier(training, origin, templates), calibration)
    # A coarse step leaves few non-zero components, whose cosine with any template can be high, so products are used.
    length = None if fitted is None else float(np.linalg.norm(fitted.distribution.standard_deviations))
    if fitted is not None and fitted.method == "discriminant":
        return _calibrate_on_gallery(
            _build_uncalibrated_classifier(training, origin, l2_normalise(training.sums), length),
            fitted.impostor_scores,
        )
    centre = training.mean
    means: Floats = np.divide(training.sums, training.counts[:, np.newaxis], dtype=np.float32)
    means -= centre
    table = _estimate_template_table(training, centre, means, length)
    templates = l2_normalise(means) if length is None else l2_normalise(means) / np.float32(length)
    return _calibrate_on_gallery(_build_uncalibrated_classifier(training, centre, templates, length), table)


def _estimate_template_table(
    training: TrainingSet, centre: Floats, means: Floats, length: float | None
) -> ImpostorTable:
    """Estimate impostor scores from sampled photos and the centred `means`, divided by `length` or the probe's norm."""
    if len(means) < MIN_PEOPLE:
        return ()
    sample = np.argsort(training.class_indices, kind="stable")[:: -(-len(training) // _SAMPLE_PHOTOS)]
    class_indices = training.class_indices[sample]
    # A stranger does not contribute to the centre, so the centre is recomputed without the probe's person.
    pulls = (training.counts / (len(training) - training.counts)).astype(np.float32)[class_indices, np.newaxis]
    shifts = pulls * means[class_indices]
    probes = training.rows.take(sample)
    probes -= centre
    probes += shifts
    products = probes @ means.T + np.einsum("ij,ij->i", probes, shifts)[:, np.newaxis]
    squares = np.einsum("ij,ij->i", means, means) + 2 * (shifts @ means.T)
    squares += np.einsum("ij,ij->i", shifts, shifts)[:, np.newaxis]
    lengths = length or np.sqrt(np.einsum("ij,ij->i", probes, probes))[:, np.newaxis]
    scores = products / np.maximum(np.sqrt(np.maximum(squares, 0)) * lengths, 1e-30)
    return estimate_gallery_table(
        scores, class_indices, float(np.median(scores[np.arange(len(sample)), class_indices]))
    )


def train_model(
    training: TrainingSet,
    profile: ExtractorProfile,
    codec: Codec | None = None,
    svm_cache: SvmCache | None = None,
    source: TrainingSet | None = None,
) -> RecognitionModel:
    """As `build_template_model`, with SVMs if there are two people or more. `svm_cache` caches SVMs between calls."""
    return _add_feature_bound(_train_svm_model(training, profile, codec, svm_cache), profile, codec, source)


def _train_svm_model(
    training: TrainingSet, profile: ExtractorProfile, codec: Codec | None, svm_cache: SvmCache | None
) -> RecognitionModel:
    template_model = _build_template_model(training, profile, codec)
    if len(training.person_ids) < 2:
        return template_model
    discriminant = codec is not None and codec.method == "discriminant"
    if isinstance(template_model.calibration, ModelThresholdCalibration) or discriminant or not training.fits_kernel:
        centre, templates = (
            template_model.uncalibrated_classifier.centre,
            l2_normalise(template_model.uncalibrated_classifier.templates),
        )
        weights = train_directions(training, centre, templates, {} if svm_cache is None else svm_cache)
        biases = np.zeros(len(weights), np.float32)
        return RecognitionModel(
            replace(template_model.uncalibrated_classifier, svm_weights=weights, svm_biases=biases),
            template_model.calibration,
        )
    # Class means here mostly encode pose and lighting. Ridge directions do not, and can be calibrated exactly.
    svms, ridge = train_svms(training.gram, training.class_indices, training.context), training.ridge
    weights, templates = np.split(training.directions(np.vstack([svms.coefficients, ridge.coefficients])), 2)
    # Raw SVM margins favour people with more photos. So each is rescaled to the template's range (0 for impostors, 1
    # for the person), corrected for the photo count, and added to the template's score, which has less variance.
    gains = compute_count_gains(training.counts, np.einsum("ij,ij->i", weights, weights)) / np.float32(2)
    weights, biases = weights * gains[:, np.newaxis] + templates, (svms.biases + 1) * gains
    length = max(float(np.trace(training.gram)) / len(training), 1e-30) ** 0.5
    uncalibrated_classifier = _build_uncalibrated_classifier(training, training.mean, templates.copy(), length)
    own = estimate_held_out_table(training, ridge.without_photo, ridge.without_person)
    carried = (codec.impostor_scores,) if codec is not None and codec.impostor_scores else ()
    return _calibrate_on_gallery(
        replace(uncalibrated_classifier, svm_weights=weights, svm_biases=biases), own, *carried
    )


def estimate_held_out_table(training: TrainingSet, without_photo: Floats, without_person: Floats) -> ImpostorTable:
    """Estimate the impostor table from leave-one-photo-out and leave-one-person-out scores, each (n, people)."""
    enough = np.flatnonzero(training.counts[training.class_indices] > 1)
    genuine = float(np.median(without_photo[enough, training.class_indices[enough]])) if len(enough) else 0.5
    return estimate_gallery_table(without_person, training.class_indices, genuine)


def _build_uncalibrated_classifier(
    training: TrainingSet, centre: Floats, templates: Floats, length: float | None = None
) -> Classifier:
    """Scores are cosines, or products for vectors whose typical length is given."""
    cosines = Classifier(
        training.person_ids, centre, templates, np.full(len(templates), REJECT_ALL_THRESHOLD, np.float32)
    )
    return cosines if length is None else replace(cosines, cosine=False, max_residual_norm=_MAX_RESIDUAL_RATIO * length)


def _calibrate_on_gallery(uncalibrated_classifier: Classifier, *tables: ImpostorTable) -> RecognitionModel:
    lengths = np.sqrt(np.einsum("ij,ij->i", uncalibrated_classifier.templates, uncalibrated_classifier.templates))
    return RecognitionModel(uncalibrated_classifier, GalleryThresholdCalibration(tables, lengths))
