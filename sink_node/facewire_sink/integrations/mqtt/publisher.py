"""Publishes the feed and the retained topics to one broker, and reconnects after a failure."""

import logging
import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_common.errors import DeliveryError, LeadershipLostError, StorageError
from facewire_common.protocol.messages import DEFAULT_CAMERA_NAME
from facewire_common.runtime.backoff import Backoff
from facewire_sink.alerts.node_monitor import NodeAlertMonitor
from facewire_sink.events.consumer import FeedConsumer
from facewire_sink.events.feed import POLL_INTERVAL_S, Cursor, Feed, FeedEntry
from facewire_sink.events.models import Alert
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.integrations.mqtt.broker import Broker, BrokerConnection, Message
from facewire_sink.integrations.mqtt.topics import NodeState, Topics
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.presence.tracker import PresenceState, PresenceTracker
from facewire_sink.store.database import Database
from facewire_sink.store.settings import SettingKey

BROKER = SettingKey[dict[str, Any] | None]("mqtt", None)
RETAINED_TOPICS = SettingKey[list[str]]("mqtt_retained", [])
"""Every topic that the broker may retain, including those of erased people that have not been cleared yet."""
LAST_ALERT_ID = SettingKey[int]("mqtt_alert", 0)
_INITIAL_RETRY_S, _MAX_RETRY_S = 0.5, 10
# A connection that lasted this long resets the backoff.
_STABLE_CONNECTION_S = 60
_SNAPSHOT_INTERVAL_S = 1
_RETAINED_BATCH_SIZE = 200
_NO_PRESENCE = PresenceState({}, {}, {})

ValueT = TypeVar("ValueT")
log = logging.getLogger(__name__)


class MqttDependencies(NamedTuple):
    database: Database
    feed: Feed
    directory: PersonDirectory
    node_registry: NodeRegistry
    node_monitor: NodeAlertMonitor
    presence_tracker: PresenceTracker


class _Snapshot(NamedTuple):
    """The state from which the retained topics are built."""

    directory_version: int
    nodes: list[NodeState]
    presence: PresenceState | None


class Publisher:
    """Valid for one broker and one leader term."""

    def __init__(
        self, broker: Broker, term: int, client_id: str, dependencies: MqttDependencies, counts: Counter[str]
    ) -> None:
        self._broker, self._client_id, self._topics, self._counts = broker, client_id, Topics(broker), counts
        self._database, self._feed, self._directory, self._node_registry, self._node_monitor, _ = dependencies
        self._presence_tracker = dependencies.presence_tracker
        self._presence: PresenceState | None = None
        self._entity_payloads: dict[str, str] = {}
        coordinator = self._database.coordinator
        self._consumer = FeedConsumer(self._feed, self._directory, coordinator, term, Cursor(0, 0), skip_late=True)
        self._retained_topics = set[str]()
        self._sent_payloads: dict[str, str] = {}
        self._snapshot: _Snapshot | None = None
        self._available_node_ids = set[int]()
        self.connected = threading.Event()
        self.problem: str | None = None
        self._stop, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self, timeout_s: float) -> None:
        self._stop.set()
        self._thread.join(timeout_s)
        with self._database.state_lock:
            self._is_closed = True

    def refresh_presence(self) -> None:
        """Call it from another thread: on a long log it can take seconds, which must not delay sightings."""
        if self._broker.discovery_prefix:
            self._presence = self._presence_tracker.compute_state()

    def _save_setting(self, key: SettingKey[ValueT], value: ValueT) -> None:
        with self._database.state_lock:
            if self._is_closed:
                raise DeliveryError("the sink no longer uses this broker")
            with self._database.write() as connection:
                key.write(connection, value)

    def _connect(self) -> BrokerConnection:
        # The lock excludes a change of broker on any sink, which may be clearing this one's topics.
        with self._database.job_lock(BROKER.name):
            with self._database.read() as connection:
                if self._stop.is_set() or BROKER.read(connection) != self._broker.model_dump():
                    raise DeliveryError("the sink no longer uses this broker")
                self._retained_topics = set(RETAINED_TOPICS.read(connection))
                alert_id = max(self._consumer.cursor.alert_id, LAST_ALERT_ID.read(connection))
            self._consumer.cursor = self._consumer.cursor._replace(alert_id=alert_id)
            self._consumer.check_leadership()
            return BrokerConnection(self._broker, self._client_id, self._topics.will)

    def _run(self) -> None:
        backoff = Backoff(_INITIAL_RETRY_S, _MAX_RETRY_S)
        while not self._stop.is_set():
            started_s = monotonic_s()
            try:
                connection = self._connect()
                try:
                    self._publish_until_stopped(connection)
                finally:
                    self.connected.clear()
                    connection.abort()
            except (DeliveryError, LeadershipLostError, StorageError) as error:
                self.problem = str(error)
                log.warning("not publishing to %s: %s", self._broker.url, error)
            if monotonic_s() - started_s > _STABLE_CONNECTION_S:
                backoff.reset()
            self._stop.wait(backoff.next_delay_s())

    def _publish_until_stopped(self, connection: BrokerConnection) -> None:
        # Sightings from before this connection are never published; alerts are.
        self._consumer.cursor = self._consumer.cursor._replace(event_id=self._feed.get_end().event_id)
        self._snapshot, self._sent_payloads, snapshot_due_s = None, {}, 0.0
        while not self._stop.is_set():
            if self._has_directory_changed() or monotonic_s() >= snapshot_due_s:
                self._update_retained_topics(connection)
                snapshot_due_s = monotonic_s() + _SNAPSHOT_INTERVAL_S
            if not self.connected.is_set():
                self.problem = None
                self.connected.set()
                log.info("publishing to %s", self._broker.url)
            self._consumer.poll(partial(self._publish_entry, connection))
            connection.poll(POLL_INTERVAL_S)
        with suppress(DeliveryError):
            connection.publish_confirmed([self._topics.will])
            connection.close()

    def _publish_entry(self, connection: BrokerConnection, entry: FeedEntry) -> bool:
        message = entry.message
        is_revoked = message.node_id is not None and self._node_registry.by_id[message.node_id].revoked
        if isinstance(message, Alert):
            if not is_revoked:
                connection.publish_confirmed([self._topics.build_alert(message)])
            self._consumer.cursor = entry.cursor  # So that it is not repeated if saving fails.
            self._save_setting(LAST_ALERT_ID, message.id)
        elif message.sighting_kind is not None and not is_revoked and not self._feed.is_late_now(message):
            # Home Assistant ignores a sighting until it has the entity and the node's availability. Sending those
            # takes time in which somebody may be erased, so the entry is then read again.
            is_unannounced = self._has_directory_changed() or message.node_id not in self._available_node_ids
            if is_unannounced and self._update_retained_topics(connection):
                return False
            topics, payload = self._topics.build_sighting(message)
            is_sent = all(connection.try_publish(topic, payload) for topic in topics)
            self._counts["published" if is_sent else "dropped"] += 1
        return True

    def _has_directory_changed(self) -> bool:
        return self._snapshot is None or self._snapshot.directory_version != self._directory.version

    def _take_snapshot(self) -> _Snapshot:
        now_ms, has_alarm = unix_time_ms(), self._node_monitor.has_active_alarm
        # A node that sleeps or stops between sightings stays available, since each return would be a change of state
        # that can trigger automations.
        nodes = [
            NodeState(
                node.id,
                node.name,
                node.get_state(now_ms) != "silent",
                has_alarm(node),
                node.report.camera_names or (DEFAULT_CAMERA_NAME,),
            )
            for node in self._node_registry.list_active()
        ]
        return _Snapshot(self._directory.version, nodes, self._presence)

    def _update_retained_topics(self, connection: BrokerConnection) -> bool:
        """False if they were up to date."""
        if (snapshot := self._take_snapshot()) == self._snapshot:
            return False
        names = self._directory.names.copy()
        if self._snapshot is None or snapshot != self._snapshot._replace(presence=snapshot.presence):
            self._entity_payloads = self._topics.build_retained(snapshot.nodes, names)
        states = self._topics.build_presence_states(
            snapshot.presence or _NO_PRESENCE, snapshot.nodes, names, self._directory.is_expired
        )
        payloads = self._entity_payloads | states
        # Saved first, so that a crash cannot leave a retained topic that the sink does not know of.
        if not payloads.keys() <= self._retained_topics:
            self._save_retained_topics(self._retained_topics | payloads.keys())
        updates = dict.fromkeys(self._retained_topics - payloads.keys(), "")
        updates |= {topic: payload for topic, payload in payloads.items() if self._sent_payloads.get(topic) != payload}
        # Until presence is known the broker keeps its states, so that a restart does not make everybody leave.
        withheld_topics = set(states) if snapshot.presence is None else set()
        updates = {topic: payload for topic, payload in updates.items() if topic not in withheld_topics}
        messages = [Message(topic, payload, retain=True) for topic, payload in updates.items()]
        for start in range(0, len(messages), _RETAINED_BATCH_SIZE):
            if self._stop.is_set():
                return True
            connection.publish_confirmed(messages[start : start + _RETAINED_BATCH_SIZE])
        if self._retained_topics != payloads.keys():
            self._save_retained_topics(set(payloads))
        self._snapshot, self._sent_payloads = snapshot, self._entity_payloads if withheld_topics else payloads
        self._available_node_ids = {node.id for node in snapshot.nodes if node.is_available}
        return True

    def _save_retained_topics(self, topics: set[str]) -> None:
        self._save_setting(RETAINED_TOPICS, sorted(topics))
        self._retained_topics = topics
