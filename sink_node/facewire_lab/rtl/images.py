"""The engine's memories: how their words are laid out, and what they hold for a network."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from amaranth import signed
from amaranth.lib import data

from facewire_common.errors import ConfigError
from facewire_common.vision.evolved.fixed import ONE
from facewire_common.vision.evolved.spline import MAX_SEGMENTS, SLOPE_BITS, Spline
from facewire_common.vision.evolved.tables import Tables
from facewire_lab.rtl.schedule import LANES, Word, schedule

SEGMENT = data.StructLayout({"knot": 15, "slope": 15, "offset": 29})
SEGMENTS = MAX_SEGMENTS + 1
"""The last is the constant segment beyond the spline's limit."""


class Target(IntEnum):
    """The memory that a write goes to."""

    VALUES = 0
    LINKS = 1
    NEURONS = 2
    SPLINE = 3


@dataclass(frozen=True)
class Capacity:
    """The depths of the memories, which are all that synthesis fixes."""

    words: int = 1024
    """Of the link memory, and of the neuron memory."""
    values: int = 1024
    """The most inputs and neurons, together, in one network."""

    @property
    def link_word(self) -> data.StructLayout:
        lane = data.StructLayout({"weight": signed(16), "element": 1, "source": range(self.values)})
        return data.StructLayout({"lanes": data.ArrayLayout(lane, LANES), "finish": 1, "element": 1, "last": 1})

    @property
    def neuron_word(self) -> data.StructLayout:
        return data.StructLayout({"bias": signed(16), "activation": 2, "is_output": 1, "value": range(self.values)})


class Page(NamedTuple):
    """As much of a network as the memories hold. It runs from any address, and carries on the sums of the last page."""

    links: list[int]
    neurons: list[int]


def paginate(tables: Tables, capacity: Capacity) -> list[Page]:
    if (values := tables.inputs + tables.neurons) > capacity.values:
        raise ConfigError(f"this network has {values} inputs and neurons; the engine holds {capacity.values}")
    plan = schedule(tables)
    parts = (plan[start : start + capacity.words] for start in range(0, len(plan), capacity.words))
    return [Page(_pack_link_words(part, capacity), _pack_neuron_words(part, tables, capacity)) for part in parts]


def _make_packer(layout: data.StructLayout) -> Callable[..., int]:
    """A function of the fields that gives their bits. `layout.const` does the same, far more slowly."""
    positions = {name: (field.offset, (1 << field.width) - 1) for name, field in layout}
    return lambda **fields: sum(
        (int(value) & positions[name][1]) << positions[name][0] for name, value in fields.items()
    )


def _pack_link_words(plan: list[Word], capacity: Capacity) -> list[int]:
    layout = capacity.link_word
    lane_layout = layout["lanes"].shape.elem_shape
    pack_word, pack_lane = _make_packer(layout), _make_packer(lane_layout)
    return [
        pack_word(
            lanes=sum(
                pack_lane(**lane._asdict()) << position * lane_layout.size for position, lane in enumerate(word.lanes)
            ),
            finish=word.finished is not None,
            element=word.finished[0] if word.finished else 0,
            last=word is plan[-1],
        )
        for word in plan
    ]


def _pack_neuron_words(plan: list[Word], tables: Tables, capacity: Capacity) -> list[int]:
    pack = _make_packer(capacity.neuron_word)
    return [
        pack(
            bias=tables.biases[neuron],
            activation=tables.activations[neuron],
            is_output=neuron >= tables.neurons - tables.outputs,
            value=tables.inputs + neuron,
        )
        for _, neuron in (word.finished for word in plan if word.finished)
    ]


def pack_spline_words(spline: Spline) -> list[int]:
    rows = list(zip(spline.knots, spline.slopes, spline.offsets, strict=True))
    rows += [(spline.limit, 0, ONE << SLOPE_BITS)] * (SEGMENTS - len(rows))
    pack = _make_packer(SEGMENT)
    return [pack(knot=knot, slope=slope, offset=offset) for knot, slope, offset in rows]
