"""NEAT's genomes (Stanley and Miikkulainen, 2002), held as arrays because each has hundreds of links.

Nodes are numbered with the inputs first, then the bias, the output, and hidden neurons as they arise. Links only run
forwards: a still image has no use for recurrence.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Ids
from facewire_common.vision.evolved.fixed import FIXED_MAX, ONE, to_fixed
from facewire_common.vision.evolved.tables import Tables
from facewire_common.vision.evolved.windows import Reals

_MAX_WEIGHT = FIXED_MAX / ONE
_WEIGHT_DISTANCE = 10.0
"""How much a mean difference of 1 between matching weights counts against one link that does not match."""


@dataclass
class Innovations:
    """The history that a population shares, so that the same change always gets the same number."""

    inputs: int
    links: list[tuple[int, int]] = field(default_factory=list)
    """The source and target of each innovation."""
    splits: list[int] = field(default_factory=list)
    """The innovation that each hidden neuron split, or -1 for one of the starting topology."""

    def __post_init__(self) -> None:
        self.bias, self.output = self.inputs, self.inputs + 1
        self._numbers = {link: number for number, link in enumerate(self.links)}
        # Every link runs to a greater depth, in every genome, so mating can never close a loop.
        self.depths = np.append(np.zeros(self.output), 1.0)
        splits, self.splits = self.splits, []
        for split in splits:
            self.neuron(split)

    def link(self, source: int, target: int) -> int:
        if (source, target) not in self._numbers:
            self._numbers[source, target] = len(self.links)
            self.links.append((source, target))
        return self._numbers[source, target]

    def neuron(self, split: int = -1) -> int:
        if split >= 0 and split in self.splits:
            return self.output + 1 + self.splits.index(split)
        self.depths = np.append(self.depths, self.depths[list(self.links[split])].mean() if split >= 0 else 0.5)
        self.splits.append(split)
        return len(self.depths) - 1


@dataclass(frozen=True, eq=False)
class Genome:
    genes: Ids
    """(3, links): innovation, source and target, by rising innovation."""
    weights: Reals
    enabled: NDArray[np.bool_]

    @classmethod
    def start(cls, history: Innovations, fields: Sequence[Sequence[int]] = ()) -> Genome:
        """Every input linked to the output or, given their fields of inputs, to hidden neurons. Weights are 0."""
        links = [(history.bias, history.output)]
        for inputs in fields:
            neuron = history.neuron()
            links += [*((source, neuron) for source in (*inputs, history.bias)), (neuron, history.output)]
        if not fields:
            links += [(source, history.output) for source in range(history.inputs)]
        genes = np.array([(history.link(*link), *link) for link in links]).T
        return cls(genes, np.zeros(len(links)), np.ones(len(links), np.bool_))

    def perturbed(self, power: float, fraction: float, rng: np.random.Generator) -> Genome:
        changes = rng.uniform(-power, power, len(self.weights)) * (rng.random(len(self.weights)) < fraction)
        return replace(self, weights=np.clip(self.weights + changes, -_MAX_WEIGHT, _MAX_WEIGHT))

    def toggled(self, rng: np.random.Generator) -> Genome:
        return replace(self, enabled=self.enabled ^ (np.arange(len(self.enabled)) == rng.integers(len(self.enabled))))

    def with_link(self, history: Innovations, power: float, rng: np.random.Generator) -> Genome:
        """A new link between two of its nodes, if the pair drawn can take one."""
        neurons = np.unique(self.genes[2])
        target = int(rng.choice(neurons))
        sources = np.append(np.arange(history.output), neurons[history.depths[neurons] < history.depths[target]])
        sources = np.setdiff1d(sources, self.genes[1, self.genes[2] == target])
        return (
            self._with(history, int(rng.choice(sources)), target, rng.uniform(-power, power)) if len(sources) else self
        )

    def with_neuron(self, history: Innovations, rng: np.random.Generator) -> Genome:
        """One link replaced by a neuron between its ends, unless that link was split before."""
        gene = int(rng.integers(len(self.weights)))
        innovation, source, target = self.genes[:, gene].tolist()
        if not self.enabled[gene] or source == history.bias or (neuron := history.neuron(innovation)) in self.genes[2]:
            return self
        split = replace(self, enabled=self.enabled & (self.genes[0] != innovation))
        return split._with(history, source, neuron, 1.0)._with(history, neuron, target, self.weights[gene])

    def _with(self, history: Innovations, source: int, target: int, weight: float) -> Genome:
        innovation = history.link(source, target)
        at = int(np.searchsorted(self.genes[0], innovation))
        genes = np.insert(self.genes, at, (innovation, source, target), axis=1)
        return Genome(genes, np.insert(self.weights, at, weight), np.insert(self.enabled, at, True))

    def _match(self, other: Genome) -> tuple[NDArray[np.bool_], Ids]:
        """Which of these genes the other has too, and where."""
        positions = np.minimum(np.searchsorted(other.genes[0], self.genes[0]), len(other.weights) - 1)
        return other.genes[0, positions] == self.genes[0], positions

    def mated(self, weaker: Genome, average: bool, rng: np.random.Generator) -> Genome:
        """This genome's structure, with each matching gene from either parent, or with the mean of their weights."""
        matching, positions = self._match(weaker)
        taken = matching & (rng.random(len(matching)) < 0.5)
        fraction = matching * 0.5 if average else taken
        weights = self.weights + fraction * (weaker.weights[positions] - self.weights)
        return Genome(self.genes, weights, np.where(taken, weaker.enabled[positions], self.enabled))

    def distance(self, other: Genome) -> float:
        matching, positions = self._match(other)
        shared = np.count_nonzero(matching)
        difference = np.abs(self.weights - other.weights[positions]) @ matching / shared
        return float(len(self.weights) + len(other.weights) - 2 * shared + _WEIGHT_DISTANCE * difference)

    def squared_weights(self, history: Innovations) -> Reals:
        """Summed over links from input to output, input to hidden, hidden to output, and hidden to hidden."""
        kinds = 2 * (self.genes[1] > history.output) + (self.genes[2] != history.output)
        return np.asarray(np.bincount(kinds, self.weights**2 * self.enabled, minlength=4), np.float64)

    def tables(self, history: Innovations) -> Tables:
        _, sources, targets = self.genes
        neurons = np.unique(targets)
        neurons = neurons[np.argsort(history.depths[neurons], kind="stable")]
        numbers = np.arange(len(history.depths))
        numbers[neurons] = history.inputs + np.arange(len(neurons))
        owners, is_bias = numbers[targets] - history.inputs, sources == history.bias
        links = (self.enabled & ~is_bias).nonzero()[0]
        links = links[np.argsort(owners[links], kind="stable")]
        return Tables(
            history.inputs,
            1,
            numbers[sources[links]].astype(np.uint16),
            to_fixed(self.weights[links]),
            np.bincount(owners[links], minlength=len(neurons)).cumsum().astype(np.int32),
            to_fixed(np.bincount(owners, self.weights * (self.enabled & is_bias))),
            np.zeros(len(neurons), np.uint8),
        )
