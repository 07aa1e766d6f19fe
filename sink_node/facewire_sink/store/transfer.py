"""Moves a site from SQLite to PostgreSQL, and opens a site in whichever database holds it."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from facewire_common.datatypes import Progress
from facewire_common.errors import ConfigError, ConflictError
from facewire_common.runtime.files import lock_directory, write_private
from facewire_sink.store import audit, copying
from facewire_sink.store.backup import IN_POSTGRESQL, prepare_restored_site, recover_data_directory
from facewire_sink.store.database import FILE_NAME, Database
from facewire_sink.store.settings import SettingKey

_FINGERPRINT = SettingKey[str | None]("postgresql_fingerprint", None)
# pg_restore creates the table anew, perhaps in another cluster. Point-in-time recovery and the promotion of a standby,
# which can also lose events, start a new timeline.
_SELECT_FINGERPRINT = text(
    "SELECT concat_ws('/', system_identifier, timeline_id, CAST(CAST('events' AS regclass) AS oid)) "
    "FROM pg_control_system(), pg_control_checkpoint()"
)


def _detect_postgresql_restore(database: Database) -> None:
    with database.write() as connection:
        stored, current = _FINGERPRINT.read(connection), connection.scalar(_SELECT_FINGERPRINT)
        if stored != current:
            _FINGERPRINT.write(connection, current)
            if stored is not None:
                prepare_restored_site(connection)


def move(data: Path, url: str, progress: Progress) -> dict[str, int]:
    """Return the row count of each table. It is one transaction, and does not delete the SQLite file."""
    if not (data / FILE_NAME).exists():
        raise ConfigError(f"{data} holds no site; give --data the directory that has its {FILE_NAME}")
    with lock_directory(data, f"a sink is using {data}; stop it first"):
        recover_data_directory(data)
        with (
            closing(Database(url)) as target,
            closing(Database(data / FILE_NAME)) as source,
            source.read() as reading,
            target.write() as writing,
        ):
            if not copying.is_empty(writing):
                raise ConflictError(f"{target.backend.name} already holds a site; move to a new, empty database")
            counts = copying.copy_site(reading, writing, progress)
            audit.append_entry(writing, "sink", "site.move")
    return counts


def open_site(data: Path, url: str | None) -> Database:
    """Raises ConfigError if the site is in the other kind of database. Call it with the directory locked."""
    if url is None:
        if (data / IN_POSTGRESQL).exists():
            raise ConfigError(
                f"the site of {data} is in PostgreSQL; give --database or set FACEWIRE_DATABASE, or to use SQLite "
                f"again, delete {data / IN_POSTGRESQL}"
            )
        return Database(data / FILE_NAME)
    database = Database(url)
    try:
        with database.read() as connection:
            if (data / FILE_NAME).exists() and copying.is_empty(connection):
                raise ConfigError(
                    f"{data} holds a site and {database.backend.name} is empty; run `facewire move` first, or choose "
                    "another --data for a new site"
                )
        _detect_postgresql_restore(database)
        if not (data / IN_POSTGRESQL).exists():
            write_private(data / IN_POSTGRESQL, b"This sink keeps its site in PostgreSQL.\n")
    except BaseException:
        database.close()
        raise
    return database
