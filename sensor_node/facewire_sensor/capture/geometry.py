"""The scaling, rotation and flip that make a camera's image upright, with square pixels."""

from dataclasses import dataclass
from typing import Self, cast

import cv2

from facewire_common.datatypes import Pixels
from facewire_sensor.capture.config import CameraConfig, parse_ratio

_ROTATION_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
_FLIP_CODES = {"horizontal": 1, "vertical": 0}
_MAX_PIXEL_ASPECT = 4
"""An aspect flag beyond this, in either direction, is taken for damage and ignored."""


@dataclass(frozen=True)
class Geometry:
    size: tuple[int, int]
    """Width and height after scaling, before rotation."""
    rotation: int
    flip: str

    @classmethod
    def compute(
        cls, width: int, height: int, config: CameraConfig, pixel_aspect: float = 1.0, flagged_rotation: int = 0
    ) -> Self:
        """`pixel_aspect` and `flagged_rotation` (clockwise) are the stream's. `config` applies after them."""
        axis_order = -1 if flagged_rotation % 180 else 1
        if config.aspect_ratio:
            pixel_aspect = parse_ratio(config.aspect_ratio) ** axis_order * height / width
        elif not 1 / _MAX_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT:
            pixel_aspect = 1.0
        # The squeezed side is stretched, so that no detail is lost.
        sides = width * max(1, pixel_aspect), height * max(1, 1 / pixel_aspect)
        limits = config.resolution[::axis_order] if config.resolution else sides
        scale = min(1, limits[0] / sides[0], limits[1] / sides[1])
        size = max(1, round(sides[0] * scale)), max(1, round(sides[1] * scale))
        return cls(size, (flagged_rotation + config.rotation) % 360, config.flip)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the result in colour."""
        width, height = self.size
        return (width, height, 3) if self.rotation % 180 else (height, width, 3)

    def apply(self, pixels: Pixels) -> Pixels:
        """`pixels` is grey or colour, at any resolution. It is returned uncopied if nothing changes."""
        if pixels.shape[1::-1] != self.size:
            interpolation = cv2.INTER_AREA if self.size[0] < pixels.shape[1] else cv2.INTER_LINEAR
            pixels = cast(Pixels, cv2.resize(pixels, self.size, interpolation=interpolation))
        if self.rotation:
            pixels = cast(Pixels, cv2.rotate(pixels, _ROTATION_CODES[self.rotation]))
        if self.flip != "none":
            pixels = cast(Pixels, cv2.flip(pixels, _FLIP_CODES[self.flip]))
        return pixels
