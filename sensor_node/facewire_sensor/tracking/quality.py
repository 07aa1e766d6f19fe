"""Cheap quality measures of a face or a whole frame, which need no embedding."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from facewire_common.camera_settings import TrackingConfig
from facewire_common.datatypes import Box, Floats, Pixels
from facewire_sensor.tracking.face import Face, sample_grey_patch

SkipReason = Literal["small", "blurred", "turned"]
PictureState = Literal["ok", "dark", "blurred"]

_SUFFICIENT_HEIGHT_PX = 80
# Seen from the front, the eyes are about as far from each other as from the mouth.
_MIN_EYE_SPAN = 0.6
_MIN_CLEARANCE = 0.08
"""From a landmark to the edge, in face heights. Any nearer, and part of the eye or mouth is cut off."""
_DARK_BELOW = 40
_IMAGE_SIDE_PX = 320
_IMAGE_BLURRED_BELOW = 0.15


@dataclass(frozen=True)
class FaceMeasures:
    defect: SkipReason | None
    """The first limit of the [tracking] table that the face fails."""
    turn: float
    sharpness: float
    utility: float
    """From 0 to 1. It ranks the looks of one visit."""


def measure_face(
    pixels_bgr: Pixels, area: Box, face: Face, others: list[Face], config: TrackingConfig, detector_min_score: float
) -> FaceMeasures:
    height = face.box.height
    turn, eye_span = _measure_pose(face.landmarks_xy)
    centre = complex(*face.landmarks_xy.mean(axis=0).tolist())
    sharpness = _measure_sharpness(sample_grey_patch(pixels_bgr, centre, 0.7 * height, (28, 32)))
    clearance = float(min((face.landmarks_xy - area[:2]).min(), (area[2:] - face.landmarks_xy).min())) / height
    defect: SkipReason | None = None
    if height < config.min_face_px:
        defect = "small"
    elif turn > config.max_turn or eye_span < _MIN_EYE_SPAN or clearance < _MIN_CLEARANCE:
        defect = "turned"
    elif sharpness < config.min_sharpness:
        defect = "blurred"
    # Detectors' scores differ in scale, so the score counts relative to the detector's own threshold.
    confidence = 0.5 + 0.5 * (face.score - detector_min_score) / (1 - detector_min_score)
    factors = math.sqrt(height / _SUFFICIENT_HEIGHT_PX), confidence, 1 - turn / 2, sharpness / 0.4, clearance / 0.2
    # A box that also contains another face is ambiguous.
    is_crowded = any(abs(other.box.centre - face.box.centre) < 0.8 * height for other in others)
    utility = math.prod(min(max(factor, 0.1), 1) for factor in factors) * (0.85 if is_crowded else 1)
    return FaceMeasures(defect, turn, sharpness, utility / 2 if defect else utility)


def is_probable_print(face: Face, others: list[Face], detector_min_score: float) -> bool:
    """Whether `face` is a low-score detection on the torso of a better one, such as a print on clothing."""
    offsets = ((face.box.centre - other.box.centre) / other.box.height for other in others if other.score > face.score)
    return face.score < (1 + detector_min_score) / 2 and any(abs(z.real) < 0.8 and 1.2 < z.imag < 3 for z in offsets)


def _measure_pose(landmarks_xy: Floats) -> tuple[float, float]:
    """The nose's distance from the midline, and that between the eyes, in units of eyes to mouth."""
    left_eye, right_eye, nose, left_lip, right_lip = (complex(x, y) for x, y in landmarks_xy.tolist())
    eyes = (left_eye + right_eye) / 2
    midline = (left_lip + right_lip) / 2 - eyes
    if not midline:
        return math.inf, 0.0
    return abs(((nose - eyes) / midline).imag), abs((right_eye - left_eye) / midline)


def _measure_sharpness(grey: Floats) -> float:
    """The fraction of edge strength that smoothing removes, at any contrast, along the more blurred axis."""
    smooth = cv2.GaussianBlur(grey, (0, 0), 1.5)
    return min(
        1 - (cv2.norm(smooth[ahead], smooth[behind]) + 1e-3) / (cv2.norm(grey[ahead], grey[behind]) + 1e-3)
        for ahead, behind in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]))
    )


def judge_picture(pixels_bgr: Pixels) -> PictureState:
    """A blank image, as from a covered lens, is "dark" or "blurred"."""
    step = math.ceil(max(pixels_bgr.shape[:2]) / _IMAGE_SIDE_PX)
    size = max(2, pixels_bgr.shape[1] // step), max(2, pixels_bgr.shape[0] // step)
    grey = cv2.cvtColor(cv2.resize(pixels_bgr, size), cv2.COLOR_BGR2GRAY)
    if np.count_nonzero(grey >= _DARK_BELOW) < 0.02 * grey.size:
        return "dark"
    # Smoothing first prevents sensor noise from being measured as detail.
    denoised = np.asarray(cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.0), np.float32)
    return "blurred" if _measure_sharpness(denoised) < _IMAGE_BLURRED_BELOW else "ok"
