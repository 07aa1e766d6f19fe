"""Evaluates each node's health, and raises one alert for each incident."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_sink.events.models import NodeAlertKind
from facewire_sink.nodes.registry import Node, NodeRegistry
from facewire_sink.store import alerts, changes
from facewire_sink.store.database import Connection, Database

STATEFUL_ALERT_KINDS: tuple[NodeAlertKind, ...] = ("node_silent", "camera_failed", "budget_low", "duplicate_key")
"""These last until their condition clears. `outbox_drops` reports a past event."""
_LOW_BUDGET_FRACTION = 0.8
# After the sink's own downtime, nodes have this long to reconnect.
_RECONNECT_GRACE_MS = 120_000
_CLOCK_JUMP_MS = 10_000
# A full outbox drops a sighting for each new one, so the alerts are rate-limited.
_DROPS_INTERVAL_MS = 3_600_000

log = logging.getLogger(__name__)


class _Alarm(NamedTuple):
    at_ms: int
    dropped_total: int


class _Condition(NamedTuple):
    kind: NodeAlertKind
    detail: str | None
    """None if the condition does not hold."""
    dropped_total: int = 0
    camera: str | None = None


class NodeAlertMonitor:
    def __init__(
        self,
        database: Database,
        node_registry: NodeRegistry,
        get_unix_time_ms: Callable[[], int] = unix_time_ms,
        get_monotonic_s: Callable[[], float] = monotonic_s,
    ) -> None:
        self._database, self._node_registry = database, node_registry
        self._get_unix_time_ms, self._get_monotonic_s = get_unix_time_ms, get_monotonic_s
        self._started_ms, self._clock_jumped_ms = get_unix_time_ms(), 0
        self._clock_offset_ms = self._started_ms - get_monotonic_s() * 1000
        with database.read() as connection:
            self._reload(connection)
        database.change_feed.subscribe(changes.ALARMS, self._reload, include_local_changes=False)
        self._term = database.coordinator.get_leader_term()

    def _reload(self, connection: Connection, _: object = None) -> None:
        alarms: dict[tuple[int, str], dict[str | None, _Alarm]] = {}
        for alarm in alerts.list_alarms(connection):
            alarms.setdefault((alarm.node_id, alarm.kind), {})[alarm.camera] = _Alarm(alarm.at_ms, alarm.total)
        self._alarms = alarms

    def _get_alarms(self, node_id: int, kind: str) -> dict[str | None, _Alarm]:
        """By camera name, or None for the whole node."""
        return self._alarms.get((node_id, kind), {})

    def is_raised(self, node: Node, kind: NodeAlertKind) -> bool:
        return bool(self._get_alarms(node.id, kind))

    def has_active_alarm(self, node: Node) -> bool:
        return any(self.is_raised(node, kind) for kind in STATEFUL_ALERT_KINDS)

    def _evaluate_conditions(self, node: Node, now_ms: int) -> Iterator[_Condition]:
        """An omitted kind keeps its state."""
        report, budget = node.report, node.settings.parsed_budget
        cameras = report.health.cameras if report.health else []
        for name in self._get_alarms(node.id, "camera_failed").keys() - {camera.name for camera in cameras}:
            yield _Condition("camera_failed", None, camera=name)
        if report.health is None or report.last_seen_ms is None:
            yield from (_Condition(kind, None) for kind in STATEFUL_ALERT_KINDS)
            return
        if node.get_state(now_ms) != "silent":
            yield _Condition("node_silent", None)
        elif now_ms - self._clock_jumped_ms > (node.silence_timeout_ms or 0) and (
            report.last_seen_ms >= self._started_ms or now_ms - self._started_ms > _RECONNECT_GRACE_MS
        ):
            silent_ms = now_ms - max(min(report.last_seen_ms, now_ms), self._clock_jumped_ms)
            yield _Condition("node_silent", f"nothing heard for {silent_ms // 60_000:,} min")
        for camera in cameras:
            if camera.state != "opening":
                subject = f"the camera {camera.name}" if report.camera_names else "the camera"
                fault = None if camera.state == "ok" else f"{subject} is {camera.state}"
                yield _Condition("camera_failed", fault, camera=camera.name)
        fraction = report.health.budget_used_bytes / budget.limit_bytes if budget else 0
        detail = f"{fraction:.0%} of {node.settings.budget} is used"
        yield _Condition("budget_low", detail if fraction >= _LOW_BUDGET_FRACTION else None)
        detail = "several sensors use this node's key; revoke it, wipe each copy, and give each sensor its own key"
        yield _Condition("duplicate_key", detail if report.has_duplicate_key else None)

    def _find_transitions(self, node: Node, now_ms: int) -> Iterator[_Condition]:
        for condition in self._evaluate_conditions(node, now_ms):
            if (condition.detail is not None) != (condition.camera in self._get_alarms(node.id, condition.kind)):
                yield condition
        last, dropped = self._get_alarms(node.id, "outbox_drops").get(None, _Alarm(0, 0)), node.report.dropped
        if dropped < last.dropped_total:  # The name has been added again, with a new count.
            yield _Condition("outbox_drops", None)
        elif dropped > last.dropped_total and abs(now_ms - last.at_ms) >= _DROPS_INTERVAL_MS:
            detail = f"sightings dropped from the outbox: {dropped - last.dropped_total:,}"
            yield _Condition("outbox_drops", detail, dropped)

    def __call__(self) -> None:
        now_ms = self._get_unix_time_ms()
        previous_offset_ms, self._clock_offset_ms = self._clock_offset_ms, now_ms - self._get_monotonic_s() * 1000
        if abs(self._clock_offset_ms - previous_offset_ms) > _CLOCK_JUMP_MS:
            self._started_ms = self._clock_jumped_ms = now_ms
        if (term := self._database.coordinator.get_leader_term()) is None:
            return
        if term != self._term:
            self._term, self._started_ms = term, now_ms
        if node_ids := [
            node.id for node in self._node_registry.list_active() if any(self._find_transitions(node, now_ms))
        ]:
            # After a crash, telemetry older than its alarm would clear it, and the next heartbeat raise it again.
            self._node_registry.save()
            # The transaction applies other sinks' telemetry and alarms, so the conditions are evaluated again.
            with self._database.write() as connection:
                for node in map(self._node_registry.get, node_ids):
                    for condition in self._find_transitions(node, now_ms):
                        self._record_transition(connection, node.id, condition, now_ms)

    def _record_transition(self, connection: Connection, node_id: int, condition: _Condition, now_ms: int) -> None:
        kind, detail, dropped_total, camera = condition

        def update_memory() -> None:
            if detail is None:
                self._get_alarms(node_id, kind).pop(camera, None)
            else:
                self._alarms.setdefault((node_id, kind), {})[camera] = _Alarm(now_ms, dropped_total)
                log.warning("node %d: %s", node_id, detail, extra={"node_id": node_id, "alert": kind})

        if detail is None:
            alerts.clear_alarm(connection, node_id, kind, camera)
        else:
            alerts.raise_alarm(connection, node_id, kind, detail, dropped_total, now_ms, camera)
        self._database.on_commit(update_memory)
