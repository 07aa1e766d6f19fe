"""The thread that turns a network server's uplinks into datagrams, and queues the replies as downlinks."""

import logging
import secrets
import threading
from contextlib import closing

from facewire_common.clock import unix_time_ms
from facewire_common.errors import DeliveryError
from facewire_common.protocol.datagram.lorawan import Reassembler
from facewire_common.transport.datagram import DatagramHandler, ReceivedDatagram
from facewire_sink.integrations.lorawan.network_servers import LorawanConfig
from facewire_sink.integrations.mqtt.broker import BrokerConnection

_POLL_S = 0.5
_MIN_RETRY_S, _MAX_RETRY_S = 0.5, 30.0

log = logging.getLogger(__name__)


class LorawanBridge:
    """Every sink of a site may run one: all but the first to commit a datagram see it as a replay."""

    def __init__(self, config: LorawanConfig, handle_datagrams: DatagramHandler) -> None:
        self._broker, self._server, self._handle_datagrams = config.broker, config.server, handle_datagrams
        self._reassembler, self._stop = Reassembler(), threading.Event()
        self._retry_s = _MIN_RETRY_S

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                with closing(BrokerConnection(self._broker, f"facewire{secrets.token_hex(6)}")) as connection:
                    self._serve(connection)
            except DeliveryError as error:
                log.warning("no LoRaWAN uplinks can arrive from %s: %s", self._broker.url, error)
                self._stop.wait(self._retry_s)
                self._retry_s = min(2 * self._retry_s, _MAX_RETRY_S)

    def stop(self) -> None:
        self._stop.set()

    def _serve(self, connection: BrokerConnection) -> None:
        messages: list[tuple[str, bytes]] = []
        connection.subscribe(self._server.uplink_topic, lambda topic, payload: messages.append((topic, payload)))
        log.info("receiving LoRaWAN uplinks from %s", self._broker.url)
        self._retry_s = _MIN_RETRY_S
        while not self._stop.is_set():
            connection.poll(_POLL_S)
            while messages:
                topic, payload = messages.pop(0)
                if (reply := self._handle_uplink(topic, payload)) is not None:
                    connection.try_publish(*self._server.build_downlink(topic, reply))

    def _handle_uplink(self, topic: str, payload: bytes) -> bytes | None:
        try:
            frame = self._server.parse_uplink(payload)
        except ValueError:
            log.warning("ignored an uplink that is not the network server's JSON; select its JSON encoding")
            return None
        datagram = self._reassembler.add_frame(topic, frame, unix_time_ms())
        return datagram and self._handle_datagrams([ReceivedDatagram(*datagram)])[0]
