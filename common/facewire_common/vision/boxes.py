"""Selects, transforms, clips and suppresses detection boxes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Detections, Floats

# Two boxes show one face if their intersection exceeds this fraction of their union, or of the smaller box.
_MAX_IOU = 0.3
_MAX_OVERLAP_OF_SMALLER = 0.7


def select(faces: Detections, indices: Sequence[int] | NDArray[np.bool_]) -> Detections:
    return Detections(faces.boxes_xyxy[indices], faces.scores[indices], faces.landmarks_xy[indices])


def concatenate_detections(parts: Sequence[Detections]) -> Detections:
    return Detections(
        np.concatenate([part.boxes_xyxy for part in parts]),
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.landmarks_xy for part in parts]),
    )


def transform_detections(
    faces: Detections, shift_xy: tuple[float, float], scale_xy: tuple[float, float] = (1, 1)
) -> Detections:
    """Shift, and then scale as resizing does: boxes count from a pixel's edge and landmarks from its centre."""
    shift, scale = np.array(shift_xy, np.float32), np.array(scale_xy, np.float32)
    boxes = (faces.boxes_xyxy.reshape(-1, 2, 2) + shift) * scale
    return Detections(boxes.reshape(-1, 4), faces.scores, (faces.landmarks_xy + (shift + 0.5)) * scale - 0.5)


def areas(boxes_xyxy: Floats) -> Floats:
    return (boxes_xyxy[:, 2] - boxes_xyxy[:, 0]) * (boxes_xyxy[:, 3] - boxes_xyxy[:, 1])


def clip(faces: Detections, width: int, height: int) -> Detections:
    """Clip boxes to the image, and drop those with less than a pixel left."""
    boxes = np.minimum(np.maximum(faces.boxes_xyxy, 0), np.array([width, height, width, height], np.float32))
    inside = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1
    return Detections(boxes[inside], faces.scores[inside], faces.landmarks_xy[inside])


def non_max_suppression(faces: Detections) -> Detections:
    """The best-scoring detection of each face, best first."""
    boxes, sizes = faces.boxes_xyxy, areas(faces.boxes_xyxy)
    remaining = np.argsort(-faces.scores, kind="stable")
    kept = []
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        kept.append(best)
        others, other_sizes = boxes[remaining], sizes[remaining]
        sides = np.maximum(np.minimum(others[:, 2:], boxes[best, 2:]) - np.maximum(others[:, :2], boxes[best, :2]), 0)
        max_overlaps = np.minimum(
            (other_sizes + sizes[best]) * (_MAX_IOU / (1 + _MAX_IOU)),
            np.minimum(other_sizes, sizes[best]) * _MAX_OVERLAP_OF_SMALLER,
        )
        remaining = remaining[sides[:, 0] * sides[:, 1] <= max_overlaps]
    return select(faces, kept)
