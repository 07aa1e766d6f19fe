"""Measuring every network of a grid: accuracy on the workers, time on this machine."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial

import numpy as np

from facewire_common.cli.output import print_stderr
from facewire_common.datatypes import Progress
from facewire_common.errors import ConfigError
from facewire_common.vision.network import Description, Network, get_network_description
from facewire_lab.experiments.cache import Cache
from facewire_lab.experiments.dataset import Dataset
from facewire_lab.experiments.splits import Protocol
from facewire_lab.experiments.timing import cpu_ms
from facewire_lab.search.grid import BEST, Step
from facewire_lab.search.workers import Workers

# Visiting every network in each of several rounds keeps a busy moment from counting against a few of them.
_TIMING_ROUNDS = 3
_TIMING_REPEATS = 5


@dataclass
class Candidate:
    network: Description
    step: str
    """The first that tried it."""
    accuracies: list[float] = field(default_factory=list)
    cpu_ms: float = float("inf")


@dataclass(frozen=True)
class Search:
    dataset_for: Callable[[int], Dataset]
    """The photos as crops of a given side."""
    protocol: Protocol
    workers: Workers
    cache: Cache
    progress: Progress

    def run(self, steps: Sequence[Step]) -> list[Candidate]:
        by_name: dict[str, Candidate] = {}
        for step in steps:
            if step.base == BEST:
                base = max(by_name.values(), key=lambda candidate: float(np.mean(candidate.accuracies))).network
            else:
                base = get_network_description(step.base)
            try:
                networks = step.networks(base)
            except ConfigError as error:
                raise ConfigError(f"{step.name}: {error}") from None
            if skipped := step.size - len(networks):
                print_stderr(
                    f"{step.name}: skipping {skipped} that repeat, are too large or leave nothing of the image"
                )
            new = {network.name: Candidate(network, step.name) for network in networks if network.name not in by_name}
            self._measure_accuracy(new, step.name)
            by_name |= new
        self._measure_time(list(by_name.values()))
        return list(by_name.values())

    def _measure_accuracy(self, candidates: dict[str, Candidate], stage: str) -> None:
        def key(network: Description) -> object:
            return ["search", network.name, self.dataset_for(network.size).digest, asdict(self.protocol)]

        pending: dict[int, list[Description]] = {}
        for candidate in candidates.values():
            candidate.accuracies = self.cache.get(key(candidate.network))
            if candidate.accuracies is None:
                pending.setdefault(candidate.network.size, []).append(candidate.network)
        done_count = len(candidates) - sum(map(len, pending.values()))
        print_stderr(f"{stage}: {len(candidates) - done_count} to measure, {done_count} in the cache")
        for size, networks in pending.items():
            self.progress(stage, done_count, len(candidates))
            for network, accuracies in self.workers(networks, self.dataset_for(size), self.protocol):
                self.cache.put(key(network), accuracies)
                candidates[network.name].accuracies = accuracies
                done_count += 1
                self.progress(stage, done_count, len(candidates))

    def _measure_time(self, candidates: Sequence[Candidate]) -> None:
        """Here rather than on the workers, whose processors may differ."""
        for round_ in range(_TIMING_ROUNDS):
            for index, candidate in enumerate(candidates):
                self.progress("Timing networks", round_ * len(candidates) + index, _TIMING_ROUNDS * len(candidates))
                network = candidate.network
                key = ["time", network.name, platform.node(), round_]
                if (duration_ms := self.cache.get(key)) is None:
                    crop = self.dataset_for(network.size).crops[0]
                    duration_ms = cpu_ms(partial(Network(network).extract, crop), _TIMING_REPEATS)
                    self.cache.put(key, duration_ms)
                candidate.cpu_ms = min(candidate.cpu_ms, duration_ms)
