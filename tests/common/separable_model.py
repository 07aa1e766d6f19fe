"""A small random network with SFace's architecture, whose batch normalisations hold its real statistics."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.signal import correlate

from facewire_common.vision.extractors.onnx import build_input_tensor
from facewire_common.vision.spec import EmbedderSettings

SIZE, DIMENSIONS = 32, 24
_LAYERS = [(3, 3, 16, 1), (3, 1, 16, 2), (1, 16, 32, 1), (3, 1, 32, 1), (1, 32, 48, 1)]
"""Kernel size, input channels of each filter, filters and stride."""


def build_settings(channels="rgb"):
    return EmbedderSettings(kind="onnx", size=SIZE, channels=channels, divide_by=2, mean=(9, 5, 1), std=(1, 2, 0.5))


def generate_crops(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, SIZE, SIZE, 3), np.uint8)


def _convolve(maps, weights, stride):
    margin = weights.shape[2] // 2
    padded = np.pad(maps, ((0, 0), (margin, margin), (margin, margin)))
    is_depthwise = weights.shape[1] == 1
    outputs = [
        correlate(padded[index : index + 1] if is_depthwise else padded, kernel, "valid")[0]
        for index, kernel in enumerate(weights)
    ]
    return np.array(outputs)[:, ::stride, ::stride]


def build_separable_model(seed):
    """Every weight is also listed as an input, as in SFace's file."""
    random, nodes, constants = np.random.default_rng(seed), [], []

    def add_node(operator, *arrays, **attributes):
        names = [f"constant{len(constants) + index}" for index in range(len(arrays))]
        constants.extend(map(numpy_helper.from_array, (np.asarray(array, np.float32) for array in arrays), names))
        nodes.append(helper.make_node(operator, [f"map{len(nodes)}", *names], [f"map{len(nodes) + 1}"], **attributes))

    def add_normalisation(mean, variance):
        scale, bias = random.uniform(0.5, 1.5, len(mean)), random.normal(0, 0.5, len(mean))
        add_node("BatchNormalization", scale, bias, mean, variance, epsilon=1e-3)
        return scale / np.sqrt(variance + 1e-3), bias

    add_node("Sub", [60])
    add_node("Mul", [1 / 64])
    maps = (build_input_tensor(generate_crops(1, seed)[0], build_settings())[0] - 60) / 64
    for kernel_size, depth, filters, stride in _LAYERS:
        weights = random.normal(0, 1, (filters, depth, kernel_size, kernel_size))
        group = filters if depth == 1 else 1
        add_node("Conv", weights, pads=[kernel_size // 2] * 4, strides=[stride] * 2, group=group)
        maps = _convolve(maps, weights, stride)
        gain, bias = add_normalisation(maps.mean(axis=(1, 2)), maps.var(axis=(1, 2)))
        maps = (maps - maps.mean(axis=(1, 2), keepdims=True)) * gain[:, None, None] + bias[:, None, None]
        add_node("PRelu", slope := random.uniform(-0.8, 1.2, (filters, 1, 1)))
        maps = np.where(maps > 0, maps, maps * slope)
    add_normalisation(maps.mean(axis=(1, 2)), maps.var(axis=(1, 2)))
    add_node("Flatten")
    add_node("Gemm", random.normal(0, 0.01, (DIMENSIONS, maps.size)), random.normal(0, 1, DIMENSIONS), transB=1)
    add_normalisation(np.zeros(DIMENSIONS), np.ones(DIMENSIONS))

    shapes = {"map0": (1, 3, SIZE, SIZE)} | {constant.name: tuple(constant.dims) for constant in constants}
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    output = helper.make_tensor_value_info(f"map{len(nodes)}", onnx.TensorProto.FLOAT, (1, DIMENSIONS))
    graph = helper.make_graph(nodes, "separable", inputs, [output], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6).SerializeToString()
