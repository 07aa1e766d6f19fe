"""Plots an evolution's progress."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from facewire_lab.evolve.evolution import Record

_PANELS = (
    ("Fitness of the best genome", ("fitness",)),
    ("On the validation windows", ("recall", "precision")),
    ("Links of the best genome", ("links",)),
    ("Structure", ("species", "neurons")),
)


def plot_progress(records: Sequence[Record], round_generations: int, path: Path) -> None:
    """Grey lines mark where false positives were added to the training set."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    generations = [record.generation for record in records]
    for index, (title, names) in enumerate(_PANELS, start=1):
        axes = figure.add_subplot(2, 2, index, title=title, xlabel="Generation")
        for name in names:
            axes.plot(generations, [getattr(record, name) for record in records], label=name)
        for start in range(round_generations, generations[-1] + 1, round_generations):
            axes.axvline(start, color="0.85", zorder=0)
        if len(names) > 1:
            axes.legend()
    figure.savefig(path)
