"""The interface of a database backend: writer locks, error conversion and purging deleted data."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection, Engine

from facewire_sink.store.coordinator import Coordinator


class Backend(Protocol):
    name: str
    """For messages. It holds no password."""
    is_shared: bool
    readers: Engine
    coordinator: Coordinator

    def translate_errors(self) -> AbstractContextManager[None]:
        """Convert the driver's exceptions into StorageError."""

    def lock_writer(self) -> AbstractContextManager[None]:
        """Exclude other sinks from writing. For one thread at a time."""

    def transaction(self) -> AbstractContextManager[Connection]:
        """Only inside `lock_writer`."""

    def begin_unlocked(self) -> AbstractContextManager[Connection] | None:
        """A transaction that needs no `lock_writer`, if the database allows a second writer."""

    def purge_deleted_data(self, write_lock: AbstractContextManager[object]) -> bool:
        """Remove deleted rows from the files, as far as possible. False if an open reader prevents it."""

    def close(self) -> None: ...
