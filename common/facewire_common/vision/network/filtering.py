"""Correlation with a bank of filters. Each filtered row goes straight on to pooling."""

from typing import Any

from facewire_common.vision.network.pooling import pool_row
from facewire_common.vision.network.simd import LANES, PANEL, Pointer, add_products, fill, inlined, kernel, load, store
from facewire_common.vision.network.winograd import BLOCK, TILE, forward_transform, inverse_transform, multiply_tiles

RUN_LENGTH = 8
"""Pixels that the first layer filters together."""
_SUMS = BLOCK * PANEL
WORK_SIZE = (TILE + (TILE - 2) * TILE) * _SUMS
"""Floats that `filter_maps` needs for a block's products: one column of points, and the half-inverted tiles."""


@inlined
def _filter_run(corner: Pointer, row_step: int, filters: Pointer, size: int, target: Pointer) -> None:
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = fill(0)
    for y in range(size):
        for x in range(size):
            weights, values = load(filters + (y * size + x) * LANES), corner + y * row_step + x
            s0 = add_products(s0, values[0], weights)
            s1 = add_products(s1, values[1], weights)
            s2 = add_products(s2, values[2], weights)
            s3 = add_products(s3, values[3], weights)
            s4 = add_products(s4, values[4], weights)
            s5 = add_products(s5, values[5], weights)
            s6 = add_products(s6, values[6], weights)
            s7 = add_products(s7, values[7], weights)
    for x, value in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(target + x * LANES, value)


@kernel
def filter_image(
    previous: Any, layer: Any, weights: Pointer, scratch: Pointer, bound: float, filtering: bool, pooling: bool
) -> None:
    """Layer 1. With one input channel there is nothing to share a transform between, so it correlates directly."""
    image, row = scratch + previous.output, scratch + layer.band
    size, side, row_step = layer.filter_size, layer.filtered_side, previous.output_row_step
    for channel in range(0, layer.channels, LANES):
        filters = weights + layer.weights + channel * size * size
        for y in range(side):
            if filtering:
                for x in range(0, side, RUN_LENGTH):
                    _filter_run(image + y * row_step + x, row_step, filters, size, row + x * LANES)
            if pooling:
                pool_row(layer, row, y, scratch + layer.ring, scratch + layer.pooled + channel, bound)


@kernel
def _transform_tiles(previous: Any, layer: Any, scratch: Pointer) -> None:
    """The input maps to (block, column point, row point, depth / LANES, BLOCK, LANES)."""
    depth, row_step, work = previous.channels, previous.output_row_step, scratch + layer.work
    across, outputs, point_step = layer.tiles_across, TILE + 1 - layer.filter_size, BLOCK * previous.channels
    for tile in range(across * across):
        corner = scratch + previous.output + outputs * (tile // across * row_step + tile % across * depth)
        slot = scratch + layer.tiles + tile // BLOCK * TILE * TILE * point_step + tile % BLOCK * LANES
        for channel in range(0, depth, LANES):
            for y in range(TILE):
                forward_transform(corner + y * row_step + channel, depth, work + y * LANES, TILE * LANES)
            for x in range(TILE):
                forward_transform(
                    work + x * TILE * LANES, LANES, slot + x * TILE * point_step + channel * BLOCK, point_step
                )


@kernel
def _multiply_block(tiles: Pointer, filters: Pointer, depth: int, outputs: int, column: Pointer, half: Pointer) -> None:
    """A block of tiles times a panel of filters, inverted along the columns to (output row, point, BLOCK, PANEL)."""
    for x in range(TILE):
        for y in range(TILE):
            point = (x * TILE + y) * depth
            multiply_tiles(tiles + point * BLOCK, filters + point * PANEL, depth, column + y * _SUMS)
        for offset in range(0, _SUMS, LANES):
            inverse_transform(column + offset, _SUMS, half + x * _SUMS + offset, TILE * _SUMS, outputs)


@kernel
def filter_maps(
    previous: Any, layer: Any, weights: Pointer, scratch: Pointer, bound: float, filtering: bool, pooling: bool
) -> None:
    """Later layers. A row of tiles is gathered in a band, (PANEL / LANES, output row, x, LANES), and then pooled."""
    depth, across, outputs = previous.channels, layer.tiles_across, TILE + 1 - layer.filter_size
    column, band = scratch + layer.work, scratch + layer.band
    half, row_step = column + TILE * _SUMS, across * outputs * LANES
    if filtering:
        _transform_tiles(previous, layer, scratch)
    for channel in range(0, layer.channels, PANEL):
        filters = weights + layer.weights + channel * TILE * TILE * depth
        for tile in range(across * across):
            if filtering and tile % BLOCK == 0:
                tiles = scratch + layer.tiles + tile * TILE * TILE * depth
                _multiply_block(tiles, filters, depth, outputs, column, half)
            top, left = tile // across * outputs, tile % across * outputs
            for group in range(PANEL // LANES):
                rows = band + group * outputs * row_step
                if filtering:
                    products = half + tile % BLOCK * PANEL + group * LANES
                    for y in range(outputs):
                        inverse_transform(
                            products + y * TILE * _SUMS, _SUMS, rows + y * row_step + left * LANES, LANES, outputs
                        )
                if pooling and tile % across == across - 1:
                    ring = scratch + layer.ring + group * layer.pool_size * layer.pooled_side * LANES
                    pooled = scratch + layer.pooled + channel + group * LANES
                    for y in range(min(outputs, layer.filtered_side - top)):
                        pool_row(layer, rows + y * row_step, top + y, ring, pooled, bound)
