"""Process setup for both daemons: logging, signal handlers, and exiting on an unhandled exception."""

import logging
import os
import signal
import threading

from facewire_common.runtime.logging import start_logging


def _exit_on_thread_error(failure: threading.ExceptHookArgs) -> None:
    # With one thread dead the process would look healthy and do nothing. Whatever was acknowledged is on the disk.
    logging.critical("stopping because of a bug", exc_info=failure.exc_value)
    os._exit(70)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Set from another thread: the handler may have interrupted a wait that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def start_daemon(package: str) -> None:
    """Log warnings from everything and progress from `package`, and let a bug in any thread end the process.

    Call it before importing NumPy.
    """
    # The daemons make their own threads; the library's would busy-wait and delay matching.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    threading.excepthook = _exit_on_thread_error
    start_logging("facewire_common", package)
