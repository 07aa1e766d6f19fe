"""The network in plain NumPy and double precision, against which the tuned one is checked."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from facewire_common.vision.network import get_network_description

NAMES = ["fg11-ht-l2-opt", "fg11-ht-l2-s1", "fg11-ht-l3-1"]


def windows(maps, size):
    return sliding_window_view(maps, (size, size), axis=(0, 1))


def normalise(maps, norm):
    energy = windows((maps**2).sum(axis=2), norm.size).sum(axis=(2, 3))
    length = norm.stretch * (np.sqrt(energy) + 1e-4)
    length[length < norm.threshold + 1e-4] = 1
    edge = norm.size // 2
    return norm.stretch * maps[edge:-edge, edge:-edge] / length[:, :, None]


def correlate(maps, count, size):
    bank = np.random.RandomState(42).uniform(-1, 1, (count, size, size, maps.shape[2]))
    for kernel in bank:
        kernel -= kernel.mean()
        kernel /= np.linalg.norm(kernel)
    side = len(maps) - size + 1
    return sum(maps[y : y + side, x : x + side] @ bank[:, y, x].T for y, x in np.ndindex(size, size))


def oracle(description, pixels):
    maps = pixels[:, :, None].astype(float) - pixels.min()
    maps = normalise(maps / max(maps.max(), 1), description.norm)
    for layer in description.layers:
        maps = correlate(maps, layer.filters, layer.filter_size)
        maps = np.clip(maps, -np.inf if layer.floor is None else layer.floor, layer.ceiling)
        sums = windows(maps**layer.pool.order, layer.pool.size)[::2, ::2].sum(axis=(3, 4))
        maps = normalise(sums ** (1 / layer.pool.order), layer.norm)
    return maps.ravel()


def compute_relative_error(features, expected):
    return np.linalg.norm(features - expected.ravel()) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", NAMES)
def test_oracle_gives_the_original_implementations_outputs(shared, name):
    known = np.load(shared / "reference" / f"{name}.npz")
    assert (
        compute_relative_error(oracle(get_network_description(name), known["images"][0]), known["features"][0]) < 1e-4
    )
