"""Lets local commands find running sinks: each sink writes its URL and a token to a file private to its user."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from facewire_common.errors import ConflictError
from facewire_common.runtime.files import lock_directory, write_private

_FILE_NAME = "sink.json"


class LocalSink(NamedTuple):
    url: str
    token: str
    """Valid until that sink stops."""
    certificate: str | None


def _get_registry_directory() -> Path:
    return user_state_path("facewire") / "running"


@contextmanager
def register_local_sink(sink: LocalSink) -> Iterator[None]:
    directory = _get_registry_directory() / str(os.getpid())
    with ExitStack() as stack:
        # A service may have no writable home directory; its clients then need an explicit URL and token.
        with suppress(OSError, ConflictError):
            stack.enter_context(lock_directory(directory, "taken"))
            stack.callback(_unregister, directory)
            write_private(directory / _FILE_NAME, json.dumps(sink._asdict()).encode())
        yield


def _unregister(directory: Path) -> None:
    (directory / _FILE_NAME).unlink(missing_ok=True)
    directory.rmdir()


def list_running_sinks() -> list[LocalSink]:
    """A file counts only while its sink holds the directory's lock, so a dead sink's token is never sent."""
    sinks = []
    for path in _get_registry_directory().glob(f"*/{_FILE_NAME}"):
        with suppress(OSError):
            try:
                with lock_directory(path.parent, "alive"):
                    _unregister(path.parent)
            except ConflictError:
                sinks.append(LocalSink(**json.loads(path.read_bytes())))
    return sinks
