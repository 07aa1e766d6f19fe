"""One-vs-all linear SVMs for galleries of any size, each trained against the most similar photos of other people.

With few photos, an SVM's bias and norm depend more on the person's photo count than on identity. So only its
direction is kept, and that is interpolated with the person's template.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats
from facewire_sink.recognition.training.svm import STAGE, solve
from facewire_sink.recognition.training.training_set import TrainingSet

SvmCache = dict[bytes, Floats]
"""Directions by a hash of the photos that they came from. Enrolling someone changes few people's."""

_NEGATIVES = 96
_POSITIVES = 128
_BLOCK_SCORES = 1 << 22
_BLOCK_PEOPLE = 16
# The total misclassification cost of each class, and the SVM's interpolation weight. Tuned on LFW's training people.
_COST = 10.0
_SVM_WEIGHT = 0.15


def l2_normalise(vectors: Floats) -> Floats:
    """Rows scaled to length 1. Zeros stay zeros."""
    lengths = np.sqrt(np.einsum("...j,...j->...", vectors, vectors))[..., np.newaxis]
    scaled: Floats = vectors / np.maximum(lengths, np.float32(1e-30))
    return scaled


def train_directions(training: TrainingSet, centre: Floats, templates: Floats, svm_cache: SvmCache) -> Floats:
    """(people, k) unit directions. `svm_cache` is a cache, which is pruned to this gallery's entries."""
    by_person = np.split(np.argsort(training.class_indices, kind="stable"), np.cumsum(training.counts)[:-1])
    used = set()

    def train_one(own: NDArray[np.intp], similarities: Floats) -> Floats:
        similarities[own] = -np.inf
        count = min(_NEGATIVES, len(training) - len(own))
        others = np.sort(np.argpartition(similarities, -count)[-count:])
        own = own[:: -(-len(own) // _POSITIVES)]
        vectors = l2_normalise(training.rows.take(np.append(own, others)) - centre)
        key = hashlib.sha256(vectors.data).digest() + bytes([len(own)])
        used.add(key)
        if key not in svm_cache:
            kernel = (vectors @ vectors.T).astype(np.float64)
            solution = solve(kernel, np.arange(len(vectors)) < len(own), (_COST / count, _COST / len(own)))
            svm_cache[key] = l2_normalise(solution.coefficients @ vectors)
        return svm_cache[key]

    def train_block(people: slice) -> list[Floats]:
        similarities = np.concatenate([templates[people] @ page.T for page in training.rows.pages], axis=1)
        return list(map(train_one, by_person[people], similarities))

    size = max(1, min(_BLOCK_PEOPLE, _BLOCK_SCORES // len(training)))
    blocks = [slice(start, start + size) for start in range(0, len(templates), size)]
    # One thread: these problems are so small that most of their time is spent holding the GIL.
    directions = np.concatenate(training.context.with_one_worker().map(STAGE, train_block, blocks))
    for key in svm_cache.keys() - used:
        del svm_cache[key]
    return l2_normalise(np.float32(_SVM_WEIGHT) * directions + np.float32(1 - _SVM_WEIGHT) * templates)
