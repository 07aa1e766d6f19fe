"""Orders a separable network's work in horizontal strips, so that large feature maps stay in the level 2 cache."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

# A block's matrix product runs as soon as its 32-bit output would have this many bytes. Each run has a fixed cost.
STRIP_BYTES = 500_000


class BlockShape(NamedTuple):
    input_size: int
    stride: int
    channels: int
    output_channels: int

    @property
    def output_size(self) -> int:
        return self.input_size // self.stride


class Step(NamedTuple):
    """Feeds a block some rows of its input, which the previous step's matrix product has just given."""

    block_index: int
    input_rows: range
    buffered_row_count: int
    """Rows of depthwise output from earlier steps that await the matrix product."""
    product_rows: range
    """The rows to multiply afterwards; empty while too few are ready."""


def plan_steps(shapes: Sequence[BlockShape], strip_bytes: int) -> Iterator[Step]:
    """Yield the steps depth first. The last block is multiplied whole, in the last step."""
    convolved_counts, multiplied_counts = [0] * len(shapes), [0] * len(shapes)

    def count_strip_rows(shape: BlockShape) -> int:
        return -(-strip_bytes // (4 * shape.output_size * shape.output_channels))

    def feed_block(index: int, input_rows: range) -> Iterator[Step]:
        shape, is_last_block = shapes[index], index == len(shapes) - 1
        is_finished, first_row = input_rows.stop == shape.input_size, multiplied_counts[index]
        buffered_row_count = convolved_counts[index] - first_row
        # An output row needs the input row below its centre.
        convolved_counts[index] = shape.output_size if is_finished else (input_rows.stop - 2) // shape.stride + 1
        if is_finished or (not is_last_block and convolved_counts[index] - first_row >= count_strip_rows(shape)):
            multiplied_counts[index] = convolved_counts[index]
        product_rows = range(first_row, multiplied_counts[index])
        yield Step(index, input_rows, buffered_row_count, product_rows)
        if product_rows and not is_last_block:
            yield from feed_block(index + 1, product_rows)

    size, row_count = shapes[0].input_size, count_strip_rows(shapes[0]) * shapes[0].stride + 1
    for start in range(0, size, row_count):
        yield from feed_block(0, range(start, min(start + row_count, size)))
