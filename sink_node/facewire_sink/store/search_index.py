"""The search index's table: a compact approximation (sketch) of each event's features, derived from `events.code`.

Whatever clears or deletes a code must remove its sketch in the same transaction.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from facewire_common.datatypes import Ids
from facewire_sink.store.schema import events, search_blocks
from facewire_sink.store.settings import SettingKey

BLOCK_SIZE = 8192
"""The event ids that one block spans."""
INDEXED_EVENT_ID = SettingKey("indexed_event_id", 0)
"""The blocks cover every event up to this id."""

_OFFSET_TYPE = np.dtype("<u2")
_BLOCKS_PER_PAGE = 16
_blocks = search_blocks.c


class Block(NamedTuple):
    """The events of one bundle among the `BLOCK_SIZE` ids from `first_id`."""

    first_id: int
    bundle_id: int
    event_ids: Ids
    sketches: NDArray[np.uint8]
    """One row for each event."""


def _pack_rows(block: Block) -> dict[str, bytes]:
    offsets = (block.event_ids - block.first_id).astype(_OFFSET_TYPE)
    return {"offsets": offsets.tobytes(), "sketches": block.sketches.tobytes()}


def _read_blocks(connection: Connection, condition: ColumnElement[bool]) -> list[Block]:
    query = select(_blocks.first_id, _blocks.bundle_id, _blocks.offsets, _blocks.sketches).where(condition)
    blocks = []
    for first_id, bundle_id, offsets, sketches in connection.execute(query):
        event_ids = np.frombuffer(offsets, _OFFSET_TYPE).astype(np.int64) + first_id
        rows = np.frombuffer(sketches, np.uint8).reshape(len(event_ids), -1)
        blocks.append(Block(first_id, bundle_id, event_ids, rows))
    return blocks


def list_first_ids(connection: Connection) -> list[int]:
    return list(connection.scalars(select(_blocks.first_id).distinct().order_by(_blocks.first_id)))


def split_pages(first_ids: Sequence[int]) -> list[Sequence[int]]:
    return [first_ids[start : start + _BLOCKS_PER_PAGE] for start in range(0, len(first_ids), _BLOCKS_PER_PAGE)]


def read_blocks(connection: Connection, first_ids: Sequence[int]) -> list[Block]:
    return _read_blocks(connection, _blocks.first_id.in_(first_ids))


def find_next_event_id(connection: Connection, after_id: int) -> int | None:
    event_id: int | None = connection.scalar(select(func.min(events.c.id)).where(events.c.id > after_id))
    return event_id


def list_block_codes(connection: Connection, first_id: int) -> Sequence[tuple[int, int, bytes]]:
    """Return the id, bundle id and code of each event that holds features, among a block's ids."""
    query = select(events.c.id, events.c.bundle_id, events.c.code).where(events.c.code.is_not(None))
    return connection.execute(query.where(events.c.id.between(first_id, first_id + BLOCK_SIZE - 1))).tuples().all()


def add_blocks(connection: Connection, first_id: int, blocks: Sequence[Block]) -> None:
    for block in blocks:
        values = {"first_id": block.first_id, "bundle_id": block.bundle_id, **_pack_rows(block)}
        connection.execute(insert(search_blocks), values)
    INDEXED_EVENT_ID.write(connection, first_id + BLOCK_SIZE - 1)


def _remove_rows(connection: Connection, first_id: int, select_rows: Callable[[Ids], NDArray[np.bool_]]) -> None:
    for block in read_blocks(connection, [first_id]):
        is_kept = ~select_rows(block.event_ids)
        is_block = (_blocks.first_id == first_id) & (_blocks.bundle_id == block.bundle_id)
        if not is_kept.any():
            connection.execute(delete(search_blocks).where(is_block))
        elif not is_kept.all():
            kept = block._replace(event_ids=block.event_ids[is_kept], sketches=block.sketches[is_kept])
            connection.execute(update(search_blocks).where(is_block).values(_pack_rows(kept)))


def remove_events(connection: Connection, event_ids: Collection[int]) -> None:
    removed_ids = np.sort(np.fromiter(event_ids, np.int64, len(event_ids)))
    for first_id in list_first_ids(connection) if event_ids else ():
        start, end = np.searchsorted(removed_ids, (first_id, first_id + BLOCK_SIZE))
        if start < end:
            _remove_rows(connection, first_id, partial(np.isin, test_elements=removed_ids[start:end]))


def remove_events_up_to(connection: Connection, last_id: int) -> None:
    for first_id in connection.scalars(select(_blocks.first_id).where(_blocks.first_id <= last_id).distinct()).all():
        _remove_rows(connection, first_id, lambda event_ids: event_ids <= last_id)
