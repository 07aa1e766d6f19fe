"""A range coder in integer arithmetic, so that every machine decodes alike.

The tables are those of `tables.Tables`, which has checked them: nothing here tests an index into them.

A payload is a fraction in base 256, padded with zeros for ever. Its length is known from the message around it, so
it ends with at most one byte more than the symbols have settled.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Symbols = NDArray[np.int32]

PRECISION_BITS = 16
TOTAL = 1 << PRECISION_BITS
MAX_SYMBOL = (1 << 22) - 1
"""Larger values are clipped by the quantiser. Float32 holds every smaller one exactly."""
ESCAPE_LENGTH_BITS = 5
"""An escape is followed by the bit length of the folded value, then by its bits below the leading one."""

_MAX_LENGTH = 23
_STATE_BYTES = 6
_FULL = 1 << (8 * _STATE_BYTES)
_TOP_BYTE = _FULL >> 8
MAX_BYTES_PER_SYMBOL = 6


@njit(inline="always")
def _carry(out: NDArray[np.uint8], size: int) -> None:
    for index in range(size - 1, -1, -1):
        out[index] = (out[index] + 1) & 0xFF
        if out[index]:
            break


@njit(inline="always")
def _put(
    out: NDArray[np.uint8], size: int, low: int, width: int, start: int, count: int, bits: int
) -> tuple[int, int, int]:
    """Narrow the interval to `count` of its 2**bits parts, from part `start`."""
    unit = width >> bits
    low += unit * start
    width = unit * count
    if low >= _FULL:
        low -= _FULL
        _carry(out, size)
    while width <= _TOP_BYTE:
        out[size] = low // _TOP_BYTE
        size += 1
        low = (low % _TOP_BYTE) << 8
        width <<= 8
    return size, low, width


@njit(cache=True, nogil=True)
def encode(symbols: Symbols, lowest: Symbols, offsets: Symbols, cumulative: Symbols, out: NDArray[np.uint8]) -> int:
    """Code one face into `out`, of MAX_BYTES_PER_SYMBOL a symbol and one more, and return the bytes used."""
    size, low, width = 0, 0, _FULL
    for component in range(len(symbols)):
        symbol = min(max(symbols[component], -MAX_SYMBOL), MAX_SYMBOL)
        escape = offsets[component + 1] - 2
        slot = offsets[component] + symbol - lowest[component]
        if not offsets[component] <= slot < escape:
            slot = escape
        start = cumulative[slot]
        size, low, width = _put(out, size, low, width, start, cumulative[slot + 1] - start, PRECISION_BITS)
        if slot == escape:
            folded = 2 * symbol if symbol > 0 else 1 - 2 * symbol
            length = 0
            while folded >> (length + 1):
                length += 1
            size, low, width = _put(out, size, low, width, length, 1, ESCAPE_LENGTH_BITS)
            size, low, width = _put(out, size, low, width, folded - (1 << length), 1, length)
    if size and low == 0:
        return size
    if size and low + width > _FULL:
        _carry(out, size)
        return size
    out[size] = (low + _TOP_BYTE - 1) // _TOP_BYTE
    return size + 1


@njit(inline="always")
def _refill(data: NDArray[np.uint8], position: int, end: int, value: int, width: int) -> tuple[int, int, int]:
    while width <= _TOP_BYTE:
        value = (value << 8) | (np.int64(data[position]) if position < end else 0)  # type: ignore[assignment]
        position += 1
        width <<= 8
    return position, value, width


@njit(cache=True, nogil=True, error_model="numpy")
def _decode_one(
    data: NDArray[np.uint8], begin: int, end: int, lowest: Symbols, offsets: Symbols, cumulative: Symbols, out: Symbols
) -> bool:
    # `value` is the payload's distance above the bottom of the interval.
    position, value, width = _refill(data, begin, end, 0, 1)
    for component in range(len(out)):
        unit = width >> PRECISION_BITS
        part = value // unit
        if part >= TOTAL:
            return False
        slot = np.int64(offsets[component])
        escape = offsets[component + 1] - 2
        span = escape - slot + 1
        while span > 1:
            half = span >> 1
            slot += half * (cumulative[np.uint64(slot + half)] <= part)
            span -= half
        start = cumulative[np.uint64(slot)]
        count = cumulative[np.uint64(slot + 1)] - start
        position, value, width = _refill(data, position, end, value - unit * start, unit * count)
        if slot != escape:
            out[component] = lowest[component] + slot - offsets[component]
            continue
        unit = width >> ESCAPE_LENGTH_BITS
        length = value // unit
        if length >= _MAX_LENGTH:
            return False
        position, value, width = _refill(data, position, end, value - unit * length, unit)
        unit = width >> length
        rest = value // unit
        if rest >> length:
            return False
        position, value, width = _refill(data, position, end, value - unit * rest, unit)
        folded = (1 << length) + rest
        out[component] = -(folded >> 1) if folded & 1 else folded >> 1
        if 0 <= out[component] - lowest[component] < escape - offsets[component]:
            return False
    # Accept only the ending that the encoder writes: none if it can do without, else the lowest byte that serves.
    settled = position - _STATE_BYTES
    if end == settled:
        return end > begin
    if end != settled + 1 or value >= _TOP_BYTE:
        return False
    last = np.int64(data[settled]) * _TOP_BYTE
    return bool(settled == begin or (last > 0 and last - value + width <= _FULL))


@njit(cache=True, nogil=True)
def decode(
    data: NDArray[np.uint8], sizes: NDArray[np.int64], lowest: Symbols, offsets: Symbols, cumulative: Symbols
) -> tuple[Symbols, NDArray[np.bool_]]:
    """Symbols (n, k) of payloads laid end to end, and which were valid. An invalid one gives zeros."""
    symbols = np.empty((len(sizes), len(lowest)), np.int32)
    valid = np.empty(len(sizes), np.bool_)
    begin = 0
    for face in range(len(sizes)):
        valid[face] = _decode_one(data, begin, begin + sizes[face], lowest, offsets, cumulative, symbols[face])
        if not valid[face]:
            symbols[face] = 0
        begin += sizes[face]
    return symbols, valid
