"""Writes files atomically and locks directories, with permissions for their owner only."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from facewire_common.errors import ConflictError


@contextmanager
def open_private_file(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream that becomes `path`, with mode 0600, once it is whole and on the disk."""
    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_private(path: Path, content: bytes) -> None:
    with open_private_file(path) as stream:
        stream.write(content)


@contextmanager
def lock_directory(directory: Path, conflict_message: str) -> Iterator[None]:
    """Create a private directory and lock it against other processes. The lock ends with the process."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(conflict_message) from None
        yield
    finally:
        os.close(descriptor)
