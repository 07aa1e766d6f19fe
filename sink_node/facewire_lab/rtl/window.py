"""The motion estimator's search window, and the walk over it."""

from enum import IntEnum

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from facewire_sensor.motion.search import BLOCK, SEARCH_RADIUS

SIDE = BLOCK + 2 * SEARCH_RADIUS - 1


class Move(IntEnum):
    LEFT = 0
    UP = 1
    RIGHT = 2
    DOWN = 3


def _rotate_right(line: Value, positions: Value) -> Value:
    return Cat(line, line).bit_select(positions[:4], BLOCK)


class Window(wiring.Component):
    """Gives any 16 pixels in a row or a column at once: pixel (x, y) is in bank (x + y) mod 16, so none share one."""

    write: In(1)
    write_y: In(range(SIDE))
    write_row: In(SIDE)
    x: In(range(SIDE))
    y: In(range(SIDE))
    is_column: In(1)
    line: Out(BLOCK)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        skewed = [Signal(BLOCK, name=f"skewed_{third}") for third in range(3)]
        for third, word in enumerate(skewed):
            m.d.comb += word.eq(_rotate_right(Cat(self.write_row, 0).word_select(third, BLOCK), -self.write_y))
        first_bank = (self.x + self.y)[:4]
        banked = Signal(BLOCK)
        for index in range(BLOCK):
            m.submodules[f"bank_{index}"] = bank = Memory(shape=3, depth=SIDE, init=[])
            writer, reader = bank.write_port(), bank.read_port(domain="comb")
            along = (index - first_bank)[:4]
            m.d.comb += [
                writer.en.eq(self.write),
                writer.addr.eq(self.write_y),
                writer.data.eq(Cat(word[index] for word in skewed)),
                reader.addr.eq(self.y + Mux(self.is_column, along, 0)),
                banked[index].eq(reader.data.bit_select((self.x + Mux(self.is_column, 0, along))[4:6], 1)),
            ]
        m.d.comb += self.line.eq(_rotate_right(banked, first_bank))
        return m


class Spiral(wiring.Component):
    """The candidate's corner in the window, from the middle outwards, and the move that comes next."""

    restart: In(1)
    advance: In(1)
    x: Out(range(2 * SEARCH_RADIUS), init=SEARCH_RADIUS)
    y: Out(range(2 * SEARCH_RADIUS), init=SEARCH_RADIUS)
    move: Out(2)
    is_last: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        leg, walked = Signal(range(4 * SEARCH_RADIUS)), Signal(range(2 * SEARCH_RADIUS))
        m.d.comb += [self.move.eq(leg), self.is_last.eq((self.x == 2 * SEARCH_RADIUS - 1) & (self.y == 0))]
        with m.If(self.restart):
            m.d.sync += [register.eq(register.init) for register in (leg, walked, self.x, self.y)]
        with m.Elif(self.advance):
            m.d.sync += [
                self.x.eq(self.x + (self.move == Move.RIGHT) - (self.move == Move.LEFT)),
                self.y.eq(self.y + (self.move == Move.DOWN) - (self.move == Move.UP)),
                walked.eq(walked + 1),
            ]
            with m.If(walked == leg[1:]):
                m.d.sync += [leg.eq(leg + 1), walked.eq(0)]
        return m
