"""The feature codec. The `embedding`, `pca` and `discriminant` methods differ only in their parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from facewire_common.codec.projection import Projection
from facewire_common.codec.range_coder import MAX_SYMBOL, Symbols
from facewire_common.codec.tables import ENDING_BITS, Distribution, Tables
from facewire_common.datatypes import Floats
from facewire_common.errors import ConfigError

Method = Literal["embedding", "pca", "discriminant"]

_RATE_CONTROL_SCALES = (0.98, 0.96, 0.94, 0.92, 0.89, 0.86, 0.82)


@dataclass(frozen=True, eq=False)
class Codec:
    """Immutable and thread-safe. Raises ValueError if its fields are inconsistent."""

    method: Method
    step: float
    """Of the mid-tread quantiser. For an embedding, in units of one over the root of its dimensions."""
    distribution: Distribution
    tables: Tables
    projection: Projection | None = None
    """None for an embedding that the extractor gives itself. With one, an embedding is scaled to unit length."""
    space_id: str = ""
    """Names the projection. Codecs with one id differ only in step, and their vectors can be compared."""
    person_ids: tuple[int, ...] = ()
    """The only people that a discriminant codec can tell apart."""
    impostor_scores: tuple[tuple[float, float], ...] = ()
    """(false match rate, threshold) rows, from people held out of the fit, before quantisation."""

    def __post_init__(self) -> None:
        if self.fitted and self.projection is None:
            raise ValueError("a fitted codec must have a projection")
        if len(self.tables.sizes) != self.components or (
            self.projection is not None and len(self.projection.scales) != self.components
        ):
            raise ValueError("the codec's parts differ in their number of components")
        finest, coarsest = self.distribution.step_range
        if not finest <= self.step <= coarsest:
            raise ValueError("the step is out of range")

    @property
    def fitted(self) -> bool:
        return self.method != "embedding"

    @property
    def is_invertible(self) -> bool:
        """Whether `reconstruct` can recover features, so that a stored payload can be grouped or enrolled."""
        return self.projection is None or (not self.fitted and self.projection.is_identity)

    @property
    def subtracted_mean(self) -> Floats | None:
        """The mean embedding that an invertible codec subtracts, if any."""
        return self.projection.mean if self.projection is not None and self.is_invertible else None

    @cached_property
    def gain(self) -> float:
        """The factor by which quantisation shrinks a vector along its own direction."""
        return max(self.distribution.compute_gain(self.step), 1e-6)

    @property
    def components(self) -> int:
        return len(self.distribution.standard_deviations)

    @property
    def dimensions(self) -> int:
        return self.components if self.projection is None else len(self.projection.mean)

    @property
    def bytes_per_face(self) -> float:
        """The expected payload size."""
        return max(1.0, (self.tables.entropy_bits + ENDING_BITS) / 8)

    @property
    def max_payload_bytes(self) -> int:
        """The length to which a codec with a `subtracted_mean` limits the payload of a unit-length face."""
        return math.ceil(self.bytes_per_face + 0.5)

    @property
    def step_range(self) -> tuple[float, float]:
        return self.distribution.step_range

    @property
    def spacing(self) -> float:
        """The step, in the units of projected vectors."""
        return self.step if self.fitted else self.step / math.sqrt(self.components)

    @cached_property
    def expected_cosine(self) -> float:
        """The typical cosine between a vector and its decoded copy; for an invertible codec, between features."""
        cosine = self.distribution.expected_cosine(self.step)
        if (mean := self.subtracted_mean) is None:
            return cosine
        # Only the part of a feature vector that is not the mean gets quantisation noise.
        return cosine / math.sqrt(cosine**2 + (1 - cosine**2) * (1 - float(mean @ mean)))

    @property
    def nbytes(self) -> int:
        """The bytes that a node downloads. An embedding codec's projection is in the package, so it is excluded."""
        tables, distribution, projection = self.tables, self.distribution, self.projection
        coding = (tables.lowest, tables.sizes, tables.counts, distribution.standard_deviations, distribution.shape)
        fitted = (projection.mean, projection.weights, projection.scales) if projection and self.fitted else ()
        return sum(array.nbytes for array in coding) + sum(array.nbytes for array in fitted)

    def project(self, features: Floats) -> Floats:
        """Project (n, d) features to (n, k). All-zero or non-finite features give zeros, which never match."""
        features = np.asarray(features, np.float32)
        if features.ndim != 2 or features.shape[1] != self.dimensions:
            raise ValueError(f"this codec takes features of shape (n, {self.dimensions}), not {features.shape}")
        if self.projection is None:
            return np.where(np.isfinite(features).all(axis=1, keepdims=True), features, np.float32(0))
        vectors = self.projection.apply(features)
        vectors[~features.any(axis=1)] = 0
        if not self.fitted:
            vectors /= np.maximum(np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True), 1e-30)
        return vectors

    def quantise(self, vectors: Floats) -> Symbols:
        limit = np.float32(MAX_SYMBOL * self.spacing)
        levels = np.minimum(np.maximum(vectors, -limit), limit) / np.float32(self.spacing)
        symbols: Symbols = np.rint(levels).astype(np.int32)
        return symbols

    def dequantise(self, symbols: Symbols) -> Floats:
        vectors: Floats = np.multiply(symbols, np.float32(self.spacing), dtype=np.float32)
        return vectors

    def encode_symbols(self, symbols: Symbols) -> bytes:
        return self.tables.encode(symbols)

    def encode(self, features: Floats) -> bytes:
        """One face's (d,) features as a payload, which is never empty."""
        vector = self.project(features[np.newaxis])[0]
        payload = self.tables.encode(self.quantise(vector))
        if self.subtracted_mean is not None and len(payload) > self.max_payload_bytes:
            # Scores are cosines, so a slightly shorter vector only adds a little quantisation noise.
            shorter = (self.tables.encode(self.quantise(vector * np.float32(scale))) for scale in _RATE_CONTROL_SCALES)
            return next((other for other in shorter if len(other) <= self.max_payload_bytes), payload)
        return payload

    def decode(self, payloads: Sequence[bytes]) -> tuple[Floats, NDArray[np.bool_]]:
        """Return vectors (n, k) and a mask of the valid payloads. An invalid payload gives a zero vector."""
        symbols, valid = self.tables.decode(payloads)
        return self.dequantise(symbols), valid

    def reconstruct(self, vectors: Floats) -> Floats:
        """Unit-length features (n, d) from the decoded vectors of an invertible codec. Zero rows stay zero."""
        if not self.is_invertible:
            raise ValueError(f"a {self.method} codec with this projection is not invertible")
        if (mean := self.subtracted_mean) is not None:
            # `project` discarded the distance from the mean. It is the positive root of |mean + distance * vector| = 1.
            vectors = vectors / np.float32(self.gain)
            along_mean = (vectors @ mean)[:, np.newaxis]
            distances = np.sqrt(along_mean**2 + 1 - mean @ mean) - along_mean
            vectors = (mean + distances * vectors) * vectors.any(axis=1, keepdims=True)
        lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
        return np.asarray(vectors / lengths, np.float32)

    def estimate_bits(self, features: Floats) -> NDArray[np.float64]:
        """The entropy estimate for each of (n, d) faces."""
        return self.tables.bits(self.quantise(self.project(features)))

    def with_step(self, step: float) -> Codec:
        """Return this codec with another quantiser step. Raises ConfigError if `step` is out of range."""
        if step == self.step:
            return self
        return replace(self, step=float(step), tables=build_tables(self.distribution, step))

    def truncated(self, components: int) -> Codec:
        """Return a PCA codec truncated to its leading components. Raises ConfigError for other methods."""
        if self.method != "pca" or self.projection is None or not 1 <= components <= self.components:
            raise ConfigError(f"only a pca codec can be cut, and this one to at most {self.components} components")
        kept = slice(components)
        distribution = replace(self.distribution, standard_deviations=self.distribution.standard_deviations[kept])
        return replace(
            self,
            distribution=distribution,
            tables=distribution.tables(self.step),
            projection=Projection(self.projection.mean, self.projection.weights[kept], self.projection.scales[kept]),
            space_id=f"{self.space_id}-{components}",
            impostor_scores=(),
        )


def build_tables(distribution: Distribution, step: float) -> Tables:
    """Raises ConfigError if the step is out of range."""
    finest, coarsest = distribution.step_range
    if not finest <= step <= coarsest:
        raise ConfigError(f"the step is {step:g}; this codec takes {finest:g} to {coarsest:g}")
    return distribution.tables(step)
