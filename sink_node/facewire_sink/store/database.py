"""Opens and migrates the database, and provides its transactions and locks."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from facewire_common.errors import ConfigError, StorageError
from facewire_common.extras import format_install_advice
from facewire_sink.store import changes
from facewire_sink.store.backends.base import Backend
from facewire_sink.store.backends.sqlite import Sqlite
from facewire_sink.store.change_feed import ChangeFeed

__all__ = ["FILE_NAME", "Connection", "Database"]

FILE_NAME = "facewire.db"


class _HeldJobLocks(threading.local):
    def __init__(self) -> None:
        self.checks: dict[str, Callable[[], None]] = {}


def _open_backend(location: Path | str) -> Backend:
    if isinstance(location, Path):
        return Sqlite(location)
    try:
        from facewire_sink.store.backends.postgres import Postgres
    except ImportError:
        raise ConfigError(f"PostgreSQL needs the postgres extra; {format_install_advice('postgres')}") from None
    return Postgres(location)


class Database:
    """A SQLite file or a PostgreSQL URL, with one writer at a time across all sinks, and any number of readers.

    Reading, or taking `write_lock`, first applies what other sinks have changed.
    docs/architecture.md gives the lock order.
    """

    def __init__(self, location: Path | str) -> None:
        self.backend = _open_backend(location)
        self.is_shared, self.coordinator = self.backend.is_shared, self.backend.coordinator
        self.state_lock = threading.RLock()
        """Guards this sink's in-memory copy of the site. It does not block other sinks."""
        self._holds_writer_lock, self._held_job_locks = False, _HeldJobLocks()
        self._commit_callbacks: list[Callable[[], object]] = []
        try:
            self.change_feed = ChangeFeed(self.state_lock, self._migrate())
        except StorageError:
            self.close()
            raise

    def _migrate(self) -> int:
        """Upgrade the schema in one transaction, and return the serial of the newest change."""
        config = Config()
        config.set_main_option("script_location", "facewire_sink.store:migrations")
        known_revisions = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        with self.backend.lock_writer(), self.backend.translate_errors(), self.backend.transaction() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
            if revision is not None and revision not in known_revisions:
                raise StorageError(
                    f"{self.backend.name} is from a newer release of Facewire (format {revision}); upgrade Facewire"
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            return changes.get_newest_serial(connection)

    @property
    def write_lock(self) -> AbstractContextManager[object]:
        """`state_lock`, plus the exclusion of other sinks' writes. Reentrant. Taking it raises StorageError."""
        return self._lock_all_sinks() if self.is_shared else self.state_lock

    @contextmanager
    def _lock_all_sinks(self) -> Iterator[None]:
        with self.state_lock:
            if self._holds_writer_lock:
                yield
                return
            with self.backend.lock_writer():
                self._holds_writer_lock = True
                try:
                    self.apply_remote_changes()
                    yield
                finally:
                    self._holds_writer_lock = False

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction under `write_lock`, durable when the block ends. Raises StorageError."""
        with self.write_lock:
            callbacks: list[Callable[[], object]] = []
            self._commit_callbacks = callbacks
            with self.backend.translate_errors(), self.backend.transaction() as connection:
                changes.pop_pending_changes(connection)
                yield connection
                serial = changes.publish(connection) if self.is_shared else None
            # If the reply to COMMIT was lost, the change is not marked as local, and is applied like another sink's.
            if serial is not None:
                self.change_feed.mark_local(serial)
            for callback in callbacks:
                callback()

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Inside `write`: run `callback` after the commit, before the lock is released. Use it to update memory."""
        self._commit_callbacks.append(callback)

    @contextmanager
    def write_unlocked(self) -> Iterator[Connection]:
        """A transaction that waits for no other sink: for rows that only one sink changes and none subscribes to."""
        with self.backend.translate_errors(), self.backend.begin_unlocked() or self.write() as connection:
            yield connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot, which blocks no writer. The sink's in-memory state is at least as new."""
        serial_before_snapshot = self.change_feed.applied_serial
        with self.backend.translate_errors(), self.backend.readers.begin() as connection:
            if self.is_shared:
                self.change_feed.apply(connection, serial_before_snapshot)
            yield connection

    def apply_remote_changes(self) -> None:
        if self.is_shared:
            with self.read():
                pass

    @contextmanager
    def job_lock(self, job: str) -> Iterator[Callable[[], None]]:
        """Exclude other sinks from a long job, but not from writing. Reentrant. Take it before `write_lock`.

        The yielded function raises StorageError if the lock has been lost, as it is when the server restarts.
        """
        checks = self._held_job_locks.checks
        if job in checks:
            yield checks[job]
            return
        with self.coordinator.lock_job(job) as check_lock:
            checks[job] = check_lock
            try:
                self.apply_remote_changes()
                yield check_lock
            finally:
                del checks[job]

    def purge_deleted_data(self) -> bool:
        """Remove deleted rows from the database's files. False if an open reader prevents it."""
        return self.backend.purge_deleted_data(self.state_lock)

    def close(self) -> None:
        with self.state_lock:
            self.backend.close()
