"""The layers between the integer matrix products, fused so that each activation is written to memory once.

Feature maps are channels-last. A block processes its channels in groups, and each group keeps three zero-padded rows
of activations in a ring buffer that fits the level 1 cache.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Floats
from facewire_common.vision.extractors.separable.weights import (
    CHANNEL_MULTIPLE,
    DEPTHWISE_BIAS,
    DEPTHWISE_SLOPE,
    DEPTHWISE_TAPS,
    INPUT_BIAS,
    INPUT_SCALE,
    INPUT_SLOPE,
    STEM_COLUMNS,
    ZERO_POINT,
)
from facewire_common.vision.network.simd import (
    LANES,
    Pointer,
    Vector,
    add_products,
    get_address,
    inlined,
    load,
    load_integers,
    store,
    store_bytes,
)


@inlined
def _apply_prelu(value: Vector, slope: Vector) -> Vector:
    return add_products(max(value, 0.0), min(value, 0.0), slope)


@inlined
def _add_tap(sums: tuple[Vector, ...], pixels: Pointer, tap: Vector) -> tuple[Vector, ...]:
    """Update the sums of four adjacent columns."""
    return (
        add_products(sums[0], pixels[0], tap),
        add_products(sums[1], pixels[3], tap),
        add_products(sums[2], pixels[6], tap),
        add_products(sums[3], pixels[9], tap),
    )


@inlined
def _compute_stem_row(
    pixels: Pointer, size: int, taps: Pointer, parameters: Pointer, channels: int, target: Pointer
) -> None:
    """One vector of channels of the first convolution. `pixels` is the first of three padded rows."""
    bias, slope = load(parameters + INPUT_BIAS * channels), load(parameters + INPUT_SLOPE * channels)
    # Eight independent sums hide the latency of a multiply-add, and share each load of a tap.
    for column in range(0, size, STEM_COLUMNS):
        left = right = (bias, bias, bias, bias)
        for window_row in range(3):
            window = pixels + 3 * (window_row * (size + 2) + column)
            for index in range(9):
                tap = load(taps + (9 * window_row + index) * channels)
                left, right = _add_tap(left, window + index, tap), _add_tap(right, window + (index + 12), tap)
        for index in range(4):
            store(target + (column + index) * LANES, _apply_prelu(left[index], slope))
            store(target + (column + index + 4) * LANES, _apply_prelu(right[index], slope))


@inlined
def _activate_row(
    products: NDArray[np.int32], start: int, size: int, parameters: Pointer, channels: int, target: Pointer, step: int
) -> None:
    """One vector of channels, from the flat index `start`. Columns are `step` floats apart in `target`."""
    scale, bias = load(parameters + INPUT_SCALE * channels), load(parameters + INPUT_BIAS * channels)
    slope = load(parameters + INPUT_SLOPE * channels)
    for column in range(size):
        value = add_products(bias, load_integers(products, start + column * channels), scale)
        store(target + column * step, _apply_prelu(value, slope))


@inlined
def _convolve_row(
    rows: tuple[Pointer, ...],
    size: int,
    stride: int,
    parameters: Pointer,
    channels: int,
    output: NDArray[np.uint8],
    start: int,
) -> None:
    """One vector of channels of the depthwise convolution, activated and quantised, to the flat index `start`."""
    (top, middle, bottom), taps = rows, parameters + DEPTHWISE_TAPS * channels
    w0, w1, w2 = load(taps), load(taps + channels), load(taps + 2 * channels)
    w3, w4, w5 = load(taps + 3 * channels), load(taps + 4 * channels), load(taps + 5 * channels)
    w6, w7, w8 = load(taps + 6 * channels), load(taps + 7 * channels), load(taps + 8 * channels)
    bias, slope = load(parameters + DEPTHWISE_BIAS * channels), load(parameters + DEPTHWISE_SLOPE * channels)
    zero_point = load(parameters + ZERO_POINT * channels)
    for column in range(size // stride):
        left = column * stride * LANES
        centre, right = left + LANES, left + 2 * LANES
        value = add_products(bias, load(top + left), w0, load(top + centre), w1, load(top + right), w2)
        value = add_products(value, load(middle + left), w3, load(middle + centre), w4, load(middle + right), w5)
        value = add_products(value, load(bottom + left), w6, load(bottom + centre), w7, load(bottom + right), w8)
        level = min(max(_apply_prelu(value, slope) + zero_point, 0.0), 255.0)
        store_bytes(output, start + column * channels, level)


@njit(cache=True, nogil=True, error_model="numpy")
def run_depthwise(
    padded: Floats,
    stem: Floats,
    products: NDArray[np.int32],
    first_row: int,
    end_row: int,
    stride: int,
    parameters: Floats,
    rings: Floats,
    output: NDArray[np.uint8],
) -> None:
    """Feed a strip of rows to a block's depthwise half, and write the output rows that they complete.

    `products` holds the previous block's rows from `first_row` to `end_row`. The first block has none, and takes the
    `stem` of the `padded` crop (size + 2, size + 2, 3) instead. `rings` (channels, size + 2, 3) starts as
    zeros, and carries rows from one strip to the next.
    """
    size, channels = rings.shape[1] - 2, parameters.shape[1]
    row_length, is_whole = (size + 2) * LANES, end_row - first_row == size
    for first_channel in range(0, channels, CHANNEL_MULTIPLE):
        output_start = 0
        # Rows -1 and `size` are the padding.
        for row in range(first_row - (first_row == 0), end_row + (end_row == size)):
            completes_row = row > 0 and (row - 1) % stride == 0
            for channel in range(first_channel, first_channel + CHANNEL_MULTIPLE, LANES):
                # With no strip to follow, every group reuses the first group's rings.
                ring = get_address(rings) + 3 * (size + 2) * (channel - first_channel * is_whole)
                top, middle = ring + (row + 2) % 3 * row_length, ring + (row + 3) % 3 * row_length
                bottom = ring + (row + 4) % 3 * row_length
                own, target = get_address(parameters) + channel, bottom + LANES
                if row < 0 or row == size:
                    for index in range(size * LANES):
                        target[index] = 0
                elif len(products):
                    start = (row - first_row) * size * channels + channel
                    _activate_row(products, start, size, own, channels, target, LANES)
                else:
                    pixels = get_address(padded) + 3 * row * (size + 2)
                    _compute_stem_row(pixels, size, get_address(stem) + channel, own, channels, target)
                if completes_row:
                    _convolve_row((top, middle, bottom), size, stride, own, channels, output, output_start + channel)
            output_start += completes_row * (size // stride) * channels


@njit(cache=True, nogil=True, error_model="numpy")
def activate_output(products: NDArray[np.int32], activation: Floats, output: Floats) -> None:
    """The last block's activations. `activation` has the first three rows of a block's parameters."""
    channels = activation.shape[1]
    for start in range(0, products.size, channels):
        for channel in range(0, channels, LANES):
            own, target = get_address(activation) + channel, get_address(output) + (start + channel)
            _activate_row(products, start + channel, 1, own, channels, target, 0)
