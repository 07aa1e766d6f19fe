"""Merges the many positive windows on a face into one detection (Larkin, section 5.1.1)."""

import numpy as np

from facewire_common.datatypes import Detections, Ids
from facewire_common.vision.boxes import clip, non_max_suppression
from facewire_common.vision.evolved.windows import Points, Reals, Windows, to_landmarks_xy

# Two windows are on one face if their centres are within this fraction of a side, and their sides within this ratio.
_MAX_CENTRE_DISTANCE = 0.3
_MAX_SIDE_RATIO = 1.6
# The box that YuNet draws around a face, so that sizes and margins mean the same with either detector.
_BOX_CENTRE = -0.03j
_BOX_HALF = 0.41 + 0.54j


def merge_windows(windows: Windows, confidences: Reals) -> tuple[Windows, Reals, Ids]:
    """Group windows around the most confident. Returns each group's weighted mean, its mean confidence and its size."""
    by_x = np.argsort(windows.centres.real, kind="stable")
    centres, spans, confidences = windows.centres[by_x], windows.spans[by_x], confidences[by_x]
    xs, sides = np.ascontiguousarray(centres.real), np.abs(spans)
    groups = np.full(len(windows), -1)
    count = 0
    for seed in np.argsort(-confidences, kind="stable").tolist():
        if groups[seed] < 0:
            side = sides[seed]
            near = slice(
                *np.searchsorted(xs, [xs[seed] - _MAX_CENTRE_DISTANCE * side, xs[seed] + _MAX_CENTRE_DISTANCE * side])
            )
            similar = (sides[near] < side * _MAX_SIDE_RATIO) & (sides[near] > side / _MAX_SIDE_RATIO)
            groups[near][
                similar & (groups[near] < 0) & (np.abs(centres[near] - centres[seed]) < _MAX_CENTRE_DISTANCE * side)
            ] = count
            count += 1
    totals, sizes = np.bincount(groups, confidences), np.bincount(groups)

    def weighted_mean(points: Points) -> Points:
        sums = np.zeros(count, np.complex128)
        np.add.at(sums, groups, points * confidences)
        return sums / totals

    return Windows(weighted_mean(centres), weighted_mean(spans)), totals / sizes, sizes.astype(np.int64)


def to_detections(landmarks: Points, scores: Reals, width: int, height: int) -> Detections:
    """Best score first, one for each face, with boxes clipped to the image."""
    windows = Windows.fit_to_landmarks(landmarks)
    centres, halves = windows.centres + windows.spans * _BOX_CENTRE, np.abs(windows.spans) * _BOX_HALF
    boxes = np.stack([centres - halves, centres + halves], axis=1).view(np.float64).astype(np.float32)
    return clip(
        non_max_suppression(Detections(boxes, scores.astype(np.float32), to_landmarks_xy(landmarks))), width, height
    )
