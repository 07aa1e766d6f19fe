"""The tables run in floating point with the true sigmoid, to measure what fixed-point arithmetic costs."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from facewire_common.datatypes import Floats
from facewire_common.vision.evolved.fixed import Fixed, to_real
from facewire_common.vision.evolved.tables import Activation, Tables


@lru_cache(maxsize=8)
def _split_into_layers(tables: Tables) -> list[tuple[slice, csr_array]]:
    """Runs of neurons that do not feed each other, with their weights."""
    bounds = np.concatenate([[0], tables.ends])
    shape = (tables.neurons, tables.inputs + tables.neurons)
    matrix = csr_array((to_real(tables.weights), tables.sources.astype(np.int32), bounds), shape)
    starts = [0]
    for neuron in range(tables.neurons):
        if tables.sources[bounds[neuron] : bounds[neuron + 1]].max(initial=0) >= tables.inputs + starts[-1]:
            starts.append(neuron)
    return [(run, matrix[run]) for run in map(slice, starts, [*starts[1:], tables.neurons])]


def evaluate_floating_point(tables: Tables, columns: Fixed) -> Floats:
    """The outputs (outputs, windows) with no rounding, saturation or spline."""
    values = np.zeros((tables.inputs + tables.neurons, columns.shape[1]), np.float32)
    values[: tables.inputs] = to_real(columns)
    for run, weights in _split_into_layers(tables):
        sums, activations = weights @ values + to_real(tables.biases[run, None]), tables.activations[run]
        sums[activations == Activation.SIGMOID] = expit(sums[activations == Activation.SIGMOID])
        values[tables.inputs :][run] = np.where(activations[:, None] == Activation.RECTIFIER, np.maximum(sums, 0), sums)
    return values[-tables.outputs :]
