"""Selects the settings that no cheaper setting matches."""

from collections.abc import Iterable

from facewire_lab.experiments.uncertainty import Tally
from facewire_lab.report import Row


def compute_pareto_frontier(rows: Iterable[Row], cost_key: str, metric_key: str = "accuracy") -> list[Row]:
    """Return the non-dominated rows, in ascending order of cost and of the metric."""
    frontier: list[Row] = []
    for row in sorted(rows, key=lambda row: (row[cost_key], -row[metric_key])):
        if not frontier or row[metric_key] > frontier[-1][metric_key]:
            frontier.append(row)
    return frontier


def select_significant_gains(candidates: Iterable[tuple[Row, Tally]]) -> list[Row]:
    """Return the row with the fewest bits, then each next cheapest that is significantly better than the previous one.

    Each of those has its `gain`, with the 95% interval in `gain_low` and `gain_high`.
    """
    (cheapest, baseline), *others = sorted(candidates, key=lambda candidate: (candidate[0]["bits"], -candidate[1].rate))
    selected: list[Row] = [cheapest | dict.fromkeys(("gain", "gain_low", "gain_high"))]
    for row, tally in others:
        gain, margin = tally.compute_gain(baseline)
        if gain > margin:
            selected.append(row | {"gain": gain, "gain_low": gain - margin, "gain_high": gain + margin})
            baseline = tally
    return selected
