"""Subscribers wait for a stranger's number, unless numbering is far behind."""

from contextlib import closing

import pytest

from facewire_sink.events import feed
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.store import events, log_ids, stranger_numbers
from facewire_sink.store.database import Database

NOW_MS = 1_800_000_000_000
STRANGER_ROW = events.EventRow(1, 1, 0, 0, 0, 0, 80, 80, NOW_MS, NOW_MS, 25, 92, code=b"face")


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize(("preceding_count", "should_wait"), [(0, True), (3, True), (4, False)])
def test_the_numbering_lag_counts_events_and_not_ids(tmp_path, monkeypatch, is_restored, preceding_count, should_wait):
    monkeypatch.setattr(feed, "unix_time_ms", lambda: NOW_MS)
    monkeypatch.setattr(feed, "MAX_CURSOR_LAG", 2)
    with closing(Database(tmp_path / "db")) as database:
        nodes = NodeRegistry(database)
        nodes.add("gate", "key", NodeSettings(), "test")
        with database.write() as connection:
            events.append_events(connection, [STRANGER_ROW])
            stranger_numbers.NUMBERED_EVENT_ID.write(connection, 1)
            if is_restored:
                log_ids.skip_lost_ids(connection)
            events.append_events(connection, [*[STRANGER_ROW._replace(code=None)] * preceding_count, STRANGER_ROW])
        log = feed.Feed(database, PersonDirectory({}, {}), nodes, 60)
        event_id = log.get_end().event_id

        entries, cursor = log.read(feed.Cursor(1, 0))
        assert len(entries) == preceding_count + (not should_wait)
        if should_wait:
            with database.write() as connection:
                stranger_numbers.set_numbers(connection, {event_id: event_id})
            assert [entry.message.stranger for entry in log.read(cursor)[0]] == [event_id]
