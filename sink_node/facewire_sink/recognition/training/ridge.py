"""Kernel ridge regression from photos' features to one-hot person labels, with closed-form held-out outputs.

With A the inverse of the regularised kernel and c = A @ targets, leaving out a set of photos S changes their outputs
to targets[S] - solve(A[S, S], c[S]). So one factorisation gives both the leave-one-photo-out and the
leave-one-person-out outputs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats
from facewire_sink.recognition.linalg import lapack
from facewire_sink.recognition.training.context import ExecutionContext

# In units of the photos' mean squared distance from their centre.
_PENALTIES = np.geomspace(0.02, 20, 16)
# The best penalty is found on a sample, and grows as this power of the number of photos. The power comes from
# leave-one-out on the training part of PubFig83, from 830 to 7,470 photos.
_PENALTY_GROWTH = 0.75
_SAMPLE_PHOTOS = 1500
_SAMPLE_PHOTOS_EACH = 40
_BLOCK = 384
_STAGE = "Separating people"


@dataclass(frozen=True, eq=False)
class Ridge:
    """Outputs are centred: up to about 1 in the column of a photo's own person, and about 0 in the others."""

    coefficients: Floats
    """(people, n), which weigh the centred photos into one direction a person."""
    fitted: Floats
    """(n, people), the outputs for the photos themselves."""
    without_photo: Floats
    """(n, people), each photo's outputs from a fit to all the others."""
    without_person: Floats
    """(n, people), each photo's outputs from a fit to the other people: how a stranger scores."""


def fit_ridge(gram: Floats, class_indices: NDArray[np.intp], context: ExecutionContext) -> Ridge:
    """`gram` is centred, and `class_indices` numbers each photo's person from 0."""
    context.progress(_STAGE, 0, len(gram))
    variance = max(float(np.trace(gram)) / len(gram), 1e-30)
    penalty = _choose_penalty(gram, variance, class_indices)
    # The added constant is an intercept. Without it, centring would leak each photo into its own held-out output.
    root = gram / np.float32(variance)
    root += 1
    root.flat[:: len(root) + 1] += penalty
    _invert_root(root, context)
    targets = _build_targets(class_indices)
    duals = root @ (root.T @ targets)
    without_photo = targets - duals / np.einsum("ij,ij->i", root, root)[:, np.newaxis]
    without_person = np.empty_like(targets)
    for column in range(targets.shape[1]):
        own = np.flatnonzero(class_indices == column)
        block = root[own, own[0] :]
        without_person[own] = targets[own] - np.linalg.solve(block @ block.T, duals[own])
    coefficients = np.ascontiguousarray((duals - duals.mean(axis=0)).T / np.float32(variance))
    fitted = targets - np.float32(penalty) * duals
    gains = compute_count_gains(np.bincount(class_indices), np.einsum("ij,ji->i", coefficients, fitted))
    return Ridge(coefficients * gains[:, np.newaxis], fitted * gains, without_photo * gains, without_person * gains)


def _invert_root(matrix: Floats, context: ExecutionContext) -> None:
    """Overwrite a positive definite matrix with the upper triangular R for which R @ R.T is its inverse.

    It works in blocks of columns, because LAPACK's single call could not be cancelled for several seconds.
    """
    for start in range(0, len(matrix), _BLOCK):
        new = slice(start, start + _BLOCK)
        earlier = [slice(first, first + _BLOCK) for first in range(0, start, _BLOCK)]
        # These columns of the Cholesky factor, above the diagonal.
        factor = np.empty_like(matrix[:start, new])
        for block in earlier:
            factor[block] = matrix[: block.stop, block].T @ matrix[: block.stop, new]
        remainder = matrix[new, new] - factor.T @ factor
        matrix[new, new] = np.triu(np.linalg.inv(np.linalg.cholesky(remainder).T))
        matrix[new, :start] = 0
        factor = -(factor @ matrix[new, new])
        for block in earlier:
            matrix[block, new] = matrix[block, block.start : start] @ factor[block.start :]
        context.progress(_STAGE, min(new.stop, len(matrix)), len(matrix))


def compute_count_gains(counts: NDArray[np.intp], squared_lengths: Floats) -> Floats:
    """Return gains that equalise the directions' norms, so that people with few photos are not outscored.

    Only the trend with the count is used. A direction's own length is raised by its person's lookalikes, so dividing
    by it would underestimate the scores of those lookalikes when they are left out.
    """
    sizes = np.log(counts) - np.log(counts).mean()
    slope = sizes @ np.log(np.maximum(squared_lengths, 1e-30)) / 2 / max(float(sizes @ sizes), 1.0)
    gains: Floats = np.exp(-np.clip(slope, 0, 0.5) * sizes).astype(np.float32)
    return gains


def _build_targets(class_indices: NDArray[np.intp]) -> Floats:
    targets: Floats = (class_indices[:, np.newaxis] == np.unique(class_indices)).astype(np.float32)
    targets -= targets.mean(axis=0)
    return targets


def _choose_penalty(gram: Floats, variance: float, class_indices: NDArray[np.intp]) -> float:
    """Return the penalty whose leave-one-out outputs are closest in direction to the targets."""
    by_person = np.argsort(class_indices, kind="stable")
    ranks = np.arange(len(class_indices)) - np.searchsorted(class_indices[by_person], class_indices[by_person])
    sample = by_person[ranks < _SAMPLE_PHOTOS_EACH][:_SAMPLE_PHOTOS]
    vectors = gram[np.ix_(sample, sample)] / np.float32(variance) + np.float32(1)
    values = np.maximum(lapack.eigendecompose(vectors), 0)
    targets = _build_targets(class_indices[sample])
    rotated, squares = vectors @ targets, vectors**2

    def compute_mean_cosine(penalty: float) -> float:
        shrink = (1 / (values + penalty)).astype(np.float32)
        outputs = targets - vectors.T @ (shrink[:, np.newaxis] * rotated) / (shrink @ squares)[:, np.newaxis]
        return float(((outputs * targets).sum(axis=1) / (np.linalg.norm(outputs, axis=1) + 1e-12)).mean())

    return float(max(_PENALTIES, key=compute_mean_cosine) * (len(class_indices) / len(sample)) ** _PENALTY_GROWTH)
