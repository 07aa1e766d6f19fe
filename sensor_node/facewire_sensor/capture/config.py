"""The schema of the [camera] table in a node's config file."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from facewire_common.config import StrictModel

_Side = Annotated[int, Field(ge=64, le=8192)]
_MAX_ASPECT_RATIO = 8


class CameraConfig(StrictModel):
    rotation: Literal[0, 90, 180, 270] = 0
    """Degrees clockwise that make the image upright."""
    flip: Literal["none", "horizontal", "vertical"] = "none"
    """Applied after the rotation."""
    resolution: tuple[_Side, _Side] | None = None
    """Width and height before rotation. A camera is asked for it; larger video is shrunk to fit it."""
    fps: float | None = Field(default=None, ge=1, le=240)
    """The frame rate asked of a Pi or USB camera, or at which a snapshot URL is polled."""
    exposure_ms: float | None = Field(default=None, ge=0.1, le=1000)
    """A fixed shutter time for a Pi or USB camera, which is otherwise automatic."""
    frozen_after_s: float = Field(default=5.0, ge=0.2, le=600)
    """A live source with no new frame for this long is reported and reopened."""
    aspect_ratio: Annotated[str, Field(pattern=r"^[1-9][0-9]{0,3}:[1-9][0-9]{0,3}$")] | None = None
    """The image's true WIDTH:HEIGHT before rotation. It overrides a stream's aspect flag."""
    tls_fingerprint: str | None = None
    """The SHA-256 of the only certificate to accept, whatever its issuer, name and dates."""
    tls_ca_file: Path | None = None
    """Certificates in PEM format that are trusted instead of the system's."""

    @field_validator("aspect_ratio")
    @classmethod
    def _check_aspect_ratio(cls, text: str | None) -> str | None:
        if text is not None and not 1 / _MAX_ASPECT_RATIO <= parse_ratio(text) <= _MAX_ASPECT_RATIO:
            raise ValueError(f"use a ratio from 1:{_MAX_ASPECT_RATIO} to {_MAX_ASPECT_RATIO}:1, such as 16:9")
        return text

    @field_validator("tls_fingerprint")
    @classmethod
    def _normalise_fingerprint(cls, text: str | None) -> str | None:
        if text is None:
            return None
        digits = re.sub(r"^sha-?256( fingerprint)?[:=]|[:\s]", "", text.strip().lower())
        if not re.fullmatch("[0-9a-f]{64}", digits):
            raise ValueError("use the certificate's SHA-256 fingerprint, which has 64 hexadecimal digits")
        return digits


def parse_ratio(text: str) -> float:
    width, height = text.split(":")
    return int(width) / int(height)
