"""Training the detector, on a few images."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from typer.testing import CliRunner

from facewire_common.errors import ConfigError
from facewire_common.vision.crops import to_grey
from facewire_common.vision.evolved.cascade import Cascade, evaluate_fixed_point
from facewire_common.vision.evolved.fixed import to_fixed, to_real
from facewire_common.vision.evolved.spline import load_sigmoid_spline
from facewire_common.vision.evolved.tables import read_networks
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import list_images
from facewire_lab.bench import detector as bench
from facewire_lab.cli import app
from facewire_lab.evolve.evolution import compute_fitness
from facewire_lab.evolve.floating import evaluate_floating_point
from facewire_lab.evolve.genome import Genome, Innovations
from facewire_lab.evolve.gradient import ConvNet, Shape
from facewire_lab.evolve.knots import THESIS_ERRORS, fit_minimax_lines, measure_spline_errors, search_spline
from facewire_lab.evolve.neat import Population
from facewire_lab.orl import read_orl


@pytest.mark.parametrize("segments", THESIS_ERRORS)
def test_the_shipped_splines_match_table_6_1(segments):
    errors = measure_spline_errors(load_sigmoid_spline(segments))
    assert np.all(np.round([errors.greatest, errors.mean], 4) <= THESIS_ERRORS[segments])
    assert errors.greatest_rounded <= errors.greatest + 0.5 / 4096 + 1e-9


def test_the_search_beats_even_knots():
    even = fit_minimax_lines(np.linspace(0, 8, 5))[2].max()
    assert measure_spline_errors(search_spline(4, np.random.default_rng(1), 40, 80)).greatest < min(0.005, even / 2)


def grown(history, genome, rng):
    for _ in range(15):
        genome = genome.with_neuron(history, rng).with_link(history, 1, rng).toggled(rng).perturbed(0.3, 1, rng)
    return genome


@given(st.integers(0, 2**32), st.sampled_from([(), ([0, 1, 2], [2, 3])]))
def test_children_of_any_two_genomes_run_as_their_links_say(seed, fields):
    rng, history = np.random.default_rng(seed), Innovations(4)
    starter = Genome.start(history, fields)
    child = grown(history, starter, rng).mated(grown(history, starter, rng), False, rng)
    inputs = to_fixed(rng.uniform(-1, 1, (4, 5)))

    def value(node):
        if node <= history.bias:
            return 1 if node == history.bias else to_real(inputs[node])
        links = child.enabled & (child.genes[2] == node)
        terms = zip(child.genes[1, links], child.weights[links], strict=True)
        return expit(sum((value(source) * weight for source, weight in terms), np.zeros(5)))

    assert evaluate_fixed_point(child.tables(history), inputs)[0] == pytest.approx(value(history.output), abs=0.01)
    assert np.all(np.diff(child.genes[0]) > 0)


def test_the_same_change_gets_the_same_innovation_number():
    history = Innovations(3)
    starter = Genome.start(history)
    first, second, other = (starter.with_neuron(history, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert np.array_equal(first.genes, second.genes)
    assert (first.distance(second), first.distance(starter), first.distance(other)) == (0, 2, 4)


def test_neat_grows_the_hidden_neuron_that_exclusive_or_needs():
    rng, history = np.random.default_rng(0), Innovations(2)
    population = Population.spawn(history, Genome.start(history), 100, 2, rng)
    inputs = np.tile(to_fixed([[1, -1, 1, -1], [-1, 1, 1, -1]]), 8)
    for _ in range(400):
        outputs = np.array(
            [evaluate_fixed_point(genome.tables(history), inputs)[0, :4] for genome in population.genomes]
        )
        if ((outputs > 0.5) == [True, True, False, False]).all(axis=1).any():
            return
        population.breed(1 / (1 + ((outputs - [1, 1, 0, 0]) ** 2).mean(axis=1)), 2, rng)
        assert len(population.genomes) == 100
    pytest.fail("no genome solved it")


def test_fitness_penalises_false_faces_more_than_misses_and_large_weights_too():
    outputs = np.array([[1, 0], [0.2, 0], [1, 0.8], [1, 0]], np.float32)
    squared_weights = np.array([[0, 0, 0, 0]] * 3 + [[1e6, 0, 0, 0]])
    assert compute_fitness(outputs, 1, squared_weights) == pytest.approx([1, 1 / 1.32, 1 / 1.98, 1 / 1.05])


@pytest.fixture
def convolutional():
    rng = np.random.default_rng(0)
    network = ConvNet(12, [Shape(3, 4, 2), Shape(4, 3, 2), Shape(6, 2), Shape(2, 1)], rng)
    for biases in network.biases:
        biases += 0.1
    return network, to_real(to_fixed(rng.normal(size=(144, 32))))


def test_gradients_agree_with_finite_differences(convolutional):
    network, inputs = convolutional
    layers = network.forward(inputs.astype(np.float64))
    gradients = network.gradients(layers, layers[-1][0, 0])
    for array, gradient in zip([*network.weights, *network.biases], gradients, strict=True):
        place, losses = np.unravel_index(np.abs(gradient).argmax(), array.shape), []
        for step in 2**-14, -(2**-13):
            array[place] += step
            losses.append((network.forward(inputs.astype(np.float64))[-1] ** 2).sum() / 2)
        assert (losses[0] - losses[1]) * 2**13 == pytest.approx(gradient[place], rel=0.02)


def test_unrolled_tables_answer_as_the_network_did(convolutional):
    network, inputs = convolutional
    gains = np.array([0.25, 1], np.float32)
    tables, expected = network.unroll(inputs, gains), network.forward(inputs)[-1][0, 0] * gains[:, None]
    for evaluate in evaluate_fixed_point, evaluate_floating_point:
        assert evaluate(tables, to_fixed(inputs)) == pytest.approx(expected, abs=0.005)


@pytest.fixture(scope="module")
def evolve(tmp_path_factory):
    """Runs `facewire lab evolve` on ORL faces and blotches, with the shipped detector as the teacher."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    people = list(read_orl().items())
    np.savez(root / "crops.npz", faces=[cv2.resize(photos[0], (36, 36)) for _, photos in people[16:]])
    (root / "scenes").mkdir()
    for name, photos in people[:16]:
        (root / "portraits" / name).mkdir(parents=True)
        cv2.imwrite(str(root / "portraits" / name / "0.png"), np.pad(photos[0], 20, mode="edge"))
        blotches = cv2.resize(rng.integers(256, size=(30, 30), dtype=np.uint8), (120, 120))
        cv2.imwrite(str(root / "scenes" / f"{name}.png"), blotches)

    def run(command, out, *options):
        data = ["--crops", root / "crops.npz", "--portraits", root / "portraits", "--scenes", root / "scenes"]
        arguments = ["lab", "evolve", command, *data, "--teacher", "builtin", "--out", out, "--json", *options]
        return json.loads(CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout)

    return run


def test_a_resumed_evolution_is_the_one_that_never_stopped(evolve, tmp_path):
    options = "--population", 20, "--bootstrap-every", 50, "--generations"
    first = evolve("neat", tmp_path / "stopped", *options, 10)
    last = evolve("neat", tmp_path / "stopped", *options, 61)
    assert evolve("neat", tmp_path / "whole", *options, 61) == last
    assert last["fitness"] > first["fitness"] + 0.02
    stopped, whole = (read_networks(tmp_path / run / "ensemble.npz") for run in ("stopped", "whole"))
    assert np.array_equal(stopped["species1"].weights, whole["species1"].weights)
    assert cv2.imread(str(tmp_path / "whole/progress.png")).std() > 0
    with pytest.raises(ConfigError, match="another --out"):
        evolve("neat", tmp_path / "whole", "--minimal", *options, 70)


def test_a_short_training_gives_a_cascade_that_finds_held_out_faces(evolve, tmp_path):
    result = evolve("cascade", tmp_path, "--effort", 0.002)
    assert result["recall"] >= 0.6
    assert list(read_networks(tmp_path / "cascade.npz")) == ["scan", "sift", "verify", "locate"]
    assert evolve("cascade", tmp_path, "--effort", 0.002) == result


def test_a_hit_holds_both_eyes_of_a_new_face_and_is_not_too_wide():
    eyes = [(40 + 50j, 60 + 50j)]
    boxes = np.array([[30, 30, 70, 80], [32, 30, 72, 80], [45, 30, 70, 80], [0, 0, 91, 90]], np.float32)
    assert [bench.count_hits(part, eyes) for part in (boxes[:2], boxes[2:3], boxes[3:])] == [1, 0, 0]


def test_the_benchmark_needs_eyes(tmp_path):
    with pytest.raises(ConfigError, match=r"eyes\.csv"):
        bench.measure_detectors(tmp_path)


def test_the_shipped_detector_meets_its_target_on_bioid(shared):
    fixed, floating, *_ = bench.measure_detectors(shared / "data/bioid", repeats=1)
    assert fixed["hits"] >= 97
    assert fixed["false"] <= 2
    assert floating["hits"] == fixed["hits"]


def test_the_shipped_detector_meets_its_target_on_cmu_mit(shared):
    directory, cascade = shared / "data/cmu_mit", Cascade()
    eyes, hit_count, detection_count = bench.read_eyes(directory), 0, 0
    for path in list_images(directory):
        boxes = cascade.detect(to_grey(decode_image(path.read_bytes()).pixels_bgr)).boxes_xyxy
        hit_count += bench.count_hits(boxes, eyes[path.name])
        detection_count += len(boxes)
    assert hit_count >= 475
    assert detection_count - hit_count <= 4
