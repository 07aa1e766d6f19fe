"""The 8-bit embedder agrees with the ONNX file that it was made from."""

from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import onnx
import pytest

from facewire_common.errors import ModelLoadError
from facewire_common.vision.extractors.onnx import Embedder, build_input_tensor
from facewire_common.vision.extractors.quantised import make_quantised_embedder
from facewire_common.vision.extractors.separable.conversion import quantise_embedder
from facewire_common.vision.extractors.separable.network import SeparableNetwork
from facewire_common.vision.extractors.separable.weights import SeparableWeights
from facewire_common.vision.models import Models
from facewire_common.vision.onnx_graph import make_initialisers_constant
from facewire_common.vision.onnx_session import open_session
from facewire_common.vision.photos import align_subject
from facewire_common.vision.registry import resolve_models
from tests.common.separable_model import build_separable_model, build_settings, generate_crops
from tests.common.vision_samples import channel_mean_embedder


@pytest.fixture(scope="module")
def blob():
    return quantise_embedder(build_separable_model(0), build_settings())


@pytest.mark.parametrize(("seed", "channels"), [(0, "rgb"), (1, "bgr"), (2, "rgb")])
def test_quantised_output_matches_the_float_model(seed, channels):
    model, settings, crops = build_separable_model(seed), build_settings(channels), generate_crops(4, seed + 10)
    network = SeparableNetwork(SeparableWeights.unpack(quantise_embedder(model, settings)))
    embedder = Embedder(model, settings)
    for crop in crops:
        expected = embedder.run(crop).ravel()
        assert np.linalg.norm(network.run(crop) - expected) < 0.08 * np.linalg.norm(expected)


def test_integer_and_float_arithmetic_give_identical_features(blob):
    crops = [*generate_crops(3), *(np.full_like(generate_crops(1)[0], level) for level in (0, 255))]
    integer, floating = (SeparableNetwork(SeparableWeights.unpack(blob), each) for each in ("integer", "float"))
    assert all(np.array_equal(integer.run(crop), floating.run(crop)) for crop in crops)


@pytest.mark.parametrize("strip_bytes", [1, 3000, 5000, 9000, 20_000])
def test_strips_give_the_same_features_as_whole_maps(blob, strip_bytes):
    whole, striped = (SeparableNetwork(SeparableWeights.unpack(blob), "integer", each) for each in (10**9, strip_bytes))
    assert all(np.array_equal(whole.run(crop), striped.run(crop)) for crop in generate_crops(3))


def test_concurrent_threads_get_the_same_features(blob):
    network, crops = SeparableNetwork(SeparableWeights.unpack(blob)), generate_crops(64)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(network.run, crops)), list(map(network.run, crops)))


def test_blob_with_inconsistent_shapes_is_refused(blob):
    version, size, blocks, *arrays = msgpack.unpackb(blob)
    damaged_fields = [
        (version + 1, size, blocks, *arrays),
        (version, 2 * size, blocks, *arrays),
        (version, size, blocks[::-1], *arrays),
        (version, size, [[0, *blocks[0][1:]], blocks[1]], *arrays),
        (version, size, blocks, *arrays[:-1]),
    ]
    for damaged in (b"", blob[:-1], *map(msgpack.packb, damaged_fields)):
        with pytest.raises(ModelLoadError, match="quantised embedder"):
            SeparableWeights.unpack(damaged)


def test_another_architecture_is_not_quantised():
    with pytest.raises(ValueError, match="expected Conv"):
        quantise_embedder(channel_mean_embedder(), build_settings())


def test_graph_clean_up_is_lossless():
    model, tensor = build_separable_model(0), build_input_tensor(generate_crops(1)[0], build_settings())
    cleaned = make_initialisers_constant(model)
    assert [value.name for value in onnx.load_from_string(cleaned).graph.input] == ["map0"]
    original_output, cleaned_output = (open_session(each).run(None, {"map0": tensor})[0] for each in (model, cleaned))
    assert cleaned_output == pytest.approx(original_output, abs=1e-3)


@pytest.fixture
def sface(shared, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(shared / "hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return resolve_models("opencv")


def test_quantised_sface_agrees_with_its_file_on_real_faces(sface, shared, tmp_path):
    spec, blobs = sface
    blob = make_quantised_embedder(spec, blobs.__getitem__)
    assert len(blob) + len(blobs[spec.detector.sha256]) < 10_500_000

    original, quantised = Models(spec, blobs.__getitem__), Models(spec, blobs.__getitem__, blob)
    photos = sorted((shared / "data/walks/portal/gallery").glob("*/*"))[::5]
    crops = [align_subject(original, photo.read_bytes(), is_crop=False) for photo in photos]
    cosines = [original.extract(crop) @ quantised.extract(crop) for crop in crops]
    assert min(cosines) > 0.97 and np.mean(cosines) > 0.993

    assert make_quantised_embedder(spec, {}.__getitem__) == blob, "the second call reads the cache"
    (cache_file,) = (tmp_path / "facewire").iterdir()
    cache_file.write_bytes(cache_file.read_bytes()[:-1])
    assert make_quantised_embedder(spec, blobs.__getitem__) == blob, "a damaged cache is made again"
