"""The engine's activation unit."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from facewire_common.vision.evolved.fixed import FIXED_MAX, FIXED_MIN, ONE
from facewire_common.vision.evolved.spline import SLOPE_BITS
from facewire_common.vision.evolved.tables import Activation
from facewire_lab.rtl.images import SEGMENT, SEGMENTS


class ActivationUnit(wiring.Component):
    """Saturates a sum and applies the neuron's activation, within one cycle. The spline's segments are registers."""

    write: In(1)
    address: In(range(SEGMENTS))
    segment: In(SEGMENT)
    total: In(signed(20))
    activation: In(2)
    value: Out(signed(16))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        level, size, selected = Signal(signed(16)), Signal(15), Signal(SEGMENT)
        line, right_half = Signal(16), Signal(range(ONE + 1))
        m.d.comb += [
            level.eq(Mux(self.total > FIXED_MAX, FIXED_MAX, Mux(self.total < FIXED_MIN, FIXED_MIN, self.total))),
            size.eq(Mux(level == FIXED_MIN, FIXED_MAX, abs(level))),
            line.eq((selected.slope * size + selected.offset) >> SLOPE_BITS),
            right_half.eq(Mux(line > ONE, ONE, line)),
        ]
        for index in range(SEGMENTS):
            segment = Signal(SEGMENT, name=f"segment_{index}", reset_less=True)
            with m.If(self.write & (self.address == index)):
                m.d.sync += segment.eq(self.segment)
            with m.If(size >= segment.knot):
                m.d.comb += selected.eq(segment)
        with m.Switch(self.activation):
            with m.Case(Activation.SIGMOID):
                m.d.comb += self.value.eq(Mux(level < 0, ONE - right_half, right_half))
            with m.Case(Activation.RECTIFIER):
                m.d.comb += self.value.eq(Mux(level < 0, 0, level))
            with m.Default():
                m.d.comb += self.value.eq(level)
        return m
