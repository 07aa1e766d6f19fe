"""Ridge regression from a network's feature map onto an embedding, in memory that does not grow with the faces."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from facewire_common.codec.projection import Projection, quantise_weights
from facewire_common.datatypes import Floats, Ids

# Both are relative to the mean variance, and were chosen on held-out people.
_RIDGE = 1.5
_WHITENING_FLOOR = 0.1


@dataclass(frozen=True, eq=False)
class Basis:
    """Products of the principal axes of positions and of channels. Those that vary most are kept."""

    mean: Floats
    position_axes: Floats
    channel_axes: Floats
    kept_indices: NDArray[np.intp]

    @classmethod
    def fit(cls, features: Floats, depth: int, size: int) -> "Basis":
        mean = features.mean(axis=0)
        maps = (features - mean).reshape(len(features), -1, depth)
        by_position, by_channel = maps.transpose(0, 2, 1).reshape(-1, maps.shape[1]), maps.reshape(-1, depth)
        position_axes, channel_axes = (np.linalg.eigh(rows.T @ rows)[1] for rows in (by_position, by_channel))
        variances = np.square(position_axes.T @ maps @ channel_axes).mean(axis=0)
        return cls(mean, position_axes, channel_axes, np.argsort(-variances, axis=None)[:size])

    def reduce(self, features: Floats) -> Floats:
        maps = (features - self.mean).reshape(len(features), len(self.position_axes), -1)
        reduced: Floats = (
            (self.position_axes.T @ maps @ self.channel_axes).reshape(len(features), -1).take(self.kept_indices, axis=1)
        )
        return reduced

    def expand(self, directions: Floats) -> Floats:
        """Rows in this basis as rows over the features."""
        maps = np.zeros((len(directions), len(self.mean)), np.float32)
        maps[:, self.kept_indices] = directions
        maps = self.position_axes @ maps.reshape(len(maps), len(self.position_axes), -1) @ self.channel_axes.T
        return maps.reshape(len(maps), -1)


class Regression:
    def __init__(self, basis: Basis, dimensions: int) -> None:
        self._basis = basis
        self._gram = np.zeros((len(basis.kept_indices), len(basis.kept_indices)), np.float32, order="F")
        self._cross_products = np.zeros((len(basis.kept_indices), dimensions), np.float32)
        self._photo_variance = 0.0
        self._photos: list[tuple[Floats, Ids]] = []

    def add(self, features: Floats, targets: Floats, labels: Ids | None = None) -> None:
        """A large batch of one kind of face, which is centred by itself. Blends have no labels."""
        rows = self._basis.reduce(features)
        if labels is not None:
            self._photos.append((rows, labels))
            self._photo_variance += float(np.vdot(rows, rows)) / rows.shape[1]
        rows = rows - rows.mean(axis=0)
        self._gram = linalg.blas.ssyrk(1, rows.T, 1, self._gram, overwrite_c=True)
        self._cross_products += rows.T @ targets

    def solve(self, components: int) -> Projection:
        """Whitened by the within-person covariance, and truncated to the most discriminant directions."""
        gram = self._gram.copy(order="F")
        gram[np.diag_indices_from(gram)] += _RIDGE * self._photo_variance
        factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factor, self._cross_products, check_finite=False)
        vectors = np.concatenate([rows @ weights for rows, _ in self._photos]).astype(np.float64)
        axes = _compute_discriminant_axes(vectors, np.concatenate([labels for _, labels in self._photos]), components)
        return Projection(
            self._basis.mean, *quantise_weights(self._basis.expand((weights @ axes).T.astype(np.float32)))
        )


def _compute_discriminant_axes(vectors: NDArray[np.float64], labels: Ids, components: int) -> NDArray[np.float64]:
    _, people, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), vectors.shape[1]))
    np.add.at(means, people, vectors / counts[people, np.newaxis])
    within = np.cov((vectors - means[people]).T)
    within += _WHITENING_FLOOR * within.diagonal().mean() * np.eye(len(within))
    axes = linalg.eigh(np.cov(vectors.T), within)[1][:, -components:]
    # The codec has one table for all components. A random rotation equalises their variances, and changes no cosine.
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((axes.shape[1],) * 2))[0]
    return np.asarray(axes @ rotation)
