"""Binary images, eight pixels to a byte with the leftmost in bit 0."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Bits = NDArray[np.uint8]
Integers = NDArray[np.int64]

POPCOUNT = np.array([byte.bit_count() for byte in range(256)], np.uint8)
"""How many pixels of each byte are white."""


def pack(is_white: NDArray[np.bool_]) -> Bits:
    return np.ascontiguousarray(np.packbits(is_white, axis=-1, bitorder="little"))


@njit(cache=True, nogil=True)
def extract_block(image: Bits, left: int, top: int, side: int) -> Integers:
    """A square of up to 48 pixels a side, as one integer a row. Beyond the image is black."""
    rows = np.empty(side, np.int64)
    for row in range(side):
        word = 0
        if 0 <= top + row < image.shape[0]:
            for byte in range(max(0, left >> 3), min(image.shape[1], (left + side + 7) >> 3)):
                word |= np.int64(image[top + row, byte]) << 8 * (byte - (left >> 3))  # type: ignore[assignment]
        rows[row] = word >> (left & 7) & (1 << side) - 1
    return rows
