import random
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from facewire_sink.store import (
    alerts,
    bundles,
    erasure,
    events,
    log_ids,
    nodes,
    people,
    rollups,
    samples,
    schema,
    settings,
    strangers,
)
from facewire_sink.store.database import Database

START, SPAN = 1_800_000_000_000, 3 * 86_400_000


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def database(request, tmp_path):
    location = tmp_path / "facewire.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_url()
    with closing(Database(location)) as database:
        yield database


def test_the_migrations_build_the_schema(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def random_row(rng, received):
    candidate, has_truth = rng.randint(1, 4), rng.random() < 0.5
    truth = rng.choice((None, 1, 2, 3, 4)) if has_truth else None
    captured = received - rng.choice((5, 70_000, 9_000_000))
    person = rng.choice((None, candidate))
    row = events.EventRow(rng.randint(1, 3), 1, rng.randint(0, 1), 0, 0, 0, 9, 9, captured, received, 25, 90)
    return row._replace(
        has_truth=has_truth, truth_id=truth, person_id=person, candidate_id=candidate, score=0.5, code=b"code"
    )


@pytest.mark.parametrize("seed", range(3))
def test_sums_and_pages_equal_a_plain_count_after_every_kind_of_change(database, seed):
    rng = random.Random(seed)
    with database.write() as connection:
        times = sorted(START + rng.randrange(SPAN) for _ in range(3000))
        for start in range(0, 3000, 500):
            events.append_events(connection, [random_row(rng, received) for received in times[start : start + 500]])
        events.correct_events(connection, [2000], 3)
        events.reassign_events(connection, 2, 1)
        erasure.erase(connection, 4)
        assert events.delete_oldest(connection, 700) and not events.delete_oldest(connection, 700)
        rows = events.list_events(connection, rollups.Scope(), after_id=None, limit=5000)
        assert rows[0].received_at == times[700]
        assert not {2, 4} & {who for row in rows for who in (row.person_id, row.candidate_id, row.truth_id)}
        hours = rollups.sum_series(connection, rollups.Scope(START - SPAN, START + SPAN), 3_600_000)
        assert {key: sums["faces"] for key, sums in hours.items()} == Counter(
            (row.captured_at // 3_600_000 * 3_600_000, row.mode) for row in rows
        )
        assert {type(count) for sums in hours.values() for count in sums.values()} == {int}
        for _ in range(25):
            since, until = sorted(rng.choice(rows).captured_at for _ in range(2))
            scope = rollups.Scope(since, until, rng.choice((None, 1)), rng.choice((None, 1)))
            inside = [
                row
                for row in rows
                if since <= row.captured_at < until
                and scope.node_id in (None, row.node_id)
                and scope.mode in (None, row.mode)
            ]
            total = sum(map(Counter, rollups.sum_totals(connection, scope).values()), Counter())
            assert total["faces"] == len(inside)
            assert total["latency_ms"] == sum(row.received_at - row.captured_at for row in inside)
            assert total["candidate_right"] == sum(
                row.truth_id is not None and row.truth_id == row.candidate_id for row in inside
            )
            assert total["person_right"] == sum(row.has_truth and row.truth_id == row.first_person_id for row in inside)
            page = events.list_events(connection, scope, after_id=2500, limit=40, is_newest_first=True, is_unnamed=True)
            assert [row.id for row in page] == [r.id for r in inside[::-1] if r.id < 2500 and r.person_id is None][:40]


def test_a_failed_transaction_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        events.append_events(connection, [random_row(random.Random(0), START)])
        settings.SettingKey("key", None).write(connection, 1)
        raise ZeroDivisionError
    with database.write() as connection:
        assert (
            settings.SettingKey("key", None).read(connection) is None
            and rollups.sum_totals(connection, rollups.Scope()) == {}
        )


def test_odd_text_and_extreme_numbers_come_back_unchanged(database):
    name, run = "김민수 🙂 '\"\\%_ \\N", 2**63 - 1
    with database.write() as connection:
        person_id, node_id = people.add(connection, name), nodes.insert_node(connection, name, "key")
        settings.SettingKey("key", None).write(connection, {"problem": "a\0b"})
        nodes.upsert_last_sequences(connection, {(node_id, run): 2**62}, START)
    with database.read() as connection:
        assert [row.id for row in people.list_people(connection, 0, 9, name)] == [person_id]
        assert people.list_people(connection, 0, 9, "a\0b") == people.list_photos(connection, None, 2**43, 9) == []
        assert settings.SettingKey("key", None).read(connection) == {"problem": "a\0b"}
        marks = nodes.read_last_sequences(connection, [(node_id, run), (node_id + 1, run)])
        assert marks == {(node_id, run): 2**62, (node_id + 1, run): -1}


def test_the_id_of_somebody_erased_is_not_given_out_again(database):
    with database.write() as connection:
        first = people.add(connection, "Ana")
        people.add_features(connection, people.add_photo(connection, first, "a", b"\0", None), "x", np.ones(4))
        assert [ids.tolist() for ids, *_ in people.read_features(connection, "x", [first])] == [[first]]
        people.remove(connection, first)
        assert people.add(connection, "Ana") > first and not list(people.read_features(connection, "x"))
    assert database.purge_deleted_data()


def test_a_blob_is_stored_in_chunks_and_deleted_when_unused(database):
    blob = random.Random(0).randbytes(1_200_000)
    bundles.put_blobs(database, {"kept": blob, "swept": b""})
    with database.write() as connection:
        bundles.delete_other_blobs(connection, ["kept"])
        assert (
            bundles.get_blob_sizes(connection) == {"kept": len(blob)} and bundles.read_blob(connection, "kept") == blob
        )
        assert bundles.read_chunk(connection, "kept", 600_000, 10) == (len(blob), blob[600_000:600_010])


def test_strangers_samples_and_alerts_are_found(database):
    rng = random.Random(0)
    rows = [random_row(rng, START + number) for number in range(200)]
    with database.write() as connection:
        ana = people.add(connection, "Ana")
        for digest, content in (("a", None), ("b", b"first"), ("c", b"second")):
            people.add_photo(connection, ana, digest, content, np.ones((5, 2)))
        assert samples.sample_one_photo_per_person(connection, 8) == [(b"first", [[1, 1]] * 5)]
        events.append_events(connection, rows)
        alerts.raise_alarm(connection, 1, "node_silent", "", 0, START)
        assert log_ids.get_end(connection) == (200, 1) and alerts.find_last_alert_before(connection, 201) == 1
        fresh = [row.id for row in events.list_events_after(connection, 0, 200, START - 5)]
        assert fresh == [number for number, row in enumerate(rows, 1) if row.captured_at >= START - 5]
        unnamed = [row.id for row in strangers.find_unnamed(connection, range(1, 201))]
        assert unnamed[::-1] == [number for number, row in enumerate(rows, 1) if row.truth_id is row.person_id is None]
        strangers.attribute_events(connection, unnamed[:2], unnamed[2:4], ana, [])
        erasure.clear_event_codes(connection, unnamed[4:6])
        assert [row.id for row in strangers.find_unnamed(connection, unnamed)] == unnamed[6:]
