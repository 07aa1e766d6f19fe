"""Reads the sink's Server-Sent Events, and resumes them after a lost connection."""

import json
import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, Generic, Self, TypeVar

import httpx

from facewire.connection import Connection
from facewire.errors import ServerError, SinkUnreachableError, StorageError

MessageT = TypeVar("MessageT")

# The sink sends a comment after 15 s of silence, so a longer silence means that the connection is dead.
_TIMEOUT = httpx.Timeout(45, connect=10)
_FIRST_RETRY_DELAY_S, _MAX_RETRY_DELAY_S = 0.25, 5.0
_logger = logging.getLogger("facewire")


def parse_blocks(chunks: Iterable[bytes]) -> Iterator[dict[str, str]]:
    """Yield each complete block's fields. The sink ends lines with LF, and sends each `data` as one line."""
    remainder = b""
    for chunk in chunks:
        # Split as bytes: a name may hold characters that `str.splitlines` treats as line breaks.
        *blocks, remainder = (remainder + chunk).split(b"\n\n")
        for block in blocks:
            fields = (line.partition(":") for line in block.decode().split("\n"))
            yield {name: value.removeprefix(" ") for name, _, value in fields if name}


class EventStream(Generic[MessageT]):
    """An endless iterator of messages, each delivered once and in order.

    It is connected once constructed, and after that it reconnects without limit. A revoked token raises
    AuthenticationError.
    """

    last_id: str
    """The position after the last message returned. Give it as `after` to resume in another process."""

    def __init__(
        self, connection: Connection, after: int | str | None, parsers: Mapping[str, Callable[[Any], MessageT]]
    ) -> None:
        """`parsers` converts the data of each message type. Other types, as from a newer sink, are skipped."""
        self._connection, self._parsers, self._is_closed = connection, parsers, False
        self._connect(after)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> MessageT:
        while not self._is_closed:
            try:
                block = next(self._blocks)
            except (StopIteration, SinkUnreachableError):
                self._reconnect()
                continue
            self.last_id = block.get("id", self.last_id)
            if parse := self._parsers.get(block.get("event", "")):
                return parse(json.loads(block["data"]))
        raise StopIteration

    def close(self) -> None:
        self._is_closed = True
        self._blocks.close()

    def _read_blocks(self, after: int | str | None) -> Generator[dict[str, str], None, None]:
        with self._connection.stream("GET", "/events/stream", {"after": after}, timeout=_TIMEOUT) as response:
            yield from parse_blocks(response.iter_bytes())

    def _connect(self, after: int | str | None) -> None:
        self._blocks = self._read_blocks(after)
        # The first block has no data. Its id is the start position, which a reconnection before any message needs.
        if "id" not in (block := next(self._blocks, {})):
            raise SinkUnreachableError(f"the stream from {self._connection.url} ended before its first id")
        self.last_id = block["id"]

    def _reconnect(self) -> None:
        _logger.warning("the stream from %s was interrupted; reconnecting", self._connection.url)
        delay_s = _FIRST_RETRY_DELAY_S
        while True:
            time.sleep(delay_s)
            try:
                return self._connect(self.last_id)
            except (SinkUnreachableError, ServerError, StorageError):
                delay_s = min(2 * delay_s, _MAX_RETRY_DELAY_S)
