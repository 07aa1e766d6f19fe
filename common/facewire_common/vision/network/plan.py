"""Computes a description's buffer layout and packed weights, so that one compiled function runs any network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats
from facewire_common.vision.network.description import POOL_STRIDE, Description, Layer, Norm
from facewire_common.vision.network.filtering import RUN_LENGTH, WORK_SIZE
from facewire_common.vision.network.simd import LANES, PANEL
from facewire_common.vision.network.winograd import BLOCK, TILE, transform_filters

_SEED = 42
_CACHE_LINE = 16  # floats
_NO_LIMIT = float(np.finfo(np.float32).max)

_SIZES = (
    "filter_size",
    "pool_size",
    "pool_order",
    "norm_size",
    "channels",  # the filters, and then zeros up to a whole number of vectors
    "filtered_side",  # without a last row and column that pooling would leave out
    "pooled_side",
    "tiles_across",
    "output_row_step",
    "output_pixel_step",
)
# Where the layer's filters start in the weights, and where each of its buffers starts in the scratch memory.
_OFFSETS = ("weights", "tiles", "work", "band", "ring", "pooled", "plane", "output")
LAYER = np.dtype(
    [(name, np.int64) for name in _SIZES + _OFFSETS]
    + [(name, np.float32) for name in ("floor", "ceiling", "stretch", "threshold")],
    align=True,
)


def allocate_aligned(count: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(count + _CACHE_LINE, np.float32)
    return memory[-(memory.ctypes.data // memory.itemsize) % _CACHE_LINE :][:count]


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def generate_filters(layer: Layer, depth: int) -> NDArray[np.float64]:
    """The layer's bank, (filters, size, size, depth), with each filter of zero mean and unit length."""
    bank = np.random.RandomState(_SEED).uniform(-1, 1, (layer.filters, layer.filter_size**2 * depth))
    bank -= bank.mean(axis=1, keepdims=True)
    bank /= np.linalg.norm(bank, axis=1, keepdims=True)
    return bank.reshape(layer.filters, layer.filter_size, layer.filter_size, depth)


def _pack_filters(bank: NDArray[np.float64], depth: int, width: int) -> Floats:
    """(a, b, depth, filters), padded with zeros, in the order that it is read: `width` filters at a time."""
    padded = np.zeros((*bank.shape[:2], depth, _round_up(bank.shape[3], width)), np.float32)
    padded[:, :, : bank.shape[2], : bank.shape[3]] = bank
    return padded.reshape(-1, padded.shape[3] // width, width).swapaxes(0, 1).ravel()


@dataclass(frozen=True, eq=False)
class Plan:
    layers: NDArray[Any]
    """One LAYER record each, from layer 0."""
    weights: Floats
    scratch_size: int
    """Floats that one call works in. They must start as zeros: padding is read, but never written."""
    result_size: int
    """The features, and room for the last pixel's padding channels."""


def make_plan(description: Description) -> Plan:
    records = np.zeros(len(description.layers) + 1, LAYER)
    banks: list[Floats] = []
    scratch_size = 0

    def reserve(record: Any, **counts: int) -> None:
        nonlocal scratch_size
        for name, count in counts.items():
            record[name] = scratch_size
            scratch_size += _round_up(count, _CACHE_LINE)

    def plan_norm(record: Any, norm: Norm, side: int, channels: int) -> None:
        record["norm_size"], record["stretch"], record["threshold"] = norm.size, norm.stretch, norm.threshold
        record["pooled_side"], record["channels"] = side, channels
        # The last vector of a plane may start at its last value, and a window reaches on from there.
        reserve(record, pooled=side * side * channels + LANES, plane=side * side + LANES + norm.size)

    plan_norm(records[0], description.norm, description.size, 1)
    for layer_index, (layer, (side, depth)) in enumerate(
        zip(description.layers, description.shapes, strict=False), start=1
    ):
        previous, record, size = records[layer_index - 1], records[layer_index], layer.filter_size
        _, pooled_side, output_side = layer.compute_sides(side)
        filtered_side = (pooled_side - 1) * POOL_STRIDE + layer.pool.size
        record["filter_size"], record["filtered_side"] = size, filtered_side
        record["pool_size"], record["pool_order"] = layer.pool.size, layer.pool.order
        record["floor"] = -_NO_LIMIT if layer.floor is None else layer.floor
        record["ceiling"] = _NO_LIMIT if layer.ceiling is None else layer.ceiling
        record["weights"] = sum(map(len, banks))
        bank, padded_depth = generate_filters(layer, depth), previous["channels"]
        if layer_index == 1:
            width = LANES
            banks.append(_pack_filters(bank.transpose(1, 2, 3, 0), 1, width))
            previous["output_row_step"] = description.size
            reserve(previous, output=description.size * side + max(LANES, RUN_LENGTH))
            reserve(record, band=_round_up(filtered_side, RUN_LENGTH) * LANES)
        else:
            width, outputs = PANEL, TILE + 1 - size
            banks.append(_pack_filters(transform_filters(bank), padded_depth, width))
            record["tiles_across"] = across = _round_up(filtered_side, outputs) // outputs
            padded_side = max(side, across * outputs + size - 1)
            previous["output_row_step"], previous["output_pixel_step"] = padded_side * padded_depth, padded_depth
            reserve(previous, output=padded_side**2 * padded_depth)
            reserve(record, tiles=_round_up(across**2, BLOCK) * TILE**2 * padded_depth)
            reserve(record, work=WORK_SIZE, band=across * outputs**2 * PANEL)
        reserve(record, ring=layer.pool.size * pooled_side * width)
        plan_norm(record, layer.norm, pooled_side, _round_up(layer.filters, width))
        # Unless another layer follows, pixels lie end to end: each overwrites the padding of the one before.
        record["output_row_step"], record["output_pixel_step"] = output_side * layer.filters, layer.filters

    weights = np.concatenate(banks, out=allocate_aligned(sum(map(len, banks))))
    return Plan(records, weights, int(scratch_size), description.dimensions + PANEL)
