"""The settings that an operator has chosen for one node, with their validation."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from facewire_common.camera_settings import OrderedRegion, TrackingConfig, ValidCameraName
from facewire_common.config import StrictModel, format_validation_errors
from facewire_common.protocol.messages import MAX_CAMERA_INDEXES, Budget, CameraPlan, MaxFps

ModeName = Literal["atc", "cta", "local"]
Direction = Literal["in", "out", "none"]
DEFAULT_JPEG_QUALITY = 30

_UNIT_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_BUDGET = re.compile(
    rf"([0-9]{{1,12}}(?:\.[0-9]+)?)\s*({'|'.join(_UNIT_PREFIXES)})(b|bits?)\s*/\s*(day|month)", re.IGNORECASE
)
# The minimum is enough to connect, fetch a small bundle and send some sightings.
_BUDGET_RANGE = range(10_000, 10**15)
_BUDGET_FORMAT = "use a size and a period, such as 5MB/month or 200kB/day"
_REQUIREMENTS = {
    "mode": "use atc, cta or local",
    "direction": "use in, out or none",
    "jpeg_quality": "use a whole number from 1 to 100",
    "step": "use a number above 0",
    "max_fps": "use a number above 0 and up to 1000",
    "region": "use four fractions of the frame, X1,Y1,X2,Y2, each from 0 to 1, such as 0.25,0,0.75,1",
    "budget": _BUDGET_FORMAT,
    "reset_day": "use a day of the month, from 1 to 31",
    "wakes_every_s": "use a whole number of seconds, from 1 s to 68 years",
}


def _parse_budget(text: str, reset_day: int) -> Budget:
    match = _BUDGET.fullmatch(text.strip())
    if match is None:
        raise ValueError(_BUDGET_FORMAT)
    number, prefix, unit, period = match.groups()
    if unit != "B":
        in_bytes = f"{prefix.capitalize()}B".replace("KB", "kB")
        raise ValueError(
            f"a budget is in bytes, and {prefix}{unit} can mean bits; write {number}{in_bytes}/{period} for bytes, "
            f"or {float(number) / 8:.12g}{in_bytes}/{period} for that many bits"
        )
    limit_bytes = round(float(number) * _UNIT_PREFIXES[prefix.lower()])
    if limit_bytes not in _BUDGET_RANGE:
        raise ValueError("use 10kB to 1000000GB; one connection alone costs 2kB")
    return Budget(limit_bytes, "day" if period.lower() == "day" else "month", reset_day)


def _check_tracking(values: dict[str, Any]) -> dict[str, Any]:
    """Convert each value to its type. None, which clears a key, is kept."""
    if unknown := values.keys() - TrackingConfig.model_fields.keys():
        raise ValueError(
            f"{min(unknown)[:50]!r} is not a tracking setting; use {', '.join(TrackingConfig.model_fields)}"
        )
    try:
        config = TrackingConfig.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        raise ValueError(format_validation_errors(error.errors())) from None
    return values | config.model_dump(exclude_unset=True)


def _merge_patch(current: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON Merge Patch: nested tables merge, and None removes a key. Tables that become empty are removed."""
    merged = dict(current)
    for key, value in patch.items():
        merged[key] = _merge_patch(merged.get(key) or {}, value) if isinstance(value, dict) else value
    return {key: value for key, value in merged.items() if value not in (None, {})}


TrackingOverrides = Annotated[dict[str, Any], AfterValidator(_check_tracking)]


class CameraSettings(StrictModel):
    """Null means the node's setting."""

    max_fps: MaxFps | None = None
    region: OrderedRegion | None = None
    tracking: TrackingOverrides | None = None
    direction: Direction | None = None


class NodeSettings(StrictModel):
    """Null means the default."""

    mode: ModeName | None = Field(
        None, description="By default the node's config selects atc or cta. Only this setting grants local mode."
    )
    jpeg_quality: int | None = Field(None, ge=1, le=100, description=f"By default {DEFAULT_JPEG_QUALITY}.")
    step: float | None = Field(
        None, gt=0, description="The quantiser's step. It is cleared when the codec changes kind."
    )
    max_fps: float | None = Field(None, gt=0, le=1000)
    region: OrderedRegion | None = Field(None, description="x1, y1, x2, y2 as fractions of the frame.")
    budget: str | None = Field(None, examples=["5MB/month"])
    reset_day: int | None = Field(None, ge=1, le=31, description="When a monthly budget starts again; by default 1.")
    wakes_every_s: int | None = Field(None, ge=1, lt=2**31, description="A sleeping node is silent after two of these.")
    tracking: TrackingOverrides | None = Field(
        None, description="Keys of the node's [tracking] table, for all its cameras.", examples=[{"min_face_px": 48}]
    )
    direction: Direction | None = Field(
        None, description="Whether the people it sees are entering or leaving the site. It applies to past events too."
    )
    cameras: dict[ValidCameraName, CameraSettings | None] | None = Field(
        None, max_length=MAX_CAMERA_INDEXES, description="By camera name. They override the node's settings."
    )

    @field_validator("budget")
    @classmethod
    def _check_budget(cls, text: str | None) -> str | None:
        if text is not None:
            _parse_budget(text, 1)
        return text

    @field_validator("*", mode="wrap")
    @classmethod
    def _explain_error(cls, value: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        """Replace Pydantic's errors for a field by one sentence."""
        try:
            return validate(value)
        except ValidationError as error:
            if info.field_name in ("tracking", "cameras"):
                raise
            context = error.errors()[0].get("ctx", {})
            reason = context.get("error") or _REQUIREMENTS[str(info.field_name)]
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            raise ValueError(f"{text[:100]!r} is not valid: {reason}") from None

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Release 0.1 accepted a budget with a lower-case b, and meant bytes by it."""
        budget = values.get("budget")
        return cls(**{**values, "budget": budget and budget.replace("b", "B")})

    def merge(self, overrides: "NodeSettings") -> Self:
        """Apply the fields that are set in `overrides`, at every depth."""
        return self.model_validate(_merge_patch(self.model_dump(), overrides.model_dump(exclude_unset=True)))

    def extract_directions(self) -> "NodeSettings":
        """The settings that outlive a node's removal, because past attendance depends on them."""
        cameras = {
            name: CameraSettings(direction=camera.direction)
            for name, camera in (self.cameras or {}).items()
            if camera is not None and camera.direction is not None
        }
        return NodeSettings(direction=self.direction, cameras=cameras or None)

    def build_camera_plans(self) -> tuple[CameraPlan, ...]:
        cameras = {"": CameraSettings(tracking=self.tracking) if self.tracking else None, **(self.cameras or {})}
        return tuple(
            CameraPlan(name, camera.max_fps, camera.region, tuple((camera.tracking or {}).items()))
            for name, camera in cameras.items()
            if camera is not None and (camera.max_fps or camera.region or camera.tracking)
        )

    @property
    def parsed_budget(self) -> Budget | None:
        return None if self.budget is None else _parse_budget(self.budget, self.reset_day or 1)
