import re
import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.errors import StorageError
from facewire_common.protocol.messages import Budget, Mode, Origin, Plan
from facewire_sensor.storage.integrity import verify_outbox
from facewire_sensor.storage.outbox import Outbox
from facewire_sensor.storage.record import CaptureTimestamp, Record
from facewire_sensor.storage.state import BudgetState, ClockState, PersistentState, PlanState


def make_record(frame, run=1):
    return Record(
        Origin(run, b"bundle"), Mode.ATC, CaptureTimestamp(1, 2, 3, True), frame, (0, 0, 9, 9), b"face" * 6, None, None
    )


def drain(outbox):
    batches = []
    while records := outbox.reserve_batch(10**6)[1]:
        batches.append([each.frame for each in records])
        outbox.release(len(records))
    return batches


@given(st.lists(st.sampled_from(["append", "append", "deliver", "fail", "restart"]), max_size=40))
def test_every_sighting_is_delivered_in_order_or_counted_as_dropped(tmp_path_factory, steps):
    path, record_count, delivered = tmp_path_factory.mktemp("outbox") / "db", 0, []
    outbox = Outbox(path, 400)
    for step in steps:
        if step == "append":
            outbox.append([make_record(record_count), make_record(record_count + 1)])
            record_count += 2
        elif step == "restart":
            outbox.close()
            outbox = Outbox(path, 400)
        else:
            records = outbox.reserve_batch(60)[1]
            outbox.append([make_record(record_count)])
            record_count += 1
            delivered += [each.frame for each in records] if step == "deliver" else []
            outbox.release(len(records) if step == "deliver" else 0)
        assert outbox.backlog_bytes <= 400
    delivered += [frame for batch in drain(outbox) for frame in batch]
    assert delivered == sorted(set(delivered)) and len(delivered) + outbox.state.dropped_count == record_count
    outbox.close()


def test_an_acknowledgement_is_not_committed_so_a_power_cut_resends(tmp_path):
    (tmp_path / "live").mkdir()
    with closing(Outbox(tmp_path / "live" / "db", 10**6)) as outbox:
        outbox.state.plan.desired = plan = Plan(None, 30, (b"\xff" * 32,), None, None, None, Budget(10**6, "day", 1), 0)
        outbox.append([make_record(0), make_record(1, run=2)])
        before = {path.name: path.read_bytes() for path in (tmp_path / "live").iterdir()}
        assert drain(outbox) == [[0], [1]]
        assert before == {path.name: path.read_bytes() for path in (tmp_path / "live").iterdir()}
        shutil.copytree(tmp_path / "live", tmp_path / "cut")
    with closing(Outbox(tmp_path / "cut" / "db", 10**6)) as outbox:
        assert outbox.state.plan.desired == plan and drain(outbox) == [[0], [1]]


def test_a_damaged_row_is_dropped_and_counted(tmp_path):
    with closing(Outbox(tmp_path / "db", 10**6)) as outbox:
        outbox.append([make_record(frame) for frame in range(3)])
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        connection.execute("UPDATE sightings SET body = zeroblob(length(body)) WHERE sequence = 2")
    with closing(Outbox(tmp_path / "db", 10**6)) as outbox:
        assert drain(outbox) == [[0], [2]] and outbox.state.dropped_count == 1


def test_an_outbox_from_a_newer_release_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.execute("PRAGMA user_version=99")
    with pytest.raises(StorageError, match="newer release"):
        Outbox(tmp_path / "db", 10**6)


def test_an_outbox_of_format_1_is_migrated_whole(tmp_path):
    # Both bodies were written by release 0.1.
    row = "989201c40662756e646c650294010203c3079400000909c40466616365a3416e619301cb3fe0000000000000c39348f62a"
    plan_json = f'[2,30,["{"ff" * 32}"],null,null,null,[1000000,"day",1]'
    state_json = (
        f'[{{"outbox_id":11,"dropped":2,"wanted":{plan_json},4],"applied":{plan_json},3],"replay":["abc",7],'
        '"offsets_ms":{"1":5},"wall_error_ms":6,"contact_ms":7,"counting_since_ms":8,"used_bytes":9,"faces":1,'
        '"grace_bytes":10}]'
    )
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        connection.executescript(
            "CREATE TABLE sightings (sequence INTEGER PRIMARY KEY, body BLOB NOT NULL);"
            "CREATE TABLE notes (id INTEGER PRIMARY KEY, body BLOB NOT NULL); PRAGMA user_version=1"
        )
        connection.execute("INSERT INTO sightings VALUES (41, ?)", (bytes.fromhex(row),))
        connection.execute("INSERT INTO notes VALUES (1, ?)", (state_json.encode(),))
    plan = Plan(Mode.LOCAL, 30, (b"\xff" * 32,), None, None, None, Budget(10**6, "day", 1), 4)
    expected_state = PersistentState(
        outbox_id=11,
        dropped_count=2,
        replay_positions={0: ("abc", 7)},
        plan=PlanState(plan, plan._replace(erasures=3)),
        clock=ClockState({1: 5}, 6, 7),
        budget=BudgetState(8, 9, 1, 10),
    )
    expected_record = make_record(7)._replace(mode=Mode.LOCAL, payload=b"face", label="Ana", local_match=(1, 0.5, True))
    for _ in ("migrate", "reopen"):
        with closing(Outbox(tmp_path / "db", 10**6)) as outbox:
            assert (outbox.state, outbox.reserve_batch(100)) == (expected_state, (41, [expected_record]))


def test_held_sightings_survive_a_restart_without_blocking_the_queue(tmp_path):
    with closing(Outbox(tmp_path / "db", 10**6)) as outbox:
        outbox.append([make_record(0), make_record(1), make_record(2, run=2)])
        assert outbox.hold(len(outbox.reserve_batch(10**6)[1]), now_ms=5)
        assert drain(outbox) == [[2]] and not outbox.is_drained
    with closing(Outbox(tmp_path / "db", 10**6)) as outbox:
        outbox.review_held(lambda record: record if record.frame else None)
        assert drain(outbox) == [[1]] and (outbox.held_count, outbox.state.dropped_count) == (1, 0)


@pytest.mark.parametrize("is_in_use", [False, True])
@pytest.mark.parametrize("damage", ["none", "header", "page", "row", "state"])
def test_verification_finds_damage_without_changing_the_file(tmp_path, damage, is_in_use):
    path = tmp_path / "db"
    with ExitStack() as stack:
        outbox = stack.enter_context(closing(Outbox(path, 10**6)))
        outbox.append([make_record(frame) for frame in range(500)])
        outbox.save(truncate_wal=True)
        if not is_in_use:
            stack.close()
        content = bytearray(path.read_bytes())
        offsets = {"header": 0, "page": len(content) - 4096, "row": content.rindex(b"face")}
        if (offset := {**offsets, "state": content.index(b"outbox_id") - 2}.get(damage)) is not None:
            content[offset : offset + 4] = b"\xff" * 4
        path.write_bytes(content)
        if damage == "none":
            assert verify_outbox(path) == (500, 0)
        else:
            with pytest.raises(StorageError, match=f"{re.escape(str(path))} is damaged"):
                verify_outbox(path)
        assert path.read_bytes() == content
