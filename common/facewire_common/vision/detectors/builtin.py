"""Implements `Detector` for the built-in models, with a lazily loaded `EvolvedDetector`."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from facewire_common.datatypes import Detections, Floats, Pixels
from facewire_common.vision.crops import fit_crop
from facewire_common.vision.detectors.base import CROP_MIN_SCORE
from facewire_common.vision.extractors.base import CropFormat
from facewire_common.vision.spec import EvolvedSpec, ModelFiles
from facewire_common.vision.subject_selection import select_primary_face

if TYPE_CHECKING:
    from facewire_common.vision.evolved.detector import EvolvedDetector

# A crop is aligned if its landmarks' mean distance from the template is below this fraction of its side.
_MAX_ALIGNMENT_ERROR = 0.04


class BuiltinDetector:
    def __init__(self, spec: EvolvedSpec, _files: ModelFiles) -> None:
        self._spec = spec

    @cached_property
    def _evolved(self) -> "EvolvedDetector":
        """Loaded on first use, since a sink that receives only features does not need it."""
        from facewire_common.vision.evolved.detector import EvolvedDetector

        return EvolvedDetector(self._spec)

    def detect(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        return self._evolved.detect(pixels_bgr, min_score)

    search = detect

    def refine(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Floats:
        return self._evolved.refine(pixels_bgr, landmarks_xy)

    def align_crop(self, pixels_bgr: Pixels, crop_format: CropFormat) -> Pixels | None:
        """Use the whole image unless its face is misaligned: equally misaligned faces have similar features."""
        size = crop_format.size
        if (crop := fit_crop(pixels_bgr, size)) is None:
            return None
        expected_xy = crop_format.template * np.float32(size)

        def is_aligned(landmarks_xy: Floats | None) -> bool:
            if landmarks_xy is None or pixels_bgr.shape[:2] != (size, size):
                return False
            return bool(np.linalg.norm(landmarks_xy - expected_xy, axis=1).mean() < _MAX_ALIGNMENT_ERROR * size)

        if is_aligned(self._evolved.estimate_landmarks(crop, expected_xy)):
            return crop
        from facewire_common.vision.multiscale import resize

        small = resize(pixels_bgr, min(1, 2 * size / max(pixels_bgr.shape[:2])))
        margin = max(small.shape[:2]) // 4
        padded = np.pad(small, ((margin, margin), (margin, margin), (0, 0)), mode="edge")
        faces = self.detect(padded, CROP_MIN_SCORE)
        if (index := select_primary_face(faces, padded.shape[1], padded.shape[0])) is None:
            return crop
        landmarks_xy = self.refine(padded, faces.landmarks_xy[index])
        return crop if is_aligned(landmarks_xy - np.float32(margin)) else crop_format.align(padded, landmarks_xy)
