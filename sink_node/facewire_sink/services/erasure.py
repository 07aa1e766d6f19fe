"""Erases people and photos from everything that the sink holds.

One transaction deletes the rows. The purge that follows is slow and resumable: it replaces fitted codecs, and removes
deleted data from the database's files.
"""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from facewire_common.clock import unix_time_ms
from facewire_common.errors import NotFoundError, StorageError
from facewire_sink.bundles.backlog_decoders import BacklogDecoders
from facewire_sink.bundles.registry import BundleRecord, BundleRegistry
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.nodes.planner import Planner
from facewire_sink.services.codec_fitting import CodecFittingService
from facewire_sink.services.erasure_search import find_event_traces
from facewire_sink.store import audit, bundles, erasure, people
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.erasure import (
    ERASED_PHOTO_OWNERS,
    ERASURE_COUNT,
    LAST_ERASED_AT_MS,
    UNFINISHED_ERASURE,
    EventTraces,
)

# No person has this id, so a bundle marked as fitted on it is purged like one fitted on somebody erased.
_TOMBSTONE_PERSON_ID = 0
_UNLOAD_IDLE_TIMEOUT_S = 5
_MAX_CLOCK_SKEW_MS = 60_000

ErasureHandler = Callable[[Connection, int, str], None]
"""Takes the erasing transaction, the person's id and the actor."""


def _increment_erasure_count(connection: Connection) -> int:
    count = ERASURE_COUNT.read(connection) + 1
    ERASURE_COUNT.write(connection, count)
    return count


class ErasureService:
    def __init__(
        self,
        database: Database,
        directory: PersonDirectory,
        bundle_registry: BundleRegistry,
        backlog_decoders: BacklogDecoders,
        fitter: CodecFittingService,
        planner: Planner,
    ) -> None:
        self._database, self._directory, self._bundle_registry = database, directory, bundle_registry
        self._fitter, self._planner, self._gallery_index = fitter, planner, bundle_registry.gallery_index
        self._backlog_decoders = backlog_decoders
        self._purge_lock = threading.RLock()
        self._handlers: list[ErasureHandler] = []

    def add_handler(self, handler: ErasureHandler) -> None:
        """Register the erasure step of a higher layer."""
        self._handlers.append(handler)

    def erase(self, person_id: int, actor: str) -> None:
        """Return once nothing of the person is left on the sink. Nodes follow when they next connect."""
        self._directory.get_name(person_id)
        self._delete_person(person_id, actor, find_event_traces(self._database, self._bundle_registry, [person_id]))
        self.finish_erasing(actor)

    def erase_everybody(self, actor: str) -> int:
        """Return the number of people erased. There is one search and one purge for all of them."""
        person_ids = list(self._directory.names)
        traces = find_event_traces(self._database, self._bundle_registry, person_ids)
        with self._purge_lock, self._database.job_lock("erasing"):
            for person_id in person_ids:
                with suppress(NotFoundError):
                    self._delete_person(person_id, actor, traces)
                    traces = replace(traces, own_event_ids=[], similar_event_ids=[], incomparable_bundle_ids=set())
            self.finish_erasing(actor)
        return len(person_ids)

    def erase_photo(self, photo_id: int, actor: str) -> None:
        """Remove a photo from the gallery, the classifiers and fitted codecs. Its owner and their events stay."""
        with self._database.write() as connection:
            if (owner := people.find_photo_owner(connection, photo_id)) is None:
                raise NotFoundError(f"no photo has the id {photo_id}")
            self._delete_photos(connection, owner.person_id, [photo_id], actor)
        self.finish_erasing(actor)

    def erase_all_photos(self, person_id: int, actor: str) -> int:
        """Like `erase_photo` for each of a person's photos, with one purge. Return the photo count."""
        with self._database.write() as connection:
            photos = people.list_photos(connection, person_id, 0, people.count_photos(connection, person_id))
            if photos:
                self._delete_photos(connection, person_id, [photo.id for photo in photos], actor)
        self.finish_erasing(actor)
        return len(photos)

    def _delete_photos(self, connection: Connection, person_id: int, photo_ids: Collection[int], actor: str) -> None:
        for photo_id in photo_ids:
            people.remove_photo(connection, photo_id)
            audit.append_entry(connection, actor, "photo.erase", person_id=person_id, photo_id=photo_id)
        owner_ids = dict.fromkeys(map(str, photo_ids), person_id)
        ERASED_PHOTO_OWNERS.write(connection, ERASED_PHOTO_OWNERS.read(connection) | owner_ids)
        UNFINISHED_ERASURE.write(connection, _increment_erasure_count(connection))
        self._database.on_commit(lambda: self._reload_faces(person_id))

    def _reload_faces(self, person_id: int) -> None:
        with self._database.read() as connection:
            self._gallery_index.reload_people(connection, [person_id])

    def _delete_person(self, person_id: int, actor: str, traces: EventTraces) -> None:
        with self._database.write() as connection:
            self._directory.get_name(person_id)
            for handler in self._handlers:
                handler(connection, person_id, actor)
            people.remove(connection, person_id)
            erasure.erase(connection, person_id, traces)
            LAST_ERASED_AT_MS.write(connection, unix_time_ms())
            UNFINISHED_ERASURE.write(connection, _increment_erasure_count(connection))
            audit.append_entry(connection, actor, "people.erase", person_id=person_id)
            self._database.on_commit(lambda: self._directory.remove(person_id))
            self._database.on_commit(lambda: self._gallery_index.remove_person(person_id))

    def finish_erasing(self, actor: str) -> None:
        """Run the purge, if any erasure still lacks it: the disk may have filled, or a sink may have died."""
        self._correct_erasure_time()
        if self._read_unfinished_count() is None:
            return
        try:
            with self._purge_lock, self._database.job_lock("erasing"):
                if (count := self._read_unfinished_count()) is not None:
                    self._purge(actor)
                    with self._database.write() as connection:
                        if UNFINISHED_ERASURE.read(connection) == count:
                            UNFINISHED_ERASURE.write(connection, None)
        except StorageError as error:
            raise type(error)(f"the erasure is not finished, and the sink will keep trying: {error}") from error

    def _correct_erasure_time(self) -> None:
        """After the clock is set back, new sightings would otherwise count as older than the last erasure."""
        with self._database.read() as connection:
            is_in_future = LAST_ERASED_AT_MS.read(connection) > unix_time_ms() + _MAX_CLOCK_SKEW_MS
        if is_in_future:
            with self._database.write() as connection:
                LAST_ERASED_AT_MS.write(connection, unix_time_ms())

    def _read_unfinished_count(self) -> int | None:
        with self._database.read() as connection:
            return UNFINISHED_ERASURE.read(connection)

    def _purge(self, actor: str) -> None:
        self._planner.replan()
        # The lock also waits for any fit in progress, which may have read an erased photo.
        with self._fitter.lock_fitting():
            self._mark_bundles_with_erased_photos()
            self._backlog_decoders.retain_people(lambda id_: self._directory.resolve_id(id_) is not None)
            if self._list_bundles_to_purge():
                self._purge_bundles(actor)
        self._bundle_registry.unload_idle(_UNLOAD_IDLE_TIMEOUT_S)
        if not self._database.purge_deleted_data():
            raise StorageError("a long read, such as a backup, keeps copies in the database's log file")

    def _mark_bundles_with_erased_photos(self) -> None:
        with self._database.read() as connection:
            erased_photos = ERASED_PHOTO_OWNERS.read(connection)
        if not erased_photos:
            return
        owner_ids = {self._directory.resolve_id(person_id) or person_id for person_id in erased_photos.values()}
        self._backlog_decoders.retain_people(lambda id_: self._directory.resolve_id(id_) not in owner_ids)
        with self._database.write() as connection:
            for owner_id in owner_ids:
                bundles.reassign(connection, owner_id, _TOMBSTONE_PERSON_ID)
            stored = ERASED_PHOTO_OWNERS.read(connection)
            ERASED_PHOTO_OWNERS.write(connection, {key: stored[key] for key in stored.keys() - erased_photos.keys()})
            self._database.on_commit(self._bundle_registry.reload_records)

    def _list_bundles_to_purge(self) -> Collection[BundleRecord]:
        person_ids = self._directory.names.keys()
        return [
            record for record in self._bundle_registry.records_by_tag.values() if not record.fitted_on <= person_ids
        ]

    def _purge_bundles(self, actor: str) -> None:
        """Replace and delete every bundle that was fitted on an erased photo."""
        if self._bundle_registry.current.bundle.id in {record.digest for record in self._list_bundles_to_purge()}:
            self._fitter.replace_fitted_codec(actor)
        self._fitter.delete_bundles_keeping_backlog(self._list_bundles_to_purge())
        with self._database.write() as connection:
            _increment_erasure_count(connection)
        self._planner.replan()
