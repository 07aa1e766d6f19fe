"""Searches the features stored in the event log for people who are about to be erased."""

from collections.abc import Collection, Sequence

import numpy as np

from facewire_common.datatypes import ExtractorProfile
from facewire_sink.bundles.registry import BundleRegistry, LoadedBundle
from facewire_sink.events.features import DecodedCodes, EventFeatureReader
from facewire_sink.recognition.calibration.impostor_scores import interpolate_threshold
from facewire_sink.store import erasure
from facewire_sink.store.database import Database
from facewire_sink.store.erasure import RESEMBLANCE_THRESHOLD_FRACTION, EventCode, EventTraces

# Far more lenient than naming: missing a sighting of the person is worse than erasing a stranger's.
_FALSE_MATCH_RATE = 0.01


def find_event_traces(database: Database, bundle_registry: BundleRegistry, person_ids: Collection[int]) -> EventTraces:
    """Compare every stored code with these people, who may have passed before they were enrolled. Takes no lock."""
    gallery_index, reader = bundle_registry.gallery_index, EventFeatureReader(bundle_registry)
    traces = EventTraces(default_threshold=gallery_index.get_feature_matcher().classifier.threshold)
    for record in bundle_registry.records_by_tag.values():
        if record.bundle is None:
            continue
        if record.bundle.codec is not None:
            traces.resemblance_scores[record.row_id] = _get_resemblance_score(
                bundle_registry.load(record), gallery_index.profile
            )
        # The files of earlier models are deleted, so photos enrolled since cannot be extracted with them.
        if (extractor_id := record.bundle.models.profile.extractor_id) != gallery_index.profile.extractor_id:
            with database.read() as connection:
                if erasure.has_unextracted_photos(connection, person_ids, extractor_id):
                    traces.incomparable_bundle_ids.add(record.row_id)
    after_id = 0
    while True:
        with database.read() as connection:
            events = erasure.list_event_codes(connection, after_id)
        if not events:
            return traces
        after_id = events[-1].id
        # A label or a correction already determines an event's identity.
        events = [event for event in events if event.truth_id is None]
        for decoded in reader.decode_by_bundle([(event.bundle_id, event.code) for event in events]):
            _add_traces(traces, [events[index] for index in decoded.indices], decoded, list(person_ids))


def _get_resemblance_score(loaded_bundle: LoadedBundle, current_profile: ExtractorProfile) -> float:
    """Return the score against one person that `_FALSE_MATCH_RATE` of strangers reach."""
    profile, threshold = loaded_bundle.bundle.models.profile, loaded_bundle.get_classifier().threshold
    if profile.extractor_id == current_profile.extractor_id:
        profile = current_profile  # An older bundle may hold an outdated impostor table.
    if profile.impostor_cosine and loaded_bundle.codec is not None and loaded_bundle.codec.is_invertible:
        return min(float(interpolate_threshold(profile.impostor_cosine, _FALSE_MATCH_RATE)), threshold)
    return RESEMBLANCE_THRESHOLD_FRACTION * threshold


def _add_traces(traces: EventTraces, events: Sequence[EventCode], decoded: DecodedCodes, person_ids: list[int]) -> None:
    classifier = decoded.loaded_bundle.get_classifier()
    matches = classifier.select_people(np.isin(classifier.person_ids, person_ids)).match(decoded.vectors)
    is_similar = matches.scores >= traces.resemblance_scores[decoded.loaded_bundle.record.row_id]
    indices = np.flatnonzero(is_similar & (matches.candidate_ids > 0)).tolist()
    is_best_match = np.isin(classifier.match(decoded.vectors[indices]).candidate_ids, person_ids)
    for index, is_best in zip(indices, is_best_match, strict=True):
        event = events[index]
        if event.person_id is None:
            (traces.own_event_ids if is_best else traces.similar_event_ids).append(event.id)
        elif is_best and event.person_id not in person_ids:
            # The name stays: the person being erased may be a second entry for the one that it names.
            traces.similar_event_ids.append(event.id)
