"""Small edits to serialised ONNX models, at the level of protobuf fields.

Importing the `onnx` package would add tens of megabytes to a running sensor, and these need few fields.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from facewire_common.errors import ModelLoadError

# Field numbers and enum values in onnx.proto.
_MODEL_IR_VERSION, _MODEL_GRAPH, _MODEL_OPSET, _OPSET_VERSION = 1, 7, 8, 2
_GRAPH_NODE, _GRAPH_NAME, _GRAPH_INITIALISER, _GRAPH_INPUT, _GRAPH_OUTPUT, _GRAPH_VALUE_INFO = 1, 2, 5, 11, 12, 13
_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR, _NODE_ATTRIBUTE = 1, 2, 4, 5
_ATTRIBUTE_NAME, _ATTRIBUTE_INT, _ATTRIBUTE_TYPE, _INT_ATTRIBUTE = 1, 3, 20, 2
_TENSOR_DIMENSION, _TENSOR_TYPE, _TENSOR_NAME, _TENSOR_DATA = 1, 2, 8, 9
_VALUE_NAME, _VALUE_TYPE = 1, 2
_FLOAT, _UINT8, _INT8, _INT32 = 1, 2, 3, 6
# Protobuf's wire types.
_VARINT, _BYTES = 0, 2


def make_input_shape_dynamic(model: bytes) -> bytes:
    """The same model with a float input of (1, 3, height, width), and no other declared shapes.

    ONNX Runtime enforces the input size that a model was exported with, even if every layer accepts any size.
    """
    shapes = {_GRAPH_INPUT: (1, 3, b"height", b"width"), _GRAPH_OUTPUT: ()}

    def edit_field(number: int, body: bytes) -> bytes | None:
        if number in shapes:
            return _pack_value_info(_read_field(body, _VALUE_NAME), _FLOAT, *shapes[number])
        return None if number == _GRAPH_VALUE_INFO else body

    return _edit_graph(model, lambda graph: _rewrite_fields(graph, edit_field))


def make_initialisers_constant(model: bytes) -> bytes:
    """The same model without the inputs that have initialisers.

    Some exporters list every weight as an input. ONNX Runtime must then assume that a caller may replace it, and so
    neither folds batch normalisations nor packs the weights.
    """

    def edit_graph(graph: bytes) -> bytes:
        initialisers = (body for number, body in _read_fields(graph) if number == _GRAPH_INITIALISER)
        names = {_read_field(body, _TENSOR_NAME) for body in initialisers if isinstance(body, bytes)}
        return _rewrite_fields(
            graph,
            lambda number, body: None if number == _GRAPH_INPUT and _read_field(body, _VALUE_NAME) in names else body,
        )

    return _edit_graph(model, edit_graph)


def build_matmul_model(weights: NDArray[np.int8], use_floats: bool) -> bytes:
    """A model whose int32 output `y` is its uint8 input `x` times `weights`, computed in integers or in floats."""
    if use_floats:
        nodes = [
            _pack_cast(b"x", b"float_x", _FLOAT),
            _pack_cast(b"w", b"float_w", _FLOAT),
            _pack_node(b"MatMul", [b"float_x", b"float_w"], b"float_y"),
            _pack_cast(b"float_y", b"y", _INT32),
        ]
    else:
        nodes = [_pack_node(b"MatMulInteger", [b"x", b"w"], b"y")]
    tensor = _pack_fields(
        *((_TENSOR_DIMENSION, length) for length in weights.shape),
        (_TENSOR_TYPE, _INT8),
        (_TENSOR_NAME, b"w"),
        (_TENSOR_DATA, weights.tobytes()),
    )
    graph = _pack_fields(
        *((_GRAPH_NODE, node) for node in nodes),
        (_GRAPH_NAME, b"matmul"),
        (_GRAPH_INITIALISER, tensor),
        (_GRAPH_INPUT, _pack_value_info(b"x", _UINT8)),
        (_GRAPH_OUTPUT, _pack_value_info(b"y", _INT32)),
    )
    return _pack_fields(
        (_MODEL_IR_VERSION, 8), (_MODEL_GRAPH, graph), (_MODEL_OPSET, _pack_fields((_OPSET_VERSION, 13)))
    )


def _pack_node(operator: bytes, inputs: list[bytes], output: bytes) -> bytes:
    return _pack_fields(*((_NODE_INPUT, name) for name in inputs), (_NODE_OUTPUT, output), (_NODE_OPERATOR, operator))


def _pack_cast(source: bytes, output: bytes, element_type: int) -> bytes:
    attribute = _pack_fields(
        (_ATTRIBUTE_NAME, b"to"), (_ATTRIBUTE_INT, element_type), (_ATTRIBUTE_TYPE, _INT_ATTRIBUTE)
    )
    return _pack_node(b"Cast", [source], output) + _pack_fields((_NODE_ATTRIBUTE, attribute))


def _pack_value_info(name: bytes, element_type: int, *dimensions: int | bytes) -> bytes:
    """A tensor's declaration. A dimension is a length or a name; with none, the shape is unknown."""
    shape = _pack_fields(*((1, _pack_fields((1 if isinstance(each, int) else 2, each))) for each in dimensions))
    tensor_type = _pack_fields((1, element_type)) + (_pack_fields((2, shape)) if dimensions else b"")
    return _pack_fields((_VALUE_NAME, name), (_VALUE_TYPE, _pack_fields((1, tensor_type))))


def _edit_graph(model: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    try:
        return _rewrite_fields(model, lambda number, body: edit(body) if number == _MODEL_GRAPH else body)
    except ValueError:
        raise ModelLoadError("it is not an ONNX file, or is cut short") from None


def _rewrite_fields(message: bytes, edit: Callable[[int, bytes], bytes | None]) -> bytes:
    """Pass each length-prefixed field through `edit`, which returns None to drop it."""
    fields = (
        (number, edit(number, body) if isinstance(body, bytes) else body) for number, body in _read_fields(message)
    )
    return _pack_fields(*((number, body) for number, body in fields if body is not None))


def _read_field(message: bytes, field_number: int) -> bytes:
    fields = _read_fields(message)
    return next((body for number, body in fields if number == field_number and isinstance(body, bytes)), b"")


def _read_fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number and value. Raises ValueError for fixed-width fields, which these messages do not have."""
    position = 0
    while position < len(message):
        key, position = _read_varint(message, position)
        value, position = _read_varint(message, position)
        if key & 7 == _VARINT:
            yield key >> 3, value
        elif key & 7 == _BYTES and position + value <= len(message):
            yield key >> 3, message[position : position + value]
            position += value
        else:
            raise ValueError(f"unexpected wire type {key & 7} or length {value}")


def _read_varint(message: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[position : position + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, position + count + 1
    raise ValueError("a varint is truncated")


def _pack_varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _pack_varint(value >> 7)


def _pack_fields(*fields: tuple[int, int | bytes]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_pack_varint(number << 3 | _VARINT), _pack_varint(value)]
        else:
            parts += [_pack_varint(number << 3 | _BYTES), _pack_varint(len(value)), value]
    return b"".join(parts)
