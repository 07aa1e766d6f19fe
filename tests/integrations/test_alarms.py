import pytest

from facewire_common.protocol import messages as m
from facewire_lab.testing.simulated_node import build_idle_status
from facewire_sink.alerts.node_monitor import NodeAlertMonitor
from facewire_sink.events.feed import Cursor
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.store import alerts


class MonitorDriver:
    def __init__(self, parts):
        self.parts, self.now_ms, self._cursor = parts, 1_800_000_000_000, Cursor(0, 0)
        self.node_id = parts.add_node(budget="1MB/month").id
        self.jump_ms = 0
        self.restart()

    def restart(self):
        """Simulate a crash: only stored state survives."""
        self.node_registry = NodeRegistry(self.parts.database)
        self.node_monitor = NodeAlertMonitor(
            self.parts.database, self.node_registry, lambda: self.now_ms, lambda: (self.now_ms - self.jump_ms) / 1000
        )

    def report_status(self, **health):
        node = self.node_registry.by_id[self.node_id]
        node.report.update(build_idle_status(m.Origin(1, b""))._replace(**health))
        node.report.last_seen_ms, node.is_dirty = self.now_ms, True
        return self.advance(0)

    def advance(self, seconds):
        self.now_ms += seconds * 1000
        self.node_monitor()
        with self.parts.database.read() as connection:
            rows = alerts.list_alerts(connection, self._cursor.alert_id, 10)
        self._cursor = self.parts.feed.get_end()
        return [row.kind for row in rows]


@pytest.fixture
def driver(parts):
    return MonitorDriver(parts)


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [
        ("camera_failed", {"camera": m.CameraState.MISSING}, {}),
        ("camera_failed", {"camera": m.CameraState.FROZEN}, {}),
        ("budget_low", {"budget_used": 800_000}, {"budget_used": 799_999}),
    ],
)
def test_one_alert_for_each_incident(driver, kind, bad, good):
    assert driver.report_status(**good) == []
    assert driver.report_status(**bad) == [kind]
    assert driver.report_status(**bad) == []
    driver.restart()
    assert driver.advance(1) + driver.report_status(**bad) + driver.report_status(**good) == []
    assert driver.report_status(**bad) == [kind]


def test_a_camera_that_keeps_reopening_is_one_incident(driver):
    states = [m.CameraState.OPENING, m.CameraState.MISSING] * 3
    assert [kind for state in states for kind in driver.report_status(camera=state)] == ["camera_failed"]


def test_each_camera_has_its_own_alarm_until_it_is_removed(driver):
    def report_states(*states):
        cameras = tuple(m.CameraStatus(index, state, m.ImageQuality.OK, 0) for index, state in enumerate(states))
        return driver.report_status(cameras=cameras)

    ok, missing = m.CameraState.OK, m.CameraState.MISSING
    assert report_states(ok, missing) + report_states(missing, missing) == ["camera_failed"] * 2
    driver.restart()
    assert report_states(ok, missing) + report_states(ok) == []
    assert not driver.node_monitor.has_active_alarm(driver.node_registry.find("gate"))


def test_silence_is_reported_once(driver):
    assert driver.advance(9999) + driver.report_status() + driver.advance(300) == []
    assert driver.advance(60) == ["node_silent"]
    driver.restart()
    assert driver.advance(1) + driver.advance(9999) + driver.report_status() == []
    assert driver.advance(400) == ["node_silent"]


def test_nodes_get_time_to_reconnect_after_sink_downtime(driver):
    driver.report_status()
    driver.node_registry.save()
    driver.now_ms += 86_400_000
    driver.restart()
    assert driver.advance(90) == []
    assert driver.advance(60) == ["node_silent"]


def test_a_stopped_node_does_not_become_silent(driver):
    assert driver.report_status(phase=m.NodePhase.STOPPED) + driver.advance(99_999) == []


def test_drops_are_summed_and_reported_at_most_hourly(driver, parts):
    assert driver.report_status(dropped=2) == ["outbox_drops"]
    driver.restart()
    assert driver.report_status(dropped=2) + driver.report_status(dropped=5) == []
    driver.now_ms += 3_600_000
    assert driver.report_status(dropped=9) == ["outbox_drops"]
    assert parts.feed.read(Cursor(0, 1))[0][0].message.detail.endswith(": 7")


@pytest.mark.parametrize("jump_ms", [365 * 86_400_000, -365 * 86_400_000])
def test_a_clock_jump_neither_causes_nor_hides_silence(driver, jump_ms):
    driver.report_status()
    driver.jump_ms, driver.now_ms = jump_ms, driver.now_ms + jump_ms
    assert driver.advance(1) + driver.advance(300) == []
    assert driver.advance(60) == ["node_silent"]


def test_a_name_that_is_added_again_inherits_no_alarm(driver):
    assert len(driver.report_status(dropped=9, camera=m.CameraState.FROZEN)) == 2
    driver.node_registry.revoke(driver.node_registry.find("gate"), "test")
    node = driver.node_registry.add("gate", "new key", NodeSettings(), "test")
    assert driver.advance(9999) == [] and not driver.node_monitor.has_active_alarm(node)
    node.report.apply_hello(m.Hello(2, m.Mode.ATC, False, None))
    assert driver.report_status(dropped=1) == ["outbox_drops"]
