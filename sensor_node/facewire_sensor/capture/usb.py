"""USB cameras, through OpenCV."""

import logging
import os
import zlib
from typing import cast

import cv2

from facewire_common.clock import monotonic_s
from facewire_common.datatypes import Pixels
from facewire_common.errors import CameraError
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.geometry import Geometry
from facewire_sensor.capture.live import RawFrame

log = logging.getLogger(__name__)

# OpenCV's own default is 640x480. The driver substitutes the nearest size that the camera has.
_DEFAULT_RESOLUTION = (1280, 720)
_V4L2_EXPOSURE_MANUAL = 1
_V4L2_EXPOSURE_UNIT_MS = 0.1
_CHECKSUM_ROW_STEP = 32


class _UsbPicture:
    def __init__(self, pixels_bgr: Pixels, config: CameraConfig) -> None:
        self._pixels_bgr = pixels_bgr
        self._geometry = Geometry.compute(pixels_bgr.shape[1], pixels_bgr.shape[0], config)
        self.shape = self._geometry.shape

    def to_luma(self) -> Pixels:
        return self._geometry.apply(cast(Pixels, cv2.cvtColor(self._pixels_bgr, cv2.COLOR_BGR2GRAY)))

    def to_bgr(self) -> Pixels:
        return self._geometry.apply(self._pixels_bgr)


def _explain_failure(index: int) -> str:
    """OpenCV gives no reason, so the device is opened again to get one."""
    device = f"/dev/video{index}"
    try:
        os.close(os.open(device, os.O_RDWR | os.O_NONBLOCK))
    except FileNotFoundError:
        return f"{device} does not exist; check that it is plugged in"
    except PermissionError:
        return f"permission for {device} is denied; add this user to the group video"
    except OSError as error:
        return f"{device}: {error.strerror}"
    return f"{device} is in use, or is not a capture device"


class UsbCamera:
    def __init__(self, index: int, name: str, config: CameraConfig) -> None:
        # OpenCV would print a warning at every attempt. Version 5 moved the function.
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)
        self._capture, self._name, self._config = cv2.VideoCapture(index), name, config
        if not self._capture.isOpened():
            raise CameraError(f"cannot open {name}: {_explain_failure(index)}")
        # USB 2 carries large frames at full rate only as JPEG. A camera without it keeps its own format.
        self._capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        width, height = config.resolution or _DEFAULT_RESOLUTION
        self._set_property("resolution", cv2.CAP_PROP_FRAME_WIDTH, width)
        self._set_property("resolution", cv2.CAP_PROP_FRAME_HEIGHT, height)
        if config.fps:
            self._set_property("fps", cv2.CAP_PROP_FPS, config.fps)
        if config.exposure_ms:
            self._set_property("exposure_ms", cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_EXPOSURE_MANUAL)
            self._set_property("exposure_ms", cv2.CAP_PROP_EXPOSURE, round(config.exposure_ms / _V4L2_EXPOSURE_UNIT_MS))

    def _set_property(self, key: str, property_id: int, value: float) -> None:
        if not self._capture.set(property_id, value) and getattr(self._config, key):
            log.warning("%s refused camera.%s, and keeps its own setting", self._name, key)

    def receive(self) -> RawFrame | None:
        started_s = monotonic_s()
        try:
            is_read, pixels = self._capture.read()
        except cv2.error:  # A JPEG that was damaged on the wire.
            return None
        if monotonic_s() - started_s >= self._config.frozen_after_s:
            return None
        if not is_read:
            raise CameraError(f"{self._name} has gone; check that it is plugged in and not in use")
        # Some drivers give no time stamps, and a dark scene gives equal pixels, so neither suffices alone.
        signature = self._capture.get(cv2.CAP_PROP_POS_MSEC), zlib.crc32(pixels[::_CHECKSUM_ROW_STEP].tobytes())
        return RawFrame(_UsbPicture(cast(Pixels, pixels), self._config), signature)

    def close(self) -> None:
        self._capture.release()
