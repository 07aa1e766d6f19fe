"""Computes who is on site, each person's last sighting and each camera's last person."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.presence.directions import Directions, classify_sightings, collect_directions
from facewire_sink.presence.stays import MAX_STAY_MS, MISSING, Flags, build_sort_keys, pair_stays
from facewire_sink.store import sighting_blocks
from facewire_sink.store.database import Database
from facewire_sink.store.sighting_blocks import CameraKey, Integers, Sightings

_NO_VALUES = np.empty(0, np.int64)
_NO_SIGHTINGS = Sightings(_NO_VALUES, _NO_VALUES, _NO_VALUES, [])
_REDUCTION_BATCH_SIZE = 500_000
# Yields the write lock between blocks, since it is not fair.
_PACKING_PAUSE_S = 0.005


class LastSighting(NamedTuple):
    time_ms: int
    camera: CameraKey
    person_id: int


class PresenceState(NamedTuple):
    """It holds ids only, so it needs no update after a rename."""

    entries_ms: dict[int, int]
    """By the id of each person who is on site."""
    by_person: dict[int, LastSighting]
    by_camera: dict[CameraKey, LastSighting]


def _concatenate(batches: list[Sightings]) -> Sightings:
    cameras: dict[CameraKey, int] = {}
    indexes = [
        np.array([cameras.setdefault(key, len(cameras)) for key in batch.cameras], np.int64)[batch.camera_indexes]
        for batch in batches
    ]
    return Sightings(
        np.concatenate([batch.person_ids for batch in batches]),
        np.concatenate([batch.times_ms for batch in batches]),
        np.concatenate(indexes),
        list(cameras),
    )


def _index_people(sightings: Sightings) -> tuple[Integers, Integers]:
    """Return the distinct person ids, and the index among them of each sighting's person."""
    return np.unique(sightings.person_ids, return_inverse=True)


def _compute_latest_times(keys: Integers, times_ms: Integers) -> Integers:
    """For each element, the latest time among those with the same key. Keys are dense indexes."""
    latest_ms = np.full(keys.max(initial=0) + 1, np.iinfo(np.int64).min)
    np.maximum.at(latest_ms, keys, times_ms)
    return latest_ms[keys]


def _mark_last_sightings(sightings: Sightings, person_indexes: Integers) -> Flags:
    _, times_ms, camera_indexes, _ = sightings
    mask: Flags = times_ms == _compute_latest_times(person_indexes, times_ms)
    mask |= times_ms == _compute_latest_times(camera_indexes, times_ms)
    return mask


def _discard_superseded(sightings: Sightings, directions: Directions) -> Sightings:
    """Keep the last sightings of each person and camera, and the last MAX_STAY_MS of each person's passages."""
    (_, person_indexes), (is_passage, _) = _index_people(sightings), classify_sightings(sightings, directions)
    is_kept, times_ms = _mark_last_sightings(sightings, person_indexes), sightings.times_ms[is_passage]
    is_kept[is_passage] |= times_ms >= _compute_latest_times(person_indexes[is_passage], times_ms) - MAX_STAY_MS
    return sightings.select(is_kept)


def _reduce_sightings(initial: Sightings, batches: Iterable[Sightings], directions: Directions) -> Sightings:
    pending, pending_count = [initial], 0
    for batch in batches:
        pending.append(batch)
        if (pending_count := pending_count + len(batch.times_ms)) > _REDUCTION_BATCH_SIZE:
            pending, pending_count = [_discard_superseded(_concatenate(pending), directions)], 0
    return _discard_superseded(_concatenate(pending), directions) if pending_count else pending[0]


def _find_open_entries(sightings: Sightings, directions: Directions) -> dict[int, int]:
    is_passage, is_exit = classify_sightings(sightings, directions)
    passages = sightings.select(is_passage)
    (person_ids, person_indexes), times_ms = _index_people(passages), passages.times_ms
    origins_ms = _compute_latest_times(person_indexes, times_ms) - MAX_STAY_MS
    keys = build_sort_keys(person_indexes, times_ms - origins_ms, is_exit[is_passage])
    stays = pair_stays([keys[times_ms >= origins_ms]])
    is_open = stays.is_last & (stays.exits_ms == MISSING)
    origin_by_person, open_indexes = np.zeros_like(person_ids), stays.person_indexes[is_open]
    origin_by_person[person_indexes] = origins_ms
    entries_ms = stays.entries_ms[is_open] + origin_by_person[open_indexes]
    return dict(zip(person_ids[open_indexes].tolist(), entries_ms.tolist(), strict=True))


def _build_state(sightings: Sightings, directions: Directions) -> PresenceState:
    _, person_indexes = _index_people(sightings)
    person_ids, times_ms, indexes, cameras = sightings.select(_mark_last_sightings(sightings, person_indexes))
    camera_keys = map(cameras.__getitem__, indexes.tolist())
    ordered = sorted(map(LastSighting, times_ms.tolist(), camera_keys, person_ids.tolist()))
    return PresenceState(
        _find_open_entries(sightings, directions),
        {sighting.person_id: sighting for sighting in ordered},
        {sighting.camera: sighting for sighting in ordered},
    )


class PresenceTracker:
    def __init__(self, database: Database, node_registry: NodeRegistry) -> None:
        self._database, self._node_registry = database, node_registry
        self._lock = threading.Lock()
        self._reset_cache({})

    def _reset_cache(self, directions: Directions) -> None:
        """`_cached` is what `_discard_superseded` keeps of the blocks in `_cached_block_ids`."""
        self._cached, self._cached_block_ids, self._cached_directions = _NO_SIGHTINGS, set[int](), directions

    def compute_state(self) -> PresenceState:
        with self._lock, self._database.read() as connection:
            blocks, directions = sighting_blocks.list_blocks(connection), collect_directions(self._node_registry)
            block_ids = {block.id for block in blocks}
            if directions != self._cached_directions or not self._cached_block_ids <= block_ids:
                self._reset_cache(directions)
            new_blocks = sighting_blocks.read_blocks(connection, block_ids - self._cached_block_ids)
            self._cached, self._cached_block_ids = _reduce_sightings(self._cached, new_blocks, directions), block_ids
            sightings = _reduce_sightings(self._cached, sighting_blocks.read_unpacked(connection, blocks), directions)
        return _build_state(sightings, directions)

    def pack_blocks(self, stop: threading.Event) -> None:
        """On the leader, pack every range of the log that is ready."""
        while self._database.coordinator.get_leader_term() is not None and not stop.wait(_PACKING_PAUSE_S):
            with self._database.read() as connection:
                if sighting_blocks.find_packable_range(connection) is None:
                    return
            with self._database.write() as connection:
                sighting_blocks.pack_next_block(connection)
