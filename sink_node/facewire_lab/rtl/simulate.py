"""Driving the accelerators through their ports in Amaranth's simulator."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from amaranth import Elaboratable
from amaranth.sim import Simulator, SimulatorContext

from facewire_common.vision.evolved.fixed import Fixed
from facewire_common.vision.evolved.spline import Spline
from facewire_common.vision.evolved.tables import Tables
from facewire_lab.rtl.engine import Engine
from facewire_lab.rtl.estimator import Estimator
from facewire_lab.rtl.images import Capacity, Page, Target, pack_spline_words, paginate
from facewire_sensor.motion.bits import Bits, extract_block
from facewire_sensor.motion.search import BLOCK, extract_search_window


class Evaluation(NamedTuple):
    outputs: Fixed
    """One row a window."""
    cycles: int
    """From `start` to `ready`, over all pages. It is the same for every window."""


class Estimate(NamedTuple):
    x: int
    y: int
    sad: int
    cycles: int
    """From the first row in to `done`."""


def evaluate(jobs: Iterable[tuple[Tables, Fixed]], spline: Spline, capacity: Capacity) -> list[Evaluation]:
    """Runs each network on its windows, one to a row, all in one engine."""
    engine, results = Engine(capacity), []

    async def drive(sim: SimulatorContext) -> None:
        host = _Host(sim, engine, capacity)
        await host.write(Target.SPLINE, 0, pack_spline_words(spline))
        for tables, windows in jobs:
            pages, outputs, cycles = paginate(tables, capacity), [], 0
            for window in windows:
                await host.write(Target.VALUES, 0, window.view(np.uint16).tolist())
                outputs_by_index: dict[int, int] = {}
                cycles = sum([await host.run(page, outputs_by_index) for page in pages])
                outputs.append([outputs_by_index[index] for index in sorted(outputs_by_index)])
            results.append(Evaluation(np.array(outputs, np.int16), cycles))

    _run_simulation(engine, drive)
    return results


class _Host:
    """Loads each page behind the one before, while there is room, as a processor that keeps several networks would."""

    def __init__(self, sim: SimulatorContext, engine: Engine, capacity: Capacity) -> None:
        self._sim, self._engine, self._capacity = sim, engine, capacity
        self._loaded, self._free = Page([], []), 0

    async def write(self, target: Target, first: int, words: list[int]) -> None:
        sim, engine = self._sim, self._engine
        sim.set(engine.target, target)
        sim.set(engine.write, 1)
        for address, word in enumerate(words, first):
            sim.set(engine.address, address)
            sim.set(engine.data, word)
            await sim.tick()
        sim.set(engine.write, 0)

    async def run(self, page: Page, outputs_by_index: dict[int, int]) -> int:
        """Returns the cycles taken, and adds any outputs to `outputs_by_index`."""
        sim, engine = self._sim, self._engine
        if page is not self._loaded:
            first = self._free if self._free + len(page.links) <= self._capacity.words else 0
            self._loaded, self._free = page, first + len(page.links)
            sim.set(engine.first_word, first)
            sim.set(engine.first_neuron, first)
            await self.write(Target.LINKS, first, page.links)
            await self.write(Target.NEURONS, first, page.neurons)
            await sim.tick()
        cycles = 0
        while not (cycles and sim.get(engine.ready)):
            sim.set(engine.start, cycles == 0)
            await sim.tick()
            cycles += 1
            if sim.get(engine.result_valid):
                outputs_by_index[sim.get(engine.result_index)] = sim.get(engine.result)
        return cycles


def extract_block_rows(current: Bits, reference: Bits, x: int, y: int) -> list[int]:
    """What the estimator takes for one block: its rows, then those of its window."""
    return [*extract_block(current, x, y, BLOCK).tolist(), *extract_search_window(reference, x, y).tolist()]


def estimate(jobs: Iterable[Sequence[int]], *, fast: bool = False) -> list[Estimate]:
    """Each job is the `extract_block_rows` of one block."""
    estimator, results = Estimator(), []

    async def drive(sim: SimulatorContext) -> None:
        sim.set(estimator.fast, fast)
        for rows in jobs:
            sim.set(estimator.valid, 1)
            for row in rows:
                sim.set(estimator.row, row)
                await sim.tick()
            sim.set(estimator.valid, 0)
            cycles = len(rows)
            while not sim.get(estimator.done):
                await sim.tick()
                cycles += 1
            outputs = estimator.vector_x, estimator.vector_y, estimator.sad
            results.append(Estimate._make([*map(sim.get, outputs), cycles]))

    _run_simulation(estimator, drive)
    return results


def _run_simulation(design: Elaboratable, drive: Callable[[SimulatorContext], Awaitable[None]]) -> None:
    simulator = Simulator(design)
    simulator.add_clock(1e-8)
    simulator.add_testbench(drive)
    simulator.run()
