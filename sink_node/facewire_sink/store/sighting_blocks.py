"""A columnar copy of named sightings (person, time and camera), from which presence and attendance are computed.

Reading millions of rows takes seconds, and reading them as arrays takes a small fraction of one. A block covers a range
of event ids, and is deleted in the transaction that changes or deletes any of those events. Ranges that no block covers
are read from the event log, so blocks affect only the speed.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, insert, select

from facewire_sink.store import bulk
from facewire_sink.store.hints import Unindexed
from facewire_sink.store.schema import events, sighting_blocks

BLOCK_SIZE = 16_384
_MAX_ID = 2**63 - 1
_BLOCKS_PER_QUERY = 32

Integers = NDArray[np.int64]
CameraKey = tuple[int, str]
"""A node's id and a camera's name."""


class Sightings(NamedTuple):
    """Events that have a `person_id`, as parallel arrays. `camera_indexes` index `cameras`."""

    person_ids: Integers
    times_ms: Integers
    camera_indexes: Integers
    cameras: list[CameraKey]

    def select(self, mask: NDArray[np.bool_]) -> "Sightings":
        return Sightings(self.person_ids[mask], self.times_ms[mask], self.camera_indexes[mask], self.cameras)


class Block(NamedTuple):
    """`id` is never reused, so it identifies the content. The times are the earliest and the latest in the block."""

    id: int
    first_event_id: int
    last_event_id: int
    min_time_ms: int
    max_time_ms: int


def list_blocks(connection: Connection) -> list[Block]:
    query = select(*sighting_blocks.c[Block._fields]).order_by(sighting_blocks.c.first_event_id)
    return list(map(Block._make, connection.execute(query).all()))


def _list_gaps(blocks: Sequence[Block]) -> list[tuple[int, int]]:
    """The inclusive ranges of event ids that `blocks` do not cover."""
    first_ids = [0, *(block.last_event_id + 1 for block in blocks)]
    last_ids = [*(block.first_event_id - 1 for block in blocks), _MAX_ID]
    return [(first, last) for first, last in zip(first_ids, last_ids, strict=True) if first <= last]


def _read_events(connection: Connection, first_id: int, last_id: int) -> Sightings:
    event = events.c
    query = select(event.person_id, event.captured_at, event.node_id, event.camera)
    rows = connection.execute(query.where(event.id.between(first_id, last_id), Unindexed(event.person_id) > 0)).all()
    person_ids, times_ms, node_ids, names = zip(*rows, strict=True) if rows else ((),) * 4
    cameras: dict[CameraKey, int] = {}
    indexes = [cameras.setdefault(camera, len(cameras)) for camera in zip(node_ids, names, strict=True)]
    return Sightings(
        np.array(person_ids, np.int64), np.array(times_ms, np.int64), np.array(indexes, np.int64), list(cameras)
    )


def _find_block_end(connection: Connection, first_id: int, last_id: int) -> int | None:
    """The id of event number BLOCK_SIZE in this range, or None if there are fewer."""
    query = select(events.c.id).where(events.c.id.between(first_id, last_id)).order_by(events.c.id)
    end_id: int | None = connection.scalar(query.offset(BLOCK_SIZE - 1).limit(1))
    return end_id


def read_unpacked(connection: Connection, blocks: Sequence[Block]) -> Iterator[Sightings]:
    """The sightings that are in none of `blocks`, which is the result of `list_blocks`, in batches."""
    for first_id, last_id in _list_gaps(blocks):
        while (end_id := _find_block_end(connection, first_id, last_id)) is not None:
            yield _read_events(connection, first_id, end_id)
            first_id = end_id + 1
        yield _read_events(connection, first_id, last_id)


def _pack(values: Integers) -> bytes:
    """Little-endian, in the narrowest unsigned type that holds them."""
    return values.astype(np.min_scalar_type(int(values.max(initial=0))).newbyteorder("<")).tobytes()


def _unpack(data: bytes, count: int) -> Integers:
    return np.frombuffer(data, f"<u{len(data) // count}").astype(np.int64)


def read_blocks(connection: Connection, block_ids: Collection[int]) -> Iterator[Sightings]:
    ordered_ids = sorted(block_ids)
    for start in range(0, len(ordered_ids), _BLOCKS_PER_QUERY):
        is_requested = sighting_blocks.c.id.in_(ordered_ids[start : start + _BLOCKS_PER_QUERY])
        for row in connection.execute(select(sighting_blocks).where(is_requested)).all():
            if count := row.sighting_count:
                yield Sightings(
                    _unpack(row.person_ids, count),
                    _unpack(row.time_offsets, count) + row.min_time_ms,
                    _unpack(row.camera_indexes, count),
                    [(node_id, name) for node_id, name in row.cameras],
                )


def find_packable_range(connection: Connection) -> tuple[int, int] | None:
    """A partial block at either end of the log is not packed, since ingest or expiry would soon change it."""
    for first_id, last_id in _list_gaps(list_blocks(connection)):
        if (end_id := _find_block_end(connection, first_id, last_id)) is not None:
            return first_id, end_id
        if first_id > 0 and last_id < _MAX_ID:
            return first_id, last_id
    return None


def pack_next_block(connection: Connection) -> None:
    if (id_range := find_packable_range(connection)) is None:
        return
    person_ids, times_ms, camera_indexes, cameras = _read_events(connection, *id_range)
    min_time_ms = int(times_ms.min()) if len(times_ms) else 0
    values = {
        "first_event_id": id_range[0],
        "last_event_id": id_range[1],
        "min_time_ms": min_time_ms,
        "max_time_ms": int(times_ms.max(initial=0)),
        "sighting_count": len(times_ms),
        "cameras": cameras,
        "person_ids": _pack(person_ids),
        "time_offsets": _pack(times_ms - min_time_ms),
        "camera_indexes": _pack(camera_indexes),
    }
    connection.execute(insert(sighting_blocks), values)


def invalidate_events(connection: Connection, event_ids: Collection[int]) -> None:
    """Delete the blocks that cover any of `event_ids`."""
    ordered_ids = sorted(event_ids)
    stale_ids = [
        block.id
        for block in (list_blocks(connection) if ordered_ids else ())
        if bisect_left(ordered_ids, block.first_event_id) < bisect_left(ordered_ids, block.last_event_id + 1)
    ]
    for batch in bulk.split_batches(stale_ids):
        connection.execute(delete(sighting_blocks).where(sighting_blocks.c.id.in_(batch)))


def invalidate_events_up_to(connection: Connection, last_id: int) -> None:
    connection.execute(delete(sighting_blocks).where(sighting_blocks.c.first_event_id <= last_id))
