"""Local normalisation, of the image and of pooled maps."""

from typing import Any

import numpy as np

from facewire_common.datatypes import Pixels
from facewire_common.vision.network.description import NORM_EPSILON
from facewire_common.vision.network.simd import (
    LANES,
    Pointer,
    add_products,
    fill,
    kernel,
    load,
    reduce_max,
    reduce_sum,
    sqrt,
    store,
    where_below,
    window_sum,
)


@kernel
def _energies_to_scales(layer: Any, plane: Pointer) -> float:
    """Replace each pixel's sum of squares by the factor for the window whose top left corner it is.

    The plane is taken as one long row, so windows that wrap round an edge are computed too, and never used.
    Returns a bound on the length of any normalised pixel.
    """
    side, size, stretch = layer.pooled_side, layer.norm_size, layer.stretch
    threshold = layer.threshold + NORM_EPSILON
    count = side * (side - size + 1)
    for offset in range(0, count, LANES):
        store(plane + offset, window_sum(plane + offset, side, size))
    max_length = fill(0)
    for offset in range(0, count, LANES):
        length = sqrt(window_sum(plane + offset, 1, size))
        divisor = stretch * (length + NORM_EPSILON)
        scale = stretch / where_below(divisor, threshold, 1, divisor)
        store(plane + offset, scale)
        max_length = max(max_length, length * scale)
    return reduce_max(max_length)  # type: ignore[no-any-return]


@kernel
def normalise_image(layer: Any, pixels: Pixels, scratch: Pointer) -> float:
    """Layer 0, from flat pixels. Returns a bound on the output's magnitude."""
    image, plane, target = scratch + layer.pooled, scratch + layer.plane, scratch + layer.output
    side, size = layer.pooled_side, layer.norm_size
    min_level = max_level = pixels[0]
    for offset in range(len(pixels)):
        min_level, max_level = min(min_level, pixels[offset]), max(max_level, pixels[offset])
    black = np.float32(min_level)
    contrast = np.float32(1 / max(float(max_level - min_level), 1.0))
    for offset in range(len(pixels)):
        grey = (np.float32(pixels[offset]) - black) * contrast
        image[offset], plane[offset] = grey, grey * grey
    max_length = _energies_to_scales(layer, plane)
    centres = image + size // 2 * (side + 1)
    for offset in range(0, side * (side - size + 1), LANES):
        store(target + offset, load(centres + offset) * load(plane + offset))
    return max_length


@kernel
def normalise_maps(layer: Any, scratch: Pointer, target: Pointer) -> float:
    """Returns a bound on the length of any pixel of the output."""
    pooled, plane = scratch + layer.pooled, scratch + layer.plane
    side, size, channels = layer.pooled_side, layer.norm_size, layer.channels
    row_step, pixel_step = layer.output_row_step, layer.output_pixel_step
    for offset in range(side * side):
        energy = fill(0)
        for group in range(channels // LANES):
            value = load(pooled + offset * channels + group * LANES)
            energy = add_products(energy, value, value)
        plane[offset] = reduce_sum(energy)
    max_length = _energies_to_scales(layer, plane)
    centres = pooled + size // 2 * (side + 1) * channels
    for y in range(side - size + 1):
        for x in range(side - size + 1):
            offset = y * side + x
            scale, pixel = plane[offset], target + y * row_step + x * pixel_step
            for group in range(channels // LANES):
                store(pixel + group * LANES, load(centres + offset * channels + group * LANES) * scale)
    return max_length
