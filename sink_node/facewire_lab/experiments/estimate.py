"""The thesis's estimate of the rate (section 3.2), which the lab prints beside the real one."""

import numpy as np
from numpy.typing import NDArray


def thesis_bits(train: NDArray[np.int32], test: NDArray[np.int32]) -> float:
    """Mean bits for a row of `test` symbols (m, k), under each component's histogram of `train` (n, k).

    All components share the levels that the training symbols span; a level never seen counts as seen once.
    """
    reach = max(int(train.max()), -int(train.min()))
    levels = 2 * reach + 1
    bits = 0.0
    for seen, coded in zip(np.ascontiguousarray(train.T), np.clip(test.T, -reach, reach), strict=True):
        counts = np.maximum(np.bincount(seen + reach, minlength=levels), 1)
        bits -= float(np.log2(counts[coded + reach] / counts.sum()).mean())
    return bits
