"""The network engine. Its four stages read values, multiply, accumulate, and activate; a word enters every cycle."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from facewire_common.vision.evolved.fixed import FRACTION_BITS, ONE
from facewire_lab.rtl.activation import ActivationUnit
from facewire_lab.rtl.images import Capacity, Target
from facewire_lab.rtl.schedule import ELEMENTS, LANES

_OWN_LANES = LANES // ELEMENTS
_CONTROL = data.StructLayout({"valid": 1, "finish": 1, "element": 1, "last": 1})


class Element(wiring.Component):
    """Four multipliers and an accumulator. Each product goes to this element's sum or is lent to the other's."""

    values: In(signed(16)).array(_OWN_LANES)
    weights: In(signed(16)).array(_OWN_LANES)
    is_lent: In(_OWN_LANES)
    """The rest of the ports belong to the cycle after these three."""
    lent: Out(signed(32))
    borrowed: In(signed(32))
    accumulate: In(1)
    finish: In(1)
    total: Out(signed(32))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        products = [Signal(signed(32), name=f"product_{lane}", reset_less=True) for lane in range(_OWN_LANES)]
        is_lent, accumulator = Signal(_OWN_LANES), Signal(signed(32))
        m.d.sync += is_lent.eq(self.is_lent)
        m.d.sync += [
            each.eq(value * weight) for each, value, weight in zip(products, self.values, self.weights, strict=True)
        ]
        m.d.comb += [
            self.lent.eq(_add_tree([Mux(is_lent[lane], each, 0) for lane, each in enumerate(products)])),
            self.total.eq(
                accumulator
                + self.borrowed
                + _add_tree([Mux(is_lent[lane], 0, each) for lane, each in enumerate(products)])
            ),
        ]
        with m.If(self.accumulate):
            m.d.sync += accumulator.eq(Mux(self.finish, 0, self.total))
        return m


def _add_tree(terms: list[Value]) -> Value:
    return (terms[0] + terms[1]) + (terms[2] + terms[3])


class Engine(wiring.Component):
    """Runs the page that its memories hold at `first_word` and `first_neuron`, set a cycle before `start`."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        super().__init__(
            {
                "write": In(1),
                "target": In(2),
                "address": In(range(max(capacity.words, capacity.values, 16))),
                "data": In(capacity.link_word.size),
                "first_word": In(range(capacity.words)),
                "first_neuron": In(range(capacity.words)),
                "start": In(1),
                "ready": Out(1, init=1),
                "result_valid": Out(1),
                "result_index": Out(range(capacity.values)),
                "result": Out(signed(16)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, capacity = Module(), self._capacity
        m.submodules.links = links = Memory(shape=capacity.link_word, depth=capacity.words, init=[])
        m.submodules.neurons = neurons = Memory(shape=capacity.neuron_word, depth=capacity.words, init=[])
        m.submodules.values = values = Memory(shape=signed(16), depth=capacity.values, init=[])
        m.submodules.activation = unit = ActivationUnit()
        writers = {
            Target.LINKS: links.write_port(),
            Target.NEURONS: neurons.write_port(),
            Target.VALUES: values.write_port(),
        }
        for target, writer in writers.items():
            m.d.comb += [
                writer.en.eq(self.write & self.ready & (self.target == target)),
                writer.addr.eq(self.address),
                writer.data.eq(self.data),
            ]
        m.d.comb += [
            unit.write.eq(self.write & self.ready & (self.target == Target.SPLINE)),
            unit.address.eq(self.address),
            unit.segment.eq(self.data),
        ]

        word = self._fetch(m, links)
        reading, multiplying, adding, activating = (Signal(_CONTROL, name=f"stage_{stage}") for stage in range(4))
        m.d.comb += [
            reading.valid.eq(word.valid),
            reading.finish.eq(word.valid & word.data.finish),
            reading.element.eq(word.data.element),
            reading.last.eq(word.valid & word.data.last),
        ]
        m.d.sync += [multiplying.eq(reading), adding.eq(multiplying), activating.eq(adding)]

        elements = [Element() for _ in range(ELEMENTS)]
        for index, element in enumerate(elements):
            m.submodules[f"element_{index}"] = element
            m.d.comb += [
                element.borrowed.eq(elements[1 - index].lent),
                element.accumulate.eq(adding.valid),
                element.finish.eq(adding.finish & (adding.element == index)),
            ]
            for position in range(_OWN_LANES):
                lane = word.data.lanes[index * _OWN_LANES + position]
                # Each lane has a copy of the values, so no two lanes ever wait for one bank.
                reader = values.read_port(transparent_for=[writers[Target.VALUES]])
                m.d.comb += [reader.addr.eq(lane.source), element.values[position].eq(reader.data)]
                m.d.sync += [
                    element.weights[position].eq(lane.weight),
                    element.is_lent[position].eq(lane.element != index),
                ]

        next_neuron, row = Signal(range(capacity.words)), neurons.read_port()
        neuron = Signal(capacity.neuron_word)
        total = Mux(adding.element, elements[1].total, elements[0].total) + (row.data.bias << FRACTION_BITS) + ONE // 2
        m.d.comb += [row.addr.eq(next_neuron), unit.activation.eq(neuron.activation)]
        m.d.sync += [
            next_neuron.eq(Mux(self.ready, self.first_neuron, next_neuron + multiplying.finish)),
            neuron.eq(row.data),
            unit.total.eq(total[FRACTION_BITS:32]),
            self.result_valid.eq(activating.finish & neuron.is_output),
        ]
        with m.If(activating.finish):
            writer = writers[Target.VALUES]
            m.d.comb += [writer.en.eq(1), writer.addr.eq(neuron.value), writer.data.eq(unit.value)]
            m.d.sync += [self.result_index.eq(neuron.value), self.result.eq(unit.value)]
        with m.If(activating.last):
            m.d.sync += self.ready.eq(1)
        return m

    def _fetch(self, m: Module, links: Memory) -> data.View:
        """The link word of this cycle. While idle it is the first, so that `start` loses no time."""
        reader = links.read_port()
        word = Signal(data.StructLayout({"valid": 1, "data": self._capacity.link_word}))
        address, is_running = Signal(range(self._capacity.words)), Signal()
        continues = word.valid & ~word.data.last
        m.d.comb += [
            word.data.eq(reader.data),
            word.valid.eq(self.start & self.ready | is_running),
            reader.addr.eq(Mux(continues, address + 1, self.first_word)),
        ]
        m.d.sync += [address.eq(reader.addr), is_running.eq(continues)]
        with m.If(word.valid):
            m.d.sync += self.ready.eq(0)
        return word
