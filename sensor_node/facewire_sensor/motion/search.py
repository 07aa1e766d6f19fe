"""Binary block matching, after chapter 7 of Larkin's thesis.

A 16x16 block is four interleaved 8x8 sub-blocks. Each has a sum of absolute differences (SAD) of

    white in the reference - white in the block + 2 x the block's white pixels that are black in the reference

so only the block's white pixels need a visit, and run-length codes address them. Where white is the commoner colour,
the inverse codes address the black ones. A partial sum never exceeds the whole, so a poor position is dropped early.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from facewire_sensor.motion.bits import POPCOUNT, Bits, Integers, extract_block

BLOCK = 16
SEARCH_RADIUS = 16
"""Vectors run from -REACH to REACH - 1 each way."""
FAST_VOTES = 2
"""A fast search also drops a position once this many sub-blocks are worse than they were in the best match."""
MAX_RUNS = 32


@dataclass(frozen=True, eq=False)
class Matches:
    """For each block, where it fits the reference best and what finding that took."""

    vectors_xy: Integers
    """From the block to its match. Of equal matches, the first on a spiral from (0, 0)."""
    sads: Integers
    positions: Integers
    """How many were tried: all of them, unless one matched perfectly."""
    steps: Integers
    """Rounds in which each sub-block compared one run."""
    pixels: Integers
    """How many were compared in those runs."""


def search(
    current: Bits, reference: Bits, corners_xy: ArrayLike, *, reach: int = SEARCH_RADIUS, fast: bool = False
) -> Matches:
    """Match the blocks of `current` that have these top left corners. Unless `fast`, each SAD is the minimum."""
    if not 1 <= reach <= SEARCH_RADIUS:
        raise ValueError(f"reach must be 1 to {SEARCH_RADIUS} pixels, not {reach}")
    corners = np.asarray(corners_xy, np.int64).reshape(-1, 2).tolist()
    path, votes = _build_spiral(reach), FAST_VOTES if fast else 5
    results = np.empty((len(corners), 6), np.int64)
    for result, (x, y) in zip(results, corners, strict=True):
        result[:] = _match_block(
            extract_block(current, x, y, BLOCK), extract_search_window(reference, x, y, reach), path, votes
        )
    return Matches(results[:, :2] - reach, *results[:, 2:].T)


def extract_search_window(reference: Bits, x: int, y: int, reach: int = SEARCH_RADIUS) -> Integers:
    """The rows that a search for the block at (x, y) can touch."""
    return extract_block(reference, x - reach, y - reach, BLOCK + 2 * reach - 1)


@cache
def _build_spiral(reach: int) -> Integers:
    """Every position in the window, from the middle outwards: left, up, right, down, and round again."""
    legs = np.arange(4 * reach)
    moves = np.repeat(np.array([(-1, 0), (0, -1), (1, 0), (0, 1)])[legs % 4], legs // 2 + 1, axis=0)
    return np.cumsum([(reach, reach), *moves[: 4 * reach**2 - 1]], axis=0, dtype=np.int64)


@njit(cache=True, nogil=True)
def _gather_even_bits(row: int) -> int:
    """Bits 0, 2, ... 14 as one byte: a row of a sub-block."""
    row &= 0x5555
    row = (row | row >> 1) & 0x3333
    row = (row | row >> 2) & 0x0F0F
    return (row | row >> 4) & 0xFF


@njit(cache=True, nogil=True)
def _encode_runs(block: Integers, sub_block: int, runs: Integers) -> tuple[int, int]:
    """Writes (row, mask) for each run of a sub-block's rarer colour. Returns their number, and its white pixels."""
    white = count = 0
    for row in range(sub_block >> 1, BLOCK, 2):
        white += POPCOUNT[_gather_even_bits(block[row] >> (sub_block & 1))]
    for row in range(sub_block >> 1, BLOCK, 2):
        remaining = _gather_even_bits(block[row] >> (sub_block & 1)) ^ (0xFF if white >= 32 else 0)
        while remaining:
            run = remaining & ~(remaining + (remaining & -remaining))
            runs[count, 0], runs[count, 1] = row, run
            remaining ^= run
            count += 1
    return count, white


@njit(cache=True, nogil=True)
def _match_block(block: Integers, window: Integers, path: Integers, votes: int) -> tuple[int, ...]:
    side = len(window)
    # From each pixel of the window: a row of a sub-block, and the white pixels of the sub-block that ends on that row.
    planes = np.empty((2, side, side - 14), np.int64)
    rows, totals = planes[0], planes[1]
    for y in range(side):
        for x in range(side - 14):
            rows[y, x] = _gather_even_bits(window[y] >> x)
            totals[y, x] = POPCOUNT[rows[y, x]] + (totals[y - 2, x] if y >= 2 else 0)
            totals[y, x] -= POPCOUNT[rows[y - 16, x]] if y >= 16 else 0

    runs = np.empty((4, MAX_RUNS, 2), np.int64)
    state = np.empty((5, 4), np.int64)
    counts, white_counts, lower_bounds, sums, best_sums = state[0], state[1], state[2], state[3], state[4]
    max_run_count = 0
    for sub_block in range(4):
        counts[sub_block], white_counts[sub_block] = _encode_runs(block, sub_block, runs[sub_block])
        max_run_count, best_sums[sub_block] = max(max_run_count, counts[sub_block]), 65

    best, best_x, best_y = 4 * 65, 0, 0
    positions = steps = pixels = 0
    while positions < len(path) and best > 0:
        x, y = path[positions, 0], path[positions, 1]
        positions += 1
        for sub_block in range(4):
            surplus = totals[y + (sub_block >> 1) + 14, x + (sub_block & 1)] - white_counts[sub_block]
            lower_bounds[sub_block], sums[sub_block] = (
                abs(surplus),
                -surplus if white_counts[sub_block] >= 32 else surplus,
            )
        for step in range(max_run_count + 1):
            bound = worse = 0
            for sub_block in range(4):
                bound += max(lower_bounds[sub_block], sums[sub_block])
                worse += max(lower_bounds[sub_block], sums[sub_block]) > best_sums[sub_block]
            if bound >= best or worse >= votes:
                break
            if step == max_run_count:
                best, best_x, best_y = bound, x, y
                for sub_block in range(4):
                    best_sums[sub_block] = sums[sub_block]
                break
            steps += 1
            for sub_block in range(4):
                if step < counts[sub_block]:
                    row, run = rows[y + runs[sub_block, step, 0], x + (sub_block & 1)], runs[sub_block, step, 1]
                    sums[sub_block] += 2 * POPCOUNT[run & (row if white_counts[sub_block] >= 32 else ~row)]
                    pixels += POPCOUNT[run]
    return best_x, best_y, best, positions, steps, pixels
