"""Resolves each camera's name, source and settings from the config, the command line and the sink's plan."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from facewire_common.camera_settings import TrackingConfig
from facewire_common.errors import ConfigError
from facewire_common.protocol.messages import MAX_CAMERA_INDEXES, MAX_CAMERAS, CameraPlan, Plan, Region, get_camera_name
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.config import CameraEntry, SensorConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraSetup:
    name: str
    source: str = field(repr=False)
    capture: CameraConfig = field(default_factory=CameraConfig)
    tracking: TrackingConfig = field(default_factory=TrackingConfig)
    region: Region | None = None
    max_fps: float | None = None
    is_watching: bool = False

    def apply_plan(self, plan: Plan | None) -> "CameraSetup":
        """The sink's settings for this camera override those for its node, which override the config."""
        if plan is None:
            return self
        overrides = [
            CameraPlan("", plan.max_fps, plan.region),
            *(each for name in ("", self.name) for each in plan.cameras if each.name == name),
        ]
        tracking, region, max_fps = self.tracking, self.region, self.max_fps
        for override in overrides:
            region, max_fps = override.region or region, override.max_fps or max_fps
            for key, value in override.tracking:
                with suppress(ValidationError):  # A key or a range of a newer release.
                    tracking = TrackingConfig.model_validate({**dict(tracking), key: value})
        return replace(self, tracking=tracking, region=region, max_fps=max_fps)


def _build_setup(config: SensorConfig, entry: CameraEntry, position: int) -> CameraSetup:
    name = entry.name or get_camera_name((), position)
    if entry.source is None:
        raise ConfigError(f"the camera {name!r} has no source; add `source` to its [[cameras]] table, or give --source")
    capture_keys = entry.model_fields_set & CameraConfig.model_fields.keys()
    capture = config.camera.model_copy(update={key: getattr(entry, key) for key in capture_keys})
    tracking = config.tracking.model_copy(update=entry.tracking.model_dump(exclude_unset=True))
    return CameraSetup(name, entry.source, capture, tracking, entry.region, entry.max_fps, entry.watch)


def resolve_cameras(config: SensorConfig, sources: Sequence[str], *, watch: bool = False) -> list[CameraSetup]:
    """The cameras of `sources`, or without any, those of [[cameras]]. Raises ConfigError.

    Each of `sources` selects the table with that name or source, or else the next table that has no source.
    """
    unused = dict(enumerate(config.cameras))
    selected = {} if sources else unused
    for source in sources:
        matches = [index for index, entry in unused.items() if source in (entry.name, entry.source) and entry.source]
        candidates = matches or [index for index, entry in unused.items() if entry.source is None]
        index = candidates[0] if candidates else max(len(config.cameras) - 1, *selected, -1) + 1
        entry = unused.pop(index, CameraEntry())
        selected[index] = entry if matches else entry.model_copy(update={"source": source})
    if sources and unused:
        names = ", ".join(entry.name or get_camera_name((), index) for index, entry in unused.items())
        log.warning("--source does not select these cameras of the config, so they are not opened: %s", names)
    if len(selected) > MAX_CAMERAS:
        raise ConfigError(f"{len(selected)} cameras were given, and a sensor takes at most {MAX_CAMERAS}")
    cameras = [_build_setup(config, entry, index) for index, entry in selected.items()]
    if watch:
        # If no source is a directory, opening them gives the error.
        watched = [camera.name for camera in cameras if os.access(f"{camera.source}/", os.F_OK)]
        cameras = [
            replace(camera, is_watching=camera.is_watching or camera.name in watched or not watched)
            for camera in cameras
        ]
    for name, count in Counter(camera.name for camera in cameras).items():
        if count > 1:
            raise ConfigError(f"{count} cameras are called {name!r}; give each [[cameras]] table its own name")
    return cameras


def assign_camera_indexes(stored_names: Sequence[str], names: Sequence[str], *, has_backlog: bool) -> tuple[str, ...]:
    """Return the names by camera index, in which "" is a free index. Raises ConfigError.

    A name keeps its index, and a removed camera's index is freed only if no queued sighting can refer to it.
    """
    # An outbox from before cameras had names has one camera, which is taken to be the first.
    table = [name if has_backlog or name in names else "" for name in stored_names] or list(names[:1])
    for name in names:
        if name not in table:
            if "" not in table:
                table.append("")
            table[table.index("")] = name
    if len(table) > MAX_CAMERA_INDEXES:
        raise ConfigError(f"the outbox refers to {MAX_CAMERA_INDEXES} cameras; send it before adding another name")
    return tuple(table)
