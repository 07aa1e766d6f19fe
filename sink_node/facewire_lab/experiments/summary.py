"""Many splits as one figure."""

from collections.abc import Sequence
from statistics import fmean, stdev


def summarise(name: str, values: Sequence[float]) -> dict[str, float | None]:
    """The mean, and under `name_sd` the standard deviation, which one split does not have."""
    return {name: fmean(values), f"{name}_sd": stdev(values) if len(values) > 1 else None}
