"""The codec for unit-length embeddings, which needs no training."""

import bisect
import hashlib
import math
from dataclasses import replace
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from facewire_common.codec.codec import Codec, build_tables
from facewire_common.codec.projection import Projection
from facewire_common.codec.tables import ENDING_BITS, SHAPE_GRID, Distribution
from facewire_common.datatypes import Floats
from facewire_common.errors import ConfigError

MAX_DIMENSIONS = 8192
_BYTES_AT_128 = 25.5


def embedding_codec(dimensions: int, step: float | None = None, budget_bytes: float | None = None) -> Codec:
    """Return a codec that models each entry of a unit vector, times sqrt(dimensions), as standard normal.

    By default the step is the finest within the budget. Raises ConfigError if it or the dimensions are out of range.
    """
    if not 1 <= dimensions <= MAX_DIMENSIONS:
        raise ConfigError(f"the embedding has {dimensions} dimensions; use a model with 1 to {MAX_DIMENSIONS}")
    # Quantisation noise averages out over more dimensions, so the default budget grows as their square root.
    budget_bytes = budget_bytes or _BYTES_AT_128 * math.sqrt(dimensions / 128)
    step = _find_finest_step(dimensions, budget_bytes) if step is None else float(step)
    distribution = _build_normal_distribution(dimensions)
    return Codec("embedding", step, distribution, build_tables(distribution, step))


def build_centred_codec(mean: Floats) -> Codec:
    """Return the embedding codec for a model with this (d,) mean embedding, which is subtracted before coding."""
    dimensions = len(mean)
    projection = Projection(mean, np.eye(dimensions, dtype=np.int8), np.ones(dimensions, np.float32))
    space_id = hashlib.sha256(mean.astype("<f4").tobytes()).hexdigest()[:32]
    return replace(embedding_codec(dimensions), projection=projection, space_id=space_id)


def _build_normal_distribution(components: int) -> Distribution:
    # Rounded so that floating-point differences between machines cannot change the bundle's hash.
    shape = np.round([NormalDist().cdf(point) for point in SHAPE_GRID], 7)
    return Distribution(np.ones(components, np.float32), shape.astype(np.float32))


@lru_cache
def _find_finest_step(dimensions: int, budget_bytes: float) -> float:
    single = _build_normal_distribution(1)

    def fits(hundredths: int) -> bool:
        return (single.tables(hundredths / 100).entropy_bits * dimensions + ENDING_BITS) / 8 <= budget_bytes

    return bisect.bisect_left(range(400), True, lo=10, key=fits) / 100
