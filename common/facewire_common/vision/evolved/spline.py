"""The sigmoid as a few straight segments in fixed point (Larkin, section 6.3.1)."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from facewire_common.vision.evolved.fixed import FIXED_MAX, ONE, Fixed

SLOPE_BITS = 16
MAX_SEGMENTS = 8
WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
SPLINES_FILE = "splines.json"


@dataclass(frozen=True)
class Spline:
    """Segments that cover the sigmoid's right half; the left half is its reflection.

    With `a = min(|x|, 32767)` and `k` the last segment whose knot is at most `a`,
    `y = min((slopes[k] * a + offsets[k]) >> 16, 4096)`, or 4096 once `a >= limit`. The result is `y` for `x >= 0`,
    and `4096 - y` otherwise.
    """

    knots: tuple[int, ...]
    """Where each segment starts, in 1.3.12, rising from 0."""
    slopes: tuple[int, ...]
    """In units of 2^-16, below 2^15."""
    offsets: tuple[int, ...]
    """In units of 2^-28, below 2^29. They include the half that rounds the result."""
    limit: int
    """Where the last segment ends and the result saturates."""

    def __post_init__(self) -> None:
        if not 1 <= len(self.knots) == len(self.slopes) == len(self.offsets) <= MAX_SEGMENTS:
            raise ValueError(f"a spline has 1 to {MAX_SEGMENTS} segments, each with a knot, a slope and an offset")
        if self.knots[0] != 0 or any(
            left >= right for left, right in pairwise((*self.knots, self.limit, FIXED_MAX + 1))
        ):
            raise ValueError("a spline's knots and limit rise from 0 and stay below 8")
        if not all(0 <= slope < 1 << 15 for slope in self.slopes) or not all(
            0 <= offset < 1 << 29 for offset in self.offsets
        ):
            raise ValueError("a spline's slopes lie in [0, 2^15) and its offsets in [0, 2^29)")

    def __call__(self, values: Fixed) -> Fixed:
        magnitude = np.minimum(np.abs(values.astype(np.int64)), FIXED_MAX)
        segment = np.searchsorted(self.knots, magnitude, side="right") - 1
        line = (np.take(self.slopes, segment) * magnitude + np.take(self.offsets, segment)) >> SLOPE_BITS
        right_half = np.where(magnitude < self.limit, np.minimum(line, ONE), ONE)
        return np.where(values < 0, ONE - right_half, right_half).astype(np.int16)


@cache
def load_sigmoid_spline(segments: int = MAX_SEGMENTS) -> Spline:
    """The shipped spline of 2 to 8 segments. The networks use that of 8."""
    fields = json.loads((WEIGHTS_DIRECTORY / SPLINES_FILE).read_text(encoding="utf-8"))[str(segments)]
    return Spline(tuple(fields["knots"]), tuple(fields["slopes"]), tuple(fields["offsets"]), fields["limit"])
