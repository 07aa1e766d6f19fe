"""Computes the Gram matrix of the photos' features: the one costly step that codec fits and SVMs both need."""

import numexpr
import numpy as np

from facewire_common.datatypes import Floats
from facewire_sink.recognition.linalg.paged_matrix import PagedMatrix
from facewire_sink.recognition.training.context import SINGLE_THREADED, ExecutionContext


def compute_gram_matrix(
    features: Floats | PagedMatrix, context: ExecutionContext = SINGLE_THREADED, known: Floats | None = None
) -> Floats:
    """`features @ features.T` in float32. `known` is that of the first rows, if available."""
    rows = features if isinstance(features, PagedMatrix) else PagedMatrix.of(features)
    gram = np.empty((len(rows), len(rows)), np.float32)
    first = 0
    if known is not None:
        first = len(known)
        gram[:first, :first] = known

    def fill(pair: tuple[slice, Floats, slice, Floats]) -> None:
        down, left, across, right = pair
        block = left @ right.T
        gram[down, across], gram[across, down] = block, block.T

    pairs = [(*new, *old) for new in rows.spans(first) for old in rows.spans() if old[0].start < new[0].stop]
    context.map("Comparing photos", fill, pairs)
    return gram


def centre_gram(gram: Floats, out: Floats | None = None) -> Floats:
    """The Gram matrix that the same rows have once their mean is subtracted. In place, unless `out` is given."""
    means = gram.mean(axis=1, dtype=np.float64)
    shifts = (means - means.mean() / 2).astype(np.float32)
    operands = {"gram": gram, "down": shifts[:, np.newaxis], "across": shifts}
    # One pass over a matrix of hundreds of megabytes, with no temporary.
    centred: Floats = numexpr.evaluate("gram - (down + across)", operands, out=gram if out is None else out)
    return centred
