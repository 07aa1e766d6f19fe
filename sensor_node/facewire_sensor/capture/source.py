"""The interface of every source of frames."""

from abc import ABC, abstractmethod
from typing import Literal, Protocol, Self

from facewire_common.datatypes import Frame
from facewire_common.errors import ConfigError

CameraState = Literal["ok", "opening", "missing", "frozen"]


class SceneMonitor(Protocol):
    """The consumer of a source's frames, which decides whether they need decoding."""

    @property
    def is_idle(self) -> bool:
        """Whether the frames so far end in a still scene, with no visit waiting for more frames."""

    @property
    def frame_period_s(self) -> float:
        """The interval between the frames that the consumer processes; 0 if it processes every frame."""

    def detect_change(self, frame: Frame) -> bool:
        """Whether `frame` differs from the still scene. It does not count as processed."""


class FrameSource(ABC):
    """One thread reads; any thread may read `state` and `problem`."""

    name: str
    """For logs and the sink. It never holds a password."""
    finite = False
    stills = False
    ended = False
    """True once a finite source has returned its last frame."""
    is_watching = False
    """True for a watched directory. It is finite but never ends, and `fingerprint` is that of the current file."""
    scene_monitor: SceneMonitor | None = None
    """A video source may skip the frames that it does not need. Without one, every frame is decoded."""

    @property
    def state(self) -> CameraState:
        return "ok"

    @property
    def problem(self) -> str | None:
        """Why the state is "missing" or "frozen"."""
        return None

    @property
    def fingerprint(self) -> str:
        """Changes when the files of a finite source do."""
        raise ConfigError(f"{self.name} is live, so it has no fingerprint")

    def skip_to(self, index: int) -> None:
        """Resumes a replay of stills at this position."""
        raise ConfigError(f"{self.name} is not a directory of stills, so it cannot be resumed")

    @abstractmethod
    def read(self) -> Frame | None:
        """The next frame, or the newest of a live source. None at the end, on a stop, or after a timeout of 0.5 s."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
