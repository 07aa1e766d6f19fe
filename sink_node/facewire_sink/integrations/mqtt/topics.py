"""Builds MQTT topics and payloads. Topics hold ids, so that no name can break one."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, get_args

from facewire_common.clock import to_datetime
from facewire_sink.events.models import Alert, Event, NodeAlertKind, SightingKind, SinkAlertKind
from facewire_sink.integrations.mqtt.broker import Broker, Message
from facewire_sink.presence.tracker import LastSighting, PresenceState

# Not the candidate: a stranger's message would leave a name in every subscriber's history.
_SIGHTING_FIELDS = {
    "id", "node", "node_id", "person", "person_id", "score", "threshold", "quality", "low_quality", "captured_at",
    "box", "camera",
}  # fmt: skip
_JSON_STATE = "{{ value_json.state }}"


class NodeState(NamedTuple):
    id: int
    name: str
    is_available: bool
    has_alarm: bool
    camera_names: tuple[str, ...]


def _hash_camera_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def _format_time(time_ms: int | None) -> str | None:
    return None if time_ms is None else to_datetime(time_ms).isoformat()


def _dump_state(state: str | None, **attributes: object) -> str:
    return json.dumps({"state": state, **attributes}, ensure_ascii=False)


def _dump_location(sighting: LastSighting | None, nodes: Mapping[int, NodeState]) -> str:
    if sighting is None or (node := nodes.get(sighting.camera[0])) is None:
        return _dump_state(None)
    camera = sighting.camera[1]
    location = node.name if len(node.camera_names) == 1 else f"{node.name} / {camera}"
    return _dump_state(location, node=node.name, camera=camera, captured_at=_format_time(sighting.time_ms))


class Topics:
    def __init__(self, broker: Broker) -> None:
        self._prefix, self._discovery = broker.prefix, broker.discovery_prefix
        self.status = f"{self._prefix}/status"
        self._sink_alert = f"{self._prefix}/alert"
        self._on_site_count = f"{self._prefix}/on_site"
        self.will = Message(self.status, "offline", retain=True)

    def _get_node_topic(self, node_id: int, leaf: str) -> str:
        return f"{self._prefix}/nodes/{node_id}/{leaf}"

    def _get_person_topic(self, person_id: int, leaf: str = "sighting") -> str:
        return f"{self._prefix}/people/{person_id}/{leaf}"

    def _get_camera_topic(self, node_id: int, camera_name: str) -> str:
        return self._get_node_topic(node_id, f"cameras/{_hash_camera_name(camera_name)}/last_person")

    def build_sighting(self, event: Event) -> tuple[list[str], str]:
        """The topics, and the payload for them all."""
        topics = [self._get_node_topic(event.node_id, "sighting")]
        if event.person and event.person_id:
            topics.append(self._get_person_topic(event.person_id))
        fields = event.model_dump(mode="json", include=_SIGHTING_FIELDS)
        return topics, json.dumps({"event_type": event.sighting_kind, **fields}, ensure_ascii=False)

    def build_alert(self, alert: Alert) -> Message:
        fields = {"event_type": alert.kind, **alert.model_dump(mode="json", exclude={"kind"})}
        topic = self._sink_alert if alert.node_id is None else self._get_node_topic(alert.node_id, "alert")
        return Message(topic, json.dumps(fields, ensure_ascii=False))

    def build_retained(self, nodes: Iterable[NodeState], people: Mapping[int, str]) -> dict[str, str]:
        """All that the broker should hold apart from presence states, in the order to publish it."""
        payloads = {self.status: "online"}
        for node in nodes:
            payloads[self._get_node_topic(node.id, "status")] = "online" if node.is_available else "offline"
            payloads[self._get_node_topic(node.id, "problem")] = "ON" if node.has_alarm else "OFF"
            if self._discovery:
                payloads.update(self._build_node_entities(node))
        if self._discovery:
            site = {"identifiers": [self._prefix], "name": self._prefix.capitalize(), "manufacturer": "Facewire"}
            payloads.update(
                [
                    self._build_entity(
                        "event", "alert", "Alert", site, self._sink_alert, event_types=get_args(SinkAlertKind)
                    )
                ]
            )
            payloads.update(
                self._build_entity(
                    "event", f"person_{person_id}", name, site, self._get_person_topic(person_id), event_types=["known"]
                )
                for person_id, name in people.items()
            )
            payloads.update(self._build_presence_entities(people, site))
        return payloads

    def build_presence_states(
        self,
        presence: PresenceState,
        nodes: Iterable[NodeState],
        people: Mapping[int, str],
        is_expired: Callable[[int, int], bool],
    ) -> dict[str, str]:
        """Retained too. `presence` may be older than `people`, which alone supplies the names."""
        if not self._discovery:  # Without discovery, no retained message holds a name.
            return {}
        nodes_by_id = {node.id: node for node in nodes}
        payloads = {self._on_site_count: str(len(presence.entries_ms.keys() & people.keys()))}
        for person_id in people:
            topic, entry_ms = partial(self._get_person_topic, person_id), presence.entries_ms.get(person_id)
            payloads[topic("presence")] = _dump_state("OFF" if entry_ms is None else "ON", since=_format_time(entry_ms))
            payloads[topic("location")] = _dump_location(presence.by_person.get(person_id), nodes_by_id)
        for node in nodes_by_id.values():
            for camera_name in node.camera_names:
                last, payload = presence.by_camera.get((node.id, camera_name)), _dump_state(None)
                if last is not None and (name := people.get(last.person_id)) is not None:
                    captured_at = _format_time(last.time_ms)
                    if is_expired(last.person_id, last.time_ms):
                        state = f"{name}, past their expiry date"
                        payload = _dump_state(state, expired_person_id=last.person_id, captured_at=captured_at)
                    else:
                        payload = _dump_state(name, person_id=last.person_id, captured_at=captured_at)
                payloads[self._get_camera_topic(node.id, camera_name)] = payload
        return payloads

    def _build_presence_entities(self, people: Mapping[int, str], site: object) -> Iterator[tuple[str, str]]:
        yield self._build_entity(
            "sensor", "on_site", "People on site", site, self._on_site_count, state_class="measurement"
        )
        for person_id, name in people.items():
            key, topic = f"person_{person_id}", partial(self._get_person_topic, person_id)
            yield self._build_json_entity(
                "binary_sensor", f"{key}_presence", f"{name} presence", site, topic("presence"), device_class="presence"
            )
            yield self._build_json_entity("sensor", f"{key}_location", f"{name} last place", site, topic("location"))

    def _build_json_entity(
        self, component: str, key: str, name: str, device: object, topic: str, **fields: object
    ) -> tuple[str, str]:
        return self._build_entity(
            component, key, name, device, topic, value_template=_JSON_STATE, json_attributes_topic=topic, **fields
        )

    def _build_node_entities(self, node: NodeState) -> Iterator[tuple[str, str]]:
        key, topic = f"node_{node.id}", partial(self._get_node_topic, node.id)
        device = {"identifiers": [f"{self._prefix}_{key}"], "name": node.name, "manufacturer": "Facewire"}
        yield self._build_entity(
            "event", f"{key}_sighting", "Sighting", device, topic("sighting"), topic("status"),
            event_types=get_args(SightingKind),
        )  # fmt: skip
        # These two do not depend on the node's status, or they could never say that it is silent.
        yield self._build_entity(
            "event", f"{key}_alert", "Alert", device, topic("alert"), event_types=get_args(NodeAlertKind)
        )
        yield self._build_entity(
            "binary_sensor", f"{key}_problem", "Problem", device, topic("problem"), device_class="problem"
        )
        for camera_name in node.camera_names:
            name = "Last person" if len(node.camera_names) == 1 else f"{camera_name} last person"
            camera_key = f"{key}_camera_{_hash_camera_name(camera_name)}"
            yield self._build_json_entity(
                "sensor", camera_key, name, device, self._get_camera_topic(node.id, camera_name)
            )

    def _build_entity(
        self,
        component: str,
        key: str,
        name: str,
        device: object,
        state_topic: str,
        *availability_topics: str,
        **fields: object,
    ) -> tuple[str, str]:
        config = {
            "name": name,
            "unique_id": f"{self._prefix}_{key}",
            "state_topic": state_topic,
            "availability": [{"topic": topic} for topic in (self.status, *availability_topics)],
            "availability_mode": "all",
            "device": device,
            "origin": {"name": "Facewire"},
            **fields,
        }
        return f"{self._discovery}/{component}/{self._prefix}/{key}/config", json.dumps(config, ensure_ascii=False)
