"""Queries for datagram deduplication (received sequence numbers and report counters) and nodes' announced streams.

Datagrams arrive in any order, so a high-water mark cannot deduplicate them.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select
from sqlalchemy.dialects.postgresql import insert

from facewire_common.protocol.datagram.messages import Stream
from facewire_common.protocol.messages import Mode
from facewire_sink.store.schema import datagram_streams, datagram_windows

_BLOCK_SIZE = 63  # The bits of a positive BIGINT.
_window = datagram_windows.c
_SELECT_BLOCKS = select(datagram_windows).where(
    _window.run.in_(bindparam("runs", expanding=True)), _window.block.in_(bindparam("blocks", expanding=True))
)
_UPSERT_BITS = insert(datagram_windows).on_conflict_do_update(
    index_elements=["run", "block", "node_id", "kind"],
    set_={"bits": _window.bits.bitwise_or(insert(datagram_windows).excluded.bits)},
)
_BlockKey = tuple[int, int, int, int]


class NumberKind(IntEnum):
    """The values are stored."""

    SEQUENCE = 0
    COUNTER = 1


class WindowKey(NamedTuple):
    node_id: int
    run_id: int
    kind: NumberKind
    number: int

    @property
    def block_key(self) -> _BlockKey:
        return self.run_id, self.number // _BLOCK_SIZE, self.node_id, self.kind.value


class Windows:
    """The stored blocks that cover some numbers of some runs."""

    def __init__(self, connection: Connection, ranges: Collection[tuple[int, int, int]]) -> None:
        """Each range is a run id, and the first and last number that will be looked up."""
        blocks = {each for _, first, last in ranges for each in range(first // _BLOCK_SIZE, last // _BLOCK_SIZE + 1)}
        parameters = {"runs": list({run_id for run_id, _, _ in ranges}), "blocks": list(blocks)}
        rows = connection.execute(_SELECT_BLOCKS, parameters) if ranges else ()
        self._bits: dict[_BlockKey, int] = {(row.run, row.block, row.node_id, row.kind): row.bits for row in rows}
        self._changed: set[_BlockKey] = set()

    @property
    def is_empty(self) -> bool:
        return not self._bits

    def __contains__(self, key: WindowKey) -> bool:
        return bool(self._bits.get(key.block_key, 0) >> key.number % _BLOCK_SIZE & 1)

    def add(self, key: WindowKey) -> bool:
        """False if `key` was already present."""
        if key in self:
            return False
        self._bits[key.block_key] = self._bits.get(key.block_key, 0) | 1 << key.number % _BLOCK_SIZE
        self._changed.add(key.block_key)
        return True

    def save(self, connection: Connection) -> None:
        rows = [dict(zip(_window.keys(), (*key, self._bits[key]), strict=True)) for key in self._changed]
        if rows:
            connection.execute(_UPSERT_BITS, rows)


def read_streams(connection: Connection, node_id: int) -> list[Stream]:
    stored = connection.scalar(select(datagram_streams.c.streams).where(datagram_streams.c.node_id == node_id))
    return [Stream(run_id, bytes.fromhex(tag), Mode(mode), block) for run_id, tag, mode, block in stored or ()]


def write_streams(connection: Connection, node_id: int, streams: Sequence[Stream]) -> None:
    value = [(run_id, tag.hex(), mode.value, block) for run_id, tag, mode, block in streams]
    statement = insert(datagram_streams).values(node_id=node_id, streams=value)
    connection.execute(statement.on_conflict_do_update(index_elements=["node_id"], set_={"streams": value}))
