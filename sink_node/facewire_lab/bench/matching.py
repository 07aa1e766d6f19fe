"""Decoding and naming coded embeddings on one thread, and the latency until a new person can be named."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from facewire_common.codec import embedding_codec
from facewire_common.datatypes import ExtractorProfile
from facewire_lab.bench.codec import generate_synthetic_faces
from facewire_lab.experiments.timing import cpu_ms
from facewire_sink.recognition import Recogniser

# The synthetic embeddings are isotropic, so impostor cosines have a standard deviation of 1 / sqrt(dimensions).
_PROFILE = ExtractorProfile("synthetic", 128, True, ((1e-2, 0.21), (1e-3, 0.27), (1e-4, 0.32)))
_PHOTOS_PER_PERSON = 3
_BATCH_SIZE = 500


def _measure_gallery(people: int) -> dict[str, Any]:
    faces = generate_synthetic_faces(people, _PHOTOS_PER_PERSON + 1, _PROFILE.dimensions)
    codec = embedding_codec(_PROFILE.dimensions)
    person_indices = np.arange(_BATCH_SIZE) % people
    payloads = [codec.encode(probe) for probe in faces[0, person_indices]]
    with closing(Recogniser(_PROFILE, 1e-3)) as recogniser:
        recogniser.add(np.tile(np.arange(1, people), _PHOTOS_PER_PERSON), np.concatenate(faces[1:, :-1]))
        recogniser.prepare(codec)
        started_s = time.perf_counter()
        recogniser.add(np.full(_PHOTOS_PER_PERSON, people), faces[1:, -1])
        recogniser.refresh()
        enrolled_s = time.perf_counter()
        recogniser.wait_trained(None)
        trained_s = time.perf_counter()
        classifier = recogniser.classifier(codec)
    matches = classifier.match(codec.decode(payloads)[0])
    return {
        "people": people,
        "named": float((matches.accepted & (matches.candidate_ids == person_indices + 1)).mean()),
        "batch_us_per_face": 1000 * cpu_ms(lambda: classifier.match(codec.decode(payloads)[0])) / _BATCH_SIZE,
        "single_face_us": 1000 * cpu_ms(lambda: classifier.match(codec.decode(payloads[:1])[0]), repeats=200),
        "enrol_one_ms": 1000 * (enrolled_s - started_s),
        "train_all_s": trained_s - enrolled_s,
    }


def measure_matching(people: Sequence[int] = (100, 1_000, 10_000)) -> list[dict[str, Any]]:
    """A row for each size of gallery, with three photos a person."""
    return [_measure_gallery(count) for count in people]
