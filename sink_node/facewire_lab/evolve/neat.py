"""NEAT's population: species that share their fitness, and breed in proportion to it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from facewire_common.vision.evolved.windows import Reals
from facewire_lab.evolve.genome import Genome, Innovations

_TARGET_SPECIES_COUNT = 5
_SURVIVAL_FRACTION = 0.25
_DROPOFF_AGE = 100
"""A species that has not improved for this many generations has few children, unless it holds the best genome."""
_MUTATE_ONLY, _MATE_ONLY, _AVERAGE, _OTHER_SPECIES = 0.25, 0.2, 0.4, 0.02
_PERTURB, _PERTURBED_FRACTION = 0.9, 0.25
_ADD_NEURON, _ADD_LINK, _TOGGLE = 0.005, 0.05, 0.005


@dataclass
class Species:
    members: list[int]
    """Indices into the population."""
    best_fitness: float = 0.0
    stagnant_for: int = 0


@dataclass
class Population:
    history: Innovations
    genomes: list[Genome]
    species: list[Species] = field(default_factory=list)
    compatibility: float = 2.0
    """The greatest distance within a species. It drifts so as to keep a handful of them."""

    @classmethod
    def spawn(
        cls, history: Innovations, starter: Genome, size: int, power: float, rng: np.random.Generator
    ) -> Population:
        genomes = [starter.perturbed(power, 1.0, rng) for _ in range(size)]
        return cls(history, genomes, [Species(list(range(size)))])

    def champions(self, fitness: Reals) -> list[int]:
        """The fittest member of each species, fittest first."""
        best = (max(species.members, key=fitness.item) for species in self.species)
        return sorted(best, key=fitness.item, reverse=True)

    def breed(self, fitness: Reals, power: float, rng: np.random.Generator) -> None:
        """Replace every genome but each species' champion. `power` is the largest step of a weight."""
        ranked = [sorted(species.members, key=fitness.item, reverse=True) for species in self.species]
        parents = [members[: max(1, round(len(members) * _SURVIVAL_FRACTION))] for members in ranked]
        all_parents = [member for members in parents for member in members]
        children, founders = [], []
        for species, species_parents, count in zip(
            self.species, parents, self._allocate_offspring(fitness), strict=True
        ):
            if count:
                founders.append((species, self.genomes[species_parents[0]]))
                children.append(self.genomes[species_parents[0]])
                children += [
                    self._breed_child(species_parents, all_parents, fitness, power, rng) for _ in range(count - 1)
                ]
        self.genomes = children
        self._speciate(founders)

    def _allocate_offspring(self, fitness: Reals) -> list[int]:
        # Every fitness lies close below 1, so offspring are allocated by the excess over the worst.
        above = fitness - fitness.min() + 1e-9
        fractions = []
        for species in self.species:
            best = float(fitness[species.members].max())
            species.stagnant_for = 0 if best > species.best_fitness else species.stagnant_for + 1
            species.best_fitness = max(species.best_fitness, best)
            stagnant = species.stagnant_for > _DROPOFF_AGE and best < fitness.max()
            fractions.append(above[species.members].mean() * (0.01 if stagnant else 1))
        ends = np.rint(np.cumsum(fractions) / sum(fractions) * len(self.genomes))
        return [int(count) for count in np.diff(ends, prepend=0)]

    def _breed_child(
        self, species_parents: list[int], all_parents: list[int], fitness: Reals, power: float, rng: np.random.Generator
    ) -> Genome:
        alone, unchanged, average, outside, structure, perturb, first, second = rng.random(8).tolist()
        mother = species_parents[int(first * len(species_parents))]
        child = self.genomes[mother]
        if alone >= _MUTATE_ONLY:
            fathers = all_parents if outside < _OTHER_SPECIES else species_parents
            fitter, weaker = sorted((mother, fathers[int(second * len(fathers))]), key=fitness.item, reverse=True)
            child = self.genomes[fitter].mated(self.genomes[weaker], average < _AVERAGE, rng)
            if unchanged < _MATE_ONLY and fitter != weaker:
                return child
        if structure < _ADD_NEURON:
            return child.with_neuron(self.history, rng)
        if structure < _ADD_NEURON + _ADD_LINK:
            return child.with_link(self.history, power, rng)
        if structure > 1 - _TOGGLE:
            return child.toggled(rng)
        return child.perturbed(power, _PERTURBED_FRACTION, rng) if perturb < _PERTURB else child

    def _speciate(self, founders: list[tuple[Species, Genome]]) -> None:
        for species, _ in founders:
            species.members = []
        for index, genome in enumerate(self.genomes):
            assigned = next(
                (candidate for candidate, founder in founders if genome.distance(founder) < self.compatibility), None
            )
            if assigned is None:
                founders.append((assigned := Species([]), genome))
            assigned.members.append(index)
        self.species = [species for species, _ in founders if species.members]
        self.compatibility *= 1.03 ** float(np.sign(len(self.species) - _TARGET_SPECIES_COUNT))
