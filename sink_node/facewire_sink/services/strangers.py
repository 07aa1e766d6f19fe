"""Lists repeat strangers, enrols people from sightings, and undoes such enrolments."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from facewire_common.datatypes import ExtractorProfile, Floats, Ids
from facewire_common.errors import ConflictError, IdentityMismatchError, NotFoundError
from facewire_common.vision.quality import LOW_QUALITY, MIN_ENROLMENT_QUALITY, Embedding, fuse_embeddings
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.events.features import EventFeatureReader
from facewire_sink.events.stranger_numbers import WINDOW, StrangerNumberer
from facewire_sink.gallery.consistency import select_consistent_faces
from facewire_sink.gallery.directory import PersonDirectory, clean_name
from facewire_sink.gallery.sighting_quality import get_sighting_quality
from facewire_sink.recognition.clustering import get_grouping_cosine, select_representatives
from facewire_sink.services.enrolment import EnrolmentResult, EnrolmentService, NewFace
from facewire_sink.services.search import SearchQuery, SearchService
from facewire_sink.store import events, people, stranger_numbers, strangers
from facewire_sink.store.database import Database
from facewire_sink.store.events import EventRecord
from facewire_sink.store.stranger_numbers import NodeVisits

MAX_EVENT_IDS = 2000
_MAX_LISTED_STRANGERS = 500
# A stranger is described, and compared with the gallery, by this many of their newest sightings.
_SAMPLE_SIZE = 50
_MAX_ENROLLED_FACES = 5
# The last digits of a cosine depend on the size of the matrix product that computes it.
_COSINE_TOLERANCE = 1e-4


__all__ = ["MAX_EVENT_IDS", "WINDOW", "Stranger", "StrangerService"]


class Stranger(NamedTuple):
    id: int
    event_ids: list[int]
    """Newest first, up to `MAX_EVENT_IDS`."""
    recent_sightings: list[EventRecord]
    """Newest first."""
    node_visits: list[NodeVisits]
    mean_cosine: float
    looks_like: str | None


class _Sightings(NamedTuple):
    records: list[EventRecord]
    features: Floats
    qualities: Floats

    def select(self, indices: Ids) -> "_Sightings":
        return _Sightings([self.records[index] for index in indices], self.features[indices], self.qualities[indices])

    def compute_mean_cosine(self) -> float:
        """Over every pair, of two sightings or more."""
        count = len(self.records)
        return (count * float((self.features.mean(axis=0) ** 2).sum()) - 1) / (count - 1)

    def fuse(self) -> Embedding:
        return fuse_embeddings(list(map(Embedding, self.features, self.qualities)))


class StrangerService:
    def __init__(
        self,
        database: Database,
        directory: PersonDirectory,
        profile: ExtractorProfile,
        bundle_registry: BundleRegistry,
        numberer: StrangerNumberer,
        search: SearchService,
        enrolment: EnrolmentService,
        erase_photo: Callable[[int, str], object],
    ) -> None:
        self._database, self._directory, self._profile = database, directory, profile
        self._bundle_registry, self._enrolment, self._erase_photo = bundle_registry, enrolment, erase_photo
        self._numberer, self._search, self._feature_reader = numberer, search, EventFeatureReader(bundle_registry)

    def get_limitation(self) -> str | None:
        """Return why new sightings may not be grouped."""
        if not self._profile.unit_length:
            return (
                "This site's models give codes that cannot be turned back into a face's features, so "
                "strangers cannot be grouped. Start the sink with learned models, such as `--models opencv`."
            )
        if self._bundle_registry.current is not self._bundle_registry.base:
            return (
                "A fitted codec is in use. Its codes cannot be turned back into a face's features, so new sightings "
                "are grouped only if they come as JPEG. `facewire codec reset` restores the default codec."
            )
        return None

    def list_strangers(self) -> list[Stranger]:
        """Return the repeat visitors among the newest `WINDOW` unnamed events, the most often seen first."""
        if not self._profile.unit_length:
            return []
        self._numberer.number_batch()
        with self._database.read() as connection:
            after_id = stranger_numbers.find_window_start(connection, WINDOW)
            stranger_ids = stranger_numbers.list_repeat_strangers(connection, after_id, _MAX_LISTED_STRANGERS)
            event_ids = {id_: stranger_numbers.list_visit_ids(connection, id_, MAX_EVENT_IDS) for id_ in stranger_ids}
            node_visits = {id_: stranger_numbers.count_visits_by_node(connection, id_) for id_ in stranger_ids}
            records = events.find_events(connection, [id_ for ids in event_ids.values() for id_ in ids[:_SAMPLE_SIZE]])
        classifier = self._bundle_registry.gallery_index.recogniser.classifier(None)
        sightings = self._decode(list(records.values()))
        # Somebody who has been enrolled since is no longer a stranger, unless an operator has said so.
        is_confirmed = np.array([record.was_named is not None for record in sightings.records], np.bool_)
        is_stranger = is_confirmed | ~classifier.match(sightings.features, sightings.qualities).accepted
        numbers = np.array([record.stranger_id or 0 for record in sightings.records], np.int64)
        rows_by_stranger = {id_: np.flatnonzero(numbers == id_) for id_ in stranger_ids}
        samples = {
            id_: sightings.select(rows)
            for id_, rows in rows_by_stranger.items()
            if is_stranger[rows].sum() >= 2 and node_visits[id_]
        }
        if not samples:
            return []
        features, qualities = zip(*(sample.fuse() for sample in samples.values()), strict=True)
        matches = classifier.match(np.array(features), np.array(qualities, np.float32))
        names = map(self._directory.resolve_name, (matches.candidate_ids * matches.accepted).tolist())
        strangers_found = []
        for (id_, sample), name in zip(samples.items(), names, strict=True):
            recent = [records[event_id] for event_id in event_ids[id_][:_SAMPLE_SIZE] if event_id in records]
            mean_cosine = sample.compute_mean_cosine()
            strangers_found.append(Stranger(id_, event_ids[id_], recent, node_visits[id_], mean_cosine, name))
        return strangers_found

    def list_visits(self, stranger_id: int, limit: int, before_id: int | None) -> list[EventRecord]:
        """Return a page of a stranger's events, newest first. Raises NotFoundError."""
        with self._database.read() as connection:
            records = stranger_numbers.list_visits(connection, stranger_id, limit, before_id)
        if not records and before_id is None:
            raise NotFoundError(
                f"no stranger has the number {stranger_id}; their visits may have been named, erased or deleted"
            )
        return records

    def enrol_stranger(self, event_ids: Sequence[int], name: str, actor: str, *, force: bool) -> list[EnrolmentResult]:
        """Enrol the most typical of these sightings of one stranger, and name all of their visits.

        Raises ConflictError.
        """
        self._numberer.number_batch()
        with self._database.read() as connection:
            records = strangers.find_unnamed(connection, event_ids)
        sightings = self._decode(records)
        if len(sightings.records) != len(set(event_ids)):
            raise ConflictError(
                "some of these sightings are too unclear, or have been named, erased or deleted; "
                "list the strangers again"
            )
        stranger_id = records[0].stranger_id
        if not stranger_id or any(record.stranger_id != stranger_id for record in records):
            raise ConflictError("these sightings may be of more than one person; name one stranger at a time")
        results = self._enrol(sightings, clean_name(name), actor, force)
        # Cautious numbering omits some of a person's sightings, which erasure must reach too.
        hits = self._search.find_earlier_visits(self._directory.get_id(results[0].person), SearchQuery()).hits
        with self._database.read() as connection:
            visit_ids = stranger_numbers.list_visit_ids(connection, stranger_id)
        self._attribute(results, event_ids, [*visit_ids, *(hit.record.id for hit in hits)])
        return results

    def enrol_sighting(self, event_id: int, name: str, actor: str, *, force: bool) -> EnrolmentResult:
        """Enrol the features that an event stores. Raises NotFoundError or ConflictError."""
        with self._database.read() as connection:
            event = events.find_event(connection, event_id)
        if event is None:
            raise NotFoundError(f"no event has the id {event_id}")
        qualities = np.array([get_sighting_quality(event)], np.float32)
        _check_enrolment_quality(qualities)
        features = self._feature_reader.read_features([(event.bundle_id, event.code)])
        if not features.any():
            raise ConflictError(
                f"event {event_id} holds no features to enrol: only faces seen with the site's present learned "
                "models and no fitted codec have them; enrol a photo instead"
            )
        results = self._enrol(_Sightings([event], features, qualities), clean_name(name), actor, force)
        self._attribute(results, [event_id], [])
        return results[0]

    def withdraw_enrolment(self, event_id: int, actor: str, *, is_undo: bool, person_id: int | None = None) -> None:
        """Call it before an event's identity changes, without the database's locks.

        An undo reverses the whole enrolment that named the event: its faces, and the names of its other events.
        A correction to `person_id` (None for a stranger) removes only this event's face from anybody else.
        """
        with self._database.read() as connection:
            event = events.find_event(connection, event_id)
            faces = strangers.list_sighting_faces(connection, event) if event else []
        if is_undo:
            faces = [face for face in faces if event_id in (face.event_id, *(face.labelled_event_ids or ()))]
        else:
            faces = [face for face in faces if face.event_id == event_id and face.person_id != person_id]
        for face in faces:
            with suppress(NotFoundError):
                self._erase_photo(face.id, actor)
        if is_undo and faces:
            labelled_ids = {labelled_id for face in faces for labelled_id in face.labelled_event_ids or ()}
            with self._database.write() as connection:
                strangers.undo_attribution(connection, labelled_ids, faces[0].person_id)

    def _enrol(self, sightings: _Sightings, name: str, actor: str, force: bool) -> list[EnrolmentResult]:
        _check_enrolment_quality(sightings.qualities)
        with self._database.read() as connection:
            enrolled = people.read_reference_features(connection, self._profile, self._directory.find(name))
        mismatch = IdentityMismatchError(f"the face does not match those already enrolled as {name}")
        if not (force or select_consistent_faces(self._profile, sightings.fuse().features[None], enrolled).all()):
            raise mismatch
        # Faces from one camera must not outweigh a person's photos, or other cameras would recognise them less.
        count = min(_MAX_ENROLLED_FACES, max(1, len(enrolled) // 2)) if len(enrolled) else _MAX_ENROLLED_FACES
        usable = sightings.select(np.flatnonzero(sightings.qualities >= MIN_ENROLMENT_QUALITY))
        min_cosine = get_grouping_cosine(self._profile) - _COSINE_TOLERANCE
        chosen = usable.select(np.array(select_representatives(usable.features, min_cosine, count)))
        faces = [
            NewFace(
                EnrolmentResult(file=f"event {record.id}", person=name, status="enrolled"),
                hashlib.sha256(record.code or b"").hexdigest(),
                features,
                float(quality),
                event_id=record.id,
            )
            for record, features, quality in zip(*chosen, strict=True)
        ]
        self._enrolment.add_faces(faces, actor, force=force)
        if results := [face.result for face in faces if face.result.status != "refused"]:
            return results
        refusal = faces[0].result
        raise mismatch if refusal.code == mismatch.code else ConflictError(f"{refusal.file}: {refusal.reason}")

    def _attribute(self, results: list[EnrolmentResult], event_ids: Sequence[int], matching_ids: list[int]) -> None:
        photo_ids = [result.photo_id for result in results if result.photo_id and result.status == "enrolled"]
        with self._database.write() as connection:
            person_id = self._directory.get_id(results[0].person)
            strangers.attribute_events(connection, event_ids, matching_ids, person_id, photo_ids)

    def _decode(self, records: list[EventRecord]) -> _Sightings:
        """Omits faces that are too poor to judge, and those without features under the site's current models."""
        if not self._profile.unit_length:
            records = []
        features = self._feature_reader.read_features([(record.bundle_id, record.code) for record in records])
        qualities = np.array([0 if record.low_quality else get_sighting_quality(record) for record in records], "f4")
        usable = features.any(axis=1) & (qualities >= LOW_QUALITY)
        return _Sightings(records, features, qualities).select(np.flatnonzero(usable))


def _check_enrolment_quality(qualities: Floats) -> None:
    if qualities.max() < MIN_ENROLMENT_QUALITY:
        raise ConflictError(
            f"the face is too blurred, small, dark or covered to enrol safely (quality {qualities.max():.2f}, minimum "
            f"{MIN_ENROLMENT_QUALITY:.2f}); choose a clearer sighting, or enrol a photo"
        )
