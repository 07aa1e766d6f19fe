"""Labelled feature vectors, with cached results (Gram matrix, PCA, ridge) that several fits reuse."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats, Ids
from facewire_sink.recognition.linalg import lapack
from facewire_sink.recognition.linalg.gram import centre_gram, compute_gram_matrix
from facewire_sink.recognition.linalg.paged_matrix import PagedMatrix
from facewire_sink.recognition.training.context import SINGLE_THREADED, ExecutionContext
from facewire_sink.recognition.training.ridge import Ridge, fit_ridge

MAX_KERNEL_PHOTOS = 12_000
"""The most photos compared pair by pair. An eigendecomposition then holds four matrices of 576 MB."""
MAX_KERNEL_PEOPLE = 1_000


class TrainingSet:
    """Each result is computed on first use, and cached. Not thread-safe.

    `gram` is the inner products of `features`, centred or not, or a function that gives them. It is centred in place.
    """

    def __init__(
        self,
        features: Floats | PagedMatrix,
        labels: Ids,
        gram: Floats | Callable[[ExecutionContext], Floats] | None = None,
        context: ExecutionContext = SINGLE_THREADED,
        *,
        qualities: Floats | None = None,
        from_sighting: NDArray[np.bool_] | None = None,
    ) -> None:
        self.qualities = np.ones(len(labels), np.float32) if qualities is None else qualities
        self.from_sighting = np.zeros(len(labels), np.bool_) if from_sighting is None else from_sighting
        self.rows = features if isinstance(features, PagedMatrix) else PagedMatrix.of(features)
        if len(labels) != len(self.rows):
            raise ValueError(f"there are {len(self.rows)} photos and {len(labels)} labels")
        self.person_ids, self.class_indices, self.counts = np.unique(
            np.asarray(labels, np.int64), return_inverse=True, return_counts=True
        )
        self.context = context
        self._gram_source = gram
        # Not functools.cached_property, which in Python 3.11 takes one lock for every instance of the class.
        self._sums: Floats | None = None
        self._gram: Floats | None = None
        self._spectrum: tuple[Floats, Floats] | None = None
        self._ridge: Ridge | None = None

    def __len__(self) -> int:
        return len(self.class_indices)

    def reuse_sums_from(self, earlier: TrainingSet) -> TrainingSet:
        """Reuse the per-person sums of a set whose photos are a prefix of this one's."""
        self._sums = np.zeros((len(self.person_ids), self.rows.width), np.float32)
        self._sums[np.searchsorted(self.person_ids, earlier.person_ids)] = earlier.sums
        self.rows.add_by_group(self.class_indices, self._sums, first=len(earlier))
        return self

    @property
    def fits_kernel(self) -> bool:
        return len(self) <= MAX_KERNEL_PHOTOS and len(self.person_ids) <= MAX_KERNEL_PEOPLE

    @property
    def sums(self) -> Floats:
        """The (people, d) sums of each person's vectors."""
        if self._sums is None:
            sums = np.zeros((len(self.person_ids), self.rows.width), np.float32)
            self.rows.add_by_group(self.class_indices, sums)
            self._sums = sums
        return self._sums

    @property
    def mean(self) -> Floats:
        mean: Floats = (self.sums.sum(axis=0, dtype=np.float64) / max(1, len(self))).astype(np.float32)
        return mean

    @property
    def gram(self) -> Floats:
        """(n, n) inner products of the centred vectors."""
        if self._gram is None:
            products = self._gram_source(self.context) if callable(self._gram_source) else self._gram_source
            if products is None:
                products = compute_gram_matrix(self.rows, self.context)
            self._gram = centre_gram(np.require(products, np.float32, ["C", "W"]))
        return self._gram

    @property
    def spectrum(self) -> tuple[Floats, Floats]:
        """The Gram matrix's eigenvalues, descending, and its eigenvectors as rows, without the null space."""
        if self._spectrum is None:
            vectors = self.gram.copy()
            self.context.progress("Finding principal components", 0, 1)
            values = lapack.eigendecompose(vectors)
            rank = min(int((values > max(values[-1], 0) * 1e-6).sum()), len(self) - 1, self.rows.width)
            self._spectrum = values[::-1][:rank], vectors[::-1][:rank]
        return self._spectrum

    @property
    def ridge(self) -> Ridge:
        if self._ridge is None:
            self._ridge = fit_ridge(self.gram, self.class_indices, self.context)
        return self._ridge

    def principal_scores(self, components: int) -> Floats:
        """(n, components), the photos in PCA space."""
        values, vectors = self.spectrum
        scores: Floats = np.multiply(vectors[:components].T, np.sqrt(values[:components]), order="C")
        return scores

    def directions(self, coefficients: Floats) -> Floats:
        """Convert (m, n) coefficients on the centred photos to (m, d) directions in feature space."""
        return self.rows.combine(coefficients - coefficients.mean(axis=1, keepdims=True))
