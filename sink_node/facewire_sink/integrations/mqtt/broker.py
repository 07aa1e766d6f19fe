"""An MQTT broker's settings, and a blocking connection to it."""

import selectors
import socket
import ssl
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import Field, field_validator

from facewire_common.clock import monotonic_s
from facewire_common.config import StrictModel
from facewire_common.errors import DeliveryError
from facewire_common.tls import create_client_context

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_TIMEOUT_S = 5
_KEEP_ALIVE_S = 10


class Broker(StrictModel):
    url: str = Field(max_length=300, examples=["mqtt://homeassistant.local:1883"])
    username: str | None = Field(None, max_length=1000)
    password: str | None = Field(None, max_length=4000, repr=False)
    ca: str | None = Field(None, max_length=100_000, description="PEM certificates to trust instead of the system's.")
    prefix: str = Field("facewire", pattern=r"^[A-Za-z0-9_-]{1,64}$", description="One for each site on a broker.")
    discovery_prefix: str = Field(
        "homeassistant", max_length=64, pattern=r"^([A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*)?$", description="Empty for none."
    )

    @field_validator("url")
    @classmethod
    def _validate_url(cls, text: str) -> str:
        with suppress(ValueError):
            url = urlsplit(text := text.strip().rstrip("/"))
            is_bare = text == f"{url.scheme}://{url.netloc}" and url.username is None
            if is_bare and url.scheme in _PORTS and url.port != 0 and (url.hostname or "").encode("idna"):
                return text
        raise ValueError("write it like mqtt://HOST:1883 or mqtts://HOST:8883, and give any username separately")

    @field_validator("ca")
    @classmethod
    def _validate_ca(cls, pem: str | None) -> str | None:
        if pem is not None:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
            except (ssl.SSLError, TypeError, ValueError):
                raise ValueError("it is not a PEM certificate") from None
        return pem

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(self.url)
        return url.hostname or "", url.port or _PORTS[url.scheme]


class Message(NamedTuple):
    topic: str
    payload: str
    retain: bool = False


class BrokerConnection:
    """For one thread. It never reconnects, so nothing unsent outlives it. Its methods raise DeliveryError."""

    def __init__(self, broker: Broker, client_id: str, will: Message | None = None) -> None:
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=True)
        reason_codes: list[ReasonCode] = []

        def record_connack(
            _client: Client, _data: object, _flags: ConnectFlags, reason_code: ReasonCode, _properties: object
        ) -> None:
            reason_codes.append(reason_code)

        client.on_connect, client.connect_timeout = record_connack, _TIMEOUT_S
        client.username_pw_set(broker.username, broker.password)
        if will is not None:
            client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
        if broker.url.startswith("mqtts"):
            client.tls_set_context(create_client_context(ca_pem=broker.ca))
        try:
            client.connect(*broker.address, _KEEP_ALIVE_S)
        except OSError as error:
            raise DeliveryError(f"cannot connect ({error.strerror or error})") from None
        # paho's own loop uses select(), which fails in a process with over 1,024 sockets.
        self._selector = selectors.PollSelector()
        deadline_s = monotonic_s() + _TIMEOUT_S
        try:
            while not reason_codes:
                self._poll_before(deadline_s)
            if reason_codes[0].is_failure:
                raise DeliveryError(str(reason_codes[0]))
        except DeliveryError:
            self.abort()
            reason = f"it refused ({reason_codes[0]})" if reason_codes else "it did not answer as an MQTT broker does"
            raise DeliveryError(reason) from None
        self._get_socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # With no lingering, a sighting stuck in the system's buffer goes with the socket instead of arriving later.
        self._get_socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _get_socket(self) -> socket.socket:
        if not isinstance(stream := self._client.socket(), socket.socket):
            raise DeliveryError("the connection was lost")
        return stream

    def poll(self, timeout_s: float) -> None:
        """Send, receive and keep alive, after waiting up to `timeout_s` for the socket."""
        client, stream = self._client, self._get_socket()
        buffered = isinstance(stream, ssl.SSLSocket) and stream.pending()
        self._selector.register(stream, selectors.EVENT_READ | selectors.EVENT_WRITE * client.want_write())
        self._selector.select(0 if buffered else timeout_s)
        self._selector.unregister(stream)
        for step in (client.loop_read, client.loop_write, client.loop_misc):
            try:
                outcome = step()
            except (struct.error, ValueError, KeyError, IndexError):  # paho trusts what it reads to be MQTT.
                outcome = MQTTErrorCode.MQTT_ERR_PROTOCOL
            if outcome != MQTTErrorCode.MQTT_ERR_SUCCESS:
                raise DeliveryError("the connection was lost")

    def _poll_before(self, deadline_s: float) -> None:
        if monotonic_s() > deadline_s:
            raise DeliveryError("it has stopped answering")
        self.poll(0.1)

    def publish_confirmed(self, messages: Iterable[Message]) -> None:
        """Publish at QoS 1, and return once the broker has acknowledged every message."""
        deadline_s = monotonic_s() + _TIMEOUT_S
        for info in [self._client.publish(topic, payload, 1, retain) for topic, payload, retain in messages]:
            while info.rc != MQTTErrorCode.MQTT_ERR_SUCCESS or not info.is_published():
                self._poll_before(deadline_s)
            deadline_s = monotonic_s() + _TIMEOUT_S

    def subscribe(self, topic_filter: str, on_message: Callable[[str, bytes], None]) -> None:
        """Return once the broker has agreed. `poll` then calls `on_message` with each topic and payload."""
        client, reason_codes = self._client, list[ReasonCode]()
        client.on_message = lambda _client, _data, message: on_message(message.topic, bytes(message.payload))
        client.on_subscribe = lambda _client, _data, _id, codes, _properties: reason_codes.extend(codes)
        client.subscribe(topic_filter)
        deadline_s = monotonic_s() + _TIMEOUT_S
        while not reason_codes:
            self._poll_before(deadline_s)
        if reason_codes[0].is_failure:
            raise DeliveryError(f"it refused the subscription to {topic_filter}")

    def try_publish(self, topic: str, payload: str) -> bool:
        """Publish at QoS 0, which a broker does not queue for offline subscribers. False if the socket is busy."""
        return not self._client.want_write() and self._client.publish(topic, payload).rc == 0

    def abort(self) -> None:
        """Close the socket without DISCONNECT, so that the broker publishes the will."""
        with suppress(DeliveryError):
            self._get_socket().close()

    def close(self) -> None:
        with suppress(DeliveryError, OSError):
            self._get_socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
        self._client.disconnect()
        self.abort()
