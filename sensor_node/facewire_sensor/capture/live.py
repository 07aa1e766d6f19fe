"""Live sources: a thread drains the camera, and reopens it whenever it fails."""

import logging
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from typing import Generic, NamedTuple, Protocol, TypeVar

from facewire_common.clock import monotonic_ns, monotonic_s
from facewire_common.datatypes import Frame, LazyImage
from facewire_common.errors import CameraError
from facewire_common.runtime.backoff import Backoff
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.source import CameraState, FrameSource

log = logging.getLogger(__name__)

READ_TIMEOUT_S = 0.5
_FIRST_RETRY_S = 0.25
_MAX_RETRY_S = 4.0


_Item = TypeVar("_Item")
_Item_co = TypeVar("_Item_co", covariant=True)


class Camera(Protocol[_Item_co]):
    """An open device or connection. Its constructor raises CameraError if the camera is absent."""

    def receive(self) -> _Item_co | None:
        """The next frame or packet, or None on a timeout. Raises CameraError if the camera is disconnected."""

    def close(self) -> None: ...


class LiveSource(FrameSource, Generic[_Item]):
    """A subclass calls this constructor last, since it starts the thread."""

    def __init__(
        self, name: str, connect: Callable[[], Camera[_Item]], config: CameraConfig, stop: threading.Event
    ) -> None:
        self.name = name
        self._connect, self._config, self._stop = connect, config, stop
        self._closed = threading.Event()
        self._changed = threading.Condition()
        self._thread_error: Exception | None = None
        self._frame_count = 0
        self._last_frame_at_s = monotonic_s()
        self._status: tuple[CameraState, str | None] = ("opening", None)
        self._frozen_status: tuple[CameraState, str] = (
            "frozen",
            f"{name} has sent no new frame for {config.frozen_after_s:g} s; check its cable, power or network",
        )
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    @property
    def state(self) -> CameraState:
        return self._get_status()[0]

    @property
    def problem(self) -> str | None:
        return self._get_status()[1]

    def _get_status(self) -> tuple[CameraState, str | None]:
        # Also checked here, because a driver can block the camera thread for much longer than `frozen_after_s`.
        status = self._status
        return self._frozen_status if status[0] == "ok" and self._is_overdue() else status

    def _is_overdue(self) -> bool:
        return monotonic_s() - self._last_frame_at_s >= self._config.frozen_after_s

    @abstractmethod
    def _store_item(self, item: _Item) -> bool:
        """Keep `item` for `read`, or return False if it is no sign of a working camera. Called with the lock held."""

    def _wait_for_item(self, has_item: Callable[[], object]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: has_item() or self._thread_error or self._should_stop(), READ_TIMEOUT_S)
        if self._thread_error:
            raise self._thread_error

    def close(self) -> None:
        self._closed.set()
        # With a timeout, since a driver call may never return.
        self._thread.join(timeout=2.0)

    def _should_stop(self) -> bool:
        return self._closed.is_set() or self._stop.is_set()

    def _run(self) -> None:
        backoff = Backoff(_FIRST_RETRY_S, _MAX_RETRY_S)
        try:
            while not self._should_stop():
                frame_count = self._frame_count
                try:
                    with closing(self._connect()) as camera:
                        self._receive_items(camera)
                except CameraError as error:
                    self._set_status("missing", str(error))
                if self._frame_count > frame_count:
                    backoff.reset()
                self._closed.wait(backoff.next_delay_s())
        except Exception as error:
            self._thread_error = error

    def _receive_items(self, camera: Camera[_Item]) -> None:
        self._last_frame_at_s = monotonic_s()
        while not self._should_stop():
            item = camera.receive()
            with self._changed:
                if item is not None and self._store_item(item):
                    self._last_frame_at_s = monotonic_s()
                    self._frame_count += 1
                    self._set_status("ok", None)
                    self._changed.notify()
                elif self._is_overdue():
                    self._set_status(*self._frozen_status)
                    return

    def _set_status(self, state: CameraState, problem: str | None) -> None:
        if (state, problem) == self._status:
            return
        self._status = state, problem
        if problem:
            log.warning("%s", problem)
        else:
            log.info("%s is sending frames", self.name)


class RawFrame(NamedTuple):
    picture: LazyImage
    signature: object
    """Equal in consecutive frames only if the driver repeats a buffer."""


class DeviceSource(LiveSource[RawFrame]):
    """A Pi or USB camera. Only its newest frame is kept."""

    _newest_frame: Frame | None = None
    _signature: object = None

    def _store_item(self, item: RawFrame) -> bool:
        if item.signature == self._signature:
            return False
        now_ns, self._signature = monotonic_ns(), item.signature
        self._newest_frame = Frame(item.picture, self._frame_count, now_ns, now_ns / 1e9)
        return True

    def read(self) -> Frame | None:
        self._wait_for_item(lambda: self._newest_frame)
        with self._changed:
            frame, self._newest_frame = self._newest_frame, None
        return frame
