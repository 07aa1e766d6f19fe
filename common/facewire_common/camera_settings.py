"""The settings of a camera that both a node's config and the sink can set."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from facewire_common.config import StrictModel
from facewire_common.protocol.messages import MAX_CAMERA_NAME_LENGTH, Region


def normalise_camera_name(name: str) -> str:
    """Raises ValueError."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not (0 < len(name) <= MAX_CAMERA_NAME_LENGTH and name.isprintable()):
        raise ValueError(f"a camera's name is 1 to {MAX_CAMERA_NAME_LENGTH} printable characters")
    return name


def _check_region(region: Region) -> Region:
    if region[0] >= region[2] or region[1] >= region[3]:
        raise ValueError("X1 must be less than X2, and Y1 less than Y2")
    return region


ValidCameraName = Annotated[str, AfterValidator(normalise_camera_name)]
OrderedRegion = Annotated[Region, AfterValidator(_check_region)]


class TrackingConfig(StrictModel):
    """The [tracking] table. It applies to video alone: every face in a still is reported."""

    min_face_px: int = Field(default=32, ge=16, le=1000)
    """The minimum height of a face, forehead to chin. Larger values make scans cheaper."""
    motion_gate: bool = True
    """Scan only where the frame has changed."""
    min_sharpness: float = Field(default=0.3, ge=0, le=1)
    """Fine detail against coarse, as the preview shows it. A blurrier look is used only if the visit has no other."""
    max_turn: float = Field(default=0.35, gt=0, le=2)
    """The nose's distance from the midline, over the eye-to-mouth distance. Applied as `min_sharpness` is."""
    min_score: float | None = Field(default=None, ge=0, le=1)
    """The detection score that a face must reach to be a visit. None means the detector's own threshold."""
    fuse_frames: int = Field(default=7, ge=1, le=16)
    """How many of a visit's best looks are embedded and fused."""
    forget_after_s: float = Field(default=5.0, ge=1, le=3600)
    """Someone who returns after this long out of view makes a new visit."""
