"""A network description as an ONNX graph, for ONNX Runtime to be timed on."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from facewire_common.vision.network import Description, Layer, Norm
from facewire_common.vision.network.description import NORM_EPSILON, POOL_STRIDE
from facewire_common.vision.network.plan import generate_filters


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Append a node and return its output's name. Inputs are such names, or constants."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def _add_constant(self, value: Any) -> str:
        """A list is of indices; anything else is of floats."""
        array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add_window_sum(self, maps: str, size: int, stride: int) -> str:
        return self.add("Mul", self.add("AveragePool", maps, kernel_shape=[size] * 2, strides=[stride] * 2), size**2)

    def normalise(self, maps: str, norm: Norm) -> str:
        energy = self.add_window_sum(self.add("ReduceSum", self.add("Mul", maps, maps), [1]), norm.size, 1)
        length = self.add("Mul", self.add("Add", self.add("Sqrt", energy), NORM_EPSILON), norm.stretch)
        divisor = self.add("Where", self.add("Less", length, norm.threshold + NORM_EPSILON), 1, length)
        edge = norm.size // 2
        centres = self.add("Slice", maps, [edge] * 2, [-edge] * 2, [2, 3])
        return self.add("Mul", centres, self.add("Div", norm.stretch, divisor))

    def filter(self, maps: str, layer: Layer, depth: int) -> str:
        maps = self.add("Conv", maps, generate_filters(layer, depth).transpose(0, 3, 1, 2))
        if layer.floor is not None:
            maps = self.add("Relu", maps) if layer.floor == 0 else self.add("Max", maps, layer.floor)
        return maps if layer.ceiling is None else self.add("Min", maps, layer.ceiling)

    def pool(self, maps: str, layer: Layer) -> str:
        size, order = layer.pool.size, layer.pool.order
        if order == 1:
            return self.add_window_sum(maps, size, POOL_STRIDE)
        # Repeated multiplication, because a Pow over the whole map would slow the baseline down.
        power = square = self.add("Mul", maps, maps)
        if order == 10:
            fourth = self.add("Mul", square, square)
            power = self.add("Mul", self.add("Mul", fourth, fourth), square)
        return self.add("Pow", self.add_window_sum(power, size, POOL_STRIDE), 1 / order)


def build_onnx(description: Description) -> bytes:
    """The model takes `image`, (1, 1, size, size) scaled to 0..1, and gives (1, rows, columns, channels)."""
    graph = _Graph()
    maps = graph.normalise("image", description.norm)
    for layer, (_, depth) in zip(description.layers, description.shapes, strict=False):
        maps = graph.normalise(graph.pool(graph.filter(maps, layer, depth), layer), layer.norm)
    features = graph.add("Transpose", maps, perm=[0, 2, 3, 1])
    side, channels = description.shapes[-1]
    inputs = [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 1, description.size, description.size])]
    outputs = [helper.make_tensor_value_info(features, TensorProto.FLOAT, [1, side, side, channels])]
    body = helper.make_graph(graph.nodes, description.name, inputs, outputs, graph.constants)
    return bytes(helper.make_model(body, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString())
