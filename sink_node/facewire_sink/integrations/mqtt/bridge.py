"""Starts and stops the MQTT publisher, and clears the retained topics of a broker that is replaced."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

from facewire_common.clock import monotonic_s
from facewire_common.errors import DeliveryError, RetainedTopicsError
from facewire_common.transport.zeromq.keys import derive_public_key
from facewire_sink.integrations.mqtt.broker import Broker, BrokerConnection, Message
from facewire_sink.integrations.mqtt.publisher import (
    BROKER,
    LAST_ALERT_ID,
    RETAINED_TOPICS,
    MqttDependencies,
    Publisher,
)
from facewire_sink.site import Site
from facewire_sink.store import audit, log_ids
from facewire_sink.store.database import Connection
from facewire_sink.store.settings import SettingKey

_STATE = SettingKey[Sequence[Any]]("mqtt_state", ())
_CLEARED_BATCH_SIZE = 10_000
_CONNECT_TIMEOUT_S = 5


class MqttState(NamedTuple):
    connected: bool = False
    problem: str | None = None


class MqttBridge:
    def __init__(self, dependencies: MqttDependencies, site: Site) -> None:
        self._dependencies, self._database = dependencies, dependencies.database
        # Stable across restarts, so that the broker ends the old connection at once and cannot send its will later.
        self._client_id = "facewire" + hashlib.sha256(derive_public_key(site.secret_key).encode()).hexdigest()[:10]
        self._lock = threading.RLock()
        self.counts = Counter[str](published=0, dropped=0)
        """Of fresh sightings, while connected."""
        with self._database.state_lock, self._database.read() as connection:
            self._reload(connection)
            self._database.change_feed.subscribe(BROKER.name, self._reload)
        self.publisher: Publisher | None = None
        self._publisher_key: tuple[Broker, int] | None = None
        self._saved_state: tuple[Publisher, MqttState] | None = None

    def _reload(self, connection: Connection, _: object = None) -> None:
        stored = BROKER.read(connection)
        self.broker = Broker(**stored) if stored else None

    def reconcile(self) -> None:
        """Run a publisher while there is a broker and this sink is the leader, and save its state for other sinks."""
        with self._lock:
            broker, term = self.broker, self._database.coordinator.get_leader_term()
            desired = None if broker is None or term is None else (broker, term)
            if desired != self._publisher_key:
                self.close()
                self.publisher = desired and Publisher(*desired, self._client_id, self._dependencies, self.counts)
                if self.publisher is not None:
                    self.publisher.start()
                self._publisher_key = desired
            if (
                self._database.is_shared
                and self.publisher
                and (state := (self.publisher, self.get_state())) != self._saved_state
            ):
                with self._database.write() as connection:
                    _STATE.write(connection, state[1])
                self._saved_state = state

    def refresh_presence(self) -> None:
        if (publisher := self.publisher) is not None:
            publisher.refresh_presence()

    def get_state(self) -> MqttState:
        if (publisher := self.publisher) is not None:
            return MqttState(publisher.connected.is_set(), publisher.problem)
        with self._database.read() as connection:
            return MqttState(*_STATE.read(connection))

    def close(self) -> None:
        with self._lock:
            if self.publisher is not None:
                self.publisher.close(1)
            self.publisher = self._publisher_key = None

    def set_broker(self, broker: Broker | None, actor: str, *, force: bool = False) -> None:
        """None turns MQTT off. Raises DeliveryError or RetainedTopicsError, and then nothing has changed."""
        with self._lock, self._database.job_lock(BROKER.name):
            if broker is not None:
                try:
                    BrokerConnection(broker, f"{self._client_id}try").close()
                except DeliveryError as error:
                    raise DeliveryError(f"cannot use {broker.url}: {error}; check its address and the login") from None
            previous = self.broker
            is_move = previous is None or broker is None or previous.address != broker.address
            self.close()
            if previous is not None and is_move:
                self._clear_topics(previous, force)
            with self._database.write() as connection:
                BROKER.write(connection, broker.model_dump() if broker else None)
                if broker != previous:
                    _STATE.write(connection, MqttState())
                if broker is None:
                    RETAINED_TOPICS.write(connection, [])
                elif previous is None:
                    LAST_ALERT_ID.write(connection, log_ids.get_end(connection).alert_id)
                audit.append_entry(connection, actor, "mqtt.set", url=broker and broker.url)
            self.broker = broker
        self.reconcile()
        deadline_s = monotonic_s() + _CONNECT_TIMEOUT_S
        while broker is not None and not self.get_state().connected and monotonic_s() < deadline_s:
            time.sleep(0.05)

    def _clear_topics(self, broker: Broker, force: bool) -> None:
        try:
            # With this id, the broker disconnects any other sink that is publishing.
            with closing(BrokerConnection(broker, self._client_id)) as connection:
                with self._database.read() as stored:
                    topics = RETAINED_TOPICS.read(stored)
                for start in range(0, len(topics), _CLEARED_BATCH_SIZE):
                    connection.publish_confirmed(
                        Message(topic, "", retain=True) for topic in topics[start : start + _CLEARED_BATCH_SIZE]
                    )
        except DeliveryError as error:
            if not force:
                raise RetainedTopicsError(
                    f"{broker.url} holds topics with people's names, which cannot be cleared: {error}"
                ) from None
