"""One camera's frame rate, state and CPU time, for status reports."""

from dataclasses import replace
from pathlib import Path

from facewire_common.clock import monotonic_s
from facewire_common.datatypes import Frame
from facewire_common.protocol.messages import DEFAULT_CAMERA_NAME, CameraState
from facewire_sensor.capture import FrameSource
from facewire_sensor.pipeline import Pipeline, PipelineHealth

_FPS_WINDOW_S = 5


def read_temperature_c() -> int | None:
    try:
        degrees = round(int(Path("/sys/class/thermal/thermal_zone0/temp").read_text()) / 1000)
    except (OSError, ValueError):
        return None
    return degrees if -100 <= degrees <= 300 else None


class CameraStatistics:
    """Written by one camera worker, and read by the uplink thread."""

    def __init__(self, source: FrameSource, index: int = 0, name: str = DEFAULT_CAMERA_NAME) -> None:
        self._source, self.index, self.name = source, index, name
        self.failure: Exception | None = None
        """The error that ended this camera's worker."""
        self.is_live = not source.finite
        self.pipeline: Pipeline | None = None
        self.newest_frame: Frame | None = None
        self.cpu_s: dict[str, float] = {"capture": 0.0, "encode": 0.0}
        self.fps = 0.0
        self.has_fps = False
        """Whether `fps` covers a whole window."""
        self._window_start_s, self._frame_count = monotonic_s(), 0

    def record_read(self, frame: Frame | None) -> None:
        if frame is not None:
            self.newest_frame = frame
            self._frame_count += 1 + frame.skipped_count
        elapsed_s = monotonic_s() - self._window_start_s
        if elapsed_s >= _FPS_WINDOW_S or not self.has_fps:
            self.fps = self._frame_count / max(elapsed_s, 1e-3)
        if elapsed_s >= _FPS_WINDOW_S:
            self.has_fps, self._window_start_s, self._frame_count = True, monotonic_s(), 0

    def get_health(self) -> PipelineHealth:
        health = self.pipeline.health() if self.pipeline else PipelineHealth(0, "ok", {}, {})
        return replace(health, cpu_s=health.cpu_s | self.cpu_s)

    @property
    def state(self) -> CameraState:
        return CameraState.MISSING if self.failure else CameraState[self._source.state.upper()]

    @property
    def problem(self) -> str | None:
        if self.failure:
            return str(self.failure)
        return self._source.problem or (self.pipeline.usability.problem if self.pipeline else None)
