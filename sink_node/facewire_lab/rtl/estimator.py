"""The binary motion estimator. It takes the same steps as `facewire_sensor.motion.search`, one to a clock cycle."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from facewire_lab.rtl.sub_block import SubBlock, count_ones
from facewire_lab.rtl.window import SIDE, Move, Spiral, Window
from facewire_sensor.motion.search import BLOCK, FAST_VOTES, MAX_RUNS, SEARCH_RADIUS

_UNMATCHED = 65
"""Worse than any sub-block's SAD."""


class Candidate(wiring.Component):
    """The 16x16 pixels under test. A move shifts in one line, and updates the four counts of white from it."""

    shift: In(1)
    move: In(2)
    line: In(BLOCK)
    pixels: Out(BLOCK * BLOCK)
    whites: Out(4 * 7)

    def sub_block(self, sub_block_index: int) -> Value:
        return Cat(row[sub_block_index & 1 :: 2] for row in self._rows()[sub_block_index >> 1 :: 2])

    def _rows(self) -> list[Value]:
        return [self.pixels.word_select(y, BLOCK) for y in range(BLOCK)]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        rows, line = self._rows(), self.line
        leaving = Signal(BLOCK)
        gains = [Signal(signed(5), name=f"gain_{parity}") for parity in range(2)]
        for parity, gain in enumerate(gains):
            m.d.comb += gain.eq(count_ones(line[parity::2]) - count_ones(leaving[parity::2]))
        shifts = {
            Move.LEFT: (Cat(row[-1] for row in rows), Cat(Cat(line[y], row[:-1]) for y, row in enumerate(rows))),
            Move.UP: (rows[-1], Cat(line, *rows[:-1])),
            Move.RIGHT: (Cat(row[0] for row in rows), Cat(Cat(row[1:], line[y]) for y, row in enumerate(rows))),
            Move.DOWN: (rows[0], Cat(*rows[1:], line)),
        }
        with m.If(self.shift), m.Switch(self.move):
            for move, (edge, shifted) in shifts.items():
                with m.Case(move):
                    m.d.comb += leaving.eq(edge)
                    m.d.sync += self.pixels.eq(shifted)
                    # A move of one pixel swaps the sub-blocks in pairs, and the new line joins one of each pair.
                    swap = 2 if move in (Move.UP, Move.DOWN) else 1
                    for sub_block_index in range(4):
                        joins = bool(sub_block_index & swap) == (move in (Move.RIGHT, Move.DOWN))
                        gained = gains[bool(sub_block_index & ~swap)] if joins else 0
                        m.d.sync += self.whites.word_select(sub_block_index, 7).eq(
                            self.whites.word_select(sub_block_index ^ swap, 7) + gained
                        )
        return m


class Estimator(wiring.Component):
    """Takes a block's 16 rows and its window's 47 while `ready`, searches, and raises `done` for one cycle."""

    row: In(SIDE)
    valid: In(1)
    ready: Out(1, init=1)
    fast: In(1)
    done: Out(1)
    vector_x: Out(signed(5))
    vector_y: Out(signed(5))
    sad: Out(range(4 * _UNMATCHED + 1))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.window = window = Window()
        m.submodules.spiral = spiral = Spiral()
        m.submodules.candidate = candidate = Candidate()
        elements = [SubBlock() for _ in range(4)]
        for sub_block_index, element in enumerate(elements):
            m.submodules[f"element_{sub_block_index}"] = element
            m.d.comb += [
                element.candidate.eq(candidate.sub_block(sub_block_index)),
                element.candidate_white.eq(candidate.whites.word_select(sub_block_index, 7)),
            ]
        m.d.comb += [
            spiral.restart.eq(self.ready),
            window.is_column.eq((spiral.move == Move.LEFT) | (spiral.move == Move.RIGHT)),
            window.x.eq(spiral.x + Mux(spiral.move == Move.RIGHT, BLOCK, 0) - (spiral.move == Move.LEFT)),
            window.y.eq(spiral.y + Mux(spiral.move == Move.DOWN, BLOCK, 0) - (spiral.move == Move.UP)),
        ]
        best_sads = [Signal(range(_UNMATCHED + 1), name=f"share_{sub_block_index}") for sub_block_index in range(4)]
        m.d.sync += self.done.eq(0)
        with m.If(~self.ready):
            self._search(m, spiral, elements, best_sads)
            m.d.comb += [
                candidate.shift.eq(spiral.advance),
                candidate.move.eq(spiral.move),
                candidate.line.eq(window.line),
            ]
        with m.Elif(self.valid):
            self._load(m, window, candidate, elements, best_sads)
        return m

    def _load(
        self, m: Module, window: Window, candidate: Candidate, elements: list[SubBlock], best_sads: list[Signal]
    ) -> None:
        loaded = Signal(range(BLOCK + SIDE))
        y = (loaded - BLOCK)[:6]
        m.d.sync += loaded.eq(loaded + 1)
        m.d.comb += [
            window.write.eq(loaded >= BLOCK),
            window.write_y.eq(y),
            window.write_row.eq(self.row),
            # The middle of the window is shifted in as it goes by, which leaves the counts of white right.
            candidate.shift.eq(y[4:] == 1),
            candidate.move.eq(Move.DOWN),
            candidate.line.eq(self.row[SEARCH_RADIUS:]),
        ]
        for sub_block_index, element in enumerate(elements):
            m.d.comb += [
                element.coder.push.eq((loaded < BLOCK) & (loaded[0] == sub_block_index >> 1)),
                element.coder.row.eq(self.row[sub_block_index & 1 : BLOCK : 2]),
                element.coder.code.eq(y < MAX_RUNS),
                element.coder.slot.eq(y),
            ]
        with m.If(y == SIDE - 1):
            m.d.sync += [loaded.eq(0), self.ready.eq(0), self.sad.eq(4 * _UNMATCHED)]
            m.d.sync += [best_sad.eq(_UNMATCHED) for best_sad in best_sads]

    def _search(self, m: Module, spiral: Spiral, elements: list[SubBlock], best_sads: list[Signal]) -> None:
        step, bound, is_dropped, is_best = Signal(range(MAX_RUNS + 1)), Signal.like(self.sad), Signal(), Signal()
        worse = count_ones(Cat(element.bound > best_sad for element, best_sad in zip(elements, best_sads, strict=True)))
        m.d.comb += [
            bound.eq((elements[0].bound + elements[1].bound) + (elements[2].bound + elements[3].bound)),
            is_dropped.eq((bound >= self.sad) | self.fast & (worse >= FAST_VOTES)),
            is_best.eq(~is_dropped & Cat(element.is_done for element in elements).all()),
            spiral.advance.eq(is_dropped | is_best),
        ]
        m.d.sync += step.eq(Mux(spiral.advance, 0, step + 1))
        for element in elements:
            m.d.comb += [element.step.eq(step), element.compare.eq(~spiral.advance)]
        with m.If(is_best):
            m.d.sync += [
                self.sad.eq(bound),
                self.vector_x.eq(spiral.x - SEARCH_RADIUS),
                self.vector_y.eq(spiral.y - SEARCH_RADIUS),
            ]
            m.d.sync += [best_sad.eq(element.bound) for element, best_sad in zip(elements, best_sads, strict=True)]
        with m.If(spiral.advance & spiral.is_last | is_best & (bound == 0)):
            m.d.sync += [self.ready.eq(1), self.done.eq(1)]
            m.d.comb += [element.coder.clear.eq(1) for element in elements]
