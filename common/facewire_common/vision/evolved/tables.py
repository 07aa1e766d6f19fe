"""A network of any feed-forward topology as two flat tables, one of links and one of neurons (Larkin, section 6.2)."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facewire_common.errors import ConfigError
from facewire_common.vision.evolved.fixed import Fixed, to_fixed

MAX_VALUES = 1 << 16
"""Inputs and neurons together: a link names its source in 16 bits."""


class Activation(IntEnum):
    SIGMOID = 0
    RECTIFIER = 1
    LINEAR = 2


@dataclass(frozen=True)
class Neuron:
    """One neuron in real numbers, from which tables are built."""

    sources: ArrayLike
    weights: ArrayLike
    bias: float
    activation: Activation = Activation.SIGMOID


@dataclass(frozen=True, eq=False)
class Tables:
    """Values are numbered with the inputs first: neuron `n` writes value `inputs + n`, and reads only lower ones.

    Its links are rows `ends[n - 1]` (or 0) up to `ends[n]` of the link table; it may have none. Its sum,
    `(bias << 12) + 2048 + sum(weight * value)`, is kept in 32 bits, which is exact between -128 and 128 and wraps
    beyond. That is shifted right by 12 bits, saturated to 16, and passed through the neuron's activation.
    """

    inputs: int
    outputs: int
    """The outputs are the values of the last `outputs` neurons."""
    sources: NDArray[np.uint16]
    weights: Fixed
    ends: NDArray[np.int32]
    biases: Fixed
    activations: NDArray[np.uint8]

    def __post_init__(self) -> None:
        dtypes = (np.uint16, np.int16, np.int32, np.int16, np.uint8)
        actual = [(column.dtype, column.ndim, column.flags.c_contiguous) for column in self.columns]
        if actual != [(np.dtype(dtype), 1, True) for dtype in dtypes]:
            raise ValueError("the columns are contiguous vectors of uint16, int16, int32, int16 and uint8")
        if not (self.inputs >= 1 and 1 <= self.outputs <= self.neurons <= MAX_VALUES - self.inputs):
            raise ValueError(f"a network has inputs, outputs among its neurons, and at most {MAX_VALUES} values")
        fan_in = np.asarray(np.diff(self.ends, prepend=0), np.int64)
        if fan_in.min() < 0 or not self.ends[-1] == len(self.weights) == self.links:
            raise ValueError("the neuron table does not partition the link table")
        if not len(self.biases) == len(self.activations) == self.neurons or self.activations.max() > max(Activation):
            raise ValueError("each neuron has one bias and one known activation")
        if np.any(self.sources >= np.repeat(self.inputs + np.arange(self.neurons), fan_in)):
            raise ValueError("a link must come from an input or an earlier neuron")

    @property
    def columns(self) -> tuple[NDArray[Any], ...]:
        return self.sources, self.weights, self.ends, self.biases, self.activations

    @property
    def links(self) -> int:
        return len(self.sources)

    @property
    def neurons(self) -> int:
        return len(self.ends)

    @classmethod
    def build(cls, inputs: int, neurons: Sequence[Neuron], outputs: int = 1) -> Tables:
        """Round a network to fixed point."""
        return cls(
            inputs,
            outputs,
            np.concatenate([np.ravel(neuron.sources) for neuron in neurons]).astype(np.uint16),
            to_fixed(np.concatenate([np.ravel(neuron.weights) for neuron in neurons])),
            np.cumsum([np.size(neuron.sources) for neuron in neurons]).astype(np.int32),
            to_fixed([neuron.bias for neuron in neurons]),
            np.array([neuron.activation for neuron in neurons], np.uint8),
        )


def write_networks(path: Path, networks: Mapping[str, Tables]) -> None:
    """Save named networks as one .npz file, with an entry `NAME/COLUMN` for each column."""
    columns = {
        f"{name}/{field.name}": getattr(tables, field.name)
        for name, tables in networks.items()
        for field in fields(Tables)
    }
    with path.open("wb") as file:
        np.savez_compressed(file, **columns)


def read_networks(path: Path) -> dict[str, Tables]:
    """The networks that `write_networks` saved, in their order. Raises ConfigError."""
    try:
        with np.load(path) as file:
            return {
                name: Tables(
                    int(file[f"{name}/inputs"]),
                    int(file[f"{name}/outputs"]),
                    *(file[f"{name}/{field.name}"] for field in fields(Tables)[2:]),
                )
                for name in dict.fromkeys(key.partition("/")[0] for key in file.files)
            }
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ConfigError(f"{path} holds no network tables ({error}); `facewire lab evolve` writes them") from error
