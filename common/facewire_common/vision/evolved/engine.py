"""Runs link and neuron tables in fixed point, on a block of windows at a time with one window in each vector lane."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from facewire_common.vision.evolved.fixed import FIXED_MAX, FIXED_MIN, FRACTION_BITS, ONE, Fixed
from facewire_common.vision.evolved.spline import Spline, load_sigmoid_spline
from facewire_common.vision.evolved.tables import Activation, Tables

LANES = 32
_SIGMOID, _RECTIFIER = int(Activation.SIGMOID), int(Activation.RECTIFIER)
_WORD, _SUM = ir.IntType(16), ir.IntType(32)
_WORDS, _SUMS = ir.VectorType(_WORD, LANES), ir.VectorType(_SUM, LANES)


def _broadcast(builder: Any, value: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(value.type, LANES), None)
    return builder.shuffle_vector(builder.insert_element(zeros, value, _SUM(0)), zeros, ir.Constant(_SUMS, None))


def _define_accumulate(
    _: Any, values: Any, sources: Any, weights: Any, first: Any, end: Any, start: Any, floor: Any, row: Any
) -> Any:
    """Write one neuron's rounded and saturated sums, none below `floor`, to `values[row]`.

    This is portable LLVM because numba would keep the running sums in memory instead of in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, source_data, weight_data = (
            context.make_array(array_type)(context, builder, array).data
            for array_type, array in zip(signature.args[:3], arguments[:3], strict=True)
        )
        rows = builder.bitcast(rows, _WORDS.as_pointer())
        first, end, start, floor, row = arguments[3:]
        total = cgutils.alloca_once_value(builder, _broadcast(builder, builder.trunc(start, _SUM)))
        with cgutils.for_range(builder, end, start=first) as loop:
            source = builder.zext(builder.load(builder.gep(source_data, [loop.index])), row.type)
            value = builder.sext(builder.load(builder.gep(rows, [source]), align=2), _SUMS)
            weight = builder.sext(_broadcast(builder, builder.load(builder.gep(weight_data, [loop.index]))), _SUMS)
            builder.store(builder.add(builder.load(total), builder.mul(value, weight)), total)
        result = builder.ashr(builder.load(total), _broadcast(builder, _SUM(FRACTION_BITS)))
        for comparison, limit in (("<", builder.trunc(floor, _SUM)), (">", _SUM(FIXED_MAX))):
            limits = _broadcast(builder, limit)
            result = builder.select(builder.icmp_signed(comparison, result, limits), limits, result)
        builder.store(builder.trunc(result, _WORDS), builder.gep(rows, [row]), align=2)
        return context.get_dummy_value()

    return types.none(values, sources, weights, *[types.int64] * 5), emit


def _define_copy_lanes(_: Any, target: Any, source: Any, row: Any, column: Any) -> Any:
    """`target[row] = source[row, column : column + LANES]` as one load and one store."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def lanes(index: int, column: Any) -> Any:
            array_type = signature.args[index]
            array = context.make_array(array_type)(context, builder, arguments[index])
            first = cgutils.get_item_pointer(context, builder, array_type, array, [arguments[2], column])
            return builder.bitcast(first, _WORDS.as_pointer())

        builder.store(builder.load(lanes(1, arguments[3]), align=2), lanes(0, arguments[3].type(0)), align=2)
        return context.get_dummy_value()

    return types.none(target, source, types.intp, types.intp), emit


_accumulate: Any = intrinsic(_define_accumulate)
_copy_lanes: Any = intrinsic(_define_copy_lanes)


@njit(cache=True, nogil=True)
def _run_network(
    columns: Fixed,
    sources: NDArray[np.uint16],
    weights: Fixed,
    ends: NDArray[np.int32],
    biases: Fixed,
    activations: NDArray[np.uint8],
    sigmoid: Fixed,
    values: Fixed,
    results: Fixed,
) -> None:
    inputs, outputs = len(columns), len(results)
    for column in range(0, columns.shape[1], LANES):
        for row in range(inputs):
            _copy_lanes(values, columns, row, column)
        first = 0
        for neuron in range(len(ends)):
            row, activation = inputs + neuron, activations[neuron]
            floor = 0 if activation == _RECTIFIER else FIXED_MIN
            _accumulate(values, sources, weights, first, ends[neuron], biases[neuron] * ONE + ONE // 2, floor, row)
            first = ends[neuron]
            if activation == _SIGMOID:
                for lane in range(LANES):
                    values[row, lane] = sigmoid[np.uint16(values[row, lane])]
        for output in range(outputs):
            source, target = values[len(values) - outputs + output], results[output, column:]
            for lane in range(LANES):
                target[lane] = source[lane]


@cache
def _build_lookup_table(spline: Spline) -> Fixed:
    """The spline at every 16-bit pattern: a processor looks a value up faster than it finds the segment."""
    return spline(np.arange(1 << 16, dtype=np.uint16).view(np.int16))


def round_up_to_lanes(windows: int) -> int:
    """`windows` rounded up to a multiple of LANES."""
    return windows + -windows % LANES


def evaluate_columns(tables: Tables, columns: Fixed, spline: Spline | None = None) -> Fixed:
    """The outputs (outputs, windows) for the inputs (inputs, windows). Whole blocks of windows need no copy."""
    if columns.dtype != np.int16 or columns.ndim != 2 or len(columns) != tables.inputs:
        raise ValueError(f"the network takes {tables.inputs} int16 inputs, not {columns.dtype} {columns.shape}")
    windows = columns.shape[1]
    columns = np.ascontiguousarray(np.pad(columns, ((0, 0), (0, -windows % LANES))) if windows % LANES else columns)
    results = np.empty((tables.outputs, columns.shape[1]), np.int16)
    # Each row of values gets a cache line to itself.
    rows = tables.inputs + tables.neurons
    memory = np.empty((rows + 1) * LANES, np.int16)
    values: Fixed = np.ndarray((rows, LANES), np.int16, memory, -memory.ctypes.data % (2 * LANES))
    sources, weights, ends, biases, activations = tables.columns
    _run_network(
        columns,
        sources,
        weights,
        ends,
        biases,
        activations,
        _build_lookup_table(spline or load_sigmoid_spline()),
        values,
        results,
    )
    return results[:, :windows]


def evaluate(tables: Tables, inputs: Fixed, spline: Spline | None = None) -> Fixed:
    """The outputs (windows, outputs) for the inputs (windows, inputs), with the shipped spline unless given another."""
    return evaluate_columns(tables, inputs.T, spline).T
