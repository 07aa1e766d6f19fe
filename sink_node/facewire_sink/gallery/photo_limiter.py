"""Bounds the memory used to decode uploaded photos and detect their faces, however many requests arrive."""

import io
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

from facewire_common.vision.image_io.decode import read_pixel_count

ResultT = TypeVar("ResultT")

_MAX_SMALL_PIXELS, _MAX_SMALL_BYTES = 2_100_000, 4_000_000
_LARGE_PHOTO_WORKERS = 2
_MAX_SMALL_PHOTOS = 8


def _read_file(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


class PhotoLimiter:
    """Processes two large photos at a time, and small ones beside them, so that those do not queue behind."""

    def __init__(self) -> None:
        self._small_photo_slots = threading.Semaphore(min(_MAX_SMALL_PHOTOS, os.cpu_count() or 1))
        # Dedicated threads rather than a semaphore: malloc keeps the peak of each thread's arena.
        self._large_photo_workers = ThreadPoolExecutor(_LARGE_PHOTO_WORKERS, "large-photo")

    def process(self, file: BinaryIO, function: Callable[[bytes], ResultT]) -> ResultT:
        """Wait for capacity, then read `file` and return `function` of its content."""
        if file.seek(0, io.SEEK_END) <= _MAX_SMALL_BYTES:
            with self._small_photo_slots:
                file.seek(0)
                if (pixel_count := read_pixel_count(file)) is not None and pixel_count <= _MAX_SMALL_PIXELS:
                    return function(_read_file(file))
        return self._large_photo_workers.submit(lambda: function(_read_file(file))).result()

    def close(self) -> None:
        self._large_photo_workers.shutdown()
