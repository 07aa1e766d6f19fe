"""Prometheus metrics, computed at each scrape. They name nodes, and never people."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from facewire_common.clock import unix_time_ms
from facewire_common.protocol.messages import Mode, RefusalReason
from facewire_sink.alerts.node_monitor import STATEFUL_ALERT_KINDS, NodeAlertMonitor
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.integrations.mqtt.bridge import MqttBridge
from facewire_sink.integrations.webhooks.registry import WebhookRegistry
from facewire_sink.integrations.webhooks.worker import WebhookWorker
from facewire_sink.nodes.registry import Node, NodeRegistry, State
from facewire_sink.nodes.telemetry import CameraHealth, Health
from facewire_sink.store import log_ids, rollups
from facewire_sink.store.database import Database

_Sample = tuple[Sequence[str], float | None]

_NODE_METRICS: dict[str, tuple[str, Callable[[Node], float | None]]] = {
    "received_bytes_total": ("TCP payload from the node.", lambda node: node.report.bytes_up),
    "sent_bytes_total": ("TCP payload to the node.", lambda node: node.report.bytes_down),
    "dropped_total": ("Sightings that the node threw away.", lambda node: node.report.dropped),
    "last_seen_timestamp_seconds": ("When it was last heard.", lambda n: (ms := n.report.last_seen_ms) and ms / 1000),
    "budget_bytes": ("Its budget for a period.", lambda n: b.limit_bytes if (b := n.settings.parsed_budget) else None),
}
_HEALTH_METRICS: dict[str, tuple[str, Callable[[Health], float | None]]] = {
    "budget_used_bytes": ("Used this period.", lambda health: health.budget_used_bytes),
    "backlog": ("Sightings waiting in its outbox.", lambda health: health.backlog),
    "frames_per_second": ("Frames that it examines.", lambda health: health.fps),
    "temperature_celsius": ("Of its processor.", lambda health: health.temperature_c),
}
_CAMERA_METRICS: dict[str, tuple[str, Callable[[CameraHealth], float]]] = {
    "up": ("1 if it gave frames at the last report.", lambda camera: camera.state == "ok"),
    "picture_ok": ("0 if it is dark or blurred, or shows no usable face.", lambda camera: camera.picture == "ok"),
    "frames_per_second": ("Frames that it gives.", lambda camera: camera.fps),
}
_WEBHOOK_METRICS: dict[str, tuple[str, Callable[[WebhookWorker], int]]] = {
    "delivered_total": ("Messages accepted.", lambda worker: worker.delivered),
    "dropped_total": ("Messages dropped.", lambda worker: worker.dropped),
    "behind": ("Events and alerts after its cursor.", WebhookWorker.count_pending),
}
# These fall as events expire or are corrected, so they are gauges.
_LOG_METRICS = {
    "faces": "Faces in the event log.",
    "named": "Those that were named.",
    "payload_bytes": "Their payload.",
    "wire_bytes": "Their share of the TCP payload.",
    "with_truth": "Those whose truth is known.",
    "person_right": "Of those, the ones named rightly or rightly left unknown.",
    "strangers_named": "Strangers who were given a name.",
}


def _build_family(name: str, description: str, labels: Sequence[str], samples: Iterable[_Sample]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"facewire_{name}", description, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family


@dataclass(eq=False)
class MetricsCollector(Collector):
    database: Database
    directory: PersonDirectory
    node_registry: NodeRegistry
    node_monitor: NodeAlertMonitor
    webhooks: WebhookRegistry
    mqtt: MqttBridge

    def render_text(self) -> bytes:
        """Every metric, in Prometheus's text format."""
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_site()
        yield from self._collect_nodes()
        yield from self._collect_subscribers()

    def _collect_site(self) -> Iterator[Metric]:
        with self.database.read() as connection:
            event_count, alert_count = log_ids.count_since(connection, log_ids.Cursor(0, 0))
            camera_totals = rollups.sum_camera_totals(connection, rollups.Scope())
        totals = rollups.merge_cameras(camera_totals)
        yield _build_family("events_total", "Events logged.", [], [([], event_count)])
        yield _build_family("alerts_total", "Alerts raised.", [], [([], alert_count)])
        yield _build_family(
            "leader", "1 on the sink that is the leader.", [], [([], self.database.coordinator.is_leader)]
        )
        yield _build_family("people", "People enrolled.", [], [([], len(self.directory.names))])
        refused = [([reason.label], self.node_registry.refusals[reason.label]) for reason in RefusalReason]
        yield _build_family("refused_total", "Connections, messages and payloads refused.", ["reason"], refused)
        nodes = self.node_registry.by_id
        groups = [([nodes[node_id].name, Mode(mode).label], sums) for (node_id, mode), sums in totals.items()]
        for name, description in _LOG_METRICS.items():
            yield _build_family(
                f"log_{name}", description, ["node", "mode"], ((labels, sums[name]) for labels, sums in groups)
            )
        for name in ("faces", "named"):
            samples = (
                ([nodes[node_id].name, camera, Mode(mode).label], sums[name])
                for (node_id, mode, camera), sums in camera_totals.items()
            )
            yield _build_family(f"camera_{name}", _LOG_METRICS[name], ["node", "camera", "mode"], samples)

    def _collect_nodes(self) -> Iterator[Metric]:
        nodes, now_ms = self.node_registry.list_active(), unix_time_ms()
        states = Counter[str](node.get_state(now_ms) for node in list(self.node_registry.by_id.values()))
        yield _build_family(
            "nodes", "Nodes in each state.", ["state"], (([state], states[state]) for state in get_args(State))
        )
        for name, (description, get_node_value) in _NODE_METRICS.items():
            yield _build_family(
                f"node_{name}", description, ["node"], (([node.name], get_node_value(node)) for node in nodes)
            )
        reports = [([node.name], health) for node in nodes if (health := node.report.health)]
        for name, (description, get_value) in _HEALTH_METRICS.items():
            yield _build_family(
                f"node_{name}", description, ["node"], ((labels, get_value(health)) for labels, health in reports)
            )
        cameras = [([*labels, camera.name], camera) for labels, health in reports for camera in health.cameras]
        for name, (description, get_camera_value) in _CAMERA_METRICS.items():
            samples = ((labels, get_camera_value(camera)) for labels, camera in cameras)
            yield _build_family(f"camera_{name}", description, ["node", "camera"], samples)
        is_raised = self.node_monitor.is_raised
        alarms = (([node.name, kind], is_raised(node, kind)) for node in nodes for kind in STATEFUL_ALERT_KINDS)
        yield _build_family("node_alarm", "1 while the alarm is active.", ["node", "kind"], alarms)

    def _collect_subscribers(self) -> Iterator[Metric]:
        workers = self.webhooks.list_workers()
        for name, (description, get_value) in _WEBHOOK_METRICS.items():
            samples = (([str(worker.id)], get_value(worker)) for worker in workers)
            yield _build_family(f"webhook_{name}", description, ["webhook"], samples)
        if (publisher := self.mqtt.publisher) is not None:
            yield _build_family(
                "mqtt_connected", "1 while connected to the broker.", [], [([], publisher.connected.is_set())]
            )
            counts = (([outcome], count) for outcome, count in self.mqtt.counts.items())
            yield _build_family("mqtt_sightings_total", "Fresh sightings while connected.", ["outcome"], counts)
