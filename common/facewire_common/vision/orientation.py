"""Detects faces that are upside down or sideways. Their embeddings are similar even for different people."""

from functools import partial

import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.models import Models
from facewire_common.vision.multiscale import resize, search_close_up

_WINDOW_SIDE_PX, _WINDOW_MARGIN_PX = 96, 16
# A window's half side, in multiples of the largest distance between two landmarks.
_WINDOW_RADIUS = 1.7
_MIN_SCORE = 0.3
# YuNet scores an inverted face up to 0.89, and the same face upright at least 0.06 higher. An upright face scored
# at least 0.01 more than any of its rotations, on 588 photos.
_MIN_SCORE_GAIN = 0.02


def is_rotated(models: Models, pixels_bgr: Pixels, landmarks_xy: Floats | None = None) -> bool:
    """Whether a face is detected with more confidence after a rotation by 90, 180 or 270 degrees.

    Without `landmarks_xy`, the whole image is taken as one face. Always False for models without YuNet.
    """
    if models.spec.detector is None or models.spec.detector.kind != "yunet":
        return False
    if landmarks_xy is not None:
        radius = _WINDOW_RADIUS * np.linalg.norm(landmarks_xy[:, None] - landmarks_xy, axis=2).max()
        centre_xy = landmarks_xy.mean(axis=0)
        left, top, right, bottom = np.maximum([*(centre_xy - radius), *(centre_xy + radius + 1)], 0).astype(int)
        pixels_bgr = pixels_bgr[top:bottom, left:right]
    detect = partial(models.detect, min_score=_MIN_SCORE)
    window = resize(pixels_bgr, _WINDOW_SIDE_PX / max(pixels_bgr.shape[:2]))
    rotations = (np.rot90(window, rotation_count) for rotation_count in range(4))
    detections = (search_close_up(detect, pixels, _WINDOW_SIDE_PX, _WINDOW_MARGIN_PX) for pixels in rotations)
    upright_score, *rotated_scores = (float(faces.scores.max(initial=0)) for faces in detections)
    return max(rotated_scores) >= max(models.spec.detector.min_score, upright_score + _MIN_SCORE_GAIN)
