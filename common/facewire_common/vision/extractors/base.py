"""The interface of a feature extractor, and the format of the crops that it takes."""

from dataclasses import dataclass
from typing import Protocol

from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.align import warp_face
from facewire_common.vision.crops import to_grey


@dataclass(frozen=True, eq=False)
class CropFormat:
    size: int
    is_grey: bool
    template: Floats
    """(5, 2), where the landmarks belong, as fractions of `size`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size, self.size) if self.is_grey else (self.size, self.size, 3)

    def align(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Pixels:
        crop = warp_face(pixels_bgr, landmarks_xy, self.template, self.size)
        return to_grey(crop) if self.is_grey else crop


class Extractor(Protocol):
    """Thread-safe."""

    crop_format: CropFormat

    def extract(self, crop: Pixels) -> Floats:
        """The features (dimensions,) of a uint8 crop in `crop_format`. Raises InvalidImageError."""
