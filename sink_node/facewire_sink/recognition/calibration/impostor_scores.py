"""Impostor tables: score thresholds by false match rate, and their estimation from data."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats, Ids
from facewire_common.errors import ConfigError
from facewire_sink.recognition.training.hard_negatives import l2_normalise

ImpostorTable = tuple[tuple[float, float], ...]
"""(false match rate, threshold) rows, by descending rate."""

MIN_PEOPLE = 8
"""The minimum gallery size for leave-one-person-out calibration."""
# A gallery's table is extrapolated to the smallest observable false match rate divided by this factor.
_EXTRAPOLATION_FACTOR = 30
_TAIL_PAIRS = 20
# A small gallery underestimates the tail, so each observed rate is multiplied by this factor.
# Chosen on galleries of 9 to 45 people from the training part of PubFig83.
_SAFETY_FACTOR = 1.6
# Two labels whose cross scores reach this fraction of the genuine score are treated as one person.
_DUPLICATE_SCORE_RATIO = 0.7

_MIN_MODEL_PEOPLE = 150
_MAX_MODEL_PHOTOS = 8_000


def get_z_score(false_match_rate: float) -> float:
    """Return the z-score that a standard normal variable exceeds with this probability."""
    return -NormalDist().inv_cdf(min(false_match_rate, 0.5))


def interpolate_threshold(table: ImpostorTable, false_match_rate: float) -> float:
    """Return the threshold for this false match rate, or infinity below the table's last row."""
    if not table or false_match_rate < table[-1][0]:
        return math.inf
    rates, scores = zip(*table, strict=True)
    return float(np.interp(-math.log(false_match_rate), -np.log(rates), scores))


def extrapolate_table(table: ImpostorTable) -> ImpostorTable:
    """Extend a model's table of two or more rows to every false match rate.

    The bulk is assumed to be normal and the far tail exponential, which overestimates thresholds.
    """
    (first_rate, first), (second_rate, second) = table[:2]
    slope = (second - first) / max(get_z_score(second_rate) - get_z_score(first_rate), 1e-9)
    common = [
        (false_match_rate, first - slope * (get_z_score(first_rate) - get_z_score(false_match_rate)))
        for false_match_rate in (0.5, 0.1, 0.01)
        if false_match_rate > first_rate
    ]
    (previous_rate, before), (last_rate, last) = table[-2:]
    per_decade = (last - before) / math.log10(previous_rate / last_rate)
    return (*common, *table, (last_rate * 1e-12, last + 12 * per_decade))


def estimate_gallery_table(scores: Floats, class_indices: NDArray[np.intp], genuine: float) -> ImpostorTable:
    """From (n, people) scores of photos that were treated as strangers. Empty if there is too little evidence.

    `class_indices` is each photo's true class, and `genuine` is the typical score of a true match.
    """
    people = np.unique(class_indices)
    if len(people) < MIN_PEOPLE:
        return ()
    counted = class_indices[:, np.newaxis] != np.arange(scores.shape[1])
    # One person under two names would fill the tail with true matches. Only a few are excluded: many such pairs
    # mean that the features cannot tell people apart.
    typical = np.array([scores[class_indices == person].mean(axis=0) for person in people])
    typical[np.arange(len(people)), people] = -np.inf
    for _ in range(1 + len(people) // 50):
        row, duplicate = np.unravel_index(typical.argmax(), typical.shape)
        if typical[row, duplicate] < _DUPLICATE_SCORE_RATIO * genuine:
            break
        for one, other in ((people[row], duplicate), (duplicate, people[row])):
            counted[class_indices == one, other] = False
            typical[people == one, other] = -np.inf
    pairs = np.sort(scores[counted])[::-1]
    if len(pairs) < 2 * _TAIL_PAIRS:
        return ()
    tail = max(_TAIL_PAIRS, len(class_indices) // 50)
    ranks = np.unique(np.geomspace(tail, len(pairs) // 2, 8).astype(int))[::-1]
    rows = [(float(rank), float(pairs[rank])) for rank in ranks]
    # The highest scores are too few for empirical quantiles, so they are modelled as exponential. Integrating over the
    # uncertainty of its rate gives a Pareto tail, which is heavier for fewer pairs.
    excess = max(float((pairs[:tail] - pairs[tail]).mean()), 1e-3)
    for rank in np.geomspace(tail, 1 / (_EXTRAPOLATION_FACTOR * _SAFETY_FACTOR), 9)[1:].tolist():
        rows.append((rank, float(pairs[tail]) + excess * tail * ((tail / rank) ** (1 / tail) - 1)))
    return tuple((min(1.0, _SAFETY_FACTOR * rank / len(pairs)), score) for rank, score in rows)


def measure_impostor_table(embeddings: Floats, labels: Ids) -> ImpostorTable:
    """The `impostor_cosine` of a models.toml, from (n, d) embeddings and their identity labels.

    It has a row for each power of ten that ten pairs or more exceed. Raises ConfigError if there are too few people.
    """
    embeddings = np.asarray(embeddings, np.float32)
    usable = np.flatnonzero(np.isfinite(embeddings).all(axis=1) & embeddings.any(axis=1))
    # One photo per person, so that people with many photos do not dominate the tail.
    firsts = usable[np.unique(np.asarray(labels)[usable], return_index=True)[1]][:_MAX_MODEL_PHOTOS]
    if len(firsts) < _MIN_MODEL_PEOPLE:
        raise ConfigError(
            f"there are faces of {len(firsts)} people; calibration needs {_MIN_MODEL_PEOPLE} different people or more, "
            "and is better with 1,500"
        )
    vectors = l2_normalise(embeddings[firsts])
    pairs = np.concatenate([vectors[:index] @ vectors[index] for index in range(1, len(vectors))])
    rates = [10.0**-power for power in range(2, int(math.log10(len(pairs) / 10)) + 1)]
    cosines = [round(float(cosine), 3) for cosine in np.quantile(pairs, 1 - np.array(rates))]
    if cosines[-1] >= 1 or len(set(cosines)) < len(cosines):
        raise ConfigError("different people have the same embedding; remove repeated photos, and check models.toml")
    return tuple(zip(rates, cosines, strict=True))
