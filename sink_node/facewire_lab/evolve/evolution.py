"""Evolves the thesis's detector with NEAT, in rounds that each add the previous one's false positives (chapter 4)."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facewire_common.datatypes import Floats, Progress
from facewire_common.errors import ConfigError
from facewire_common.runtime.files import open_private_file
from facewire_common.vision.evolved.engine import evaluate_columns
from facewire_common.vision.evolved.ensemble import (
    ENSEMBLE_FILE,
    INPUT_POSITIONS,
    INPUTS,
    SIDE,
    VOTE,
    ZOOM,
    preprocess_windows,
)
from facewire_common.vision.evolved.fixed import Fixed, to_real
from facewire_common.vision.evolved.tables import Activation, Neuron, Tables, write_networks
from facewire_common.vision.evolved.windows import LANDMARKS, Reals, Windows
from facewire_lab.evolve.examples import FaceSampler, NegativeSampler
from facewire_lab.evolve.genome import Genome, Innovations
from facewire_lab.evolve.neat import Population, Species
from facewire_lab.evolve.photos import Photos

_FACES = _NON_FACES = 400
"""Drawn afresh for each generation."""
_FALSE_POSITIVE_PENALTY, _FALSE_NEGATIVE_PENALTY = 1.75, 1.0
_WEIGHT_DECAY = np.array([5e-8, 5e-8, 1e-8, 1e-8])
_FIRST_POWER, _MIN_POWER = 0.25, 0.08
_RANDOM_NON_FACES, _BOOTSTRAPPED = 7000, 2700
_TILT = np.radians(5)
_MEMBERS = 3
_VALIDATION_INTERVAL = 10
_VALIDATION_WINDOWS = 100_000
_FALSE_WINDOW_RATE = 3e-4
"""Of the validation scenes' windows, at the threshold that is written."""


@dataclass(frozen=True)
class EvolutionConfig:
    """The options that must not change when a run is resumed."""

    seeded: bool
    population: int
    round_generations: int
    seed: int


class Record(NamedTuple):
    """One generation's fittest genome, with its recall and precision on the validation windows."""

    generation: int
    fitness: float
    recall: float
    precision: float
    species: int
    neurons: int
    links: int


def compute_fitness(outputs: Floats, faces: int, squared_weights: Reals) -> Reals:
    """Larkin's algorithm 3, for the outputs (genomes, windows) on windows of which the first `faces` are faces."""
    misses, alarms = 1 - outputs[:, :faces], outputs[:, faces:]
    errors = np.hstack([
        np.where(misses > 0.5, misses * _FALSE_NEGATIVE_PENALTY, misses),
        np.where(alarms >= 0.5, alarms * _FALSE_POSITIVE_PENALTY, alarms),
    ])  # fmt: skip
    return np.asarray(1 / (1 + (errors**2).mean(axis=1) + squared_weights @ _WEIGHT_DECAY), np.float64)


def _evaluate_networks(networks: Sequence[Tables], inputs: Fixed) -> Floats:
    return to_real(np.concatenate([evaluate_columns(tables, inputs) for tables in networks]))


def _build_face_inputs(photos: Photos) -> Fixed:
    """(windows, inputs): each face upright and tilted either way, and the mirror images."""
    faces = FaceSampler(photos)
    views = []
    for tilt in 0, -_TILT, _TILT:
        windows = Windows(faces.windows.centres, faces.windows.spans * ZOOM * np.exp(1j * tilt))
        for stretch in 1, -1:
            views.append(
                preprocess_windows(faces.pyramids.extract_windows(windows, SIDE, np.arange(len(windows)), stretch)).T[
                    : len(windows)
                ]
            )
    return np.concatenate(views)


def _sample_negative_inputs(negatives: NegativeSampler, count: int, rng: np.random.Generator) -> Fixed:
    count = min(count, round(negatives.megapixels * 1e6 / SIDE))  # More would only repeat each other.
    pool = negatives.sample_uniformly(count, SIDE, rng)
    return preprocess_windows(pool.extract_windows(rng.integers(len(pool), size=count), SIDE)).T[:count].copy()


def _build_seeded_fields() -> list[list[int]]:
    """One neuron sees the whole face, one the eyes and one the mouth."""
    eyes, mouth = (np.abs(INPUT_POSITIONS.imag - LANDMARKS[point].imag / ZOOM) < 0.13 for point in (0, 3))
    return [
        list(range(INPUTS)),
        eyes.nonzero()[0].tolist(),
        (mouth & (np.abs(INPUT_POSITIONS.real) < 0.3)).nonzero()[0].tolist(),
    ]


class Evolution:
    """Each generation has its own random generator, so a resumed run equals an uninterrupted one."""

    def __init__(self, training: Photos, validation: Photos, out: Path, config: EvolutionConfig) -> None:
        self._config, self._checkpoint, self.file = config, out / "evolution.npz", out / ENSEMBLE_FILE.name
        rng = np.random.default_rng(config.seed)
        self._negatives = NegativeSampler(training, 0, rng)
        self._faces, self._validation_faces = (
            _build_face_inputs(training),
            _build_face_inputs(validation).T[:, : len(validation.faces)],
        )
        self._validation_scenes = _sample_negative_inputs(
            NegativeSampler(validation, 0, rng), _VALIDATION_WINDOWS, rng
        ).T.copy()
        self._non_faces = _sample_negative_inputs(self._negatives, _RANDOM_NON_FACES, rng)
        history = Innovations(INPUTS)
        starter = Genome.start(history, _build_seeded_fields() if config.seeded else ())
        self.population = Population.spawn(history, starter, config.population, _FIRST_POWER, rng)
        self.generation = 0
        self.records: list[Record] = []
        if self._checkpoint.exists():
            self._resume()

    def run(self, generations: int, progress: Progress) -> None:
        """Evolve up to that generation, then write the ensemble."""
        while self.generation < generations:
            progress("Evolving", self.generation, generations)
            rng = np.random.default_rng([self._config.seed, 1, self.generation])
            rounds, into_round = divmod(self.generation, self._config.round_generations)
            if rounds and not into_round:
                self._bootstrap(rng)
            fitness, networks = self._evaluate_fitness(_FACES, _NON_FACES, rng)
            if self.generation % _VALIDATION_INTERVAL == 0:
                best = networks[fitness.argmax()]
                sizes = len(self.population.species), best.neurons, best.links
                self.records.append(Record(self.generation, float(fitness.max()), *self._validate(best), *sizes))
            self.population.breed(fitness, max(_MIN_POWER, _FIRST_POWER * 0.8**rounds), rng)
            self.generation += 1
            if self.generation % (10 * _VALIDATION_INTERVAL) == 0 or self.generation == generations:
                self._save()
        members, weights = self._select_fittest(np.random.default_rng([self._config.seed, 2]))
        threshold = np.quantile(weights @ _evaluate_networks(members, self._validation_scenes), 1 - _FALSE_WINDOW_RATE)
        write_networks(self.file, _build_ensemble(members, weights, float(threshold)))

    def _evaluate_fitness(self, faces: int, non_faces: int, rng: np.random.Generator) -> tuple[Reals, list[Tables]]:
        """Each genome runs on all the windows in one compiled call, in the arithmetic that it will be used in."""
        inputs = np.concatenate([rng.choice(self._faces, faces), rng.choice(self._non_faces, non_faces)]).T.copy()
        history, genomes = self.population.history, self.population.genomes
        networks = [genome.tables(history) for genome in genomes]
        squared_weights = np.array([genome.squared_weights(history) for genome in genomes])
        return compute_fitness(_evaluate_networks(networks, inputs), faces, squared_weights), networks

    def _validate(self, tables: Tables) -> tuple[float, float]:
        found, false = (
            int(np.count_nonzero(_evaluate_networks([tables], inputs) >= 0.5))
            for inputs in (self._validation_faces, self._validation_scenes[:, :_RANDOM_NON_FACES])
        )
        return found / self._validation_faces.shape[1], found / max(1, found + false)

    def _select_fittest(self, rng: np.random.Generator) -> tuple[list[Tables], Reals]:
        """The champions of the fittest species, and their voting weights."""
        fitness, networks = self._evaluate_fitness(8 * _FACES, 8 * _NON_FACES, rng)
        members = [networks[index] for index in self.population.champions(fitness)[:_MEMBERS]]
        precisions = np.array([self._validate(member)[1] for member in members]) + 1e-9
        return members, precisions / precisions.sum()

    def _bootstrap(self, rng: np.random.Generator) -> None:
        members, weights = self._select_fittest(rng)
        inputs = _sample_negative_inputs(self._negatives, 3 * _VALIDATION_WINDOWS, rng)
        false = inputs[weights @ _evaluate_networks(members, inputs.T.copy()) >= 0.5]
        self._non_faces = np.concatenate([self._non_faces, false[:_BOOTSTRAPPED]])

    def _save(self) -> None:
        population = self.population
        state = {
            "recipe": asdict(self._config),
            "generation": self.generation,
            "records": self.records,
            "history": asdict(population.history),
            "species": [asdict(species) for species in population.species],
            "compatibility": population.compatibility,
        }
        with open_private_file(self._checkpoint) as file:
            np.savez(
                file,
                state=json.dumps(state),
                non_faces=self._non_faces,
                ends=np.cumsum([len(genome.weights) for genome in population.genomes]),
                genes=np.hstack([genome.genes for genome in population.genomes]),
                weights=np.hstack([genome.weights for genome in population.genomes]),
                enabled=np.hstack([genome.enabled for genome in population.genomes]),
            )

    def _resume(self) -> None:
        with np.load(self._checkpoint) as file:
            state, self._non_faces = json.loads(str(file["state"])), file["non_faces"]
            parts = [np.split(file[name], file["ends"][:-1], axis=-1) for name in ("genes", "weights", "enabled")]
        if EvolutionConfig(**state["recipe"]) != self._config:
            raise ConfigError(f"{self._checkpoint} was evolved with {state['recipe']}; give those, or another --out")
        history = Innovations(INPUTS, [tuple(link) for link in state["history"]["links"]], state["history"]["splits"])
        genomes = [Genome(*arrays) for arrays in zip(*parts, strict=True)]
        species = [Species(**fields) for fields in state["species"]]
        self.population = Population(history, genomes, species, state["compatibility"])
        self.generation, self.records = state["generation"], [Record(*record) for record in state["records"]]


def _build_ensemble(members: Sequence[Tables], weights: Reals, threshold: float) -> dict[str, Tables]:
    vote = Tables.build(len(members), [Neuron(np.arange(len(members)), weights, -threshold, Activation.LINEAR)])
    return {**{f"species{rank}": member for rank, member in enumerate(members, start=1)}, VOTE: vote}
