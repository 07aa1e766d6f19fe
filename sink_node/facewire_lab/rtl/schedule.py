"""Schedules a network's links on the engine's eight lanes, cycle by cycle, so that the hardware never has to stall.

Each of the two elements sums one neuron at a time, and a lane that its own element cannot use works for the other.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facewire_common.vision.evolved.tables import Tables

LANES = 8
ELEMENTS = 2
LATENCY = 3
"""Cycles from the word that finishes a neuron to the first that may read it."""
_ACCEPTABLE_OVERHEAD = 1.01


class Lane(NamedTuple):
    source: int
    weight: int
    element: int


class Word(NamedTuple):
    """What the engine starts in one cycle."""

    lanes: list[Lane]
    finished: tuple[int, int] | None
    """The element whose sum these links complete, and its neuron. At most one, as they share the activation unit."""


@dataclass
class _Sum:
    """A neuron, and its unscheduled links as (source, weight) with the lowest source last."""

    neuron: int
    links: list[tuple[int, int]]


def schedule(tables: Tables) -> list[Word]:
    """The shortest of a few plans. The second element keeps in step, or fills gaps with wide or late neurons."""
    pairs, ends = list(zip(tables.sources.tolist(), tables.weights.tolist(), strict=True)), tables.ends.tolist()
    links = [sorted(pairs[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
    # Both orders put sources first: by the longest path from an input, and by the longest path to an output.
    depths, heights = np.zeros((2, tables.inputs + tables.neurons), np.int64)
    sources = np.split(tables.sources, ends[:-1])
    for value, neuron_sources in enumerate(sources, tables.inputs):
        depths[value] = 1 + depths[neuron_sources].max(initial=0)
    for value, neuron_sources in reversed(list(enumerate(sources, tables.inputs))):
        heights[neuron_sources] = np.maximum(heights[neuron_sources], heights[value] + 1)
    best: list[Word] = []
    for key in -heights, depths:
        order = np.argsort(key[tables.inputs :], kind="stable").tolist()
        by_width = sorted(order, key=lambda neuron: -bisect_left(links[neuron], (tables.inputs,)))
        for second in order, by_width, order[::-1]:
            plan = _assign_lanes(tables.inputs, links, order, second)
            best = min(best or plan, plan, key=len)
            if len(best) <= _ACCEPTABLE_OVERHEAD * math.ceil(tables.links / LANES):
                return best
    return best


def _assign_lanes(
    inputs: int, links: Sequence[list[tuple[int, int]]], first: list[int], second: list[int]
) -> list[Word]:
    """Each element takes neurons in its own order. `first` is a topological order, which rules out deadlock."""
    rank = {neuron: position for position, neuron in enumerate(first)}
    queues, pending = (iter(first), iter(second)), set(first)
    ready_at = dict.fromkeys(range(inputs), 0)
    sums: dict[int, _Sum] = {}
    words: list[Word] = []
    while pending or sums:
        for element, queue in enumerate(queues):
            if pending and element not in sums:
                neuron = next(each for each in queue if each in pending)
                pending.remove(neuron)
                sums[element] = _Sum(neuron, links[neuron][::-1])
        now, lanes, finished = len(words), list[Lane](), None
        for element, open_sum in sorted(sums.items(), key=lambda entry: rank[entry[1].neuron]):
            left = open_sum.links
            while left and len(lanes) < LANES and ready_at.get(left[-1][0], now + 1) <= now:
                lanes.append(Lane(*left.pop(), element))
            if not left and finished is None:
                finished = element, sums.pop(element).neuron
                ready_at[inputs + open_sum.neuron] = now + LATENCY
        words.append(Word(lanes, finished))
    return words
