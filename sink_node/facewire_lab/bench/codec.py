"""Each codec's CPU time per face on one thread. The faces are synthetic: time barely depends on them."""

from typing import Any

import numpy as np

from facewire_common.codec import Codec, embedding_codec
from facewire_common.datatypes import Floats
from facewire_common.vision.network import get_network_description
from facewire_lab.experiments.timing import cpu_ms
from facewire_sink.recognition import TrainingSet, fit_discriminant, fit_pca

_PERSON_COUNT, _PHOTOS_PER_PERSON = 83, 6
_PCA_COMPONENTS = 400


def generate_synthetic_faces(person_count: int, photos_per_person: int, dimensions: int) -> Floats:
    """(photos_per_person, person_count, dimensions) unit vectors. Genuine pairs have a cosine of about 0.7."""
    random = np.random.default_rng(0)
    faces = random.standard_normal((photos_per_person, person_count, dimensions), np.float32)
    faces += np.float32(1.5) * random.standard_normal((person_count, dimensions), np.float32)
    faces /= np.linalg.norm(faces, axis=2, keepdims=True)
    return faces


def _measure_codec(codec: Codec, probes: Floats) -> dict[str, Any]:
    payloads = [codec.encode(probe) for probe in probes]
    return {
        "method": codec.method,
        "dimensions": codec.dimensions,
        "components": codec.components,
        "bundle_bytes": codec.nbytes,
        "payload_bytes": float(np.mean([len(payload) for payload in payloads])),
        "estimate_bytes": float(codec.estimate_bits(probes).mean()) / 8,
        "encode_us": 1000 * cpu_ms(lambda: [codec.encode(probe) for probe in probes]) / len(probes),
        "decode_us": 1000 * cpu_ms(lambda: codec.decode(payloads)) / len(probes),
    }


def measure_codecs() -> list[dict[str, Any]]:
    """A row for each codec. Encoding is projecting, quantising and entropy coding, one face at a time."""
    rows = [
        _measure_codec(embedding_codec(dimensions), generate_synthetic_faces(1000, 1, dimensions)[0])
        for dimensions in (128, 512)
    ]
    faces = generate_synthetic_faces(
        _PERSON_COUNT, _PHOTOS_PER_PERSON + 1, get_network_description("fg11-ht-l2-opt").dimensions
    )
    training = TrainingSet(np.concatenate(faces[1:]), np.tile(np.arange(1, _PERSON_COUNT + 1), _PHOTOS_PER_PERSON))
    fits = fit_discriminant(training), fit_pca(training, _PCA_COMPONENTS)
    return rows + [_measure_codec(fit.codec, faces[0]) for fit in fits]
