"""The entropy coder's integer probability tables, one per component, and the distribution that they discretise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from facewire_common.codec import range_coder
from facewire_common.codec.range_coder import ESCAPE_LENGTH_BITS, MAX_SYMBOL, PRECISION_BITS, TOTAL, Symbols
from facewire_common.datatypes import Floats

SHAPE_GRID = np.linspace(-16.0, 16.0, 513)
"""The points at which a distribution's CDF is tabulated, in standard deviations."""
_MAX_TABLE_SYMBOL = 4096
_TAIL_PROBABILITY = 2.0**-14
ENDING_BITS = 2.0
"""The mean number of unused bits in a payload's last byte."""


@dataclass(frozen=True, eq=False)
class Tables:
    """Component j has `sizes[j]` counts: those of the symbols from `lowest[j]` up, then that of the escape.

    Raises ValueError if the tables are invalid, because the compiled coder does not validate them.
    """

    lowest: Symbols
    sizes: Symbols
    counts: NDArray[np.uint16]

    def __post_init__(self) -> None:
        if not len(self.sizes) or self.lowest.shape != self.sizes.shape:
            raise ValueError("there must be one table for each component")
        if self.sizes.min() < 2 or self.sizes.sum(dtype=np.int64) != len(self.counts):
            raise ValueError("the tables' sizes do not match their counts")
        if self.lowest.min() < -MAX_SYMBOL or self.lowest.max() > MAX_SYMBOL - TOTAL:
            raise ValueError("a table's symbols are out of range")
        if not self.counts.all() or (np.add.reduceat(self.counts, self._starts, dtype=np.int64) != TOTAL).any():
            raise ValueError(f"a table's counts must be positive and add up to {TOTAL}")

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes, dtype=np.int64) - self.sizes

    @cached_property
    def _compiled(self) -> tuple[Symbols, Symbols, Symbols]:
        """Lowest symbols, offsets (k + 1,), and cumulative counts that go from 0 to TOTAL in each table."""
        components = np.arange(len(self.sizes))
        running = np.cumsum(self.counts, dtype=np.int64) - TOTAL * np.repeat(components, self.sizes)
        cumulative = np.insert(running, self._starts, 0)
        offsets = np.append(self._starts + components, len(cumulative))
        return self.lowest.astype(np.int32), offsets.astype(np.int32), cumulative.astype(np.int32)

    @cached_property
    def entropy_bits(self) -> float:
        """The entropy of one face's symbols, if they are distributed as the tables predict."""
        probabilities = self.counts / TOTAL
        return -float((probabilities * np.log2(probabilities)).sum())

    def encode(self, symbols: Symbols) -> bytes:
        if symbols.shape != self.sizes.shape:
            raise ValueError(f"a face has {len(self.sizes)} symbols, not {symbols.shape}")
        out = np.empty(len(symbols) * range_coder.MAX_BYTES_PER_SYMBOL + 1, np.uint8)
        return out[: range_coder.encode(np.ascontiguousarray(symbols, np.int32), *self._compiled, out)].tobytes()

    def decode(self, payloads: Sequence[bytes]) -> tuple[Symbols, NDArray[np.bool_]]:
        sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
        return range_coder.decode(np.frombuffer(b"".join(payloads), np.uint8), sizes, *self._compiled)

    def bits(self, symbols: Symbols) -> NDArray[np.float64]:
        """The information in each row of (n, k) symbols."""
        slots = symbols - self.lowest
        escaped = (slots < 0) | (slots >= self.sizes - 1)
        costs = PRECISION_BITS - np.log2(self.counts, dtype=np.float64)
        bits: NDArray[np.float64] = costs[self._starts + np.where(escaped, self.sizes - 1, slots)]
        bits[escaped] += ESCAPE_LENGTH_BITS + np.floor(np.log2(2.0 * np.abs(symbols[escaped]) + 1))
        return np.asarray(bits.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Distribution:
    """A standard deviation for each component and one standardised CDF. It yields tables for any step."""

    standard_deviations: Floats
    shape: Floats
    """The CDF of the standardised values at each point of SHAPE_GRID."""

    def __post_init__(self) -> None:
        if (
            not len(self.standard_deviations)
            or not ((self.standard_deviations > 1e-13) & (self.standard_deviations < 1e13)).all()
        ):
            raise ValueError("a spread is out of range")
        if self.shape.shape != SHAPE_GRID.shape or not ((self.shape >= 0) & (self.shape <= 1)).all():
            raise ValueError("the shape must be a table of shares")
        if (np.diff(self.shape) < 0).any() or self.shape[0] != 0 or self.shape[-1] != 1:
            raise ValueError("the shape must rise from 0 to 1")

    @property
    def step_range(self) -> tuple[float, float]:
        """Smaller steps would exceed the tables' size limit, and larger ones would quantise everything to zero."""
        widest = float(self.standard_deviations.max())
        return float(f"{widest / 2000:.1g}"), float(f"{widest * 6:.2g}")

    def tables(self, step: float) -> Tables:
        first = SHAPE_GRID[np.searchsorted(self.shape, _TAIL_PROBABILITY) - 1]
        last = SHAPE_GRID[np.searchsorted(self.shape, 1 - _TAIL_PROBABILITY)]
        widths = step / self.standard_deviations.astype(np.float64)
        lowest = np.clip(np.floor(first / widths + 0.5), -_MAX_TABLE_SYMBOL, 0).astype(np.int32)
        highest = np.clip(np.ceil(last / widths - 0.5), 0, _MAX_TABLE_SYMBOL).astype(np.int32)
        counts = []
        for low, high, width in zip(lowest, highest, widths, strict=True):
            probabilities = np.diff(np.interp((np.arange(low, high + 2) - 0.5) * width, SHAPE_GRID, self.shape))
            probabilities = np.append(probabilities, max(0.0, 1 - probabilities.sum()))
            # Rounding the cumulative count keeps the sum exact; adding 1 gives every symbol a non-zero count.
            counts.append(np.diff(np.rint(np.cumsum(probabilities) * (TOTAL - len(probabilities))), prepend=0) + 1)
        return Tables(lowest, highest - lowest + 2, np.concatenate(counts).astype(np.uint16))

    def expected_cosine(self, step: float) -> float:
        """The typical cosine between a vector and its quantised copy."""
        exact_power, quantised_power, correlation = self._compute_moments(step)
        return correlation / math.sqrt(exact_power * quantised_power) if quantised_power else 0.0

    def compute_gain(self, step: float) -> float:
        """The typical length of a quantised vector along the exact one, as a ratio. Coarse steps reduce it below 1."""
        exact_power, _, correlation = self._compute_moments(step)
        return correlation / exact_power

    def _compute_moments(self, step: float) -> tuple[float, float, float]:
        """Return the expected values of exact**2, quantised**2 and exact * quantised, in arbitrary units."""
        standard_deviations = np.quantile(self.standard_deviations, np.linspace(0, 1, 33))[:, np.newaxis]
        edges = np.linspace(SHAPE_GRID[0], SHAPE_GRID[-1], 8193)
        probabilities = np.diff(np.interp(edges, SHAPE_GRID, self.shape))
        exact = standard_deviations * (edges[1:] + edges[:-1]) / 2
        quantised = np.rint(exact / step) * step
        exact_power, quantised_power, correlation = (
            float((probabilities * product).sum()) for product in (exact**2, quantised**2, exact * quantised)
        )
        return exact_power, quantised_power, correlation
