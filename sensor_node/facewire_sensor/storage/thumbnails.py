"""The node's thumbnails, keyed by the run id and sequence number of their sightings, and bounded by size and age."""

import logging
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from facewire_common.clock import monotonic_ns

FILE_NAME = "thumbnails.db"

_SCHEMA = """
PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;
PRAGMA wal_autocheckpoint=200;
CREATE TABLE IF NOT EXISTS thumbnails (
    id INTEGER PRIMARY KEY, run_id INTEGER, sequence INTEGER, stored_at_ms INTEGER, is_reviewed INTEGER, content BLOB,
    UNIQUE (run_id, sequence)
);
CREATE INDEX IF NOT EXISTS thumbnails_by_time ON thumbnails (stored_at_ms);
"""
_SELECT_USED_BYTES = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_DELETE_OLDEST = "DELETE FROM thumbnails WHERE id = (SELECT min(id) FROM thumbnails)"

log = logging.getLogger(__name__)


def delete_store_files(path: Path) -> None:
    for suffix in ("-wal", "-journal", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


class ThumbnailStore:
    """Thread-safe. After any database error, such as a full disk, the file is deleted and the store starts empty.

    That frees space for the outbox, and means that a deletion cannot fail.
    """

    def __init__(self, path: Path, limit_bytes: int, erasure_count: int | None) -> None:
        """`erasure_count` is that of the last plan. It applies if the store is empty."""
        self._path, self._limit_bytes = path, limit_bytes
        self.lock = threading.RLock()
        """Hold it from queueing a sighting until `add`, so that a request for its thumbnail cannot come between."""
        self._connection: sqlite3.Connection | None = None
        self._erased_at_ns = 0
        self.erasure_count: int | None = None
        """The plan's erasure count when the stored thumbnails were last reviewed. None before the first plan."""
        self._reviewing_count: int | None = None
        self._open()
        with self._transaction() as connection:
            if connection is not None and connection.execute("SELECT 1 FROM thumbnails LIMIT 1").fetchone():
                self.erasure_count = connection.execute("PRAGMA user_version").fetchone()[0]
        if self.erasure_count is None and erasure_count is not None:
            self.finish_review(erasure_count)

    def _open(self) -> None:
        try:
            self._path.touch(mode=0o600)
            self._connection = sqlite3.connect(self._path, check_same_thread=False)
            self._connection.executescript(_SCHEMA)
            if self.erasure_count is not None:
                self._connection.execute(f"PRAGMA user_version={self.erasure_count:d}")
        except (OSError, sqlite3.Error) as error:
            self._discard(error)

    def _discard(self, error: Exception) -> None:
        log.warning("cannot use %s (%s), so its thumbnails are deleted", self._path, error)
        self.clear()

    @contextmanager
    def _transaction(self, *, truncate_wal: bool = False) -> Iterator[sqlite3.Connection | None]:
        """Yield None if there is no file. `truncate_wal` removes the WAL's copies of any rows that were deleted."""
        with self.lock:
            if (connection := self._connection) is None:
                yield None
                return
            change_count = connection.total_changes
            try:
                with connection:
                    yield connection
                if truncate_wal and connection.total_changes != change_count:
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.Error as error:
                self._discard(error)

    def add(self, run_id: int, first_sequence: int, thumbnails: Mapping[int, tuple[int, bytes]], now_ms: int) -> None:
        """Store (capture time in monotonic ns, content) by offset from `first_sequence`. A full store evicts."""
        with self.lock:
            if self._connection is None:
                self._open()
            # A visit that was in progress during an erasure may be the erased person's.
            rows = [
                (run_id, first_sequence + offset, now_ms, content)
                for offset, (captured_at_ns, content) in thumbnails.items()
                if captured_at_ns > self._erased_at_ns
            ]
            with self._transaction() as connection:
                if connection is not None:
                    connection.executemany("INSERT INTO thumbnails VALUES (NULL, ?, ?, ?, 1, ?)", rows)
                    while connection.execute(_SELECT_USED_BYTES).fetchone()[0] > self._limit_bytes:
                        if not connection.execute(_DELETE_OLDEST).rowcount:
                            break

    def find(self, run_id: int, sequence: int) -> bytes | None:
        with self._transaction() as connection:
            query = "SELECT content FROM thumbnails WHERE run_id = ? AND sequence = ?"
            if connection is not None and (row := connection.execute(query, (run_id, sequence)).fetchone()):
                return bytes(row[0])
        return None

    def delete_expired(self, now_ms: int, max_age_ms: float) -> None:
        """Also delete those dated over `max_age_ms` in the future, which a wrong clock would otherwise preserve."""
        with self._transaction(truncate_wal=True) as connection:
            if connection is not None:
                statement = "DELETE FROM thumbnails WHERE stored_at_ms < ? OR stored_at_ms > ?"
                connection.execute(statement, (now_ms - max_age_ms, now_ms + max_age_ms))

    def start_review(self, erasure_count: int) -> None:
        """Mark every thumbnail as unreviewed, if `erasure_count` is new."""
        with self.lock:
            if self.erasure_count is None:
                self.finish_review(erasure_count)
            elif erasure_count not in (self.erasure_count, self._reviewing_count):
                self._erased_at_ns, self._reviewing_count = monotonic_ns(), erasure_count
                with self._transaction() as connection:
                    if connection is not None:
                        connection.execute("UPDATE thumbnails SET is_reviewed = 0")

    def find_unreviewed_range(self, max_count: int) -> tuple[int, int, int] | None:
        """The run id, first sequence number and length of the next range that holds unreviewed thumbnails."""
        with self._transaction() as connection:
            query = "SELECT run_id, sequence FROM thumbnails WHERE NOT is_reviewed ORDER BY id LIMIT 1"
            if connection is not None and (row := connection.execute(query).fetchone()):
                run_id, first = row
                query = "SELECT max(sequence) FROM thumbnails WHERE run_id = ? AND sequence < ? AND NOT is_reviewed"
                return run_id, first, connection.execute(query, (run_id, first + max_count)).fetchone()[0] - first + 1
        return None

    def apply_review(self, run_id: int, first: int, count: int, kept_sequences: Collection[int]) -> None:
        """Delete the unreviewed thumbnails of a range, except `kept_sequences`."""
        with self._transaction(truncate_wal=True) as connection:
            if connection is not None:
                connection.executemany(
                    "UPDATE thumbnails SET is_reviewed = 1 WHERE run_id = ? AND sequence = ?",
                    [(run_id, sequence) for sequence in kept_sequences],
                )
                connection.execute(
                    "DELETE FROM thumbnails WHERE run_id = ? AND sequence BETWEEN ? AND ? AND NOT is_reviewed",
                    (run_id, first, first + count - 1),
                )

    def finish_review(self, erasure_count: int) -> None:
        """Delete the thumbnails that are still unreviewed, and record `erasure_count` as applied."""
        with self.lock:
            with self._transaction(truncate_wal=True) as connection:
                if connection is not None:
                    connection.execute("DELETE FROM thumbnails WHERE NOT is_reviewed")
                    connection.execute(f"PRAGMA user_version={erasure_count:d}")
            self.erasure_count, self._reviewing_count = erasure_count, None

    def clear(self) -> None:
        with self.lock:
            self.close()
            delete_store_files(self._path)

    def close(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None
