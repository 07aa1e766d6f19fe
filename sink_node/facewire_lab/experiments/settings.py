"""The ways in which a face can travel from a node to the sink."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import numpy as np
from PIL import Image, features

from facewire_common.codec import Method
from facewire_common.datatypes import Pixels
from facewire_common.errors import ConfigError
from facewire_common.vision.image_io.jpeg import decode_jpeg, encode_jpeg

ImageFormat = Literal["jpeg", "webp", "avif"]
"""Nodes send only JPEG. The others are baselines."""

# WebP's slowest method. AVIF's slower speeds take several times the CPU time and save few bytes on a face crop.
_ENCODER_OPTIONS: dict[ImageFormat, dict[str, Any]] = {
    "webp": {"method": 6},
    "avif": {"speed": 6, "max_threads": 1, "advanced": {"tune": "ssim"}},
}


@dataclass(frozen=True)
class Features:
    """Analyze-Then-Compress. With the defaults, the features as they are, at 32 bits each."""

    method: Method | None = None
    components: int | None = None
    step: float | None = None
    step_factor: float = 1.0
    """Times the codec's own step, where `step` is not given."""
    coded: bool = True
    """If not, the projected vector travels as floats."""


@dataclass(frozen=True)
class CodedImage:
    """Compress-Then-Analyze."""

    quality: int
    side: int | None = None
    """Shrink the crop to this first; the sink enlarges it again."""
    tables: Literal["optimised", "standard"] = "optimised"
    """JPEG's Huffman tables. Nodes optimise them; the thesis did not."""
    gallery: Literal["photos", "jpeg"] = "photos"
    """What people are enrolled from. A site keeps their photos; the thesis compresses every image, in `format`."""
    projected: bool = False
    """Whether features are matched through the shipped projection, as on a `builtin` site with no fitted codec."""
    format: ImageFormat = "jpeg"

    def encode(self, crop: Pixels) -> bytes:
        """Return a whole file, with its headers."""
        crop = _resize(crop, self.side or len(crop))
        if self.format == "jpeg":
            return encode_jpeg(crop, self.quality, optimise=self.tables == "optimised")
        output = io.BytesIO()
        image = Image.fromarray(crop if crop.ndim == 2 else crop[..., ::-1])
        image.save(output, self.format, quality=self.quality, **_ENCODER_OPTIONS[self.format])
        return output.getvalue()

    def decode(self, payload: bytes, size: int, grey: bool) -> Pixels:
        if self.format == "jpeg":
            return _resize(decode_jpeg(payload, self.side or size, grey), size)
        with Image.open(io.BytesIO(payload), formats=[self.format]) as image:
            pixels = np.asarray(image.convert("L" if grey else "RGB"))
        return _resize(np.array(pixels if grey else pixels[..., ::-1], order="C"), size)


Setting = Features | CodedImage


def parse_image_formats(names: Sequence[str]) -> list[ImageFormat]:
    """Return the formats that `--format` names, or all of them. Raises ConfigError."""
    known_names = get_args(ImageFormat)
    selected_names = list(dict.fromkeys(name.lower() for name in names or known_names))
    for name in selected_names:
        if name not in known_names:
            raise ConfigError(f"--format is {name!r}; use {', '.join(known_names)}")
        if name != "jpeg" and not features.check(name):
            raise ConfigError(f"this build of Pillow has no {name} codec; select other formats with --format")
    return cast(list[ImageFormat], selected_names)


def _resize(crop: Pixels, side: int) -> Pixels:
    if side == len(crop):
        return crop
    return np.asarray(Image.fromarray(crop).resize((side, side), Image.Resampling.LANCZOS))
