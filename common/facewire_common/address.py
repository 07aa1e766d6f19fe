"""Parses and formats network addresses of the form HOST:PORT."""

import ipaddress
import re
from typing import NamedTuple

from facewire_common.errors import ConfigError


def parse_host(text: str) -> str:
    """A host name or an IP address, with no scheme or port. Raises ConfigError."""
    host = text.strip()
    try:
        return str(ipaddress.ip_address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        if re.fullmatch(r"[\w-]+(\.[\w-]+)*", host):
            return host
    raise ConfigError(f"{text!r} is not a host; write a name or an IP address, with no scheme or port")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})", text.strip())
        if match is None or int(match[3]) > 65535:
            raise ConfigError(f"{text!r} is not an address; write HOST:PORT, such as 192.0.2.7:5555 or [::1]:5555")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
