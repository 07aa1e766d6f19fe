"""Clusters unnamed sightings by identity and stores each one's stranger number, outside the ingest thread."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facewire_common.clock import monotonic_s
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.events.features import EventFeatureReader
from facewire_sink.gallery.sighting_quality import get_sighting_quality
from facewire_sink.recognition.calibration.impostor_scores import extrapolate_table
from facewire_sink.recognition.clustering import NumberedFaces, assign_numbers
from facewire_sink.store import log_ids, stranger_numbers
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.erasure import ERASURE_COUNT
from facewire_sink.store.events import NAME_REMOVAL_COUNT, EventRecord
from facewire_sink.store.stranger_numbers import MAX_CURSOR_LAG, NUMBERED_EVENT_ID

WINDOW = 20_000
"""A sighting is compared with this many of the newest unnamed ones."""
_BACKFILL_COUNT = 2000
_BATCH_SIZE = 256
_IDLE_INTERVAL_S = 1
# While events arrive, the thread pauses after each batch for this multiple of the CPU time that it has used.
_PAUSE_FACTOR, _MAX_PAUSE_S = 9, 0.3


class _LogState(NamedTuple):
    """A window omits named and erased events, so it is valid only while these counts are unchanged."""

    numbered_event_id: int | None
    erasure_count: int
    name_removal_count: int


class StrangerNumberer:
    """Only the leader assigns numbers. Its window is a cache of the log, so no other store holds strangers' features.

    A number never changes, and two numbers never merge.
    """

    def __init__(self, database: Database, bundle_registry: BundleRegistry) -> None:
        self._database, self._feature_reader = database, EventFeatureReader(bundle_registry)
        profile = bundle_registry.gallery_index.profile
        is_supported = profile.unit_length and len(profile.impostor_cosine) > 1
        self._table = extrapolate_table(profile.impostor_cosine) if is_supported else ()
        self._lock = threading.Lock()
        self._window: NumberedFaces | None = None
        self._window_state: _LogState | None = None
        self._finished_id, self._previous_end_id, self._due_s = -1, -1, 0.0

    def poll(self, stop: threading.Event) -> None:
        """Number one batch. Between events, corrections and erasures are noticed within `_IDLE_INTERVAL_S`."""
        if not self._table:
            return
        with self._database.read() as connection:
            end_id = log_ids.get_end(connection).event_id
        if end_id != self._finished_id or monotonic_s() >= self._due_s:
            started_s = time.thread_time()
            self._finished_id = -1 if self.number_batch() else end_id
            self._due_s = monotonic_s() + _IDLE_INTERVAL_S
            if end_id != self._previous_end_id:
                self._previous_end_id = end_id
                stop.wait(min(_PAUSE_FACTOR * (time.thread_time() - started_s), _MAX_PAUSE_S))

    def number_batch(self) -> bool:
        """Return whether events may remain to be numbered. Call it without the database's locks."""
        with self._lock:
            if not (self._table and self._database.coordinator.is_leader):
                self._window = None
                return False
            with self._database.read() as connection:
                state, end_id = _read_state(connection), log_ids.get_end(connection).event_id
                # A log that has never been numbered may be long, and new sightings must not wait for all of it.
                after_id = state.numbered_event_id or stranger_numbers.find_window_start(connection, _BACKFILL_COUNT)
                new_records = stranger_numbers.list_unnamed_events(connection, after_id, end_id, _BATCH_SIZE)
                pending_records = stranger_numbers.list_pending_events(connection, _BATCH_SIZE)
                self._validate_window(state, stranger_numbers.get_oldest_event_id(connection) or 2**62)
            # It is loaded even when idle, so that the next sighting's subscribers do not wait for that.
            if (window := self._window) is None:
                window = self._window = self._load_window(after_id)
                self._window_state = state
            if not (new_records or pending_records or end_id - after_id > MAX_CURSOR_LAG):
                return False
            is_full = len(new_records) == _BATCH_SIZE
            last_id = new_records[-1].id if is_full else max(end_id, after_id)
            records = sorted({*pending_records, *new_records}, key=lambda record: record.id)
            batch = self._decode(records)
            window = assign_numbers(self._table, window, batch, self._select_stranger_event_ids)
            numbers: dict[int, int | None] = dict.fromkeys(record.id for record in pending_records)
            batch_numbers = window.numbers[len(window.numbers) - len(batch.numbers) :]
            numbers.update(zip(batch.event_ids.tolist(), batch_numbers.tolist(), strict=True))
            with self._database.write() as connection:
                if _read_state(connection) != state:
                    return True
                stranger_numbers.set_numbers(connection, numbers)
                NUMBERED_EVENT_ID.write(connection, last_id)
            self._window = window.select(slice(-WINDOW, None))
            self._window_state = state._replace(numbered_event_id=last_id)
            return is_full or len(pending_records) == _BATCH_SIZE

    def _validate_window(self, state: _LogState, oldest_event_id: int) -> None:
        if self._window_state != state:
            self._window = None
        elif self._window is not None and (is_expired := self._window.event_ids < oldest_event_id).any():
            self._window = self._window.select(~is_expired)

    def _load_window(self, last_id: int) -> NumberedFaces:
        with self._database.read() as connection:
            after_id = stranger_numbers.find_window_start(connection, WINDOW, last_id)
            records = stranger_numbers.list_numbered_events(connection, after_id, last_id)
        return self._decode(records)

    def _decode(self, records: Sequence[EventRecord]) -> NumberedFaces:
        """Omits faces that are too poor to judge, that have a name, or that have no features under today's models."""
        records = [record for record in records if record.person_id is None and record.truth_id is None]
        sightings = NumberedFaces(
            np.array([record.id for record in records], np.int64),
            np.array([record.stranger_id or 0 for record in records], np.int64),
            self._feature_reader.read_features([(record.bundle_id, record.code) for record in records]),
            np.array([0 if record.low_quality else get_sighting_quality(record) for record in records], np.float32),
            np.array([hash(_get_frame_key(record)) for record in records], np.int64),
        )
        return sightings.select(sightings.features.any(axis=1) & (sightings.qualities >= LOW_QUALITY))

    def _select_stranger_event_ids(self, event_ids: list[int]) -> set[int]:
        with self._database.read() as connection:
            return stranger_numbers.select_stranger_event_ids(connection, event_ids)


def _read_state(connection: Connection) -> _LogState:
    return _LogState(
        NUMBERED_EVENT_ID.read(connection), ERASURE_COUNT.read(connection), NAME_REMOVAL_COUNT.read(connection)
    )


def _get_frame_key(record: EventRecord) -> tuple[int, str, int, int]:
    return record.node_id, record.camera, record.frame, record.captured_at
