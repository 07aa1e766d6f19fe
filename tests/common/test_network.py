import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from facewire_common import load_extractor
from facewire_common.errors import ConfigError, InvalidImageError
from facewire_common.vision.network import Description, Layer, Network, Norm, Pool, get_network_description
from facewire_common.vision.network.forward import ALL_OPERATIONS, load_forward
from facewire_common.vision.network.plan import make_plan
from tests.common.test_network_oracle import NAMES, compute_relative_error, oracle

TOLERANCE = 0.002
WINDOWS = st.sampled_from([3, 5, 7, 9])
# Any other threshold makes a step in the output, and rounding decides which side of it a window falls on.
NORMS = st.builds(Norm, size=WINDOWS, stretch=st.sampled_from([0.1, 1, 10]), threshold=st.just(1))
LAYERS = st.builds(
    Layer,
    filters=st.integers(1, 40),
    filter_size=WINDOWS,
    floor=st.sampled_from([None, 0]),
    ceiling=st.sampled_from([None, 1, 0.05]),
    pool=st.builds(Pool, size=WINDOWS, order=st.sampled_from([1, 2, 10])),
    norm=NORMS,
)


@st.composite
def descriptions(draw):
    norm, layers = draw(NORMS), draw(st.lists(LAYERS, min_size=1, max_size=3))
    side = draw(st.integers(1, 6))
    for layer in reversed(layers):
        side = 2 * (side + layer.norm.size - 2) + layer.pool.size + layer.filter_size - 1 + draw(st.integers(0, 1))
    return Description(name="drawn", size=side + norm.size - 1, norm=norm, layers=layers)


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (size, size), np.uint8)


def build_variant(norm, **changes):
    """fg11-ht-l2-opt with the same norm throughout, and the same changes to each layer."""
    layers = [dict(layer) | {"norm": norm} | changes for layer in get_network_description("fg11-ht-l2-opt").layers]
    return Description(name="variant", size=100, norm=norm, layers=layers)


@pytest.fixture(scope="module")
def network():
    return load_extractor("fg11-ht-l2-opt")


@pytest.mark.parametrize("name", NAMES)
def test_gives_the_original_implementations_outputs(shared, name):
    known, network = np.load(shared / "reference" / f"{name}.npz"), load_extractor(name)
    for pixels, expected in zip(known["images"], known["features"], strict=True):
        assert compute_relative_error(network.extract(pixels), expected) < TOLERANCE


@pytest.mark.parametrize(("name", "dimensions"), list(zip(NAMES, [25088, 10368, 25600], strict=True)))
def test_named_network_agrees_with_the_oracle(name, dimensions):
    network = load_extractor(name)
    pixels = noise(network.size) // 3 + 40
    features = network.extract(pixels)
    assert (features.dtype, features.shape, network.dimensions) == (np.float32, (dimensions,), dimensions)
    assert compute_relative_error(features, oracle(network.description, pixels)) < TOLERANCE


@settings(max_examples=100)
@given(descriptions())
def test_any_description_agrees_with_the_oracle_on_the_same_code(description):
    pixels = noise(description.size)
    expected = oracle(description, pixels)
    assert (
        np.linalg.norm(Network(description).extract(pixels) - expected) <= TOLERANCE * np.linalg.norm(expected) + 1e-7
    )
    assert len(load_forward().signatures) == 1


@given(descriptions())
def test_kernels_stay_inside_their_memory_and_forget_the_last_face(description):
    plan, margin = make_plan(description), 4096
    arrays = plan.weights, np.zeros(plan.scratch_size, np.float32), np.zeros(plan.result_size, np.float32)
    fenced = [np.pad(array, margin, constant_values=np.nan) for array in arrays]
    weights, scratch, result = (array[margin:-margin] for array in fenced)
    for seed in (1, 2):
        load_forward()(noise(description.size, seed).ravel(), plan.layers, weights, scratch, result, ALL_OPERATIONS)
    assert all(np.isnan(array[:margin]).all() and np.isnan(array[-margin:]).all() for array in fenced)
    assert np.isfinite(scratch).all()
    assert np.array_equal(result[: description.dimensions], Network(description).extract(noise(description.size, 2)))


@pytest.mark.parametrize(("stretch", "threshold"), [(0.01, 1), (100, 100), (1, 10), (10, 0.1), (100, 0.01)])
@pytest.mark.parametrize("floor", [0, None])
def test_tenth_powers_neither_overflow_nor_vanish(stretch, threshold, floor):
    description = build_variant(
        Norm(size=3, stretch=stretch, threshold=threshold), floor=floor, pool=Pool(size=9, order=10)
    )
    assert compute_relative_error(Network(description).extract(noise(100)), oracle(description, noise(100))) < TOLERANCE


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_flat_image_gives_zeros(network, grey):
    assert not network.extract(np.full((100, 100), grey, np.uint8)).any()


@pytest.mark.parametrize("pattern", ["dot", "hole", "edge", "chequer", "ramp"])
def test_bare_pattern_agrees_with_the_oracle(network, pattern):
    y, x = np.indices((100, 100))
    dot = (y == 50) & (x == 50)
    pixels = {"dot": dot, "hole": ~dot, "edge": x > 40, "chequer": (x + y) % 2, "ramp": x + y}[pattern].astype(np.uint8)
    assert compute_relative_error(network.extract(pixels), oracle(network.description, pixels)) < TOLERANCE


def test_strided_and_read_only_images_are_read_correctly(network):
    large = noise(200)
    for view in (large[::2, ::2], large[50:150, 50:150].T, large[:100, 99::-1]):
        frozen = np.frombuffer(view.tobytes(), np.uint8).reshape(100, 100)
        assert np.array_equal(network.extract(view), network.extract(frozen))


@pytest.mark.parametrize(
    "pixels", [noise(99), noise(100).ravel(), noise(100) / 255, np.zeros((100, 100, 3), np.uint8), None]
)
def test_wrong_image_is_refused(network, pixels):
    with pytest.raises(InvalidImageError, match=r"grey uint8 image of shape \(100, 100\)"):
        network.extract(pixels)


def test_threads_get_the_same_results_as_one(network):
    images = [noise(100, seed) for seed in range(8)]
    alone = [network.extract(pixels) for pixels in images]
    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(list(pool.map(network.extract, images * 50)), alone * 50)


def test_network_reaches_a_worker_as_its_description(network):
    packed = pickle.dumps(network)
    assert len(packed) < 5000
    assert np.array_equal(pickle.loads(packed).extract(noise(100)), network.extract(noise(100)))


def test_profile_lists_every_operation_and_disturbs_nothing(network):
    before = network.extract(noise(100))
    steps = [step[:2] for step in network.profile(noise(100, 1), repeats=2)]
    assert steps == [(0, "norm")] + [(layer, name) for layer in (1, 2) for name in ("filter", "pool", "norm")]
    assert np.array_equal(network.extract(noise(100)), before)


@given(descriptions())
def test_description_survives_json(description):
    assert Description.model_validate_json(description.model_dump_json()) == description


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"size": 30}, "nothing is left of the image after layer 2"),
        (
            {"size": 512, "layers": [dict(get_network_description(NAMES[0]).layers[0]) | {"filters": 500}]},
            "layer 1 is too large",
        ),
        ({"norm": {"size": 4}}, "3, 5, 7 or 9"),
        ({"norm": {"size": 3, "stretch": float("nan")}}, "finite"),
        ({"layers": []}, "at least 1"),
    ],
)
def test_impossible_description_is_refused(changes, reason):
    with pytest.raises(ValidationError, match=reason):
        Description.model_validate(dict(get_network_description(NAMES[0])) | changes)


def test_unknown_name_lists_the_known_ones():
    with pytest.raises(ConfigError, match="fg11-ht-l2-opt, fg11-ht-l2-s1, fg11-ht-l3-1"):
        load_extractor("fg11")
