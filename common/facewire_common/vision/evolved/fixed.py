"""Larkin's 1.3.12 fixed point: 16 bits, from -8 to just under 8, in steps of 1/4096."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Fixed = NDArray[np.int16]

FRACTION_BITS = 12
ONE = 1 << FRACTION_BITS
FIXED_MIN, FIXED_MAX = -(1 << 15), (1 << 15) - 1


def to_fixed(values: ArrayLike) -> Fixed:
    """The nearest fixed-point numbers, saturating at either end of the range."""
    return np.asarray(np.clip(np.rint(np.asarray(values) * float(ONE)), FIXED_MIN, FIXED_MAX), np.int16)


def to_real(values: Fixed) -> NDArray[np.float32]:
    return values.astype(np.float32) * np.float32(1 / ONE)
