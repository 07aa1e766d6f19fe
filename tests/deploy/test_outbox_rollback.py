"""A failed upgrade leaves a sensor with an outbox that the previous release can open."""

import runpy
import sqlite3
from contextlib import closing

import pytest

from tests.deploy.wheels import BASE_ROLE


def write_outbox(path, format_version, body):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS sightings (body);"
            f"INSERT INTO sightings VALUES ('{body}'); PRAGMA user_version={format_version}"
        )


@pytest.mark.parametrize(("new_format", "expected_bodies"), [(2, ["before"]), (1, ["before", "after"])])
def test_the_outbox_is_restored_only_if_it_was_migrated(tmp_path, new_format, expected_bodies):
    path = tmp_path / "outbox.db"
    write_outbox(path, 1, "before")
    with closing(runpy.run_path(BASE_ROLE / "library/facewire_switch.py")["OutboxCopy"](path)) as outbox_copy:
        outbox_copy.save()
        write_outbox(path, new_format, "after")
        outbox_copy.restore_if_migrated()

    assert list(tmp_path.iterdir()) == [path]
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
        assert [body for (body,) in connection.execute("SELECT body FROM sightings")] == expected_bodies
