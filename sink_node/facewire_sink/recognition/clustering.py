"""Clusters strangers' sightings by identity as they arrive, and selects the faces that represent a stranger."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import ExtractorProfile, Floats, Ids
from facewire_sink.recognition.calibration.impostor_scores import ImpostorTable, extrapolate_table
from facewire_sink.recognition.calibration.similarity import (
    ONE_CAMERA_MEAN_COSINE,
    compute_impostor_cosine,
    estimate_one_camera_cosine,
)

# A false match enrols two people as one, so its rate is far below the stranger rate.
_FALSE_MATCH_RATE = 1e-6
# The probability that a sighting joins somebody else's number, for a window of at least `_MIN_RATED_SIZE` sightings.
_FALSE_JOIN_RATE, _MIN_RATED_SIZE = 1e-3, 1000
# A sighting is scored against this many of a stranger's oldest sightings, which prevent drift, and as many newest.
_REFERENCE_COUNT = 10


class NumberedFaces(NamedTuple):
    """Parallel arrays, oldest first."""

    event_ids: Ids
    numbers: Ids
    features: Floats
    qualities: Floats
    frames: Ids
    """Equal for faces in one frame."""

    def select(self, rows: slice | NDArray[np.bool_]) -> "NumberedFaces":
        return NumberedFaces._make(column[rows] for column in self)

    def concatenate(self, other: "NumberedFaces") -> "NumberedFaces":
        return NumberedFaces._make(np.concatenate([own_array, other[index]]) for index, own_array in enumerate(self))

    def find_reference_rows(self, number: int) -> Ids:
        rows = np.flatnonzero(self.numbers == number)
        return np.union1d(rows[:_REFERENCE_COUNT], rows[-_REFERENCE_COUNT:])


def assign_numbers(
    table: ImpostorTable,
    window: NumberedFaces,
    batch: NumberedFaces,
    select_unnamed: Callable[[list[int]], Collection[int]],
) -> NumberedFaces:
    """Return `window` followed by `batch`, whose faces each get an earlier face's number or their own event id.

    `table` is extrapolated. `select_unnamed` returns those of the window's event ids that still name nobody.
    """
    start, combined = len(window.numbers), window.concatenate(batch)
    false_match_rate = _FALSE_JOIN_RATE / max(len(combined.numbers), _MIN_RATED_SIZE)
    cosines = batch.features @ combined.features.T
    is_close = cosines >= compute_impostor_cosine(table, false_match_rate, ONE_CAMERA_MEAN_COSINE)
    close_numbers = set(window.numbers[is_close[:, :start].any(axis=0)].tolist())
    reference_ids = [
        id_ for number in close_numbers for id_ in window.event_ids[window.find_reference_rows(number)].tolist()
    ]
    is_unnamed = np.arange(len(combined.numbers)) >= start
    if reference_ids:
        is_unnamed |= np.isin(combined.event_ids, list(select_unnamed(reference_ids)))
    for index, row in enumerate(range(start, len(combined.numbers))):
        best_margin, best_number, earlier = 0.0, combined.event_ids[row], combined.select(slice(row))
        for number in set(earlier.numbers[is_close[index, :row]].tolist()):
            rows = earlier.find_reference_rows(number)
            rows = rows[is_unnamed[rows]]
            if not len(rows) or number in earlier.numbers[earlier.frames == batch.frames[index]]:
                continue
            # Average linkage: one ambiguous face cannot connect two people.
            mean_cosines = estimate_one_camera_cosine(batch.qualities[index], earlier.qualities[rows])
            thresholds = compute_impostor_cosine(table, false_match_rate, mean_cosines)
            if (margin := float((cosines[index, rows] - thresholds).mean())) >= best_margin:
                best_margin, best_number = margin, number
        combined.numbers[row] = best_number
    return combined


def get_grouping_cosine(profile: ExtractorProfile) -> float:
    """Return the cosine at which two sharp sightings from one camera are taken to be of one person."""
    table = extrapolate_table(profile.impostor_cosine)
    return float(compute_impostor_cosine(table, _FALSE_MATCH_RATE, ONE_CAMERA_MEAN_COSINE))


def select_representatives(vectors: Floats, min_cosine: float, count: int) -> list[int]:
    """Up to `count` of a group's most typical faces, every two of which pass `min_cosine`."""
    core: list[int] = []
    for row in np.argsort(-(vectors @ vectors.mean(axis=0))).tolist():
        if len(core) < count and (vectors[core] @ vectors[row] >= min_cosine).all():
            core.append(row)
    return core
