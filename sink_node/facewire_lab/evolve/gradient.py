"""Small convolutional networks, trained by gradient descent and then unrolled into link and neuron tables.

Values are (height, width, channels, windows), which is also the order in which the tables number them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from facewire_common.datatypes import Floats
from facewire_common.vision.evolved.fixed import FIXED_MAX, ONE
from facewire_common.vision.evolved.tables import Activation, Neuron, Tables

_HEADROOM = 0.8 * FIXED_MAX / ONE
_MOMENTUM, _SMOOTHING, _DECAY = 0.9, 0.99, 0.03


class Shape(NamedTuple):
    """One layer. A kernel as large as its input makes it fully connected."""

    channels: int
    kernel: int
    stride: int = 1


def _view_patches(values: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """A view (kernel rows, height, width, kernel columns * channels, windows) of contiguous values."""
    side, _, channels, windows = values.shape
    positions = (side - shape.kernel) // shape.stride + 1
    down, across, *inner = values.strides
    size = (shape.kernel, positions, positions, shape.kernel * channels, windows)
    return as_strided(values, size, (down, down * shape.stride, across * shape.stride, *inner))


class ConvNet:
    """Rectifiers in every layer but the last, trained with AdamW."""

    def __init__(self, side: int, shapes: Sequence[Shape], rng: np.random.Generator) -> None:
        self.side, self.shapes = side, shapes
        self.weights: list[Floats] = []
        """For each layer, (kernel rows, channels, kernel columns * input channels)."""
        for shape, channels in zip(shapes, [1, *(shape.channels for shape in shapes)], strict=False):
            spread = np.sqrt((0.1 if shape is shapes[-1] else 2) / (shape.kernel**2 * channels))
            size = (shape.kernel, shape.channels, shape.kernel * channels)
            self.weights.append(rng.normal(0, spread, size).astype(np.float32))
        self.biases = [np.zeros((shape.channels, 1), np.float32) for shape in shapes]
        self._moments = [np.zeros((2, *array.shape), np.float32) for array in (*self.weights, *self.biases)]
        self._steps = 0

    def forward(self, inputs: Floats) -> list[Floats]:
        """The values of every layer, from the inputs (side * side, windows) to the outputs."""
        layers = [np.ascontiguousarray(inputs).reshape(self.side, self.side, 1, -1)]
        for shape, weights, biases in zip(self.shapes, self.weights, self.biases, strict=True):
            patches = _view_patches(layers[-1], shape)
            values = weights[0] @ patches[0]
            for row in range(1, shape.kernel):
                values += weights[row] @ patches[row]
            values += biases
            layers.append(values if len(layers) == len(self.shapes) else np.maximum(values, 0, out=values))
        return layers

    def gradients(self, layers: Sequence[Floats], errors: Floats) -> list[Floats]:
        """For the weights and then the biases, given the loss's gradient (outputs, windows) at the outputs."""
        errors = errors[None, None]
        weight_gradients, bias_gradients = [], []
        for index in reversed(range(len(self.shapes))):
            shape, below = self.shapes[index], layers[index]
            transposed = np.ascontiguousarray(errors.swapaxes(2, 3))
            weight_gradients.append((_view_patches(below, shape) @ transposed).sum(axis=(1, 2)).swapaxes(1, 2))
            bias_gradients.append(errors.sum(axis=(0, 1)).sum(axis=1, keepdims=True))
            if index:
                passed = np.zeros_like(below)
                channels = below.shape[2]
                for weights, targets in zip(self.weights[index], _view_patches(passed, shape), strict=True):
                    # Patches overlap, so they are added to in strips that do not.
                    for first in range(0, shape.kernel * channels, shape.stride * channels):
                        strip = slice(first, first + shape.stride * channels)
                        targets[:, :, strip] += np.ascontiguousarray(weights[:, strip].T) @ errors
                passed *= below > 0
                errors = passed
        return [*reversed(weight_gradients), *reversed(bias_gradients)]

    def descend(self, gradients: Sequence[Floats], rate: float) -> None:
        self._steps += 1
        step = rate * (1 - _SMOOTHING**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        for array, gradient, (mean, square) in zip(
            (*self.weights, *self.biases), gradients, self._moments, strict=True
        ):
            # The small terms keep the moments of a dead neuron from becoming denormal, which is very slow.
            mean += (1 - _MOMENTUM) * (gradient - mean) + 1e-20
            square += (1 - _SMOOTHING) * (gradient * gradient - square) + 1e-20
            array -= step * mean / (np.sqrt(square) + 1e-8) + (rate * _DECAY) * array

    def unroll(self, examples: Floats, gains: Floats) -> Tables:
        """Tables whose outputs are multiplied by `gains`.

        A rectifier's scale can be traded with the next layer's, so each layer is scaled to fill the fixed-point range
        on the examples.
        """
        neurons: list[Neuron] = []
        numbers = np.arange(self.side**2).reshape(self.side, self.side, 1, 1)
        scale_below = 1.0
        layers = self.forward(examples)[1:]
        for shape, weights, biases, values in zip(self.shapes, self.weights, self.biases, layers, strict=True):
            rows, starts = weights.swapaxes(0, 1).reshape(shape.channels, -1) / scale_below, biases[:, 0]
            if values is layers[-1]:
                rows, starts, activation = rows * gains[:, None], starts * gains, Activation.LINEAR
            else:
                scale_below = _HEADROOM / float(max(values.max(), np.abs(rows).max(), np.abs(starts).max()))
                rows, starts, activation = rows * scale_below, starts * scale_below, Activation.RECTIFIER
            first = self.side**2 + len(neurons)
            for sources in np.moveaxis(_view_patches(numbers, shape), 0, 2).reshape(-1, rows.shape[1]):
                neurons += [Neuron(sources, row, start, activation) for row, start in zip(rows, starts, strict=True)]
            numbers = np.arange(first, self.side**2 + len(neurons)).reshape(*values.shape[:3], 1)
        return Tables.build(self.side**2, neurons, self.shapes[-1].channels)
