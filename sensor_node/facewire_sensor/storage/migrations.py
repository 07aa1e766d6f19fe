"""Creates the outbox's tables and upgrades older formats. SQLite's `user_version` counts the steps applied."""

import json
import sqlite3
from pathlib import Path

from facewire_common.errors import StorageError


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE sightings (sequence INTEGER PRIMARY KEY, body BLOB NOT NULL)")
    connection.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, body BLOB NOT NULL)")


def _add_held_table_and_state_sections(connection: sqlite3.Connection) -> None:
    # Rows of `sightings` need no rewrite, which a full disk could not take: their new fields have defaults.
    connection.execute("CREATE TABLE held (id INTEGER PRIMARY KEY, held_at_ms INTEGER NOT NULL, body BLOB NOT NULL)")
    for (body,) in connection.execute("SELECT body FROM notes").fetchall():
        (old,) = json.loads(body)
        new = {
            "outbox_id": old["outbox_id"],
            "dropped_count": old["dropped"],
            "replay_positions": {0: old["replay"]} if old["replay"] else {},
            "plan": {"desired": old["wanted"], "applied": old["applied"]},
            "clock": {
                "offsets_ms": old["offsets_ms"],
                "wall_error_ms": old["wall_error_ms"],
                "last_contact_ms": old["contact_ms"],
            },
            "budget": {
                "counting_since_ms": old["counting_since_ms"],
                "used_bytes": old["used_bytes"],
                "sighting_count": old["faces"],
                "heartbeat_limit_bytes": old["grace_bytes"],
            },
        }
        connection.execute("UPDATE notes SET body = ?", (json.dumps([new]).encode(),))


_STEPS = (_create_tables, _add_held_table_and_state_sections)


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Apply the missing steps in one transaction. Raises StorageError if the format is newer than this release."""
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(_STEPS):
        raise StorageError(f"the outbox {path} is from a newer release of Facewire; upgrade Facewire")
    if version < len(_STEPS):
        with connection:
            connection.execute("BEGIN")
            for step in _STEPS[version:]:
                step(connection)
            connection.execute(f"PRAGMA user_version={len(_STEPS)}")
