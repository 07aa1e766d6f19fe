"""95% confidence intervals for a rate and for a paired difference of rates.

Splits reuse photos, and one person's photos succeed or fail together, so the sampling unit is the person.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

_UPPER_QUANTILE = 0.975


@dataclass(frozen=True, eq=False)
class Tally:
    """Successes and trials, indexed by person label and summed over the splits."""

    success_counts: NDArray[np.float64]
    trial_counts: NDArray[np.float64]

    @classmethod
    def from_splits(cls, success_counts: Iterable[Sequence[int]], trial_counts: Iterable[Sequence[int]]) -> "Tally":
        return cls(_sum_padded(success_counts), _sum_padded(trial_counts))

    @property
    def rate(self) -> float:
        return float(self.success_counts.sum() / self.trial_counts.sum())

    @property
    def person_count(self) -> int:
        return int(np.count_nonzero(self.trial_counts))

    @property
    def residuals(self) -> list[float]:
        """Each person's contribution to the error of `rate`."""
        return list((self.success_counts - self.rate * self.trial_counts) / self.trial_counts.sum())

    def compute_interval(self) -> tuple[float, float]:
        """Return the Wilson interval at the effective sample size, which has a width even at a rate of 0 or 1."""
        rate, variance = self.rate, _compute_variance(self.residuals, self.person_count)
        sample_size = min(rate * (1 - rate) / variance, self.trial_counts.sum()) if variance else self.person_count
        weight = _compute_critical_value(self.person_count) ** 2 / sample_size
        centre, radius = rate + weight / 2, math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
        return max(0.0, float((centre - radius) / (1 + weight))), min(1.0, float((centre + radius) / (1 + weight)))

    def compute_gain(self, baseline: "Tally") -> tuple[float, float]:
        """Return `rate` minus that of `baseline`, and the half-width of its interval, paired by person."""
        person_count = min(self.person_count, baseline.person_count)
        residuals = [own - other for own, other in zip_longest(self.residuals, baseline.residuals, fillvalue=0.0)]
        standard_error = math.sqrt(_compute_variance(residuals, person_count))
        return self.rate - baseline.rate, _compute_critical_value(person_count) * standard_error


def _sum_padded(rows: Iterable[Sequence[int]]) -> NDArray[np.float64]:
    return np.array([sum(column) for column in zip_longest(*rows, fillvalue=0)], np.float64)


def _compute_variance(residuals: Sequence[float], person_count: int) -> float:
    return float(np.square(residuals).sum()) * person_count / (person_count - 1)


def _compute_critical_value(person_count: int) -> float:
    return float(stdtrit(person_count - 1, _UPPER_QUANTILE))
