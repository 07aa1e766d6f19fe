"""Frames from a Pi camera, a USB camera, a network camera, video files or stills, behind one FrameSource."""

import os
import re
import threading
from pathlib import Path

from facewire_common.clock import monotonic_s
from facewire_common.datatypes import Frame
from facewire_common.errors import CameraError
from facewire_common.vision.image_io.discovery import PHOTO_SUFFIXES
from facewire_sensor.capture.address import parse_address
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.live import DeviceSource
from facewire_sensor.capture.picamera import PiCamera, load_picamera2
from facewire_sensor.capture.source import CameraState, FrameSource
from facewire_sensor.capture.stills import ImageFileSource
from facewire_sensor.capture.usb import UsbCamera

__all__ = ["CameraConfig", "CameraState", "FrameSource", "open_source", "probe"]

_PI_PATTERN = re.compile(r"picamera(?::([0-9]{1,2}))?")
_USB_PATTERN = re.compile(r"(?:/dev/video)?([0-9]{1,3})")
_PROBE_TIMEOUT_S = 20.0
_EXPOSURE_SETTLING_S = 1.0


def open_source(
    source: str, config: CameraConfig, stop: threading.Event, watch_state: Path | None = None
) -> FrameSource:
    """Raises CameraError or ConfigError if it can never open. A missing live camera only shows in `state`.

    With `watch_state`, `source` is a directory to watch, and that file records what has been played.
    """
    # PyAV is imported only by the sources that use it, since it adds to resident memory.
    if watch_state is not None:
        from facewire_sensor.capture.watch import WatchedDirectory

        return WatchedDirectory(Path(source), config, stop, watch_state)
    if pi := _PI_PATTERN.fullmatch(source):
        picamera2, index = load_picamera2(), int(pi[1] or 0)
        name = f"Pi camera {index}" if index else "the Pi camera"
        return DeviceSource(name, lambda: PiCamera(picamera2, index, config), config, stop)
    if usb := _USB_PATTERN.fullmatch(source):
        index = int(usb[1])
        name = f"USB camera {index}"
        return DeviceSource(name, lambda: UsbCamera(index, name, config), config, stop)
    if "://" in source:
        from facewire_sensor.capture.network import open_network_camera

        return open_network_camera(parse_address(source), config, stop)
    # Unlike Path.exists, this raises nothing that would quote the source, and does not take "" for ".".
    if not os.access(source, os.F_OK):
        # A mistyped URL also reaches this branch, and may contain a password.
        description = "the source" if re.search("[:@=]", source) else f"the source '{source}'"
        raise CameraError(f"{description} does not exist; give picamera, a USB index, a URL, a video or a directory")
    path = Path(source)
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
        return ImageFileSource(path, config, stop)
    if not path.is_file():
        raise CameraError(f"{path} is not a file or directory; give a USB camera by its index, such as 0")
    from facewire_sensor.capture.video_file import VideoFile

    return VideoFile(path, config)


def probe(source: str, config: CameraConfig) -> Frame:
    """One frame, taken once a live camera's exposure has settled. Raises CameraError that says why there is none."""
    with open_source(source, config, threading.Event()) as frames:
        deadline_s = monotonic_s() + _PROBE_TIMEOUT_S
        frame = frames.read()
        while frame is None:
            if frames.problem or frames.ended or monotonic_s() > deadline_s:
                raise CameraError(frames.problem or f"{frames.name} gave no frame; check its cable, power or network")
            frame = frames.read()
        settled_s = monotonic_s() + _EXPOSURE_SETTLING_S
        while not frames.finite and monotonic_s() < settled_s:
            frame = frames.read() or frame
        return frame
