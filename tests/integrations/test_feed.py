from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import insert

from facewire_common.clock import unix_time_ms
from facewire_sink.events.feed import Feed
from facewire_sink.store import alerts
from facewire_sink.store.schema import events

RUNS = st.lists(
    st.tuples(st.sampled_from(["fresh", "old", "estimated", "alert"]), st.sampled_from([1, 2, 99, 130])), max_size=5
)


def append_messages(parts, kind, count):
    node = parts.node_registry.find("gate") or parts.add_node()
    row = {column.name: 0 for column in events.c if not column.nullable and column.name != "id"}
    row |= {"node_id": node.id, "received_at": unix_time_ms(), "time_estimated": kind == "estimated"}
    row["captured_at"] = unix_time_ms() - 3_600_000 * (kind == "old")
    with parts.database.write() as connection:
        if kind == "alert":
            alerts.raise_alarm(connection, node.id, "node_silent", "", 0, unix_time_ms())
        else:
            connection.execute(insert(events), [row] * count)
    return [kind] * (1 if kind == "alert" else count)


def get_kind(message):
    if hasattr(message, "kind"):
        return "alert"
    return "estimated" if message.time_estimated else "old" if message.late else "fresh"


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(runs=RUNS)
def test_everything_is_read_once_and_in_order(parts, runs):
    feed = Feed(parts.database, parts.directory, parts.node_registry, 600)
    start = cursor = feed.get_end()
    logged, everything, fresh = [kind for run in runs for kind in append_messages(parts, *run)], [], []
    while entries := feed.read(cursor)[0]:
        everything, cursor = everything + entries, entries[-1].cursor
    cursor = start
    while cursor != feed.get_end():
        entries, cursor = feed.read(cursor, skip_late=True)
        fresh += entries
    assert [get_kind(entry.message) for entry in everything] == logged
    assert [entry.message for entry in fresh] == [
        entry.message for entry in everything if get_kind(entry.message) in ("fresh", "alert")
    ]


def test_a_backlog_does_not_delay_recent_sightings(parts):
    start = parts.feed.get_end()
    append_messages(parts, "old", 5000)
    append_messages(parts, "fresh", 1)
    assert [entry.message.id for entry in parts.feed.read(start, skip_late=True)[0]] == [5001]
