"""A debounced, cancellable background thread for training."""

import atexit
import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator

from facewire_common.clock import monotonic_s
from facewire_common.datatypes import Progress

_log = logging.getLogger(__name__)
# Not the lowest priority: a thread starved while it holds the GIL would stall the others.
_NICENESS = 5
_CLOSE_TIMEOUT_S = 10.0


class _SupersededError(Exception):
    pass


class Trainer:
    """Runs `train` once changes have paused. `train` must report progress often: that is where it is cancelled."""

    def __init__(self, train: Callable[[Progress], None]) -> None:
        self._train = train
        self._changed = threading.Condition()
        self._requested_count = self._completed_count = self._waiters = self._pauses = 0
        self._due_s = 0.0
        self._closed = self._failed = False
        self._working = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="training", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def request(self, delay_s: float) -> None:
        """Abandon any run in progress, and start again after this long without another request."""
        with self._changed:
            self._requested_count += 1
            self._due_s = monotonic_s() + delay_s
            self._changed.notify_all()

    def wait(self, timeout_s: float | None) -> bool:
        """Skip the delay, and return whether every request was served in time."""
        with self._changed:
            self._waiters += 1
            self._changed.notify_all()
            try:
                self._changed.wait_for(
                    lambda: self._closed or self._completed_count == self._requested_count, timeout_s
                )
                return self._completed_count == self._requested_count and not self._failed
            finally:
                self._waiters -= 1

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Suspend training for one caller at a time. A run in progress is cancelled, and restarts afterwards."""
        with self._changed:
            self._pauses += 1
        try:
            with self._working:
                yield
        finally:
            with self._changed:
                self._pauses -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        atexit.unregister(self.close)
        # BLAS frees its buffers at exit, which would crash a call in progress. Each takes a fraction of a second.
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _run(self) -> None:
        # Only Linux has a priority for each thread.
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                os.nice(_NICENESS)
        while (request := self._next_request()) is not None:
            self._serve(request)

    def _next_request(self) -> int | None:
        with self._changed:
            while not self._closed:
                if self._completed_count == self._requested_count or self._pauses:
                    self._changed.wait()
                elif not self._waiters and (remaining_s := self._due_s - monotonic_s()) > 0:
                    self._changed.wait(remaining_s)
                else:
                    return self._requested_count
        return None

    def _serve(self, request: int) -> None:
        def check_cancelled(stage: str, done: int, total: int) -> None:
            if self._closed or self._pauses or self._requested_count != request:
                raise _SupersededError

        failed = False
        try:
            with self._working:
                self._train(check_cancelled)
        except _SupersededError:
            return
        except Exception:
            _log.exception("training failed; templates rank until the gallery next changes")
            failed = True
        with self._changed:
            self._completed_count, self._failed = request, failed
            self._changed.notify_all()
