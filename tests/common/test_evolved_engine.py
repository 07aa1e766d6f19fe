"""Link and neuron tables, against the arithmetic that their docstring specifies."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.errors import ConfigError
from facewire_common.vision.evolved.engine import evaluate
from facewire_common.vision.evolved.fixed import FIXED_MAX, FIXED_MIN, ONE, to_fixed
from facewire_common.vision.evolved.spline import WEIGHTS_DIRECTORY, Spline, load_sigmoid_spline
from facewire_common.vision.evolved.tables import Activation, Neuron, Tables, read_networks, write_networks


def generate_tables(rng, spread):
    inputs, count = rng.integers(1, 40), rng.integers(1, 25)
    neurons = []
    for index in range(count):
        links = rng.integers(0, 30)
        sources, weights = rng.integers(inputs + index, size=links), rng.normal(0, spread, links)
        neurons.append(Neuron(sources, weights, rng.normal(), Activation(rng.integers(3))))
    return Tables.build(int(inputs), neurons, int(rng.integers(1, count + 1)))


def evaluate_reference(tables, inputs, spline):
    values, first = [int(value) for value in inputs], 0
    for end, bias, activation in zip(tables.ends, tables.biases.tolist(), tables.activations, strict=True):
        links = zip(tables.sources[first:end].tolist(), tables.weights[first:end].tolist(), strict=True)
        total = (bias << 12) + 2048 + sum(weight * values[source] for source, weight in links)
        value = min(max(((total + 2**31) % 2**32 - 2**31) >> 12, FIXED_MIN), FIXED_MAX)
        values.append([int(spline(np.array([value], np.int16))[0]), max(value, 0), value][activation])
        first = end
    return values[-tables.outputs :]


@given(st.integers(0, 2**32), st.sampled_from([0.1, 1, 20]), st.sampled_from([0, 1, 31, 32, 70]), st.integers(2, 8))
def test_any_topology_runs_bit_for_bit_as_specified(seed, spread, windows, segments):
    rng = np.random.default_rng(seed)
    tables, spline = generate_tables(rng, spread), load_sigmoid_spline(segments)
    inputs = rng.integers(FIXED_MIN, FIXED_MAX + 1, (windows, tables.inputs)).astype(np.int16)
    outputs = evaluate(tables, inputs, spline)
    assert outputs.shape == (windows, tables.outputs)
    for window in range(0, windows, 23):
        assert outputs[window].tolist() == evaluate_reference(tables, inputs[window], spline)


def test_numbers_round_and_saturate():
    assert to_fixed([0.5, -1, 0.6 / ONE, 100, -100]).tolist() == [2048, -4096, 1, FIXED_MAX, FIXED_MIN]


def test_the_spline_is_symmetric_and_saturates():
    values = np.arange(1, FIXED_MAX + 1).astype(np.int16)
    spline = load_sigmoid_spline()
    assert np.all(spline(values) + spline(-values) == ONE)
    assert spline(np.array([FIXED_MIN, FIXED_MAX], np.int16)).tolist() == [0, ONE]
    with pytest.raises(ValueError, match="rise"):
        Spline((0, 900), (1, 1), (0, 0), 800)


@pytest.mark.parametrize(
    "change",
    [
        {"sources": np.array([0, 2], np.uint16)},
        {"ends": np.array([3], np.int32)},
        {"activations": np.array([3], np.uint8)},
        {"weights": np.ones(2)},
        {"outputs": 2},
    ],
)
def test_tables_that_would_read_out_of_bounds_are_refused(change):
    with pytest.raises(ValueError, match=r"link|neuron|columns"):
        replace(Tables.build(2, [Neuron([0, 1], [1, 1], 0)]), **change)


def test_inputs_of_the_wrong_width_are_refused():
    with pytest.raises(ValueError, match="takes 2"):
        evaluate(Tables.build(2, [Neuron([0, 1], [1, 1], 0)]), np.zeros((4, 3), np.int16))


def test_networks_survive_a_file_and_a_damaged_one_is_refused(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "networks.npz"
    networks = {"b": generate_tables(rng, 1), "a": generate_tables(rng, 1)}
    write_networks(path, networks)
    read = read_networks(path)
    assert list(read) == ["b", "a"]
    assert all(map(np.array_equal, read["a"].columns, networks["a"].columns))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ConfigError, match="no network tables"):
        read_networks(path)


def test_the_shipped_weights_are_small_and_each_has_a_card():
    cards = (WEIGHTS_DIRECTORY / "README.md").read_text()
    weights = [path for path in WEIGHTS_DIRECTORY.iterdir() if path.suffix != ".md"]
    assert sum(path.stat().st_size for path in weights) < 2_000_000
    assert [path.name for path in weights if f"## {path.name}" not in cards] == []
