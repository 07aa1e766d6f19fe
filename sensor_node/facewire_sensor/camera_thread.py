"""Runs one camera's worker in a thread of its own, so that a failed or busy camera does not delay the others."""

import threading
from collections.abc import Callable

from facewire_common.errors import FacewireError
from facewire_sensor.camera_worker import CameraWorker
from facewire_sensor.capture import FrameSource
from facewire_sensor.memory import release_memory

_PAUSE_S = 0.02


class UnopenedSource(FrameSource):
    """Replaces a source that could not be opened, so that its camera still has health and alerts."""

    finite = True

    def __init__(self, name: str, error: FacewireError) -> None:
        self.name, self.error = name, error

    @property
    def fingerprint(self) -> str:
        raise self.error

    def read(self) -> None:
        raise self.error

    def close(self) -> None:
        pass


class CameraThread(threading.Thread):
    """Ends with its source, on an error, or when `halt` is set. A finite source is read only if `may_read_file()`."""

    def __init__(
        self, worker: CameraWorker, may_read_file: Callable[[], bool], halt: threading.Event, changed: threading.Event
    ) -> None:
        super().__init__(name=f"worker {worker.statistics.index}", daemon=True)
        self.worker, self._may_read_file, self._halt, self._changed = worker, may_read_file, halt, changed
        self.has_progressed = True
        """Set on each iteration, and cleared by whoever feeds the watchdog."""
        self.is_finished = False

    def run(self) -> None:
        try:
            self._process_frames()
        except (FacewireError, OSError) as error:
            self.worker.statistics.failure = error
        self.is_finished = True
        self._changed.set()

    def _process_frames(self) -> None:
        worker, next_release_frame_count = self.worker, 1
        if worker.source.finite:
            worker.resume_replay()
        while not (worker.source.ended or self._halt.is_set()):
            self.has_progressed = True
            if worker.source.finite and not self._may_read_file():
                self._halt.wait(_PAUSE_S)
                continue
            worker.step()
            # Compiled kernels load on first use, which becomes ever less likely, so the interval doubles.
            if worker.processed_frame_count >= next_release_frame_count:
                next_release_frame_count *= 2
                release_memory()
        # An interrupted replay is not flushed: when resumed, it would report the open visits again.
        if not worker.source.finite:
            worker.flush()
