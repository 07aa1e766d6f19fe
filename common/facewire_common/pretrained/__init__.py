"""The default codec of each model, and the pretrained parameters that it needs.

`builtin`'s projection turns its network's features into an embedding. It belongs to the codec, not the extractor, so
that a gallery keeps raw features and other codecs can be fitted to them.
"""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from facewire_common.codec import Codec, embedding_codec
from facewire_common.codec.embedding import build_centred_codec
from facewire_common.codec.projection import Projection
from facewire_common.pretrained.sface import SFACE_MEAN_EMBEDDING
from facewire_common.vision.download import SFACE
from facewire_common.vision.registry import build_builtin_spec
from facewire_common.vision.spec import EmbedderSpec, ModelSpec

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
_BYTES_PER_FACE = 25.0


def get_default_codec(spec: ModelSpec) -> Codec | None:
    """The codec that needs no fitting, or None if these models have none."""
    if isinstance(spec.extractor, EmbedderSpec) and spec.extractor.sha256 == SFACE.sha256:
        return build_centred_codec(SFACE_MEAN_EMBEDDING)
    if spec.profile.unit_length:
        return embedding_codec(spec.profile.dimensions)
    return load_pretrained_codec() if spec.profile.extractor_id == build_builtin_spec().profile.extractor_id else None


@cache
def load_pretrained_codec() -> Codec:
    return read_codec(WEIGHTS_FILE)


def build_projected_codec(projection: Projection, impostor_cosine: tuple[tuple[float, float], ...] = ()) -> Codec:
    """Return an embedding codec that first applies this projection."""
    space_id = hashlib.sha256(projection.weights.tobytes()).hexdigest()[:32]
    plain = embedding_codec(len(projection.scales), budget_bytes=_BYTES_PER_FACE)
    return replace(plain, projection=projection, space_id=space_id, impostor_scores=impostor_cosine)


def read_codec(path: Path) -> Codec:
    with np.load(path) as arrays:
        projection = Projection(arrays["mean"], arrays["weights"], arrays["scales"])
        return build_projected_codec(projection, tuple(map(tuple, arrays["impostor_cosine"].tolist())))


def write_codec(path: Path, codec: Codec) -> None:
    projection = codec.projection
    assert projection is not None
    with path.open("wb") as file:
        np.savez_compressed(
            file,
            mean=projection.mean,
            weights=projection.weights,
            scales=projection.scales,
            impostor_cosine=np.array(codec.impostor_scores),
        )
