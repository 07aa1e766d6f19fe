"""What revision 0002 does to the events, corrections and webhooks that revision 0001 stored."""

import json
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, text

from facewire_common.clock import DAY_MS, unix_time_ms
from facewire_sink.store import clock, events, rollups, webhooks
from facewire_sink.store.database import Database


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def location(request, tmp_path):
    return tmp_path / "site.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_url()


def create_old_database(location, **rows_by_table):
    url = location.replace("postgresql", "postgresql+psycopg") if isinstance(location, str) else f"sqlite:///{location}"
    engine, config = create_engine(url), Config()
    config.set_main_option("script_location", "facewire_sink.store:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        for table, rows in rows_by_table.items():
            columns, parameters = ", ".join(rows[0]), ", ".join(f":{name}" for name in rows[0])
            connection.execute(text(f"INSERT INTO {table} ({columns}) VALUES ({parameters})"), rows)
    engine.dispose()


def build_event(at_ms=0, **fields):
    row = events.EventRow(1, 1, 0, 0, 0, 0, 9, 9, at_ms, at_ms, 25, 90)._replace(**fields)
    return dict(list(row._asdict().items())[:20])


def test_old_corrections_change_the_identity_and_labels_do_not(location):
    sums = dict.fromkeys(rollups.COUNTS, 0) | {"faces": 5, "named": 3, "first_id": 1, "last_id": 5}
    create_old_database(
        location,
        events=[
            build_event(person_id=1, candidate_id=1, has_truth=True, truth_id=2),  # corrected
            build_event(person_id=1, candidate_id=1, has_truth=True, truth_id=2),  # labelled
            build_event(candidate_id=1, has_truth=True, truth_id=1),  # corrected
            build_event(candidate_id=1, truth_id=3),  # a stranger who was named later
            build_event(person_id=1, candidate_id=1),  # corrected, then undone
        ],
        audit=[
            {"at": 0, "actor": "", "action": "event.correct", "details": json.dumps({"event_id": event_id})}
            for event_id in (1, 3, 5, 5, 99)
        ],
        photos=[{"person_id": 3, "digest": "sighting"}],
        rollups=[{"span_ms": DAY_MS, "start": 0, "node_id": 1, "mode": 0, **sums}],
    )
    with closing(Database(location)) as database, database.read() as connection:
        records = events.list_events(connection, rollups.Scope(), after_id=None, limit=9)
        assert rollups.sum_totals(connection, rollups.Scope())[1, 0]["named"] == 5
    assert [record.person_id for record in records] == [2, 1, 1, 3, 1]
    assert [record.first_person_id for record in records] == [1, 1, None, None, 1]
    assert {(record.quality, record.low_quality, record.threshold) for record in records} == {(None, None, None)}


def test_old_events_keep_their_age_and_a_future_dated_one_blocks_nothing(location):
    now_ms = unix_time_ms()
    ages_days = (-365, 100, 95, 10, 20_000, 1)
    create_old_database(location, events=[build_event(now_ms - age * DAY_MS) for age in ages_days])
    with closing(Database(location)) as database, database.read() as connection:
        assert clock.read_clock(connection) == (now_ms - DAY_MS,) * 2
        assert clock.find_checkpoint(connection, now_ms - 90 * DAY_MS).event_id == 3


def test_a_webhook_for_unknown_faces_still_receives_unclear_ones(location):
    counts = dict.fromkeys(("event_id", "alert_id", "delivered", "dropped"), 0)
    create_old_database(
        location,
        webhooks=[
            {"name": kind, "secret": "", "target": json.dumps({"kinds": [kind]}), **counts}
            for kind in ("known", "unknown")
        ],
    )
    with closing(Database(location)) as database, database.read() as connection:
        assert [hook.target["kinds"] for hook in webhooks.list_webhooks(connection)] == [
            ["known"],
            ["unknown", "unclear", "expired"],
        ]
