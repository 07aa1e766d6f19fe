"""One of the motion estimator's four elements: the SAD of an 8x8 sub-block, a run at a time."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from facewire_sensor.motion.search import MAX_RUNS

_RUN = data.StructLayout({"row": 3, "start": 3, "extra": 3})
"""`extra` is the length less one. A run ends with its row."""


def count_ones(bits: Value) -> Value:
    half = len(bits) // 2
    return count_ones(bits[:half]) + count_ones(bits[half:]) if half else bits


class RunCoder(wiring.Component):
    """Takes a sub-block's rows, then codes the runs of its rarer colour in 32 cycles, while the window loads."""

    clear: In(1)
    push: In(1)
    row: In(8)
    code: In(1)
    slot: In(range(MAX_RUNS))
    """Counts up while `code` is high. A row has four slots, since it can hold four runs."""
    white: Out(range(65))
    is_inverse: Out(1)
    runs: Out(range(MAX_RUNS + 1))
    index: In(range(MAX_RUNS))
    run_row: Out(3)
    run_mask: Out(8)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.codes = codes = Memory(shape=_RUN, depth=MAX_RUNS, init=[])
        writer, reader = codes.write_port(), codes.read_port(domain="comb")
        pixels, carried, remaining, first, run = Signal(64), Signal(8), Signal(8), Signal(8), Signal(8)
        m.d.comb += [
            self.is_inverse.eq(self.white[5:].any()),
            remaining.eq(
                Mux(self.slot[:2] == 0, pixels.word_select(self.slot[2:], 8) ^ self.is_inverse.replicate(8), carried)
            ),
            first.eq(remaining & -remaining),
            run.eq(remaining & ~(remaining + first)),
            writer.addr.eq(self.runs),
            writer.data.row.eq(self.slot[2:]),
            writer.data.start.eq(Cat((first & positions).any() for positions in (0xAA, 0xCC, 0xF0))),
            writer.data.extra.eq(count_ones(run) - 1),
            writer.en.eq(self.code & remaining.any()),
            reader.addr.eq(self.index),
            self.run_row.eq(reader.data.row),
            self.run_mask.eq((0xFF >> ~reader.data.extra) << reader.data.start),
        ]
        with m.If(self.clear):
            m.d.sync += [self.white.eq(0), self.runs.eq(0)]
        with m.Elif(self.push):
            m.d.sync += [pixels.eq(Cat(pixels[8:], self.row)), self.white.eq(self.white + count_ones(self.row))]
        with m.Elif(self.code):
            m.d.sync += [carried.eq(remaining ^ run), self.runs.eq(self.runs + writer.en)]
        return m


class SubBlock(wiring.Component):
    """`bound` never exceeds the sub-block's SAD at this position, and equals it once `step` has passed every run."""

    candidate: In(64)
    candidate_white: In(range(65))
    step: In(range(MAX_RUNS + 1))
    compare: In(1)
    """High to take the run at `step` into the sum, low to start afresh."""
    bound: Out(range(65))
    is_done: Out(1)

    def __init__(self) -> None:
        super().__init__()
        self.coder = RunCoder()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.coder = coder = self.coder
        unique, surplus, total = Signal(range(33)), Signal(signed(8)), Signal(signed(8))
        row = self.candidate.word_select(coder.run_row, 8)
        differing = Signal(8)
        m.d.comb += [
            coder.index.eq(self.step),
            self.is_done.eq(self.step >= coder.runs),
            differing.eq(coder.run_mask & Mux(coder.is_inverse, row, ~row)),
            surplus.eq(Mux(coder.is_inverse, coder.white - self.candidate_white, self.candidate_white - coder.white)),
            total.eq(surplus + 2 * unique),
            self.bound.eq(Mux(total > -surplus, total, -surplus)),
        ]
        with m.If(~self.compare):
            m.d.sync += unique.eq(0)
        with m.Elif(~self.is_done):
            m.d.sync += unique.eq(unique + count_ones(differing))
        return m
