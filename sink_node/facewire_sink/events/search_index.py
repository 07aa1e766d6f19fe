"""Builds the search index in the background, and scans it together with the events that it does not cover yet."""

import threading
import time
from collections.abc import Iterator, Mapping

import numpy as np

from facewire_common.datatypes import Floats, Ids
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.events.features import EventFeatureReader
from facewire_sink.events.sketches import SketchScorer, encode_sketches
from facewire_sink.store import log_ids, search_index
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.erasure import ERASURE_COUNT
from facewire_sink.store.search_index import BLOCK_SIZE, INDEXED_EVENT_ID, Block

# While events arrive, the builder pauses for this multiple of the CPU time that it has used.
_PAUSE_FACTOR = 9
_MIN_PAUSE_S = 0.002


class SearchIndex:
    def __init__(self, database: Database, bundle_registry: BundleRegistry) -> None:
        self._database, self._feature_reader = database, EventFeatureReader(bundle_registry)

    def update(self, stop: threading.Event) -> None:
        """On the leader, add every block whose ids have all been issued."""
        previous_end_id = None
        while self._database.coordinator.is_leader:
            started_s = time.thread_time()
            with self._database.read() as connection:
                state, end_id = _read_state(connection), log_ids.get_end(connection).event_id
            if (first_id := state[0]) is None or first_id + BLOCK_SIZE - 1 > end_id:
                return
            blocks = self._build_blocks(first_id)
            with self._database.write() as connection:
                # Otherwise some of these events may have been erased, expired or indexed since they were read.
                if _read_state(connection) == state:
                    search_index.add_blocks(connection, first_id, blocks)
            pause_s = 0 if end_id == previous_end_id else _PAUSE_FACTOR * (time.thread_time() - started_s)
            if stop.wait(max(pause_s, _MIN_PAUSE_S)):
                return
            previous_end_id = end_id

    def find_candidates(self, probes_by_bundle_id: Mapping[int, Floats], min_cosine: float, limit: int) -> Ids:
        """Return the ids of the `limit` events whose sketches are closest to their bundle's probe, best first."""
        scorers = {bundle_id: SketchScorer(probe) for bundle_id, probe in probes_by_bundle_id.items()}
        event_ids, cosines, count = [np.empty(0, np.int64)], [np.empty(0, np.float32)], 0

        def select_best() -> tuple[Ids, Floats]:
            all_cosines = np.concatenate(cosines)
            order = np.argsort(-all_cosines, kind="stable")[:limit]
            return np.concatenate(event_ids)[order], all_cosines[order]

        for block in self._read_blocks():
            if (scorer := scorers.get(block.bundle_id)) is None:
                continue
            block_cosines = scorer.score(block.sketches)
            is_candidate = block_cosines >= min_cosine
            event_ids.append(block.event_ids[is_candidate])
            cosines.append(block_cosines[is_candidate])
            if (count := count + len(cosines[-1])) > 2 * limit:
                best_ids, best_cosines = select_best()
                event_ids, cosines, count = [best_ids], [best_cosines], limit
        return select_best()[0]

    def _read_blocks(self) -> Iterator[Block]:
        """Each page has its own snapshot, because a long read would delay erasure and grow the write-ahead log."""
        with self._database.read() as connection:
            first_ids, after_id = search_index.list_first_ids(connection), INDEXED_EVENT_ID.read(connection)
            end_id = log_ids.get_end(connection).event_id
        for page in search_index.split_pages(first_ids):
            with self._database.read() as connection:
                blocks = search_index.read_blocks(connection, page)
            yield from blocks
        while after_id < end_id:
            with self._database.read() as connection:
                if (first_id := search_index.find_next_event_id(connection, after_id)) is None:
                    return
            yield from self._build_blocks(first_id)
            after_id = first_id + BLOCK_SIZE - 1

    def _build_blocks(self, first_id: int) -> list[Block]:
        with self._database.read() as connection:
            rows = search_index.list_block_codes(connection, first_id)
        event_ids = np.array([row[0] for row in rows], np.int64)
        return [
            Block(first_id, loaded_bundle.record.row_id, event_ids[indices], encode_sketches(vectors))
            for loaded_bundle, indices, vectors in self._feature_reader.decode_by_bundle([row[1:] for row in rows])
        ]


def _read_state(connection: Connection) -> tuple[int | None, int]:
    """Return the id of the first event that is not indexed, and the erasure count."""
    first_id = search_index.find_next_event_id(connection, INDEXED_EVENT_ID.read(connection))
    return first_id, ERASURE_COUNT.read(connection)
