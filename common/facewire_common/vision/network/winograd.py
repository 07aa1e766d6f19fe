"""Winograd's fast correlation on tiles of 10x10, for every filter size.

A tile and a filter are both transformed to ten points per axis (0, four pairs of opposite points, and infinity),
multiplied there point by point, and transformed back. A 5x5 filter gives 6x6 outputs for 100 multiplications in place
of 900; sizes 3, 7 and 9 give 8x8, 4x4 and 2x2.
"""

import numpy as np
from numpy.typing import NDArray

from facewire_common.vision.network.simd import (
    LANES,
    PANEL,
    Pointer,
    add_products,
    fill_panel,
    inlined,
    load,
    load_panel,
    store,
)

TILE = 10
BLOCK = 6
"""Tiles that are multiplied together: their sums, a panel each, just fit the registers."""

# Points spread evenly round the projective line, as tan(18°) to tan(72°), lose few digits. They are scaled so that
# the first is 1, which `inverse_transform` need not multiply by.
_PAIRS = np.tan(np.pi / TILE * np.array([2, 1, 3, 4])) / np.tan(np.pi / TILE * 2)
_POINTS = np.array([0, *(sign * point for point in _PAIRS for sign in (1, -1))])
# Coefficients in x², lowest first, of the polynomial that is zero at all the pairs, and at all but each one.
_ALL_PAIRS = np.poly(_PAIRS**2)[::-1].copy()
_OTHER_PAIRS = np.array([np.poly(np.delete(_PAIRS, pair) ** 2)[::-1] for pair in range(4)])
_POWERS = _PAIRS ** np.arange(TILE - 2)[:, None]


def transform_filters(bank: NDArray[np.float64]) -> NDArray[np.float64]:
    """(filters, size, size, depth) to (column point, row point, depth, filters)."""
    size = bank.shape[1]
    gaps = _POINTS[:, None] - _POINTS + np.eye(TILE - 1)
    matrix = np.vstack([np.vander(_POINTS, size, increasing=True) / gaps.prod(axis=1)[:, None], np.eye(size)[-1]])
    return np.tensordot(matrix, np.tensordot(matrix, bank.T, (1, 2)), (1, 2))


@inlined
def forward_transform(source: Pointer, step: int, target: Pointer, target_step: int) -> None:
    """Ten vectors along one axis of a tile, to the ten points."""
    d0, d1, d2, d3 = load(source), load(source + step), load(source + 2 * step), load(source + 3 * step)
    d4, d5, d6 = load(source + 4 * step), load(source + 5 * step), load(source + 6 * step)
    d7, d8, d9 = load(source + 7 * step), load(source + 8 * step), load(source + 9 * step)
    c0, c1, c2, c3 = _ALL_PAIRS[0], _ALL_PAIRS[1], _ALL_PAIRS[2], _ALL_PAIRS[3]
    store(target, add_products(d8, c3, d6, c2, d4, c1, d2, c0, d0))
    store(target + 9 * target_step, add_products(d9, c3, d7, c2, d5, c1, d3, c0, d1))
    for pair in range(4):
        c0, c1, c2 = _OTHER_PAIRS[pair, 0], _OTHER_PAIRS[pair, 1], _OTHER_PAIRS[pair, 2]
        even = add_products(d8, c2, d6, c1, d4, c0, d2)
        odd = add_products(d7, c2, d5, c1, d3, c0, d1)
        store(target + (2 * pair + 1) * target_step, add_products(even, _PAIRS[pair], odd))
        store(target + (2 * pair + 2) * target_step, add_products(even, -_PAIRS[pair], odd))


@inlined
def inverse_transform(source: Pointer, step: int, target: Pointer, target_step: int, outputs: int) -> None:
    """Ten products along one axis, back to 2, 4, 6 or 8 outputs."""
    m1, m2, m3, m4 = load(source + step), load(source + 2 * step), load(source + 3 * step), load(source + 4 * step)
    m5, m6, m7, m8 = load(source + 5 * step), load(source + 6 * step), load(source + 7 * step), load(source + 8 * step)
    s0, s1, s2, s3 = m1 + m2, m3 + m4, m5 + m6, m7 + m8
    d0, d1, d2, d3 = m1 - m2, m3 - m4, m5 - m6, m7 - m8
    store(target, load(source) + (s0 + s1) + (s2 + s3))
    for half in range(4):
        k = 2 * half + 1
        odd = add_products(d0, _POWERS[k, 1], d1, _POWERS[k, 2], d2, _POWERS[k, 3], d3)
        if half == 3 or k + 1 == outputs:
            store(target + k * target_step, odd + load(source + 9 * step))
            break
        store(target + k * target_step, odd)
        k += 1
        even = add_products(s0, _POWERS[k, 1], s1, _POWERS[k, 2], s2, _POWERS[k, 3], s3)
        store(target + k * target_step, even)


@inlined
def multiply_tiles(tiles: Pointer, filters: Pointer, depth: int, target: Pointer) -> None:
    """At one point: tiles (depth / LANES, BLOCK, LANES) times filters (depth, PANEL), to (BLOCK, PANEL)."""
    s0 = s1 = s2 = s3 = s4 = s5 = fill_panel(0)
    for group in range(depth // LANES):
        values = tiles + group * BLOCK * LANES
        for lane in range(LANES):
            weights = load_panel(filters + (group * LANES + lane) * PANEL)
            s0 = add_products(s0, values[lane], weights)
            s1 = add_products(s1, values[lane + LANES], weights)
            s2 = add_products(s2, values[lane + 2 * LANES], weights)
            s3 = add_products(s3, values[lane + 3 * LANES], weights)
            s4 = add_products(s4, values[lane + 4 * LANES], weights)
            s5 = add_products(s5, values[lane + 5 * LANES], weights)
    store(target, s0)
    store(target + PANEL, s1)
    store(target + 2 * PANEL, s2)
    store(target + 3 * PANEL, s3)
    store(target + 4 * PANEL, s4)
    store(target + 5 * PANEL, s5)
