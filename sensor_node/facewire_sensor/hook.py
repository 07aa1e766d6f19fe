"""Runs the configured command for each sighting of a node in local mode."""

import json
import logging
import os
import subprocess
import threading
from queue import Full, Queue
from typing import NamedTuple

from facewire_common.clock import monotonic_s
from facewire_sensor.config import LocalConfig

_QUEUE_SIZE = 64
# Acting on an old sighting could open a door for somebody who has left.
_MAX_AGE_S = 30

log = logging.getLogger(__name__)


class HookInput(NamedTuple):
    """The command receives these as JSON on standard input, and as FACEWIRE_* environment variables."""

    node: str
    person: str | None
    score: float | None
    captured_at: str
    quality: float | None
    low_quality: bool
    camera: str


def _format_variable(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


class Hook:
    """Runs one command at a time in a thread of its own, so that a slow one never blocks the camera."""

    def __init__(self, config: LocalConfig) -> None:
        self._config = config
        self._queue: Queue[tuple[float, HookInput] | None] = Queue(_QUEUE_SIZE)
        self._thread = threading.Thread(target=self._run, name="hook", daemon=True)
        self._thread.start()

    def submit(self, sighting: HookInput, *, block: bool) -> None:
        if self._config.command and (sighting.person is not None or self._config.strangers):
            try:
                self._queue.put((monotonic_s(), sighting), block=block)
            except Full:
                log.warning("local.command is too slow, so it was not run for a sighting")

    def _run(self) -> None:
        while (task := self._queue.get()) is not None:
            submitted_s, sighting = task
            if monotonic_s() - submitted_s > _MAX_AGE_S:
                log.warning("local.command was not run for a sighting over %d s old", _MAX_AGE_S)
                continue
            # A name is passed only as data, never as an argument.
            fields = sighting._asdict()
            variables = {f"FACEWIRE_{key.upper()}": _format_variable(value) for key, value in fields.items()}
            try:
                subprocess.run(
                    self._config.command,
                    input=f"{json.dumps(fields)}\n".encode(),
                    env=os.environ | variables,
                    timeout=self._config.timeout_s,
                    check=True,
                )
            except (OSError, subprocess.SubprocessError) as error:
                log.warning("local.command failed: %s", error)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()
