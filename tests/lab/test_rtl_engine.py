"""The network engine in simulation, against the detector's fixed-point software."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("amaranth")

from facewire_common.errors import ConfigError
from facewire_common.vision.evolved import engine as software
from facewire_common.vision.evolved import ensemble
from facewire_common.vision.evolved.cascade import Cascade, evaluate_fixed_point, load_shipped_networks
from facewire_common.vision.evolved.spline import load_sigmoid_spline
from facewire_common.vision.evolved.tables import Activation, Neuron, Tables, read_networks
from facewire_lab.orl import read_orl
from facewire_lab.rtl.export import build_reference_network, fit_capacity
from facewire_lab.rtl.images import Capacity, paginate
from facewire_lab.rtl.schedule import LANES, LATENCY, schedule
from facewire_lab.rtl.simulate import evaluate


@st.composite
def topologies(draw):
    """Chains, fans, neurons with no links, repeated links, and weights from tiny to those that wrap a sum."""
    generator, inputs = np.random.default_rng(draw(st.integers(0, 2**31))), draw(st.integers(1, 40))
    spread, neurons = draw(st.sampled_from([0.5, 0.05, 20])), []
    for number, fan_in in enumerate(draw(st.lists(st.sampled_from([3, 0, 1, 8, 9, 40]), min_size=1, max_size=20))):
        lowest = draw(st.sampled_from([0, inputs + number - 1, max(0, number - 2)]))
        sources = generator.integers(lowest, inputs + number, fan_in)
        weights, bias = generator.normal(0, spread, fan_in), generator.normal(0, spread)
        neurons.append(Neuron(sources, weights, bias, draw(st.sampled_from(Activation))))
    return Tables.build(inputs, neurons, outputs=draw(st.sampled_from([len(neurons), 1])))


def random_windows(tables, count, limit=2**15):
    return np.random.default_rng(tables.links).integers(-limit, limit, (count, tables.inputs), np.int16)


def assert_agree(jobs, capacity, segments=8):
    spline = load_sigmoid_spline(segments)
    results = evaluate(jobs, spline, capacity)
    for (tables, windows), result in zip(jobs, results, strict=True):
        np.testing.assert_array_equal(result.outputs, software.evaluate(tables, windows, spline))
    return [result.cycles for result in results]


@settings(max_examples=15)
@given(st.lists(topologies(), min_size=2, max_size=5), st.sampled_from([64, 4]), st.integers(2, 8))
def test_one_engine_runs_any_topology_whole_or_in_pages(networks, words, segments):
    jobs = [(tables, np.vstack([random_windows(tables, 1), random_windows(tables, 2, 4096)])) for tables in networks]
    assert_agree(jobs, Capacity(words, 64), segments)


@given(topologies())
def test_schedule_deals_every_link_once_and_reads_nothing_early(tables):
    ready_at, pending, dealt = dict.fromkeys(range(tables.inputs), 0), ([], []), {}
    for cycle, word in enumerate(schedule(tables)):
        assert len(word.lanes) <= LANES
        for source, weight, element in word.lanes:
            assert ready_at[source] <= cycle
            pending[element].append((source, weight))
        if word.finished:
            element, neuron = word.finished
            dealt[neuron], ready_at[tables.inputs + neuron] = sorted(pending[element]), cycle + LATENCY
            pending[element].clear()
    links = np.split(np.column_stack([tables.sources, tables.weights]), tables.ends[:-1])
    assert dealt == {neuron: sorted(map(tuple, own.tolist())) for neuron, own in enumerate(links)}


@pytest.mark.parametrize("segments", [2, 8])
def test_activations_at_every_knot_and_extreme(segments):
    spline = load_sigmoid_spline(segments)
    edges = np.add.outer([*spline.knots, spline.limit, 32766], [-1, 0, 1]).ravel()
    windows = np.array([*edges, *-edges, -32768], np.int16)[:, None]
    neurons = [Neuron([0], [weight], 0, activation) for activation in Activation for weight in (1, -7.9)]
    assert_agree([(Tables.build(1, neurons, outputs=6), windows)], Capacity(16, 16), segments)


def grown_network(seed):
    """As NEAT grows one: an output wired to many inputs, and hidden neurons of every size that also feed each other."""
    generator = np.random.default_rng(seed)
    inner = [292 + np.flatnonzero(generator.random(number) < 0.15) for number in range(16)] + [292 + np.arange(16)]
    probabilities = np.append(generator.dirichlet(np.ones(16)), 1) / 2
    fans = generator.multinomial(411 - sum(map(len, inner)), probabilities)
    wiring = [np.append(generator.choice(292, fan, replace=False), own) for fan, own in zip(fans, inner, strict=True)]
    return Tables.build(292, [Neuron(own, generator.normal(size=len(own)), 0.1) for own in wiring])


def test_411_links_and_17_neurons_beat_the_thesis():
    networks = [build_reference_network(), *map(grown_network, range(8))]
    assert {(tables.links, tables.neurons) for tables in networks} == {(411, 17)}
    assert max(assert_agree([(tables, random_windows(tables, 1, 4096)) for tables in networks], Capacity())) <= 56


def test_a_network_with_too_many_values_is_refused():
    with pytest.raises(ConfigError, match="309 inputs and neurons; the engine holds 256"):
        paginate(build_reference_network(), Capacity(values=256))


def real_windows():
    """For each shipped network, the windows that the detector gives it for one portrait, the most face-like first."""
    seen = {}

    def spy(tables, columns):
        outputs = evaluate_fixed_point(tables, columns)
        seen.setdefault(tables, []).extend(zip(-outputs[0], columns.T.copy(), strict=True))
        return outputs

    assert len(Cascade(evaluate=spy).detect(np.pad(next(iter(read_orl().values()))[0], 20, mode="edge")))
    assert set(seen) == set(load_shipped_networks().values())
    return {
        tables: np.array([window for _, window in sorted(own, key=lambda pair: pair[0])])
        for tables, own in seen.items()
    }


@pytest.mark.parametrize("is_large", [False, pytest.param(True, marks=pytest.mark.soak)], ids=["small", "large"])
def test_shipped_networks_on_real_windows(is_large):
    jobs = [
        (tables, windows[np.linspace(0, len(windows) - 1, np.clip(20_000 // tables.links, 1, 6)).astype(int)])
        for tables, windows in real_windows().items()
        if (tables.links > 50_000) == is_large
    ]
    assert jobs
    assert_agree(jobs, fit_capacity(load_shipped_networks(), Capacity.words))


def test_shipped_evolved_networks_on_real_windows():
    networks = read_networks(ensemble.ENSEMBLE_FILE)
    portraits = [photos[0] for photos in read_orl().values()][:3]
    crops = [crop for portrait in portraits for crop in (portrait[35:95, 16:76], portrait[:60, :60])]
    columns = np.array([cv2.resize(crop, (ensemble.SIDE,) * 2, interpolation=cv2.INTER_AREA).ravel() for crop in crops])
    windows, vote = ensemble.preprocess_windows(columns.T).T.copy(), networks.pop(ensemble.VOTE)
    opinions = np.hstack([software.evaluate(tables, windows) for tables in networks.values()])
    assert_agree([*((tables, windows) for tables in networks.values()), (vote, opinions)], Capacity())
