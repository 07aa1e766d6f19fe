import hashlib
import json
import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facewire_common.bundle import Bundle, make_bundle
from facewire_common.codec import Codec, embedding_codec
from facewire_common.codec.projection import Projection, quantise_weights
from facewire_common.errors import ConfigError, MalformedBundleError
from facewire_common.vision.network import get_network_description
from facewire_common.vision.registry import build_network_spec

SPEC = build_network_spec(get_network_description("fg11-ht-l2-opt"))
FACE = np.random.default_rng(0).random(SPEC.profile.dimensions, np.float32)


def fitted_codec():
    plain = embedding_codec(5)
    directions = np.random.default_rng(1).standard_normal((5, len(FACE)), np.float32) / 50
    projection = Projection(np.full(len(FACE), 0.5, np.float32), *quantise_weights(directions))
    return Codec("discriminant", plain.step, plain.distribution, plain.tables, projection, "s", (3, 9), ((0.1, 0.2),))


CODEC = fitted_codec()
BUNDLE, BLOBS = make_bundle(SPEC, CODEC)


def refused_or_sound(manifest, blobs):
    try:
        codec = Bundle.parse(manifest).load_codec(lambda name: blobs.get(name, b""))
    except MalformedBundleError:
        return True
    return codec is None or bool(codec.decode([codec.encode(FACE)])[1].all())


def test_a_node_codes_as_the_sink_does():
    bundle = Bundle.parse(BUNDLE.manifest)
    codec = bundle.load_codec(BLOBS.__getitem__)
    assert bundle == BUNDLE and bundle.id == hashlib.sha256(BUNDLE.manifest).hexdigest() and bundle.models == SPEC
    assert set(bundle.blobs) == {hashlib.sha256(blob).hexdigest() for blob in BLOBS.values()}
    assert codec.encode(FACE) == CODEC.encode(FACE)
    assert (codec.space_id, codec.person_ids, codec.impostor_scores) == ("s", (3, 9), ((0.1, 0.2),))
    assert make_bundle(SPEC, codec)[0].id == bundle.id
    assert codec.nbytes == sum(map(len, BLOBS.values()))


def test_another_step_needs_only_new_tables():
    finer, _ = make_bundle(SPEC, BUNDLE.load_codec(BLOBS.__getitem__).with_step(0.01))
    assert set(finer.blobs) - set(BUNDLE.blobs) == {finer.codec.tables}


def test_the_projection_stays_in_its_mapped_file(tmp_path):
    path = tmp_path / "projection"
    path.write_bytes(BLOBS[BUNDLE.codec.projection])
    with path.open("rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    codec = BUNDLE.load_codec({**BLOBS, BUNDLE.codec.projection: mapped}.__getitem__)
    assert np.shares_memory(codec.projection.weights, np.frombuffer(mapped, np.int8))
    assert codec.encode(FACE) == CODEC.encode(FACE)


def test_a_site_may_have_no_codec():
    bundle, blobs = make_bundle(SPEC, None)
    assert bundle.load_codec(blobs.__getitem__) is None and not blobs


def test_a_codec_for_other_models_is_refused():
    with pytest.raises(ConfigError, match="fit the codec again"):
        make_bundle(SPEC, embedding_codec(128))


def test_a_later_format_says_what_to_do():
    with pytest.raises(MalformedBundleError, match="same release"):
        Bundle.parse(b'{"format": 2, "anything": []}')


@pytest.mark.parametrize("manifest", [b"", b"\xff", b"[]", b"[" * 50_000, b" " * 70_000 + BUNDLE.manifest], ids=len)
def test_what_is_no_manifest_is_refused(manifest):
    with pytest.raises(MalformedBundleError):
        Bundle.parse(manifest)


@pytest.mark.parametrize("name", ["tables", "distribution", "mean", "projection"])
@pytest.mark.parametrize("change", [-4, -1, 2, 4])
def test_a_blob_of_the_wrong_length_is_refused(name, change):
    blob = bytes(BLOBS[digest := getattr(BUNDLE.codec, name)])
    with pytest.raises(MalformedBundleError):
        BUNDLE.load_codec({**BLOBS, digest: (blob + bytes(4))[: len(blob) + change]}.__getitem__)


@settings(max_examples=200)
@given(
    st.sampled_from(sorted(json.loads(BUNDLE.manifest)["codec"])),
    st.none() | st.integers() | st.floats() | st.lists(st.integers()) | st.sampled_from([*BLOBS, "pca", "embedding"]),
)
def test_a_changed_manifest_is_refused_or_sound(key, value):
    manifest = json.loads(BUNDLE.manifest)
    manifest["codec"][key] = value
    assert refused_or_sound(json.dumps(manifest).encode(), BLOBS)


@settings(max_examples=300)
@given(st.sampled_from(sorted(BLOBS)), st.integers(0, 200), st.binary(min_size=1, max_size=8))
def test_a_changed_blob_is_refused_or_sound(name, position, patch):
    blob = bytearray(BLOBS[name])
    blob[position : position + len(patch)] = patch
    assert refused_or_sound(BUNDLE.manifest, {**BLOBS, name: bytes(blob)})
