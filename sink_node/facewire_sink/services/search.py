"""Searches the event log for one face, which comes from a photo, a sighting or an enrolled person."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facewire_common.codec import Codec
from facewire_common.datatypes import Floats
from facewire_common.errors import ConflictError, NotFoundError
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.models import Models
from facewire_common.vision.photos import MAX_STILL_SIDE, align_subject, find_subject
from facewire_common.vision.quality import LOW_QUALITY, MIN_ENROLMENT_QUALITY, Embedding, fuse_embeddings
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.events.features import EventFeatureReader
from facewire_sink.events.search_index import SearchIndex
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.gallery.photo_limiter import PhotoLimiter
from facewire_sink.gallery.sighting_quality import get_sighting_quality
from facewire_sink.recognition.calibration.impostor_scores import extrapolate_table, interpolate_threshold
from facewire_sink.recognition.calibration.similarity import (
    combine_cosines,
    compute_impostor_cosine,
    estimate_degradation_cosine,
    estimate_one_camera_cosine,
)
from facewire_sink.recognition.calibration.thresholds import adjust_for_noise
from facewire_sink.store import audit, events, people, search, strangers
from facewire_sink.store.database import Database
from facewire_sink.store.events import EventRecord
from facewire_sink.store.rollups import Scope

DEFAULT_FALSE_HIT_RATE = 1e-6
"""The fraction of other people's events that a search returns."""
MAX_HITS = 5000
_MAX_CANDIDATES = 50_000
_CANDIDATE_BATCH_SIZE = 2000
# A sketch is a candidate from this fraction of the distance between the median impostor cosine and the threshold.
_CANDIDATE_FRACTION = 0.7
# A photo or another node's sighting may come from a similar camera, so the mean impostor cosine is taken to be about
# halfway between that of unrelated photos and that of one camera.
_OTHER_CAMERA_MEAN_COSINE = 0.17


class SearchQuery(NamedTuple):
    scope: Scope = Scope()
    limit: int = MAX_HITS
    false_hit_rate: float = DEFAULT_FALSE_HIT_RATE


class Hit(NamedTuple):
    record: EventRecord
    similarity: float


class SearchResult(NamedTuple):
    hits: list[Hit]
    """Best first."""
    is_truncated: bool


class _Probe(NamedTuple):
    features: Floats
    quality: float
    event: EventRecord | None = None
    """The sighting that it was decoded from."""


_HitFilter = Callable[[Sequence[EventRecord], Floats, Floats], NDArray[np.bool_]]
"""Takes events with their features and qualities, and returns which to keep."""


def _embed_subject(models: Models, data: bytes, *, is_crop: bool) -> Embedding:
    if is_crop:
        return models.embed(align_subject(models, data, is_crop=True), models.crop_size)
    pixels, scale = decode_image(data, MAX_STILL_SIDE)
    face = find_subject(models, pixels)
    _, top, _, bottom = face.box(0)
    return models.embed(
        models.align(pixels, face.landmarks_xy[0]), round((bottom - top) * scale), float(face.scores[0])
    )


class SearchService:
    """The index proposes candidates, and each is then scored from the code in its event."""

    def __init__(
        self,
        database: Database,
        directory: PersonDirectory,
        models: Models,
        bundle_registry: BundleRegistry,
        search_index: SearchIndex,
        photo_limiter: PhotoLimiter,
    ) -> None:
        self._database, self._directory, self._models = database, directory, models
        self._bundle_registry, self._search_index, self._photo_limiter = bundle_registry, search_index, photo_limiter
        self._feature_reader = EventFeatureReader(bundle_registry)

    @property
    def is_supported(self) -> bool:
        return self._models.profile.unit_length and len(self._models.profile.impostor_cosine) > 1

    def get_limitation(self) -> str | None:
        """Return which events cannot be searched, and why."""
        if not self.is_supported:
            return (
                "This site's models store no features with events, so the log cannot be searched. Start the sink "
                "with learned models, such as `--models opencv`."
            )
        records, causes = self._bundle_registry.records_by_tag.values(), []
        extractor_ids = {record.bundle.models.profile.extractor_id for record in records if record.bundle}
        if extractor_ids != {self._models.profile.extractor_id}:
            causes.append("with this site's earlier models")
        if any(record.fitted_on or record.bundle is None for record in records):
            causes.append("with a fitted codec")
        return f"Sightings that were coded {' or '.join(causes)} cannot be searched." if causes else None

    def search_photo(self, file: BinaryIO, query: SearchQuery, *, is_crop: bool) -> SearchResult:
        """Raises InvalidImageError unless the photo has one main face, and ConflictError if search is unsupported."""
        self._check_supported()
        embedding = self._photo_limiter.process(file, partial(_embed_subject, self._models, is_crop=is_crop))
        return self._search(_Probe(*embedding), query)

    def search_event(self, event_id: int, query: SearchQuery) -> SearchResult:
        """The event itself is not among the hits. Raises NotFoundError or ConflictError."""
        self._check_supported()
        with self._database.read() as connection:
            event = events.find_event(connection, event_id)
        if event is None:
            raise NotFoundError(f"no event has the id {event_id}")
        features, quality = self._feature_reader.read_features([(event.bundle_id, event.code)])[0], _get_quality(event)
        if not features.any():
            raise ConflictError(
                f"event {event_id} holds no features to search for: it has no face, was erased, or was coded with "
                "earlier models or a fitted codec"
            )
        if quality < LOW_QUALITY:
            raise ConflictError(f"the face in event {event_id} is too unclear to search for; choose a clearer sighting")
        return self._search(_Probe(features, quality, event), query)

    def find_earlier_visits(self, person_id: int, query: SearchQuery) -> SearchResult:
        """Return the unnamed, uncorrected hits that the gallery would now name as this person. Raises NotFoundError."""
        self._directory.get_name(person_id)
        with self._database.read() as connection:
            references = people.read_reference_features(connection, self._models.profile, person_id)
        if not (self.is_supported and len(references)):
            return SearchResult([], is_truncated=False)
        classifier = self._bundle_registry.gallery_index.recogniser.classifier(None)

        def select_visits(records: Sequence[EventRecord], features: Floats, qualities: Floats) -> NDArray[np.bool_]:
            matches = classifier.match(features, qualities)
            is_open = [not (record.person_id or record.truth_id or record.has_truth) for record in records]
            return np.asarray(matches.accepted & (matches.candidate_ids == person_id) & np.array(is_open, np.bool_))

        template = fuse_embeddings([Embedding(features, MIN_ENROLMENT_QUALITY) for features in references])
        return self._search(_Probe(template.features, 1), query, select_visits)

    def accept_earlier_visits(self, person_id: int, event_ids: Sequence[int], actor: str) -> int:
        """Correct these events to the person, all or none, and return their count. Raises FacewireError."""
        with self._database.write() as connection:
            self._directory.get_name(person_id)
            records = strangers.find_unnamed(connection, event_ids)
            if missing_ids := set(event_ids) - {record.id for record in records}:
                raise ConflictError(
                    f"event {min(missing_ids)} has been named, erased or deleted; list the earlier visits again"
                )
            strangers.attribute_events(connection, event_ids, [], person_id, [])
            audit.append_entry(connection, actor, "people.accept_visits", person_id=person_id, events=len(records))
        return len(records)

    def _check_supported(self) -> None:
        if not self.is_supported:
            raise ConflictError(self.get_limitation() or "")

    def _load_codecs(self) -> dict[int, Codec]:
        """Return the codec of each searchable bundle, by bundle id."""
        codecs = {}
        for record in self._bundle_registry.records_by_tag.values():
            if record.bundle is None or record.fitted_on:
                continue
            if record.bundle.models.profile.extractor_id == self._models.profile.extractor_id:
                codec = self._bundle_registry.load(record).codec
                if codec is not None and codec.is_invertible:
                    codecs[record.row_id] = codec
        return codecs

    def _search(self, probe: _Probe, query: SearchQuery, select_hits: _HitFilter | None = None) -> SearchResult:
        codecs, table = self._load_codecs(), extrapolate_table(self._models.profile.impostor_cosine)
        median = interpolate_threshold(table, 0.5)
        candidate_ids = self._search_index.find_candidates(
            {bundle_id: codec.project(probe.features[np.newaxis])[0] for bundle_id, codec in codecs.items()},
            _CANDIDATE_FRACTION * (interpolate_threshold(table, query.false_hit_rate) - median),
            _MAX_CANDIDATES,
        ).tolist()
        if probe.event is not None and probe.event.id in candidate_ids:
            candidate_ids.remove(probe.event.id)
        hits: list[Hit] = []
        for start in range(0, len(candidate_ids), _CANDIDATE_BATCH_SIZE):
            with self._database.read() as connection:
                records = search.find_events(
                    connection, candidate_ids[start : start + _CANDIDATE_BATCH_SIZE], query.scope
                )
            features = self._feature_reader.read_features([(record.bundle_id, record.code) for record in records])
            qualities, cosines = np.array(list(map(_get_quality, records)), np.float32), features @ probe.features
            is_hit = cosines >= self._compute_thresholds(probe, records, qualities, codecs, query.false_hit_rate)
            if select_hits is not None:
                is_hit &= select_hits(records, features, qualities)
            # A sketch's rank is approximate, so one more batch is scored after the limit has been passed.
            had_enough = len(hits) > query.limit
            hits += [Hit(records[index], float(cosines[index])) for index in np.flatnonzero(is_hit).tolist()]
            if had_enough:
                break
        hits.sort(key=lambda hit: (hit.similarity, hit.record.id), reverse=True)
        return SearchResult(hits[: query.limit], len(hits) > query.limit)

    def _compute_thresholds(
        self,
        probe: _Probe,
        records: Sequence[EventRecord],
        qualities: Floats,
        codecs: dict[int, Codec],
        false_hit_rate: float,
    ) -> NDArray[np.float64]:
        """Return the cosine that `false_hit_rate` of impostor events reach, given their quality and codec."""
        table = extrapolate_table(self._models.profile.impostor_cosine)
        fidelities = {bundle_id: codec.expected_cosine for bundle_id, codec in codecs.items()}
        correlations = np.array([fidelities.get(record.bundle_id, 1) for record in records])
        degradation = estimate_degradation_cosine(probe.quality, qualities)
        mean_cosines = combine_cosines(_OTHER_CAMERA_MEAN_COSINE, degradation)
        if (event := probe.event) is not None:
            correlations = correlations * fidelities.get(event.bundle_id, 1)
            is_same_camera = [(record.node_id, record.camera) == (event.node_id, event.camera) for record in records]
            mean_cosines = np.where(is_same_camera, estimate_one_camera_cosine(probe.quality, qualities), mean_cosines)
        medians, quantiles = (compute_impostor_cosine(table, rate, mean_cosines) for rate in (0.5, false_hit_rate))
        return adjust_for_noise(quantiles, medians, false_hit_rate, correlations, len(probe.features))


def _get_quality(record: EventRecord) -> float:
    quality = get_sighting_quality(record)
    return min(quality, LOW_QUALITY - 0.01) if record.low_quality else quality
