"""Parses a stream's URL, and derives a name for it that contains no password."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote

from facewire_common.errors import ConfigError

_SCHEMES = ("rtsp", "rtsps", "http", "https")
# The start of a path or query with key=value pairs. An @ after it is part of a value, not of the login.
_SETTINGS = re.compile(r"[/?][^@]*=")
_HOST = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(?P<port>[0-9]{1,5}))?(?=[/?]|\Z)")


@dataclass(frozen=True)
class StreamAddress:
    url: str = field(repr=False)
    name: str
    """The scheme, host and port alone: cameras also take passwords in the path and the query."""


def parse_address(text: str) -> StreamAddress:
    """Escapes the login, so that no part of a password is taken for a host and sent to a name server."""
    scheme, _, rest = text.strip().partition("://")
    scheme = scheme.lower()
    if scheme not in _SCHEMES:
        raise ConfigError("the source's URL must begin with rtsp://, rtsps://, http:// or https://")
    settings = _SETTINGS.search(rest)
    host_start = rest.rfind("@", 0, settings.start() if settings else len(rest)) + 1
    login, location = rest[:host_start], rest[host_start:]
    host = _HOST.match(location)
    if host is None or int(host["port"] or 0) > 65535 or not rest.isprintable():
        raise ConfigError(
            f"the source's URL is not {scheme}://USER:PASSWORD@HOST:PORT/PATH; "
            "in a password, write / as %2F and ? as %3F"
        )
    if login:
        login = quote(login[:-1], safe=":%") + "@"
    # With a later @, what looks like the host may be a piece of the password.
    return StreamAddress(f"{scheme}://{login}{location}", f"{scheme}://{'...' if '@' in location else host[0]}")
