"""Scoring one split's probes by the thesis's rule or with the classifier that a sink would serve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facewire_common.codec import Codec
from facewire_common.datatypes import ExtractorProfile, Floats, Ids
from facewire_common.recognition.classifier import Classifier, Matches
from facewire_sink.recognition import RecognitionModel, TrainingSet, train_model, train_svms
from facewire_sink.recognition.model import restore_codec_mean

Score = dict[str, Any]
"""What one setting gave on one split, as JSON can hold it."""

SITE_RATE = 0.001
STRANGER_RATES = (SITE_RATE, 0.01, 0.1)
CURVE_FALSE_POSITIVE_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


@dataclass(frozen=True, eq=False)
class SplitEvaluator:
    ranker: Classifier
    model: RecognitionModel | None
    """None if only the best match is needed."""

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        profile: ExtractorProfile,
        codec: Codec | None,
        naming: bool,
        source: TrainingSet | None = None,
    ) -> "SplitEvaluator":
        """`training` is in the codec's space, and `source` is the same photos as raw features."""
        by_kernel = codec.method == "pca" if codec is not None and codec.fitted else not profile.unit_length
        if naming or not by_kernel or not training.fits_kernel:
            model = train_model(training, profile, codec, source=source)
            return cls(model.uncalibrated_classifier, model if naming else None)
        # The sink's SVMs, ranked as in the thesis by their plain margins, and without the costly stranger test.
        svms = train_svms(training.gram, training.class_indices, training.context)
        weights, never = training.directions(svms.coefficients), np.full(len(svms.biases), np.inf, np.float32)
        return cls(Classifier(training.person_ids, training.mean, weights, never, False, weights, svms.biases), None)

    def score(self, probes: Floats, truth: Ids, codec: Codec | None) -> Score:
        """`truth` names the first of the probes. Any others are strangers."""
        matches = restore_codec_mean(self.ranker, codec).match(probes)
        known = len(truth)
        right = matches.candidate_ids[:known] == truth
        score: Score = {
            "accuracy": float(right.mean()),
            "tested_by_person": np.bincount(truth).tolist(),
            "accuracy_by_person": np.bincount(truth, right).astype(int).tolist(),
        }
        if self.model is not None:
            rates = STRANGER_RATES if known < len(probes) else (SITE_RATE,)
            accepted = [self.model.classifier(rate, codec).match(probes).accepted for rate in rates]
            score["named"] = [float((right & named[:known]).mean()) for named in accepted]
            score["named_by_person"] = np.bincount(truth, right & accepted[0][:known]).astype(int).tolist()
            if known < len(probes):
                score["strangers_named"] = [float(named[known:].mean()) for named in accepted]
                score["curve"] = _compute_roc_curve(matches, right)
        return score


def _compute_roc_curve(matches: Matches, right: NDArray[np.bool_]) -> list[float | None]:
    """Return the true-positive identification rate at each false-positive rate in CURVE_FALSE_POSITIVE_RATES.

    An entry is None where there are too few strangers to measure that rate.
    """
    genuine = matches.scores[: len(right)]
    strangers = np.append(np.sort(matches.scores[len(right) :])[::-1], -np.inf)
    allowed = (int(share * (len(strangers) - 1) + 1e-9) for share in CURVE_FALSE_POSITIVE_RATES)
    return [float((right & (genuine > strangers[count])).mean()) if count else None for count in allowed]
