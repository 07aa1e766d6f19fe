"""A node's config file. `facewire node add` writes the first five keys."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from facewire_common.camera_settings import OrderedRegion, TrackingConfig, ValidCameraName
from facewire_common.config import StrictModel, read_toml, validate
from facewire_common.errors import ConfigError
from facewire_common.protocol.messages import MAX_CAMERAS, MaxFps, Mode
from facewire_common.transport.route import SinkRoute
from facewire_common.transport.zeromq.keys import check_key
from facewire_sensor.capture.config import CameraConfig

Key = Annotated[str, AfterValidator(check_key)]
_DEVICE_OR_URL = re.compile(r"picamera(:.*)?|[0-9]+|.*://.*", re.DOTALL)


class LocalConfig(StrictModel):
    command: tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...] = ()
    """A program and its arguments, run with no shell for each person named."""
    strangers: bool = False
    """Run it for strangers too. Off, so that a script which forgets to check cannot let them in."""
    timeout_s: float = Field(10, gt=0, le=3600)


class LorawanConfig(StrictModel):
    """Limits for any 24 hours. The defaults are The Things Network's fair use policy."""

    airtime_s_per_day: float = Field(30, ge=10, le=86_400)
    downlinks_per_day: int = Field(10, ge=3, le=100_000)
    duty_cycle: float | None = Field(None, ge=0.001, le=1)
    """The fraction of the time in which the node may transmit. By default, the region's."""


class CameraEntry(CameraConfig):
    """One [[cameras]] table. The keys that it sets override [camera] and [tracking]."""

    name: ValidCameraName | None = None
    source: str | None = Field(None, repr=False)
    watch: bool = False
    region: OrderedRegion | None = None
    max_fps: MaxFps | None = None
    tracking: TrackingConfig = TrackingConfig()

    @field_validator("source", mode="before")
    @classmethod
    def _convert_usb_index(cls, source: object) -> object:
        return str(source) if type(source) is int else source


class SensorConfig(StrictModel):
    name: str
    sink: str
    sink_public_key: Key
    secret_key: Key = Field(repr=False)
    mode: Literal["atc", "cta", "local"] = "atc"
    allow_pixels: bool | None = None
    thumbnails: bool = False
    """Keep an image of each sighting, and send it when the sink asks."""
    thumbnail_mb: float = Field(50, ge=0.1, le=100_000)
    thumbnail_days: float = Field(7, gt=0, le=36_500)
    outbox_mb: float = Field(100, ge=0.01, le=100_000)
    models: str | None = None
    """A local copy of the site's models, so that the link need not carry them."""
    camera: CameraConfig = CameraConfig()
    tracking: TrackingConfig = TrackingConfig()
    cameras: tuple[CameraEntry, ...] = Field((), max_length=MAX_CAMERAS)
    local: LocalConfig = LocalConfig()
    lorawan: LorawanConfig = LorawanConfig()

    @model_validator(mode="after")
    def _check_allow_pixels(self) -> Self:
        if self.mode == "cta" and self.allow_pixels is False:
            raise ValueError("cta mode sends pixels, which allow_pixels = false forbids")
        return self

    @property
    def default_mode(self) -> Mode:
        return Mode[self.mode.upper()]

    @property
    def allows_pixels(self) -> bool:
        return self.mode == "cta" or bool(self.allow_pixels)

    @property
    def sink_route(self) -> SinkRoute:
        return SinkRoute.parse(self.sink)


class _ConfigFile(StrictModel, extra="allow"):
    secret_key_file: str | None = None


def read_key(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise ConfigError(
            f"cannot read the node's key {path}: {error.strerror}; it is the file that `facewire keygen` wrote"
        ) from None


def load_config(path: Path, **overrides: str | None) -> SensorConfig:
    """Raises ConfigError. Overrides that are None are ignored."""
    file = read_toml(_ConfigFile, path)
    values = dict(file.model_extra or {})
    if file.secret_key_file is not None:
        if "secret_key" in values:
            raise ConfigError(f"{path}: give secret_key or secret_key_file, not both")
        values["secret_key"] = read_key(path.parent / file.secret_key_file)
    if isinstance(models := values.get("models"), str) and models not in ("builtin", "opencv"):
        values["models"] = str(path.parent / models)
    config = validate(SensorConfig, values | {key: value for key, value in overrides.items() if value}, str(path))
    SinkRoute.parse(config.sink)
    return config.model_copy(update={"cameras": tuple(_resolve_source(each, path.parent) for each in config.cameras)})


def _resolve_source(entry: CameraEntry, config_directory: Path) -> CameraEntry:
    if not entry.source or _DEVICE_OR_URL.fullmatch(entry.source):
        return entry
    return entry.model_copy(update={"source": str(config_directory / entry.source)})
