"""Quantises an ONNX embedder without sample images, using the statistics stored in its batch normalisations."""

from collections import deque
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from facewire_common.codec.projection import quantise_weights
from facewire_common.vision.extractors.separable.weights import STEM_TAPS, Block, SeparableWeights
from facewire_common.vision.spec import EmbedderSettings

_Doubles = NDArray[np.float64]

# Each channel's 8 bits span this many standard deviations on each side of its mean. Activations have heavy tails:
# 6 clips too many, and 14 is too coarse. Chosen by the cosine with the float network's output.
_RANGE_DEVIATIONS = 10
# AVX2 adds pairs of products in 16 bits, which 8-bit weights would saturate. With 7 bits, every sum is also exact in
# float32, so the integer and float forms of the matrix product give the same features.
_MAX_POINTWISE_WEIGHT = 63
_NORMAL_QUANTILES = np.array([[round(NormalDist().inv_cdf((index + 0.5) / 64), 6)] for index in range(64)])


@dataclass(frozen=True)
class _Layer:
    """A convolution with its batch normalisation folded in, and its PReLU."""

    weights: _Doubles
    bias: _Doubles
    stride: int
    slope: _Doubles
    mean: _Doubles
    deviation: _Doubles
    """Of each channel before the PReLU, over the training set."""

    def activate(self, values: _Doubles) -> _Doubles:
        return np.where(values > 0, values, values * self.slope)


class _ChainReader:
    """Reads a graph in which each node's input is the previous node's output."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._nodes = deque(graph.node)
        self._tensor_name = next(value.name for value in graph.input if value.name not in self._constants)

    def is_next(self, *operators: str) -> bool:
        return bool(self._nodes) and self._nodes[0].op_type in operators

    def is_finished(self) -> bool:
        return not self._nodes

    def read(self, operator: str, **required: object) -> tuple[list[_Doubles], dict[str, Any]]:
        """The next node's constant inputs and attributes. Those in `required` must have these values."""
        if not self.is_next(operator):
            raise ValueError(f"expected {operator}")
        node = self._nodes.popleft()
        attributes = _DEFAULT_ATTRIBUTES | {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        is_chained = node.input[0] == self._tensor_name and self._constants.keys() >= set(node.input[1:])
        if not is_chained or any(attributes[name] != value for name, value in required.items()):
            raise ValueError(f"unexpected inputs or attributes of {operator}")
        self._tensor_name = node.output[0]
        constants = [onnx.numpy_helper.to_array(self._constants[name]) for name in node.input[1:]]
        return [constant.astype(np.float64) for constant in constants], attributes

    def read_normalisation(self) -> tuple[_Doubles, _Doubles, _Doubles, _Doubles]:
        """A batch normalisation's gain and offset, then the mean and standard deviation of its output."""
        (scale, output_mean, input_mean, variance), attributes = self.read("BatchNormalization")
        gain = scale / np.sqrt(variance + attributes["epsilon"])
        return gain, output_mean - input_mean * gain, output_mean, np.abs(gain) * np.sqrt(variance)

    def read_layer(self, kernel_size: int, **required: object) -> _Layer:
        padding = [kernel_size // 2] * 4
        (weights, *bias), attributes = self.read("Conv", pads=padding, dilations=[1, 1], **required)
        gain, offset, mean, deviation = self.read_normalisation()
        (slope,), _ = self.read("PRelu")
        stride, column_stride = attributes["strides"]
        if weights.shape[2:] != (kernel_size, kernel_size) or stride != column_stride or slope.size != len(weights):
            raise ValueError("unexpected shape of a convolution")
        folded_bias = offset + gain * (bias[0] if bias else 0)
        return _Layer(weights * gain[:, None, None, None], folded_bias, stride, slope.ravel(), mean, deviation)


_DEFAULT_ATTRIBUTES: dict[str, Any] = {
    "pads": [0, 0, 0, 0], "dilations": [1, 1], "strides": [1, 1], "group": 1, "epsilon": 1e-5, "axis": 1,
    "alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0,
}  # fmt: skip


def quantise_embedder(model: bytes, settings: EmbedderSettings) -> bytes:
    """The packed SeparableWeights. Raises ValueError if `model` has another architecture."""
    return _convert(_ChainReader(onnx.load_from_string(model).graph), settings).pack()


def _convert(reader: _ChainReader, settings: EmbedderSettings) -> SeparableWeights:
    # The stem's input is `pixel * gain + offset`, for each colour.
    gain, offset = 1 / (settings.divide_by * np.array(settings.std)), -np.divide(settings.mean, settings.std)
    while reader.is_next("Sub", "Mul"):
        if reader.is_next("Sub"):
            offset = offset - reader.read("Sub")[0][0].item()
        else:
            factor = reader.read("Mul")[0][0].item()
            gain, offset = gain * factor, offset * factor
    stem = reader.read_layer(3, group=1, strides=[1, 1])
    bgr_order = slice(None, None, -1 if settings.channels == "rgb" else 1)
    stem_taps = (stem.weights * gain[:, None, None])[:, bgr_order].transpose(2, 3, 1, 0).reshape(STEM_TAPS, -1)
    stem_bias = stem.bias + (stem.weights * offset[:, None, None]).sum(axis=(1, 2, 3))

    blocks, activation = [], np.array([np.ones_like(stem_bias), stem_bias, stem.slope])
    while reader.is_next("Conv"):
        depthwise = reader.read_layer(3, group=activation.shape[1])
        block, activation = _quantise_block(activation, depthwise, reader.read_layer(1, group=1, strides=[1, 1]))
        blocks.append(block)

    head, head_affine = _quantise_head(reader)
    padding_bgr, stem_taps, activation = (
        np.ascontiguousarray(array, np.float32) for array in ((-offset / gain)[bgr_order], stem_taps, activation)
    )
    return SeparableWeights(settings.size, padding_bgr, stem_taps, tuple(blocks), activation, head, head_affine)


def _quantise_block(input_activation: _Doubles, depthwise: _Layer, pointwise: _Layer) -> tuple[Block, _Doubles]:
    """The block, and the scale, bias and slope that convert its integer output to activations."""
    reach = _RANGE_DEVIATIONS * depthwise.deviation
    lower, upper = depthwise.mean - reach, depthwise.mean + reach
    extremes = depthwise.activate(np.array([lower, upper, np.clip(0, lower, upper)]))
    minimum = extremes.min(axis=0)
    step = np.maximum(extremes.max(axis=0) - minimum, 1e-9) / 255
    taps = depthwise.weights.reshape(len(step), 9).T
    # The kernel truncates, so adding 0.5 rounds to the nearest integer.
    parameters = np.vstack(
        [input_activation, taps / step, depthwise.bias / step, depthwise.slope, 0.5 - minimum / step]
    )

    weights = pointwise.weights[:, :, 0, 0] * step
    scales = np.maximum(np.abs(weights).max(axis=1), 1e-30) / _MAX_POINTWISE_WEIGHT
    rounded = np.rint(weights / scales[:, None])
    # The bias is corrected so that rounding the weights leaves the output for the mean input unchanged.
    mean_input = depthwise.activate(depthwise.mean + _NORMAL_QUANTILES * depthwise.deviation).mean(axis=0)
    exact_mean = (weights * (mean_input / step)).sum(axis=1)
    bias = pointwise.bias + exact_mean - scales * (rounded * ((mean_input - minimum) / step)).sum(axis=1)
    block = Block(
        depthwise.stride, np.ascontiguousarray(parameters, np.float32), np.ascontiguousarray(rounded.T, np.int8)
    )
    return block, np.array([scales, bias, pointwise.slope])


def _quantise_head(reader: _ChainReader) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """The fully connected layer, with the batch normalisations on both sides folded in, for channels-last input."""
    input_gain, input_offset, _, _ = reader.read_normalisation()
    if reader.is_next("Dropout"):
        reader.read("Dropout")
    reader.read("Flatten", axis=1)
    (weights, bias), _ = reader.read("Gemm", alpha=1.0, beta=1.0, transA=0, transB=1)
    output_gain, output_offset, _, _ = reader.read_normalisation()
    if not reader.is_finished():
        raise ValueError("unexpected nodes after the fully connected layer")
    weights = weights.reshape(len(weights), len(input_gain), -1)
    bias = (bias + (weights.sum(axis=2) * input_offset).sum(axis=1)) * output_gain + output_offset
    weights *= input_gain[:, None] * output_gain[:, None, None]
    head, scales = quantise_weights(np.ascontiguousarray(weights.transpose(0, 2, 1), np.float32).reshape(len(bias), -1))
    return head, np.array([scales, bias], np.float32)
