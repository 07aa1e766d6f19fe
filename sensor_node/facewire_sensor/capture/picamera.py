"""The Raspberry Pi's own camera, through picamera2."""

import logging
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from facewire_common.datatypes import Pixels
from facewire_common.errors import CameraError, ConfigError
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.geometry import Geometry
from facewire_sensor.capture.live import RawFrame

log = logging.getLogger(__name__)

_DEFAULT_RESOLUTION = (1280, 720)
_DEFAULT_FPS = 15.0
_BUFFER_COUNT, _MAX_HELD_BUFFERS = 6, 3
_MIN_LORES_PX = 64
_FULL_VIEW_FRACTION = 0.95
_CONTINUOUS_AUTOFOCUS = 2  # libcamera.controls.AfModeEnum.Continuous


def load_picamera2() -> Any:
    """The class Picamera2. Raises ConfigError, since no retry will install it."""
    try:
        from picamera2 import Picamera2
    except ImportError:
        raise ConfigError(
            "picamera2 is not installed; run: sudo apt install --no-install-recommends python3-picamera2, "
            "and make the virtual environment with --system-site-packages"
        ) from None
    except ValueError:
        raise ConfigError(
            "picamera2 was built for another numpy; in the virtual environment, install the version that apt has "
            "(1.24.2 on Bookworm, with opencv-python-headless 4.11.0.86)"
        ) from None
    return Picamera2


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, IndexError) as error:
        # picamera2 hides "Device or resource busy" in the chained exception.
        cause = error.__cause__ or error.__context__ or error
        raise CameraError(f"the Pi camera failed ({cause}); check its cable, and that nothing else uses it") from None


def _select_sensor_mode(modes: list[dict[str, Any]], size: tuple[int, int], fps: float) -> dict[str, Any] | None:
    """The smallest mode that has the sensor's whole width and, as far as possible, `fps` and `size`.

    picamera2 itself chooses by size alone, which at 1280x720 is a cropped mode on Camera Modules 2 and 3.
    """
    modes = [mode for mode in modes if "crop_limits" in mode]
    full_width = max((mode["crop_limits"][2] for mode in modes), default=0)

    def rank_mode(mode: dict[str, Any]) -> tuple[float, ...]:
        width, height = mode["size"]
        is_cropped = mode["crop_limits"][2] < _FULL_VIEW_FRACTION * full_width
        missing_px = max(0, size[0] - width) + max(0, size[1] - height)
        return is_cropped, missing_px, max(0, fps - mode["fps"]), width * height, -mode["bit_depth"]

    return min(modes, key=rank_mode, default=None)


def _open_camera(picamera2: Any, index: int) -> Any:
    """Like `picamera2(index)`, which leaks its notification pipe when it fails, since `close` then returns early."""
    camera = picamera2.__new__(picamera2)
    try:
        camera.__init__(index)
    except BaseException:
        if getattr(camera, "is_open", False):
            camera.close()
        elif hasattr(camera, "notifymeread"):
            camera.notifymeread.close()
            os.close(camera.notifyme_w)
        raise
    return camera


class _PiPicture:
    """The luma of the low-resolution stream. The main stream stays in the camera's buffer unless it is used."""

    def __init__(self, request: Any, lores_size: tuple[int, int], geometry: Geometry) -> None:
        self._request, self._geometry, self._lock = request, geometry, threading.Lock()
        self._release_request = weakref.finalize(self, request.release)
        self._main: Pixels | None = None
        self.shape = geometry.shape
        # YUV420 keeps its row padding.
        self._luma: Pixels = request.make_array("lores")[: lores_size[1], : lores_size[0]]

    def detach_main(self) -> Pixels:
        """Copy the main stream, and return the buffers to the camera."""
        with self._lock:
            if self._main is None:
                self._main = self._request.make_array("main")
                self._release_request()
            return self._main

    def to_luma(self) -> Pixels:
        return self._geometry.apply(self._luma)

    def to_bgr(self) -> Pixels:
        return self._geometry.apply(self.detach_main())


class PiCamera:
    def __init__(self, picamera2: Any, index: int, config: CameraConfig) -> None:
        self._timeout_s = config.frozen_after_s
        self._pictures: list[weakref.ref[_PiPicture]] = []
        with _translate_errors():
            camera_count = len(picamera2.global_camera_info())
            if index >= camera_count:
                raise CameraError(
                    f"no Pi camera is detected at index {index} ({camera_count} found); check its cable with: "
                    "rpicam-hello --list-cameras, and that this user is in the group video"
                )
            self._camera = _open_camera(picamera2, index)
            try:
                self._start(config)
            except BaseException:
                self.close()
                raise

    def _start(self, config: CameraConfig) -> None:
        controls: dict[str, float] = {"FrameRate": config.fps or _DEFAULT_FPS}
        if config.exposure_ms:
            controls["ExposureTime"] = round(config.exposure_ms * 1000)
            # The shutter cannot stay open for longer than a frame.
            controls["FrameRate"] = min(controls["FrameRate"], 1000 / config.exposure_ms)
        if "AfMode" in self._camera.camera_controls:
            controls["AfMode"] = _CONTINUOUS_AUTOFOCUS
        size = config.resolution or _DEFAULT_RESOLUTION
        mode = _select_sensor_mode(self._camera.sensor_modes, size, controls["FrameRate"])
        self._camera.configure(
            self._camera.create_video_configuration(
                # "RGB888" is B, G, R in memory.
                main={"size": size, "format": "RGB888"},
                lores={"size": tuple(max(_MIN_LORES_PX, side // 2) for side in size), "format": "YUV420"},
                sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]} if mode else {},
                display=None,
                encode=None,
                buffer_count=_BUFFER_COUNT,
                queue=False,
                controls=controls,
            )
        )
        streams = self._camera.camera_configuration()
        width, height = streams["main"]["size"]
        self._lores_size, self._geometry = streams["lores"]["size"], Geometry.compute(width, height, config)
        self._camera.start()

    def _detach_pictures(self, keep_count: int) -> None:
        """Return the buffers of the `LazyImage`s that are still referenced, except for the newest `keep_count`."""
        pictures = [picture for reference in self._pictures if (picture := reference())]
        while len(pictures) > keep_count:
            pictures.pop(0).detach_main()
        self._pictures = [weakref.ref(picture) for picture in pictures]

    def receive(self) -> RawFrame | None:
        with _translate_errors():
            self._detach_pictures(_MAX_HELD_BUFFERS - 1)
            try:
                request = self._camera.capture_request(wait=self._timeout_s)
            except TimeoutError:
                # The job stays queued, and would block the next capture and stop().
                self._camera.cancel_all_and_flush()
                return None
            picture = _PiPicture(request, self._lores_size, self._geometry)
            self._pictures.append(weakref.ref(picture))
            return RawFrame(picture, request.get_metadata().get("SensorTimestamp") or object())

    def close(self) -> None:
        for step in lambda: self._detach_pictures(0), self._camera.stop, self._camera.close:
            try:
                step()
            except (RuntimeError, OSError) as error:
                log.debug("the Pi camera did not close cleanly: %s", error)
