"""A genetic search for the knots of a minimax spline of the sigmoid (Larkin, section 6.3.1)."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from facewire_common.vision.evolved.fixed import FIXED_MAX, FIXED_MIN, ONE
from facewire_common.vision.evolved.spline import SLOPE_BITS, Spline

Reals = NDArray[np.float64]
RANGE = FIXED_MAX / ONE
THESIS_ERRORS = {
    2: (0.0158, 0.0068),
    3: (0.0078, 0.0038),
    4: (0.0047, 0.0024),
    5: (0.0032, 0.0017),
    6: (0.0023, 0.0012),
    7: (0.0017, 0.0009),
    8: (0.0013, 0.0009),
}
"""Table 6.1: the greatest and the mean error for each number of segments, to four decimals."""
_SAMPLE_FRACTIONS = (np.arange(48) + 0.5) / 48


def fit_minimax_lines(edges: Reals) -> tuple[Reals, Reals, Reals]:
    """The slope, intercept and greatest error of the best line between each two edges along the last axis.

    The sigmoid is concave right of zero, so the Remez exchange has a closed form: the best line lies midway between
    the chord and the tangent parallel to it.
    """
    heights = expit(edges)
    slopes = np.diff(heights) / np.maximum(np.diff(edges), 1e-9)
    touch_height = np.clip((1 + np.sqrt(np.maximum(1 - 4 * slopes, 0))) / 2, heights[..., :-1], heights[..., 1:])
    chord = heights[..., :-1] - slopes * edges[..., :-1]
    tangent = touch_height - slopes * np.log(touch_height / (1 - touch_height))
    return slopes, (chord + tangent) / 2, (tangent - chord) / 2


def _prepend_origin(knots: Reals) -> Reals:
    return np.pad(knots, ((0, 0), (1, 0)))


def _compute_costs(knots: Reals) -> Reals:
    """The greatest error or the mean error, whichever is the larger fraction of the thesis's.

    Past the last knot the spline is 1, as in the designs that the thesis compares itself with.
    """
    edges, limits = _prepend_origin(knots), knots[:, -1]
    slopes, intercepts, greatest = fit_minimax_lines(edges)
    positions = edges[:, :-1, None] + np.diff(edges)[..., None] * _SAMPLE_FRACTIONS
    means = np.abs(slopes[..., None] * positions + intercepts[..., None] - expit(positions)).mean(axis=2)
    area = (means * np.diff(edges)).sum(axis=1) + np.log(expit(RANGE) / expit(limits))
    errors = np.stack([np.maximum(greatest.max(axis=1), expit(-limits)), area / RANGE], axis=1)
    return np.asarray((errors / np.add(THESIS_ERRORS[knots.shape[1]], 0.00005)).max(axis=1), np.float64)


def search_spline(segments: int, rng: np.random.Generator, population: int = 200, generations: int = 400) -> Spline:
    """Evolve the knots by tournaments, arithmetic crossover and mutations that shrink with time."""
    knots = np.sort(rng.uniform(0, RANGE, (population, segments)))
    for generation in range(generations):
        errors = _compute_costs(knots)
        best = knots[errors.argmin()]
        contestants = rng.integers(population, size=(2, 2, population))
        mothers, fathers = knots[np.where(errors[contestants[0]] < errors[contestants[1]], *contestants)]
        fraction = rng.random((population, 1))
        radius = (1 - generation / generations) ** 4
        mutations = rng.normal(0, radius, knots.shape) * (rng.random(knots.shape) < 0.3)
        knots = np.sort(np.clip(fraction * mothers + (1 - fraction) * fathers + mutations, 0, RANGE))
        knots[0] = best
    edges = np.rint(_prepend_origin(knots[:1])[0] * ONE)
    slopes, intercepts, _ = fit_minimax_lines(edges / ONE)
    scale = 1 << SLOPE_BITS
    rounded = np.rint(slopes * scale)
    # Rounding tilts each line about the middle of its segment.
    offsets = intercepts * ONE * scale + (slopes * scale - rounded) * (edges[:-1] + edges[1:]) / 2 + scale / 2
    starts, steps, heights = (tuple(round(value) for value in row) for row in (edges[:-1], rounded, offsets))
    return Spline(starts, steps, heights, round(edges[-1]))


class Errors(NamedTuple):
    """Over every fixed-point input in [-8, 8): of the lines themselves, and with their result rounded to 12 bits."""

    greatest: float
    mean: float
    greatest_rounded: float
    mean_rounded: float


def measure_spline_errors(spline: Spline) -> Errors:
    inputs = np.arange(FIXED_MIN, FIXED_MAX + 1)
    size = np.abs(inputs)
    segment = np.searchsorted(spline.knots, size, side="right") - 1
    lines = (np.take(spline.slopes, segment) * size + np.take(spline.offsets, segment)) / (1 << SLOPE_BITS) - 0.5
    exact = np.abs(np.where(size < spline.limit, np.minimum(lines, ONE), ONE) / ONE - expit(size / ONE))
    rounded = np.abs(spline(inputs.astype(np.int16)) / ONE - expit(inputs / ONE))
    return Errors(float(exact.max()), float(exact.mean()), float(rounded.max()), float(rounded.mean()))


def write_splines(path: Path, seed: int = 0) -> dict[int, Spline]:
    rng = np.random.default_rng(seed)
    splines = {segments: search_spline(segments, rng) for segments in THESIS_ERRORS}
    rows = (f' "{segments}": {json.dumps(asdict(spline))}' for segments, spline in splines.items())
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")
    return splines
