"""Vectors of float32 and bare pointers for numba, in portable LLVM that becomes AVX-512, AVX, SSE or NEON.

In compiled code, `+ - * /` work lane by lane on two vectors, or on a vector and a number, and `pointer + n` is n
floats further on. Nothing checks bounds: `plan` sizes every buffer.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# These types exist only in compiled code, where mypy cannot follow.
Vector = Any
Pointer = Any
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def _detect_register_width() -> int:
    selected = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = (get_host_cpu_features() if selected is None else selected).split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


LANES = _detect_register_width()
"""Floats in one register. The width affects only speed: LLVM can run any on any processor."""
PANEL = 2 * LANES
"""Filters that are multiplied together."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_POINTER = types.CPointer(types.float32)
# LLVM is not left to fuse or reorder sums: it would round differently in fresh code and in code from the cache.
_FAST = ("nnan", "nsz")
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: FunctionT) -> FunctionT:
    """Compile a function that only compiled code calls. It is cached as part of its caller."""
    return cast(FunctionT, njit(**_OPTIONS)(function))


def inlined(function: FunctionT) -> FunctionT:
    """A `kernel` that is always merged into its caller, so that vectors stay in registers."""
    return cast(FunctionT, njit(forceinline=True, **_OPTIONS)(function))


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(_FLOAT, numba_type.lanes))  # type: ignore[no-untyped-call]


_VECTOR, _PANEL = _VectorType(LANES), _VectorType(PANEL)


def _broadcast(context: Any, builder: Any, value: Any, numba_type: Any, lanes: int) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(numba_type, _VectorType):
        return value
    zeros = ir.Constant(ir.VectorType(_FLOAT, lanes), None)
    first = builder.insert_element(zeros, context.cast(builder, value, numba_type, types.float32), _INT(0))
    return builder.shuffle_vector(first, zeros, ir.Constant(ir.VectorType(_INT, lanes), None))


def _register_lanewise(name: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    @type_callable(name)
    def infer(context: Any) -> Any:
        return lambda left, right: next(
            (numba_type for numba_type in (left, right) if isinstance(numba_type, _VectorType)), None
        )

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, signature.return_type.lanes) for pair in pairs))

    for numba_types in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(name, *numba_types)(lower)


def _make_arithmetic(instruction: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FAST)


def _make_min_max(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: builder.select(
        builder.fcmp_ordered(comparison, left, right, flags=_FAST), left, right, flags=_FAST
    )


_register_lanewise(operator.add, _make_arithmetic("fadd"))
_register_lanewise(operator.sub, _make_arithmetic("fsub"))
_register_lanewise(operator.mul, _make_arithmetic("fmul"))
_register_lanewise(operator.truediv, _make_arithmetic("fdiv"))
_register_lanewise(max, _make_min_max(">"))
_register_lanewise(min, _make_min_max("<"))


@type_callable(operator.add)
def _infer_advance(context: Any) -> Any:
    return lambda start, count: start if start == _POINTER and isinstance(count, types.Integer) else None


@lower_builtin(operator.add, _POINTER, types.Integer)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]], inbounds=True)


def _make_primitive(result: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code, whose body `emit(context, builder, argument types, *arguments)` writes.

    A `result` of None stands for the type of the first argument.
    """

    def infer(typing_context: Any, *numba_types: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, numba_types, *cgutils.unpack_tuple(builder, values[0]))

        return (result or numba_types[0])(types.StarArgTuple.from_types(numba_types)), lower

    return cast(Callable[..., Any], intrinsic(infer))


def _make_loader(numba_type: _VectorType) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, numba_types: Any, source: Any) -> Any:
        return builder.load(builder.bitcast(source, context.get_value_type(numba_type).as_pointer()), align=4)

    return _make_primitive(numba_type, emit)


def _make_filler(numba_type: _VectorType) -> Callable[..., Any]:
    return _make_primitive(
        numba_type,
        lambda context, builder, numba_types, value: _broadcast(
            context, builder, value, numba_types[0], numba_type.lanes
        ),
    )


def _store(context: Any, builder: Any, numba_types: Any, target: Any, vector: Any) -> Any:
    builder.store(vector, builder.bitcast(target, vector.type.as_pointer()), align=4)
    return context.get_dummy_value()


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{values[-1].type.count}f32")
    return builder.call(function, values, fastmath=(*_FAST, "reassoc") if name == "vector.reduce.fadd" else _FAST)


def _add_products(context: Any, builder: Any, numba_types: Any, *values: Any) -> Any:
    result, *factors = (
        _broadcast(context, builder, *pair, numba_types[0].lanes) for pair in zip(values, numba_types, strict=True)
    )
    for left, right in zip(factors[::2], factors[1::2], strict=True):
        result = _call(builder, "fmuladd", result.type, left, right, result)
    return result


def _where_below(context: Any, builder: Any, numba_types: Any, *values: Any) -> Any:
    value, limit, below, otherwise = (
        _broadcast(context, builder, *pair, LANES) for pair in zip(values, numba_types, strict=True)
    )
    return builder.select(builder.fcmp_ordered("<", value, limit), below, otherwise)


def _to_bits(context: Any, builder: Any, numba_types: Any, vector: Any) -> Any:
    return builder.sitofp(builder.bitcast(vector, ir.VectorType(_INT, LANES)), vector.type)


def _from_bits(context: Any, builder: Any, numba_types: Any, vector: Any) -> Any:
    return builder.bitcast(builder.fptosi(vector, ir.VectorType(_INT, LANES)), vector.type)


get_address = _make_primitive(
    _POINTER,
    lambda context, builder, numba_types, array: context.make_array(*numba_types)(context, builder, array).data,
)
"""address(array): a pointer to the first value of a contiguous float32 array."""
load, load_panel = _make_loader(_VECTOR), _make_loader(_PANEL)
"""load(pointer): the LANES floats there, or the PANEL floats."""
fill, fill_panel = _make_filler(_VECTOR), _make_filler(_PANEL)
"""fill(number): that number in every lane."""
store = _make_primitive(types.none, _store)
"""store(pointer, vector)"""
add_products = _make_primitive(None, _add_products)
"""add_products(vector, a, b, c, d, ...): vector + a * b + c * d ..., with fused multiply-adds where there are any."""
where_below = _make_primitive(_VECTOR, _where_below)
"""where_below(vector, limit, below, otherwise): a choice in each lane."""
to_bits, from_bits = _make_primitive(_VECTOR, _to_bits), _make_primitive(_VECTOR, _from_bits)
"""to_bits(vector): each lane's bit pattern, read as an integer and rounded to a float. from_bits undoes it."""
sqrt = _make_primitive(_VECTOR, lambda _, builder, numba_types, vector: _call(builder, "sqrt", vector.type, vector))
reduce_sum = _make_primitive(
    types.float32,
    lambda _, builder, numba_types, vector: _call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), vector),
)
"""total(vector): the sum of its lanes."""
reduce_max = _make_primitive(
    types.float32, lambda _, builder, numba_types, vector: _call(builder, "vector.reduce.fmax", _FLOAT, vector)
)
"""largest(vector): the greatest of its lanes."""


@inlined
def window_sum(first: Pointer, stride: int, size: int) -> Vector:
    """The sum of 3, 5, 7 or 9 vectors that lie `stride` apart."""
    result = load(first) + load(first + stride) + load(first + 2 * stride)
    if size > 3:
        result = result + load(first + 3 * stride) + load(first + 4 * stride)
        if size > 5:
            result = result + load(first + 5 * stride) + load(first + 6 * stride)
            if size > 7:
                result = result + load(first + 7 * stride) + load(first + 8 * stride)
    return result


def _point_at_lanes(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    element = builder.gep(context.make_array(array_type)(context, builder, array).data, [index], inbounds=True)
    return builder.bitcast(element, ir.VectorType(context.get_value_type(array_type.dtype), LANES).as_pointer())


def _load_integers(context: Any, builder: Any, argument_types: Any, array: Any, index: Any) -> Any:
    integers = builder.load(_point_at_lanes(context, builder, argument_types[0], array, index), align=4)
    return builder.sitofp(integers, ir.VectorType(_FLOAT, LANES))


def _store_bytes(context: Any, builder: Any, argument_types: Any, array: Any, index: Any, vector: Any) -> Any:
    levels = builder.trunc(builder.fptosi(vector, ir.VectorType(_INT, LANES)), ir.VectorType(ir.IntType(8), LANES))
    builder.store(levels, _point_at_lanes(context, builder, argument_types[0], array, index), align=1)
    return context.get_dummy_value()


load_integers = _make_primitive(_VECTOR, _load_integers)
"""load_integers(array, index): LANES values of a contiguous int32 array, from a flat index, as floats."""
store_bytes = _make_primitive(types.none, _store_bytes)
"""store_bytes(array, index, vector): truncates values from 0 to 255 into a contiguous uint8 array, at a flat index."""
