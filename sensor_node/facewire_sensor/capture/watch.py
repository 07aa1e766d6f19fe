"""A directory into which a trail camera or an FTP server drops stills and clips. Each complete file is played once."""

import hashlib
import logging
import os
import sqlite3
import threading
from collections import deque
from pathlib import Path

from facewire_common.clock import monotonic_s
from facewire_common.datatypes import Frame
from facewire_common.errors import CameraError, ConfigError
from facewire_common.vision.image_io.discovery import is_photo, list_files
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.source import CameraState, FrameSource
from facewire_sensor.capture.stills import ImageFileSource

log = logging.getLogger(__name__)

_VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .ts .mts .m2ts .mpg .mpeg .flv .3gp .asf .wmv .dav .h264 .264 .h265 .265 .hevc "  # noqa: SIM905
    ".mjpg .mjpeg".split()
)
SETTLE_S = 3.0
"""A file is complete once its size and modification time have stayed the same for this long."""
_SCAN_PERIOD_S = 0.5
_MAX_SCAN_LOAD = 0.02
"""A large directory is scanned less often, so that scans take this fraction of the time."""
_FORGET_AFTER_S = 24 * 3600.0
"""How long a played file must be absent before it is forgotten. An unmounted share looks like an empty directory."""
_CLIP_GAP_S = 120.0
"""The scene time between clips, which ends every visit of one before the next begins."""


class _PlayedFiles:
    """A hash of the name, size and modification time of each played file."""

    def __init__(self, path: Path) -> None:
        self._absent_since_s: dict[bytes, float] = {}
        try:
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.execute("CREATE TABLE IF NOT EXISTS played (key BLOB PRIMARY KEY) WITHOUT ROWID")
            self.keys: set[bytes] = {key for (key,) in self._database.execute("SELECT key FROM played")}
        except sqlite3.Error as error:
            raise ConfigError(f"cannot use {path} ({error}); if it is deleted, every file is played again") from None

    def add_key(self, key: bytes) -> None:
        self.keys.add(key)
        self._write_rows("INSERT OR IGNORE INTO played VALUES (?)", [key])

    def forget_absent(self, present: set[bytes], now_s: float) -> None:
        self._absent_since_s = {key: self._absent_since_s.get(key, now_s) for key in self.keys - present}
        if expired := [key for key, since_s in self._absent_since_s.items() if now_s - since_s >= _FORGET_AFTER_S]:
            self.keys.difference_update(expired)
            self._write_rows("DELETE FROM played WHERE key = ?", expired)

    def _write_rows(self, statement: str, keys: list[bytes]) -> None:
        try:
            with self._database:
                self._database.executemany(statement, [(key,) for key in keys])
        except sqlite3.Error as error:
            log.warning("cannot record the played files (%s); a restart may play one again", error)

    def close(self) -> None:
        self._database.close()


class WatchedDirectory(FrameSource):
    """`read` returns None after each file. The file counts as played at the next call, once its visits are queued."""

    finite = is_watching = True

    def __init__(self, root: Path, config: CameraConfig, stop: threading.Event, state_path: Path) -> None:
        if not os.path.isdir(root):  # noqa: PTH112
            raise ConfigError("--watch needs a source that is an existing directory")
        self.name = str(root)
        self._root, self._config, self._stop = root, config, stop
        self._played = _PlayedFiles(state_path)
        self._first_seen_s: dict[bytes, float] = {}
        self._ready: deque[tuple[Path, bytes]] = deque()
        self._file: FrameSource | None = None
        self._key, self._is_file_finished = b"", False
        self._next_scan_s = self._scene_time_s = 0.0
        self._problem: str | None = None

    @property
    def state(self) -> CameraState:
        return "missing" if self._problem else "ok"

    @property
    def problem(self) -> str | None:
        return self._problem

    @property
    def fingerprint(self) -> str:
        return self._key.hex()

    def read(self) -> Frame | None:
        if self._is_file_finished:
            self._played.add_key(self._key)
            self._is_file_finished = False
        try:
            if self._file is None and not self._open_next_file():
                return None
            assert self._file is not None
            self._file.scene_monitor = self.scene_monitor
            if frame := self._file.read():
                self._scene_time_s = frame.scene_time_s or self._scene_time_s
                return frame
            if not self._file.ended:
                return None
        except CameraError as error:
            log.warning("skipped a file: %s", error)
        if self._file:
            self._file.close()
        self._file, self._is_file_finished = None, True
        return None

    def _open_next_file(self) -> bool:
        if not self._ready and monotonic_s() >= self._next_scan_s:
            self._scan_directory()
        if not self._ready:
            self._stop.wait(min(_SCAN_PERIOD_S, self._next_scan_s - monotonic_s()))
            return False
        path, key = self._ready.popleft()
        if self._identify_file(path)[1] != key:
            return False
        self._key = key
        if is_photo(path):
            self._file = ImageFileSource(path, self._config, self._stop)
        else:
            from facewire_sensor.capture.video_file import VideoFile

            self._file = VideoFile(path, self._config, self._scene_time_s + _CLIP_GAP_S)
        return True

    def _identify_file(self, path: Path) -> tuple[int, bytes]:
        """The modification time, and a key that changes with the file. The key is empty if it cannot be played yet."""
        try:
            status = path.stat()
        except OSError:
            return 0, b""
        # An FTP server may set the permissions only after the upload.
        if not status.st_size or not os.access(path, os.R_OK):
            return 0, b""
        identity = os.fsencode(f"{path.relative_to(self._root)}\0{status.st_size}\0{status.st_mtime_ns}")
        return status.st_mtime_ns, hashlib.blake2b(identity, digest_size=12).digest()

    def _scan_directory(self) -> None:
        now_s = monotonic_s()
        try:
            paths = [
                path for path in list_files(self._root) if is_photo(path) or path.suffix.lower() in _VIDEO_SUFFIXES
            ]
        except ConfigError as error:
            if self._problem != str(error):
                log.warning("%s", error)
            self._problem = str(error)
        else:
            self._problem = None
            files = [(*self._identify_file(path), path) for path in paths]
            present = {key for _, key, _ in files if key}
            self._played.forget_absent(present, now_s)
            self._first_seen_s = {key: self._first_seen_s.get(key, now_s) for key in present - self._played.keys}
            complete = {key for key, seen_s in self._first_seen_s.items() if now_s - seen_s >= SETTLE_S}
            ready = sorted((modified_ns, path, key) for modified_ns, key, path in files if key in complete)
            self._ready.extend((path, key) for _, path, key in ready)
        self._next_scan_s = now_s + max(_SCAN_PERIOD_S, (monotonic_s() - now_s) / _MAX_SCAN_LOAD)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._played.close()
