"""The SQLite backend, for a site with one sink."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError, IntegrityError, ProgrammingError

from facewire_common.errors import StorageError
from facewire_sink.store.coordinator import Coordinator

_CHECKPOINT_TIMEOUT_S = 30


def _create_engine(path: Path, begin: str, *pragmas: str) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": 5},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in (*pragmas, "temp_store=MEMORY"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def start(connection: Connection) -> None:
        connection.exec_driver_sql(begin)

    return engine


class Sqlite:
    is_shared = False
    coordinator = Coordinator()

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        # SQLite gives its log the same mode as the database.
        path.touch(mode=0o600)
        self.readers = _create_engine(path, "BEGIN", "query_only=ON")
        self._writers = _create_engine(
            path,
            "BEGIN IMMEDIATE",
            *("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "foreign_keys=ON"),
            *("cache_size=-32768", "wal_autocheckpoint=4000", "journal_size_limit=33554432"),
        )
        with self.translate_errors():
            self._writer = self._writers.connect()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (IntegrityError, ProgrammingError):
            raise
        except (DBAPIError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            advice = "free some disk space" if "disk" in str(cause) else "check the file, or restore a backup"
            raise StorageError(f"the sink cannot use {self.path}: {cause}; {advice}") from error

    def lock_writer(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._writer.begin():
                yield self._writer
        except DBAPIError:
            self._get_driver_connection().rollback()
            raise

    def begin_unlocked(self) -> None:
        return None

    def _get_driver_connection(self) -> sqlite3.Connection:
        driver = self._writer.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        return driver

    def purge_deleted_data(self, write_lock: AbstractContextManager[object]) -> bool:
        """Truncate the write-ahead log, which still holds deleted rows."""
        deadline = time.monotonic() + _CHECKPOINT_TIMEOUT_S
        while time.monotonic() < deadline:
            # Checkpoints stay on the writer's connection: racing with a write can corrupt older SQLite versions.
            with write_lock, self.translate_errors():
                driver = self._get_driver_connection()
                driver.execute("PRAGMA busy_timeout=20")
                busy = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                driver.execute("PRAGMA busy_timeout=5000")
            if not busy:
                return True
            time.sleep(0.2)
        return False

    def copy_to(self, target: Path) -> None:
        """Write a consistent copy while the sink goes on working."""
        with (
            self.translate_errors(),
            closing(sqlite3.connect(self.path)) as source,
            closing(sqlite3.connect(target)) as copy,
        ):
            source.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")

    def close(self) -> None:
        self.readers.dispose()
        self._writer.close()
        self._writers.dispose()
