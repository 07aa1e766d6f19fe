"""Checks an outbox for damage without changing it, also while a sensor has it locked."""

import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from facewire_common.errors import StorageError
from facewire_sensor.storage.outbox import Outbox
from facewire_sensor.storage.record import unpack_record

# A copy taken during a commit can be inconsistent, so damage counts only if every attempt finds it.
_ATTEMPTS = 3


def verify_outbox(path: Path) -> tuple[int, int]:
    """Return the counts of queued and of held sightings. Raises StorageError."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(StorageError):
            return _verify_copy(path)
    return _verify_copy(path)


def _verify_copy(path: Path) -> tuple[int, int]:
    with TemporaryDirectory() as directory:
        copy = Path(directory, path.name)
        try:
            shutil.copyfile(path, copy)
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        except OSError as error:
            raise StorageError(f"cannot copy the outbox {path} to check it: {error.strerror}") from None
        try:
            with closing(Outbox(copy, sys.maxsize)) as outbox:
                counts = outbox.backlog, outbox.held_count
            with closing(sqlite3.connect(copy)) as connection:
                if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                    raise sqlite3.DatabaseError("SQLite's quick_check fails")
                rows = connection.execute("SELECT body FROM sightings UNION ALL SELECT body FROM held")
                damaged_count = sum(unpack_record(body) is None for (body,) in rows)
        except StorageError as error:
            raise StorageError(str(error).replace(str(copy), str(path))) from None
        except sqlite3.DatabaseError as error:
            raise StorageError(f"the outbox {path} is damaged ({error}); move it away to start an empty one") from None
    if damaged_count:
        raise StorageError(
            f"the outbox {path} is damaged: {damaged_count} of its {sum(counts)} sightings fail their checksum and "
            "will be dropped; check the SD card"
        )
    return counts
