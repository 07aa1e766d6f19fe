"""The topics and JSON of ChirpStack 4 and The Things Stack 3. Both may omit a field that is zero or empty."""

import json
import re
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import Base64Bytes, BaseModel

from facewire_common.config import validate
from facewire_common.errors import ConfigError
from facewire_common.protocol.datagram.lorawan import DATAGRAM_PORT, Frame
from facewire_sink.integrations.mqtt.broker import Broker

_URL_FORMAT = (
    "write --lorawan like chirpstack+mqtt://USER:PASSWORD@HOST:1883/APPLICATION_ID or "
    "tts+mqtts://APPLICATION@TENANT:API_KEY@HOST:8883"
)


class NetworkServer(Protocol):
    uplink_topic: str

    def parse_uplink(self, payload: bytes) -> Frame:
        """Raises ValueError."""

    def build_downlink(self, uplink_topic: str, datagram: bytes) -> tuple[str, str]:
        """The topic and the payload of a reply."""


class _ChirpStackUplink(BaseModel):
    fPort: int = 0
    data: Base64Bytes = b""


class ChirpStack:
    def __init__(self, application_id: str) -> None:
        self.uplink_topic = f"application/{application_id}/device/+/event/up"

    def parse_uplink(self, payload: bytes) -> Frame:
        uplink = _ChirpStackUplink.model_validate_json(payload)
        return Frame(uplink.fPort, uplink.data)

    def build_downlink(self, uplink_topic: str, datagram: bytes) -> tuple[str, str]:
        base_topic = uplink_topic.removesuffix("/event/up")
        command = {"devEui": base_topic.rpartition("/")[2], "fPort": DATAGRAM_PORT, "confirmed": False}
        return f"{base_topic}/command/down", json.dumps(command | {"data": b64encode(datagram).decode()})


class _ThingsMessage(BaseModel):
    f_port: int = 0
    frm_payload: Base64Bytes = b""


class _ThingsUplink(BaseModel):
    uplink_message: _ThingsMessage


class ThingsStack:
    def __init__(self, application_id: str) -> None:
        """`application_id` includes any @tenant."""
        self.uplink_topic = f"v3/{application_id}/devices/+/up"

    def parse_uplink(self, payload: bytes) -> Frame:
        message = _ThingsUplink.model_validate_json(payload).uplink_message
        return Frame(message.f_port, message.frm_payload)

    def build_downlink(self, uplink_topic: str, datagram: bytes) -> tuple[str, str]:
        downlink = {"f_port": DATAGRAM_PORT, "frm_payload": b64encode(datagram).decode(), "priority": "NORMAL"}
        return f"{uplink_topic.removesuffix('/up')}/down/push", json.dumps({"downlinks": [downlink]})


class LorawanConfig(NamedTuple):
    broker: Broker
    server: NetworkServer

    @classmethod
    def parse(cls, text: str) -> "LorawanConfig":
        """Raises ConfigError, without repeating the password."""
        try:
            url = urlsplit(text.strip())
        except ValueError:
            raise ConfigError(_URL_FORMAT) from None
        kind, _, scheme = url.scheme.partition("+")
        username, password = (part and unquote(part) for part in (url.username, url.password))
        application_id = url.path.strip("/") or (username if kind == "tts" else None) or ""
        options = parse_qs(url.query)
        is_valid = kind in ("chirpstack", "tts") and scheme in ("mqtt", "mqtts") and options.keys() <= {"ca"}
        if not (is_valid and re.fullmatch(r"[\w@-]+", application_id)):
            raise ConfigError(_URL_FORMAT)
        try:
            ca = Path(options["ca"][0]).read_text(errors="replace") if options else None
        except OSError as error:
            raise ConfigError(f"cannot read the ca file of --lorawan: {error.strerror}") from None
        values = {"url": f"{scheme}://{url.netloc.rpartition('@')[2]}", "username": username, "password": password}
        server = ChirpStack(application_id) if kind == "chirpstack" else ThingsStack(application_id)
        return cls(validate(Broker, values | {"ca": ca}, "--lorawan"), server)
