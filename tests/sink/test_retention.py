"""Retention under a wall clock that jumps, with fake clocks and real databases."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from facewire_common.clock import DAY_MS
from facewire_sink.alerts.clock_monitor import ClockMonitor
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.site import SiteSettings
from facewire_sink.store import alerts, clock, events, nodes, rollups
from facewire_sink.store.database import Database
from facewire_sink.tasks import RetentionTask

START_MS, YEAR_MS = 1_800_000_000_000, 365 * DAY_MS
RETENTION_S, TICK_S = 600, 20


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def database(request, tmp_path):
    location = tmp_path / "site.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_url()
    with closing(Database(location)) as database:
        database.coordinator = SimpleNamespace(is_leader=True)
        yield database


class FakeSink:
    def __init__(self, database, retention_s=RETENTION_S):
        self.database, self.wall_ms, self.monotonic_s, self.is_leader = database, START_MS, 0.0, True
        self.site = SimpleNamespace(settings=SiteSettings(keep_events_days=retention_s / 86_400))
        self.restart()

    def restart(self):
        monitor = ClockMonitor(self.database, lambda: self.wall_ms, lambda: self.monotonic_s)
        self._task = RetentionTask(self.database, self.site, NodeRegistry(self.database), threading.Event(), monitor)

    def run_for(self, duration_s):
        for _ in range(duration_s // TICK_S):
            self.wall_ms, self.monotonic_s = self.wall_ms + 1000 * TICK_S, self.monotonic_s + TICK_S
            self.database.coordinator.is_leader = self.is_leader
            self._task()

    def log_event(self):
        with self.database.write() as connection:
            events.append_events(
                connection, [events.EventRow(1, 1, 0, 0, 0, 0, 9, 9, self.wall_ms, self.wall_ms, 25, 90)]
            )
        self.run_for(TICK_S)

    def list_event_ids(self):
        with self.database.read() as connection:
            return [event.id for event in events.list_events(connection, rollups.Scope(), after_id=None, limit=99)]

    def list_alerts(self):
        with self.database.read() as connection:
            return [(alert.node_id, alert.kind, alert.detail) for alert in alerts.list_alerts(connection, 0, 99)]

    def get_cutoff_ms(self, age_ms):
        with self.database.read() as connection:
            return clock.get_cutoff_ms(connection, age_ms)


@pytest.mark.parametrize("how", ["running", "restart", "monotonic too"])
@pytest.mark.parametrize(("jump_ms", "direction"), [(2 * YEAR_MS, "730 days ahead"), (-2 * YEAR_MS, "730 days back")])
def test_a_jump_deletes_nothing_and_events_still_expire_on_time(database, how, jump_ms, direction):
    sink = FakeSink(database)
    with database.write() as connection:
        node_id = nodes.insert_node(connection, "gate", "key")
        nodes.upsert_last_sequences(connection, {(node_id, 7): 5}, START_MS)
    sink.log_event()
    for sign in (1, -1):
        sink.wall_ms += sign * jump_ms
        if how == "restart":
            sink.restart()
        elif how == "monotonic too":
            sink.monotonic_s += sign * jump_ms / 1000 if sign * jump_ms > 0 else 0
        sink.run_for(100)
        sink.log_event()
        assert sink.get_cutoff_ms(DAY_MS) == 0

    first_alert, _ = sink.list_alerts()
    assert first_alert[:2] == (None, "clock_jumped") and direction in first_alert[2]
    with database.read() as connection:
        assert nodes.read_last_sequences(connection, [(node_id, 7)]) == {(node_id, 7): 5}
    sink.run_for(RETENTION_S - 260)
    assert sink.list_event_ids() == [1, 2, 3]
    sink.run_for(120)
    assert sink.list_event_ids() == [2, 3]
    sink.run_for(300)
    assert sink.list_event_ids() == sink.list_alerts() == []
    with database.read() as connection:
        assert rollups.sum_totals(connection, rollups.Scope()) == {}


def test_short_downtime_counts_towards_retention_without_an_alert(database):
    sink = FakeSink(database, retention_s=90 * 86_400)
    sink.log_event()
    for _ in range(29):
        sink.wall_ms += 3 * DAY_MS
        sink.restart()
        sink.run_for(TICK_S)
    assert sink.list_event_ids() == [1]
    assert sink.get_cutoff_ms(DAY_MS) == sink.wall_ms - DAY_MS
    sink.wall_ms += 4 * DAY_MS
    sink.restart()
    sink.run_for(TICK_S)
    assert sink.list_event_ids() == sink.list_alerts() == []


def test_correcting_a_clock_that_was_set_back_is_not_counted_as_downtime(database):
    sink = FakeSink(database, retention_s=90 * 86_400)
    sink.log_event()
    for jump_ms in (-5 * DAY_MS, 5 * DAY_MS) * 20:
        sink.wall_ms += jump_ms
        sink.restart()
        sink.run_for(TICK_S)
    assert sink.list_event_ids() == [1]


def test_an_event_that_is_logged_just_before_a_jump_expires(database):
    sink = FakeSink(database)
    sink.log_event()
    sink.wall_ms += YEAR_MS
    sink.restart()
    sink.log_event()
    sink.run_for(RETENTION_S + TICK_S)
    assert sink.list_event_ids() == []


def test_events_expire_after_months_of_downtime(database):
    sink = FakeSink(database)
    sink.log_event()
    sink.wall_ms += 200 * DAY_MS
    sink.restart()
    sink.run_for(RETENTION_S - TICK_S)
    assert sink.list_event_ids() == [1] and "or the sink was off" in sink.list_alerts()[0][2]
    sink.run_for(4 * TICK_S)
    assert sink.list_event_ids() == [] and sink.get_cutoff_ms(60_000) > START_MS


@pytest.mark.parametrize("skew_ms", [YEAR_MS, -YEAR_MS, 200_000])
def test_a_second_sink_with_a_wrong_clock_raises_one_alert_and_deletes_nothing_as_leader(database, skew_ms):
    leader, other = FakeSink(database), FakeSink(database)
    leader.log_event()
    other.wall_ms, other.is_leader = leader.wall_ms + skew_ms, False
    for _ in range(10):
        leader.run_for(TICK_S)
        other.run_for(TICK_S)
    assert [alert[1] for alert in leader.list_alerts()] == ["clock_jumped"]
    other.is_leader = True
    other.run_for(RETENTION_S - 220)
    assert other.list_event_ids() == [1]
    other.run_for(100)
    assert other.list_event_ids() == []
