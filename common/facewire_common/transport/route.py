"""Parses the `sink` key of a node's config, which selects the link as well as the address."""

from typing import Literal, NamedTuple

from facewire_common.address import Address
from facewire_common.errors import ConfigError


class SinkRoute(NamedTuple):
    link: Literal["zeromq", "udp", "lorawan"]
    addresses: tuple[Address, ...] = ()
    device: str = ""
    """The modem's serial port."""

    @classmethod
    def parse(cls, text: str) -> "SinkRoute":
        """Raises ConfigError."""
        scheme, separator, rest = text.strip().partition("://")
        if not separator:
            return cls("zeromq", (Address.parse(text),))
        if scheme.lower() == "udp":
            parts = (part.strip().removeprefix("udp://").removesuffix("/") for part in rest.split(","))
            return cls("udp", tuple(map(Address.parse, parts)))
        if scheme.lower() == "lorawan" and rest.startswith("/"):
            return cls("lorawan", device=rest)
        raise ConfigError(f"{text!r} is not an address; write HOST:PORT, udp://HOST:PORT or lorawan:///dev/ttyUSB0")
