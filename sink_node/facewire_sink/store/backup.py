"""Backup and restore of a site in SQLite. A backup is a copy of the database file."""

import os
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from facewire_common.clock import monotonic_s
from facewire_common.errors import ConflictError, StorageError
from facewire_common.runtime.files import lock_directory
from facewire_sink.store import audit, log_ids
from facewire_sink.store.backends.sqlite import Sqlite
from facewire_sink.store.database import FILE_NAME, Connection, Database
from facewire_sink.store.erasure import ERASURE_COUNT
from facewire_sink.store.schema import people

IN_POSTGRESQL = "in-postgresql"
"""A file with this name marks a data directory whose site is in PostgreSQL."""
_SCRATCH_PREFIX = "scratch-"
_PENDING_RESTORE = "restore.db"
_SINK_TIMEOUT_S = 120


def stream_backup(database: Database, actor: str) -> tuple[int, Iterator[bytes]]:
    """The size in bytes, and the contents in chunks. The temporary copy is unlinked before this returns."""
    if not isinstance(file := database.backend, Sqlite):
        raise ConflictError("this site is in PostgreSQL; back it up with `pg_dump --format custom`")
    with database.write() as connection:
        audit.append_entry(connection, actor, "site.backup")
    with tempfile.TemporaryDirectory(dir=file.path.parent, prefix=_SCRATCH_PREFIX) as directory:
        copy = Path(directory, FILE_NAME)
        file.copy_to(copy)
        size, stream = copy.stat().st_size, copy.open("rb")

    def read_chunks() -> Iterator[bytes]:
        with stream:
            while chunk := stream.read(1 << 20):
                yield chunk

    return size, read_chunks()


def _check_integrity(copy: Path, backup: Path) -> None:
    try:
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("SELECT version_num FROM alembic_version, bundles")
            result = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.DatabaseError as error:
        result = str(error)
    if result != "ok":
        raise StorageError(f"{backup} is damaged or is not a Facewire backup ({result}); nothing was changed")


def is_restore_pending(data: Path) -> bool:
    return (data / _PENDING_RESTORE).exists()


def recover_data_directory(data: Path) -> None:
    """Complete a pending restore. Call it with the directory locked and the database closed."""
    if is_restore_pending(data):
        for leftover in ("-wal", "-shm"):
            (data / f"{FILE_NAME}{leftover}").unlink(missing_ok=True)
        (data / _PENDING_RESTORE).replace(data / FILE_NAME)
    # A copy left by a process that died during a backup or a restore would escape erasure.
    for directory in data.glob(f"{_SCRATCH_PREFIX}*"):
        shutil.rmtree(directory, ignore_errors=True)


def _read_last_issued_id(database_file: Path) -> int:
    """The highest event or alert id of the site that a restore replaces. 0 if it is missing or damaged."""
    uri = f"{database_file.absolute().as_uri()}?mode=ro"
    query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name IN ('events', 'alerts')"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        return int(connection.execute(query).fetchone()[0])
    return 0


def prepare_restored_site(connection: Connection, replaced_last_id: int = 0) -> None:
    """Make a restored database safe to use with nodes and subscribers that have seen a later state."""
    # A count that no node has seen, so that each replaces whatever classifier it holds.
    ERASURE_COUNT.write(connection, secrets.randbelow(2**30))
    # A new person must not get the id of somebody whom a node in local mode knows and the backup does not.
    last_person_id = log_ids.get_last_issued_id(connection, people)
    log_ids.set_last_issued_id(connection, people, last_person_id + 100_000 + secrets.randbelow(1_000_000))
    log_ids.skip_lost_ids(connection, replaced_last_id)
    audit.append_entry(connection, "sink", "site.restore")


def restore(backup: Path, data: Path, *, replace: bool) -> bool:
    """True if a sink was running in `data`, and is restarting. A backup that is refused changes nothing."""
    if (data / IN_POSTGRESQL).exists():
        raise ConflictError(f"the site of {data} is in PostgreSQL; restore to another --data, then use `facewire move`")
    if (data / FILE_NAME).exists() and not replace:
        raise StorageError(f"{data} already holds a site; give --replace to discard it, or choose another --data")
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data, prefix=_SCRATCH_PREFIX, ignore_cleanup_errors=True) as directory:
        copy = Path(directory, FILE_NAME)
        copy.touch(mode=0o600)
        shutil.copyfile(backup, copy)
        _check_integrity(copy, backup)
        with closing(Database(copy)) as database, database.write() as connection:
            prepare_restored_site(connection, _read_last_issued_id(data / FILE_NAME))
        if os.geteuid() == 0:
            os.chown(copy, data.stat().st_uid, data.stat().st_gid)
        copy.replace(data / _PENDING_RESTORE)
    with suppress(ConflictError), lock_directory(data, "a sink is running"):
        recover_data_directory(data)
        return False
    deadline_s = monotonic_s() + _SINK_TIMEOUT_S
    while is_restore_pending(data):
        if monotonic_s() > deadline_s:
            raise ConflictError(
                f"the sink in {data} is busy; it will load the backup when it finishes, or is restarted"
            )
        time.sleep(0.1)
    return True
