"""Fixed-length sketches of decoded vectors, which are scored without range decoding.

Each component becomes -1, 0 or 1, and five components fill a byte. The default codec's symbols are nearly all among
those three, so a sketch's cosine with a probe is close to the vector's.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Floats

_TRITS_PER_BYTE = 5
_TRIT_WEIGHTS = (3 ** np.arange(_TRITS_PER_BYTE)).astype(np.uint8)
_TRITS_BY_BYTE = (np.arange(256)[:, np.newaxis] // _TRIT_WEIGHTS % 3 - 1).astype(np.float32)
# The decision level of the best three-level quantiser for a normal variable, in standard deviations.
_DECISION_LEVEL = 0.61


def _group_components(vectors: Floats) -> Floats:
    padded = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % _TRITS_PER_BYTE)))
    return padded.reshape(len(vectors), -1, _TRITS_PER_BYTE)


def encode_sketches(vectors: Floats) -> NDArray[np.uint8]:
    """(n, k) vectors to (n, ceil(k / 5)) bytes."""
    levels = _DECISION_LEVEL * np.sqrt(np.einsum("ij,ij->i", vectors, vectors) / vectors.shape[1])[:, None, None]
    groups = _group_components(vectors)
    digits = (groups > levels).view(np.uint8) + (groups >= -levels).view(np.uint8)
    sketches: NDArray[np.uint8] = digits @ _TRIT_WEIGHTS
    return sketches


@njit(cache=True, nogil=True, fastmath=True)
def _sum_lookups(sketches: NDArray[np.uint8], products: Floats, powers: Floats) -> Floats:
    cosines = np.empty(len(sketches), np.float32)
    for row in range(len(sketches)):
        product, power = np.float32(0), np.float32(1e-6)
        for column in range(sketches.shape[1]):
            product += products[column, sketches[row, column]]
            power += powers[sketches[row, column]]
        cosines[row] = product / np.sqrt(power)
    return cosines


class SketchScorer:
    """Computes the cosine between one (k,) vector and sketches, with a lookup table for each byte."""

    def __init__(self, vector: Floats) -> None:
        unit_vector = vector / max(float(np.linalg.norm(vector)), 1e-30)
        self._products = np.ascontiguousarray(_group_components(unit_vector[None])[0] @ _TRITS_BY_BYTE.T, np.float32)
        self._powers = np.abs(_TRITS_BY_BYTE).sum(axis=1)

    def score(self, sketches: NDArray[np.uint8]) -> Floats:
        if sketches.shape[1] != len(self._products):
            raise ValueError(f"this scorer takes sketches of {len(self._products)} bytes, not {sketches.shape[1]}")
        # One compiled specialisation serves both stored and newly encoded sketches.
        read_only = sketches.view()
        read_only.flags.writeable = False
        return _sum_lookups(read_only, self._products, self._powers)
