"""The interface of a face detector."""

from typing import Protocol

from facewire_common.datatypes import Detections, Floats, Pixels
from facewire_common.vision.extractors.base import CropFormat

CROP_MIN_SCORE = 0.7
"""A crop is known to show a face and often lacks the outline of the head, so a lower detection score suffices."""


class Detector(Protocol):
    """Thread-safe. Results are sorted by falling score, with boxes clipped to the image."""

    def detect(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        """One pass at the image's own size."""

    def search(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        """Faces of every size."""

    def refine(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Floats:
        """More accurate landmarks (5, 2) for a face from `detect` or `search`."""

    def align_crop(self, pixels_bgr: Pixels, crop_format: CropFormat) -> Pixels | None:
        """Align an image that is already cut around one face. None if it is blank, noise or has no face."""
