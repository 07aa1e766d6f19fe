"""Schedules the detector: at fixed rates, and with the motion gate only in the regions that have changed."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from facewire_common.camera_settings import TrackingConfig
from facewire_common.datatypes import Box, Pixels
from facewire_sensor.tracking.face import FaceBox
from facewire_sensor.tracking.timing import RateLimiter
from facewire_sensor.tracking.tracker import Track

if TYPE_CHECKING:
    from facewire_sensor.motion.contrast_map import ContrastMap

_COARSE_SCAN_PERIOD_S = 0.2
_FINE_SCAN_PERIOD_S = 0.4
_MIN_STILL_S = 1.0
"""Long enough for both scans of the last change."""


@dataclass(frozen=True)
class DetectionPlan:
    predicted: list[FaceBox]
    coarse: list[Box]
    fine: list[Box]


class DetectionScheduler:
    def __init__(self, config: TrackingConfig) -> None:
        self._coarse, self._fine = RateLimiter(), RateLimiter()
        self._gate = None
        self._reference: ContrastMap | None = None
        """Of the last frame in which the detector ran."""
        self._faces_changed_at_s = -math.inf
        if config.motion_gate:
            # Loading the gate's compiled code is slow, and stills do not need it.
            from facewire_sensor.motion.gate import MotionGate

            self._gate = MotionGate(config.min_face_px)

    def is_still(self, now_s: float) -> bool:
        return self._gate is not None and now_s - max(self._gate.changed_at_s, self._faces_changed_at_s) >= _MIN_STILL_S

    def detect_change(self, pixels: Pixels, area: Box, tracks: list[Track]) -> bool:
        contrast = self._gate.sketch_if_unchanged(pixels, area) if self._gate else None
        return contrast is None or self._have_faces_changed(contrast, tracks)

    def _have_faces_changed(self, contrast: "ContrastMap", tracks: list[Track]) -> bool:
        reference = self._reference or contrast
        return any(contrast.alters(reference, track.face.box.clip_to(reference.shape)) for track in tracks)

    def plan_detection(
        self, pixels: Pixels, area: Box, tracks: list[Track], now_s: float, *, force: bool
    ) -> DetectionPlan | None:
        """None if the last detections are still valid. `force` includes tracked faces even if they are unchanged."""
        is_coarse = self._coarse.is_due(now_s, _COARSE_SCAN_PERIOD_S)
        is_fine = self._fine.is_due(now_s, _FINE_SCAN_PERIOD_S)
        if not (is_coarse or is_fine or tracks):
            return None
        if self._gate is None:
            return DetectionPlan([track.predict_box(now_s) for track in tracks], [area] * is_coarse, [area] * is_fine)
        contrast = self._gate.update(pixels, area, now_s)
        coarse, fine = self._gate.pop_scan_boxes(coarse=is_coarse, fine=is_fine)
        reference = self._reference or contrast
        if force or self._have_faces_changed(contrast, tracks):
            self._faces_changed_at_s = now_s
        elif not (coarse or fine):
            return None
        self._reference = contrast
        predicted = [track.predict_box(now_s) for track in tracks]
        for index, (track, box) in enumerate(zip(tracks, predicted, strict=True)):
            # Block matching stands in for the motion model until that has a velocity.
            if track.velocity is None:
                shift = contrast.shift_since(reference, box.clip_to(reference.shape))
                predicted[index] = replace(box, centre=box.centre + shift)
        return DetectionPlan(predicted, coarse, fine)
