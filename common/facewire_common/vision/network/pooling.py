"""Activation and pooling, a row at a time, so that a filtered map never leaves the cache."""

from typing import Any

from facewire_common.vision.network.simd import (
    LANES,
    Pointer,
    Vector,
    add_products,
    fill,
    from_bits,
    inlined,
    kernel,
    load,
    sqrt,
    store,
    to_bits,
    window_sum,
)

# A tenth power is a normal float32 only for magnitudes from 2^-12.6 to 2^12.8. So values are measured in a unit that
# keeps them under _MAX_MAGNITUDE, which leaves room to add a window up, and those under 2^-12 are raised to it.
_MAX_MAGNITUDE = 2.0**11
_MIN_SQUARE = 2.0**-24
# A float's bits are nearly its logarithm, offset by those of 1.0; the 0.045 centres the error of that.
_ROOT_OFFSET = 0.8 * (127 - 0.045) * 2**23


@inlined
def _fifth_power(value: Vector) -> Vector:
    square = value * value
    return square * square * value


@inlined
def _tenth_root(value: Vector) -> Vector:
    """The fifth root is estimated from the bit pattern, and one Halley iteration cubes that estimate's error."""
    root = from_bits(to_bits(value) * 0.2 + _ROOT_OFFSET)
    power = _fifth_power(root)
    return sqrt(root * (add_products(power, 1.5, value) / add_products(value, 1.5, power)))


@inlined
def _activate(source: Pointer, floor: float, ceiling: float, order: int, gain: float) -> Vector:
    """A filtered value, clipped and raised to the pool's order."""
    value = min(max(load(source), floor), ceiling)
    if order == 10:
        value = value * gain
        return _fifth_power(max(value * value, _MIN_SQUARE))
    return value if order == 1 else value * value


@kernel
def pool_row(layer: Any, row: Pointer, y: int, ring: Pointer, pooled: Pointer, bound: float) -> None:
    """Take filtered row `y`, (x, LANES), and write a row of `pooled` if it completes one.

    `ring` keeps the last rows, already summed across. No filtered value's magnitude is above `bound`.
    """
    size, order, side, channels = layer.pool_size, layer.pool_order, layer.pooled_side, layer.channels
    floor, ceiling = layer.floor, layer.ceiling
    unit = bound / _MAX_MAGNITUDE
    gain = 1 / max(unit, 1e-30)

    # A window is size // 2 pairs of values and one more. These are the sums of the last one to four pairs.
    one = two = three = four = fill(0)
    even = _activate(row, floor, ceiling, order, gain)
    newest = ring + y % size * side * LANES
    for x in range(-(size // 2) + 1, side):
        pair = even + _activate(row + (2 * x + size - 2) * LANES, floor, ceiling, order, gain)
        even = _activate(row + (2 * x + size - 1) * LANES, floor, ceiling, order, gain)
        one, two, three, four = pair, one + pair, two + pair, three + pair
        pairs = (one if size == 3 else two) if size < 7 else (three if size == 7 else four)
        store(newest + max(x, 0) * LANES, pairs + even)

    top = y - size + 1
    if top >= 0 and top % 2 == 0:
        target = pooled + top // 2 * side * channels
        for x in range(side):
            value = window_sum(ring + x * LANES, side * LANES, size)
            if order == 10:
                value = _tenth_root(value) * unit
            elif order == 2:
                value = sqrt(value)
            store(target + x * channels, value)
