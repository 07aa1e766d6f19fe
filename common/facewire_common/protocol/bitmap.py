"""A set of sequence numbers as a compressed bitmap, so that a long run of members costs a few bytes."""

import zlib
from collections.abc import Iterable

import numpy as np


def pack_bitmap(members: Iterable[int], first: int, count: int) -> bytes:
    """Each member must be in `range(first, first + count)`."""
    bits = np.zeros(count, np.uint8)
    bits[[member - first for member in members]] = 1
    return zlib.compress(np.packbits(bits).tobytes())


def unpack_bitmap(data: bytes, first: int, count: int) -> set[int]:
    """A damaged bitmap is read as the empty set."""
    try:
        packed = zlib.decompressobj().decompress(data, -(-count // 8))
    except zlib.error:
        return set()
    return {first + index for index in np.flatnonzero(np.unpackbits(np.frombuffer(packed, np.uint8))[:count]).tolist()}
