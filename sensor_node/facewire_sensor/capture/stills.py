"""Still images as a finite source."""

import hashlib
import logging
import os
import threading
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from facewire_common.clock import monotonic_ns
from facewire_common.datatypes import Frame
from facewire_common.errors import CameraError, InvalidImageError
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import get_label, list_images, read_photo
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.geometry import Geometry
from facewire_sensor.capture.source import FrameSource

log = logging.getLogger(__name__)


def compute_fingerprint(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        try:
            status = path.stat()
            signature = f"{status.st_size} {status.st_mtime_ns}"
        except OSError:
            signature = "unreadable"
        digest.update(os.fsencode(f"{path.absolute()}\0{signature}\0"))
    return digest.hexdigest()


class ImageFileSource(FrameSource):
    """One image, or all those under a directory. An unreadable one is logged, and still takes a frame index."""

    finite = True
    stills = True

    def __init__(self, path: Path, config: CameraConfig, stop: threading.Event) -> None:
        self.name = str(path)
        self._config, self._stop = config.model_copy(update={"resolution": None}), stop
        self._root, self._paths = (path, list_images(path)) if path.is_dir() else (path.parent, [path])
        if not self._paths:
            raise CameraError(f"{path} holds no images; give a directory of photos, or one video file")
        self._next_index = 0
        self._unreadable_count = 0

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self._paths)

    def skip_to(self, index: int) -> None:
        self._next_index = index

    def read(self) -> Frame | None:
        """Raises CameraError at the end if not one image could be read."""
        while self._next_index < len(self._paths) and not self._stop.is_set():
            index, path = self._next_index, self._paths[self._next_index]
            self._next_index += 1
            try:
                pixels = decode_image(read_photo(path)).pixels_bgr
            except InvalidImageError as error:
                log.warning("skipped %s: %s", path, error)
                self._unreadable_count += 1
                if self._unreadable_count == len(self._paths):
                    raise CameraError(f"no image in {self.name} can be read; {path.name}: {error}") from None
                continue
            pixels = Geometry.compute(pixels.shape[1], pixels.shape[0], self._config).apply(pixels)
            return Frame(pixels, index, monotonic_ns(), label=get_label(self._root, path))
        self.ended = self._next_index >= len(self._paths)
        return None

    def close(self) -> None:
        """No file stays open between reads."""
