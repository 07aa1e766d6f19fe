"""Writes matched batches to the event log, each sighting exactly once."""

from collections.abc import Iterable, Iterator, Sequence

from facewire_common.clock import unix_time_ms
from facewire_common.protocol.messages import Mode, Sighting, get_camera_name
from facewire_common.vision.image_io.jpeg import split_jpegs
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.ingest.batch import SightingBatch
from facewire_sink.ingest.matching import PendingBatch
from facewire_sink.site import Site
from facewire_sink.store import events, nodes, thumbnails
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.datagrams import NumberKind, WindowKey, Windows
from facewire_sink.store.erasure import LAST_ERASED_AT_MS
from facewire_sink.store.thumbnails import ThumbnailRow

_MAX_CACHED_RUNS = 200_000
_MATCHED_OUTCOMES = (events.Outcome.SVM, events.Outcome.TEMPLATES, events.Outcome.NODE)


class EventWriter:
    def __init__(self, database: Database, directory: PersonDirectory, site: Site) -> None:
        self._database, self._directory, self._site = database, directory, site
        self._last_sequences: dict[tuple[int, int], int] = {}
        """By node id and run id: a cache of the runs table. Empty if other sinks can write that table."""
        self._last_erased_at_ms, self._directory_version = 0, -1

    def write_batches(self, batches: Sequence[PendingBatch]) -> None:
        """Commit all of the batches, or raise StorageError and commit none."""
        runs = [(pending.batch.node.id, pending.batch.run_id) for pending in batches]
        last_sequences = {run: self._last_sequences.pop(run) for run in runs if run in self._last_sequences}
        with self._database.write() as connection:
            last_sequences |= nodes.read_last_sequences(connection, set(runs) - last_sequences.keys())
            ranges = [(each.batch.run_id, each.batch.first_sequence, each.batch.last_sequence) for each in batches]
            windows, selections = Windows(connection, ranges), []
            for run, pending in zip(runs, batches, strict=True):
                batch, first_sequence = pending.batch, pending.batch.first_sequence
                indexes: Sequence[int] = range(max(0, last_sequences[run] + 1 - first_sequence), len(batch.sightings))
                if not windows.is_empty:  # Some may have arrived in datagrams.
                    keys = {index: WindowKey(*run, NumberKind.SEQUENCE, first_sequence + index) for index in indexes}
                    indexes = [index for index, key in keys.items() if key not in windows]
                selections.append((pending, indexes))
                last_sequences[run] = max(last_sequences[run], batch.last_sequence)
            self.append_sightings(connection, selections)
            nodes.upsert_last_sequences(connection, last_sequences, unix_time_ms())
        if len(self._last_sequences) > _MAX_CACHED_RUNS:
            self._last_sequences.clear()
        if not self._database.is_shared:
            self._last_sequences |= last_sequences

    def append_sightings(
        self, connection: Connection, selections: Iterable[tuple[PendingBatch, Sequence[int]]]
    ) -> None:
        """Log the sightings at these indexes of each batch, in the caller's transaction, with no deduplication."""
        self._refresh_erasure_time(connection)
        rows: list[events.EventRow] = []
        thumbnail_rows: dict[int, ThumbnailRow] = {}
        for pending, indexes in selections:
            for position, thumbnail_row in self._build_thumbnail_rows(pending, indexes):
                thumbnail_rows[len(rows) + position] = thumbnail_row
            rows += map(list(self._build_rows(pending)).__getitem__, indexes)
        events.append_events(connection, rows)
        thumbnails.insert_for_newest_events(connection, len(rows), thumbnail_rows)

    def _refresh_erasure_time(self, connection: Connection) -> None:
        """Reload the last erasure's time if the directory has changed, or if the cached time is in the future."""
        if self._directory_version != self._directory.version or self._last_erased_at_ms > unix_time_ms():
            self._last_erased_at_ms = LAST_ERASED_AT_MS.read(connection)
            self._directory_version = self._directory.version

    def _may_predate_erasure(self, batch: SightingBatch, sighting: Sighting) -> bool:
        """An erased person's features are not kept, so any unnamed face captured before the erasure may be theirs."""
        erased_at_ms = self._last_erased_at_ms
        return bool(erased_at_ms) and (
            batch.time_origin_ms + sighting.capture_offset_ms <= erased_at_ms
            or (sighting.time_estimated and batch.node.report.drained_at_ms < erased_at_ms)
        )

    def _build_thumbnail_rows(
        self, pending: PendingBatch, indexes: Sequence[int]
    ) -> Iterator[tuple[int, ThumbnailRow]]:
        """Yield the position in `indexes` and the row of each sighting whose image the node or the sink keeps."""
        batch = pending.batch
        keeps_jpeg = batch.mode is Mode.CTA and self._site.settings.keep_pictures_days > 0
        if not (keeps_jpeg or batch.has_thumbnails):
            return
        run_id = batch.run_id if batch.has_thumbnails else None
        for position, index in enumerate(indexes):
            sighting, result = batch.sightings[index], pending.results[index]
            may_be_erased = result.person_id is None and self._may_predate_erasure(batch, sighting)
            if result.outcome in _MATCHED_OUTCOMES and not may_be_erased:
                content, stored_at_ms = None, None
                if keeps_jpeg:
                    content, stored_at_ms = split_jpegs(sighting.payload)[0], batch.received_at_ms
                yield position, ThumbnailRow(batch.node.id, run_id, batch.first_sequence + index, content, stored_at_ms)

    def _build_rows(self, pending: PendingBatch) -> Iterator[events.EventRow]:
        batch, bundle_id, erased_at_ms = pending.batch, pending.record.row_id, self._last_erased_at_ms
        node, mode, sightings, received_at_ms = batch.node, batch.mode.value, batch.sightings, batch.received_at_ms
        # Each sighting is charged its own payload and an equal part of the rest of the message.
        payload_bytes = sum(len(sighting.payload) for sighting in sightings)
        overhead_bytes, remainder = divmod(batch.wire_bytes - payload_bytes, len(sightings))
        for index, (sighting, result) in enumerate(zip(sightings, pending.results, strict=True)):
            offset_ms, frame, x, y, width, height, payload, label, _, time_estimated, *_ = sighting
            captured_at_ms = batch.time_origin_ms + offset_ms
            if erased_at_ms and result.person_id is None and self._may_predate_erasure(batch, sighting):
                result = result._replace(code=None)
            if not 0 <= captured_at_ms <= received_at_ms:
                captured_at_ms = received_at_ms
            # An estimated capture time may be too early, by however long the node was off.
            judged_at_ms = received_at_ms if time_estimated else captured_at_ms
            is_expired = result.person_id is not None and self._directory.is_expired(result.person_id, judged_at_ms)
            yield events.EventRow(
                node.id, bundle_id, mode, frame, x, y, x + width, y + height, captured_at_ms, received_at_ms,
                len(payload), len(payload) + overhead_bytes + (index < remainder), time_estimated,
                bool(label), self._directory.find(label) if label else None, *result,
                get_camera_name(batch.camera_names, sighting.camera_index), is_expired or None,
            )  # fmt: skip
