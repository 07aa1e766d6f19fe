"""Decodes each sighting of a batch, and matches it against the gallery."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facewire_common.codec import Codec
from facewire_common.datatypes import Floats
from facewire_common.errors import InvalidImageError, MalformedMessageError
from facewire_common.protocol.messages import Mode, Sighting
from facewire_common.recognition.classifier import Classifier
from facewire_common.vision.image_io.jpeg import decode_jpeg, split_jpegs
from facewire_common.vision.models import Models
from facewire_common.vision.photos import align_subject
from facewire_common.vision.quality import LOW_QUALITY, Embedding, estimate_quality_from_height, fuse_embeddings
from facewire_sink.bundles.backlog_decoders import BacklogDecoders
from facewire_sink.bundles.registry import BundleRecord, BundleRegistry
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.gallery.sighting_quality import estimate_unmeasured_quality
from facewire_sink.ingest.batch import SightingBatch
from facewire_sink.store.events import Outcome


class MatchResult(NamedTuple):
    """The columns of an event that matching decides."""

    outcome: int
    person_id: int | None = None
    candidate_id: int | None = None
    score: float | None = None
    code: bytes | None = None
    quality: float | None = None
    low_quality: bool | None = None
    threshold: float | None = None


_NO_FACE = MatchResult(Outcome.NO_FACE.value)
UNDECODABLE = MatchResult(Outcome.UNDECODABLE.value)
# Bounds the memory that decoded vectors take, whatever the codec.
_VALUE_BATCH_SIZE = 1 << 22


@dataclass(eq=False)
class PendingBatch:
    """A received batch that has not been logged yet."""

    batch: SightingBatch
    record: BundleRecord
    """The bundle that the batch names. In CTA mode, once matched, the bundle of the stored codes."""
    embeddings: list[Embedding | None] = field(default_factory=list)
    """In CTA mode, the result of `BatchMatcher.extract` for each JPEG."""
    results: list[MatchResult] = field(default_factory=list)


class _Probes(NamedTuple):
    """Sightings in the space of one classifier."""

    sightings: Sequence[Sighting]
    vectors: Floats
    is_valid: NDArray[np.bool_]
    qualities: Sequence[float | None]
    """None where nobody measured the face."""
    codes: Sequence[bytes | None]
    """What each event stores."""


def _get_reported_quality(sighting: Sighting) -> float | None:
    return sighting.quality_percent and sighting.quality_percent / 100


@lru_cache(maxsize=1024)
def _estimate_box_quality(height_px: int) -> float:
    """For a node that measures no quality. The result is low only if no face of this height could be judged."""
    upper_bound = estimate_quality_from_height(height_px)
    return min(upper_bound, max(LOW_QUALITY, estimate_unmeasured_quality(height_px)))


class BatchMatcher:
    def __init__(
        self,
        bundle_registry: BundleRegistry,
        backlog_decoders: BacklogDecoders,
        models: Models,
        directory: PersonDirectory,
    ) -> None:
        self._bundle_registry, self._backlog_decoders = bundle_registry, backlog_decoders
        self._models, self._directory = models, directory

    def is_ready(self, pending: PendingBatch) -> bool:
        """Whether `match` can take the batch. The answer holds for as long as the caller holds `state_lock`."""
        if pending.batch.mode is Mode.CTA:
            return bool(pending.embeddings)
        pending.record = self._bundle_registry.records_by_tag[pending.batch.bundle_tag]
        return pending.record.bundle is None or self._bundle_registry.get_loaded(pending.record) is not None

    def load(self, pending: PendingBatch) -> None:
        self._bundle_registry.load(pending.record)

    def extract(self, record: BundleRecord, sighting: Sighting) -> Embedding | None:
        """Return the fused embedding of a sighting's JPEGs, or None if one is damaged or there is none."""
        models, jpegs = self._models, split_jpegs(sighting.payload)
        try:
            if record.bundle is None or record.bundle.models.profile.extractor_id == models.profile.extractor_id:
                crops = [decode_jpeg(jpeg, models.crop_size, models.is_grey) for jpeg in jpegs]
            else:  # It was aligned for the site's earlier models.
                crops = [align_subject(models, jpegs[0], is_crop=True)]
            if (quality := _get_reported_quality(sighting)) is None:
                return models.embed(crops[0], sighting.height)
            return fuse_embeddings([Embedding(models.extract(crop), quality) for crop in crops])
        except (MalformedMessageError, InvalidImageError):
            return None

    def match(self, batches: Sequence[PendingBatch]) -> None:
        """Fill in `results`, with one matrix product for all batches of a bundle. Call under `state_lock`."""
        groups: dict[tuple[str, Mode], list[PendingBatch]] = defaultdict(list)
        for pending in batches:
            if pending.batch.mode is Mode.CTA:
                pending.results = self._match_embeddings(pending)
            else:
                groups[pending.record.digest, pending.batch.mode].append(pending)
        for (_, mode), group in groups.items():
            sightings = [sighting for pending in group for sighting in pending.batch.sightings]
            results, start = self._match_codes(group[0].record, sightings, mode), 0
            for pending in group:
                pending.results = results[start : (start := start + len(pending.batch.sightings))]

    def _get_decoder(self, record: BundleRecord) -> tuple[Codec, Classifier] | None:
        if (loaded_bundle := self._bundle_registry.get_loaded(record)) is None:
            return self._backlog_decoders.get_decoder(record)
        return None if loaded_bundle.codec is None else (loaded_bundle.codec, loaded_bundle.get_classifier())

    def _match_codes(self, record: BundleRecord, sightings: list[Sighting], mode: Mode) -> list[MatchResult]:
        if (decoder := self._get_decoder(record)) is None:
            return [UNDECODABLE if sighting.payload else _NO_FACE for sighting in sightings]
        codec, classifier = decoder
        results: list[MatchResult] = []
        batch_size = max(1, _VALUE_BATCH_SIZE // codec.components)
        for start in range(0, len(sightings), batch_size):
            batch = sightings[start : start + batch_size]
            payloads = [sighting.payload for sighting in batch]
            # A code that cannot be inverted to features could be neither grouped nor enrolled.
            codes = payloads if codec.is_invertible else [None] * len(batch)
            probes = _Probes(batch, *codec.decode(payloads), list(map(_get_reported_quality, batch)), codes)
            batch_results = self._match_probes(classifier, probes)
            if mode is Mode.LOCAL:
                batch_results = [
                    self._apply_local_match(classifier, probes, index, result)
                    for index, result in enumerate(batch_results)
                ]
            results += batch_results
        return results

    def _match_embeddings(self, pending: PendingBatch) -> list[MatchResult]:
        # An event stores what an ATC node would have sent, so that the face can be enrolled and searched for.
        base, embeddings = self._bundle_registry.base, pending.embeddings
        pending.record = base.record
        codec = base.codec if base.codec and base.codec.is_invertible else None
        matcher = self._bundle_registry.gallery_index.get_feature_matcher()
        zeros = np.zeros(self._models.profile.dimensions, np.float32)
        probes = _Probes(
            pending.batch.sightings,
            matcher.project_features(
                np.stack([embedding.features if embedding else zeros for embedding in embeddings])
            ),
            np.array([embedding is not None for embedding in embeddings]),
            [embedding.quality if embedding else None for embedding in embeddings],
            [codec.encode(embedding.features) if codec and embedding else None for embedding in embeddings],
        )
        return self._match_probes(matcher.classifier, probes)

    def _match_probes(self, classifier: Classifier, probes: _Probes) -> list[MatchResult]:
        outcome = Outcome[classifier.ranked_by.upper()].value
        names, resolve_id = self._directory.names, self._directory.resolve_id
        # None becomes NaN, which gets the highest threshold of any quality: a large face may still be blurred.
        matches = classifier.match(probes.vectors, np.array(probes.qualities, np.float32))
        columns = (column.tolist() for column in (probes.is_valid, *matches))
        results: list[MatchResult] = []
        for sighting, quality, code, is_valid, best_id, score, accepted, threshold, low_quality in zip(
            probes.sightings, probes.qualities, probes.codes, *columns, strict=True
        ):
            if not (sighting.payload and is_valid):
                results.append(UNDECODABLE if sighting.payload else _NO_FACE)
                continue
            if quality is None:
                quality = _estimate_box_quality(sighting.height)
                low_quality = quality < LOW_QUALITY
            candidate_id = best_id if best_id in names else resolve_id(best_id)
            if candidate_id is None:
                results.append(MatchResult(outcome, code=code, quality=quality, low_quality=low_quality))
            else:
                person_id = candidate_id if accepted and not low_quality else None
                results.append(
                    MatchResult(outcome, person_id, candidate_id, score, code, quality, low_quality, min(threshold, 1))
                )
        return results

    def _apply_local_match(
        self, classifier: Classifier, probes: _Probes, index: int, result: MatchResult
    ) -> MatchResult:
        """Log what a node in local mode decided, because it may have acted on that."""
        local_match = probes.sightings[index].local_match
        if local_match is None or not local_match.candidate_id or result is UNDECODABLE:
            return result
        candidate_id = self._directory.resolve_id(local_match.candidate_id)
        if candidate_id is None:
            # The node had not received an erasure, so these features may be the erased person's.
            if local_match.accepted:
                return MatchResult(Outcome.ERASED.value)
            return MatchResult(Outcome.NODE.value, quality=result.quality, low_quality=result.low_quality)
        threshold = result.threshold
        if candidate_id != result.candidate_id:
            matches = classifier.select_people(classifier.person_ids == candidate_id).match(
                probes.vectors[index : index + 1], np.array([probes.qualities[index]], np.float32)
            )
            threshold = min(float(matches.thresholds[0]), 1) if matches.candidate_ids[0] else None
        person_id = candidate_id if local_match.accepted and not result.low_quality else None
        return result._replace(
            outcome=Outcome.NODE.value,
            person_id=person_id,
            candidate_id=candidate_id,
            score=local_match.score,
            threshold=threshold,
        )
