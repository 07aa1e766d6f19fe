import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.codec import embedding_codec
from facewire_common.codec.embedding import build_centred_codec
from facewire_common.codec.projection import Projection, quantise_weights
from facewire_common.codec.range_coder import MAX_SYMBOL, TOTAL
from facewire_common.codec.tables import Tables
from facewire_common.errors import ConfigError
from facewire_common.pretrained import load_pretrained_codec
from facewire_common.pretrained.sface import SFACE_MEAN_EMBEDDING

FIXED = Tables(
    np.array([-1, 0, -2, 5], np.int32),
    np.array([4, 2, 6, 3], np.int32),
    np.array([16000, 33000, 16535, 1, 65535, 1, 4000, 15000, 27000, 15000, 4000, 536, 1, 65000, 535], np.uint16),
)


def unit_vectors(count, dimensions):
    vectors = np.random.default_rng(1).standard_normal((count, dimensions), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@st.composite
def tables_and_symbols(draw):
    cuts = st.sets(st.integers(1, TOTAL - 1) | st.sampled_from([1, 2, TOTAL - 2, TOTAL - 1]), min_size=1, max_size=6)
    counts = [np.diff([0, *sorted(cut), TOTAL]) for cut in draw(st.lists(cuts, min_size=1, max_size=40))]
    lowest = np.array([draw(st.integers(-3, 1)) for _ in counts], np.int32)
    tables = Tables(lowest, np.array(list(map(len, counts)), np.int32), np.concatenate(counts).astype(np.uint16))
    symbol = st.integers(-3, 3) | st.integers(-MAX_SYMBOL, MAX_SYMBOL)
    return tables, np.array([draw(symbol) for _ in counts], np.int32)


@pytest.mark.parametrize(
    ("symbols", "payload"),
    [
        ([0, 0, 0, 6], "64"),
        ([-1, 0, -2, 5], "0000"),
        ([1, 0, 2, 6], "fc"),
        ([7, -1, -4194303, 0], "ffff1effff0ffda4fffffdd0"),
    ],
)
def test_wire_bytes_are_pinned(symbols, payload):
    assert FIXED.encode(np.array(symbols, np.int32)).hex() == payload
    decoded, valid = FIXED.decode([bytes.fromhex(payload)])
    assert valid.all() and decoded.tolist() == [symbols]


def test_the_embedding_codec_is_pinned():
    codec = embedding_codec(128)
    assert (codec.step, codec.tables.counts[: codec.tables.sizes[0]].tolist()) == (
        1.52,
        [6, 739, 13916, 36213, 13916, 739, 6, 1],
    )
    assert (
        codec.encode(np.sin(np.arange(128, dtype=np.float32)) / 8).hex()
        == "bffdaa96cacc2a55cc029e19b0d9159c679fe0799d20d6f158229302"
    )


@given(tables_and_symbols())
def test_any_symbols_come_back_within_a_byte_of_their_information(case):
    tables, symbols = case
    payload = tables.encode(symbols)
    decoded, valid = tables.decode([payload])
    assert valid.all() and decoded[0].tolist() == symbols.tolist()
    assert -1.001 <= len(payload) - tables.bits(symbols[np.newaxis])[0] / 8 <= 1.001


def test_carries_through_long_runs_survive():
    random = np.random.default_rng(2)
    tables = embedding_codec(64, 0.05).tables
    symbols = np.rint(random.standard_normal((20_000, 64)) * 25).astype(np.int32)
    decoded, valid = tables.decode([tables.encode(row) for row in symbols])
    assert valid.all() and np.array_equal(decoded, symbols)


@given(tables_and_symbols(), st.lists(st.binary(max_size=80), max_size=8))
def test_junk_decodes_to_zeros_or_to_symbols_in_range(case, junk):
    decoded, valid = case[0].decode(junk)
    assert not decoded[~valid].any()
    assert np.abs(decoded).max(initial=0) <= MAX_SYMBOL


def test_only_what_the_encoder_writes_is_valid():
    payloads = [bytes([first]) for first in range(256)] + [value.to_bytes(2) for value in range(1 << 16)]
    decoded, valid = FIXED.decode(payloads)
    accepted = [payload for payload, good in zip(payloads, valid, strict=True) if good]
    assert accepted and accepted == [FIXED.encode(symbols) for symbols in decoded[valid]]


def test_a_bad_payload_does_not_disturb_its_neighbours():
    codec, faces = embedding_codec(128), unit_vectors(2, 128)
    first, second = map(codec.encode, faces)
    vectors, valid = codec.decode([first, b"", first[:10], first + bytes(2), b"\xff" * 100_000, second])
    assert valid.tolist() == [True, False, False, False, False, True]
    assert np.abs(vectors[valid] - faces).max() <= codec.spacing * 0.5001
    assert codec.decode([])[0].shape == (0, 128)


@pytest.mark.parametrize(("dimensions", "most_bytes", "least_cosine"), [(128, 25.6, 0.91), (512, 51.2, 0.73)])
def test_an_embedding_is_small_and_as_predicted(dimensions, most_bytes, least_cosine):
    codec, faces = embedding_codec(dimensions), unit_vectors(1000, dimensions)
    payloads = [codec.encode(face) for face in faces]
    sizes = np.array([len(payload) for payload in payloads])
    vectors = codec.decode(payloads)[0]
    cosine = ((vectors * faces).sum(axis=1) / np.linalg.norm(vectors, axis=1)).mean()
    assert sizes.mean() <= most_bytes and sizes.mean() == pytest.approx(codec.bytes_per_face, abs=0.2)
    assert np.abs(sizes - codec.estimate_bits(faces) / 8).max() <= 1.001
    assert cosine >= least_cosine and cosine == pytest.approx(codec.expected_cosine, abs=0.01)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_unusable_features_decode_to_zero(value):
    codec = embedding_codec(128)
    vectors, valid = codec.decode([codec.encode(np.full(128, value, np.float32))])
    assert valid.all() and not vectors.any()


def test_every_step_in_range_codes_and_others_are_refused():
    codec, face = embedding_codec(128), unit_vectors(1, 128)[0]
    finest, coarsest = (codec.with_step(step) for step in codec.step_range)
    assert len(finest.encode(face)) > len(codec.encode(face)) > len(coarsest.encode(face)) >= 1
    assert np.allclose(finest.decode([finest.encode(face)])[0], face, atol=1e-4)
    for step in (0, -1, 1e-9, 100, np.nan, np.inf):
        with pytest.raises(ConfigError, match="this codec takes"):
            codec.with_step(step)


@pytest.mark.parametrize("shape", [(1, 5), (7, 300), (6, 20_000)])
def test_one_face_and_a_batch_project_alike(shape):
    random = np.random.default_rng(3)
    directions, mean = random.standard_normal(shape, np.float32), random.standard_normal(shape[1], np.float32)
    features = random.standard_normal((30, shape[1]), np.float32)
    features[1, 0] = np.nan
    projection, exact = (
        Projection(mean, *quantise_weights(directions.copy())),
        np.nan_to_num((features - mean) @ directions.T),
    )
    for count in (3, 30):
        assert np.abs(projection.apply(features[:count]) - exact[:count]).max() < 0.05 * exact.std()


def test_the_largest_weights_and_inputs_do_not_overflow():
    projection = Projection(np.zeros(30_000, np.float32), np.full((1, 30_000), -128, np.int8), np.ones(1, np.float32))
    assert projection.apply(np.full((1, 30_000), -1, np.float32))[0, 0] == pytest.approx(128 * 30_000)


def test_a_centred_codec_is_invertible():
    codec, features = build_centred_codec(SFACE_MEAN_EMBEDDING), unit_vectors(50, 128)
    assert codec.is_invertible and not load_pretrained_codec().is_invertible
    assert np.allclose(codec.reconstruct(codec.project(features)), features, atol=1e-3)
    assert not codec.reconstruct(codec.decode([codec.encode(np.zeros(128, np.float32))])[0]).any()


def test_every_payload_of_a_centred_codec_fits_26_bytes():
    codec = build_centred_codec(SFACE_MEAN_EMBEDDING)
    features = SFACE_MEAN_EMBEDDING + 0.954 * unit_vectors(2000, 128)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    payloads = list(map(codec.encode, features))
    cosines = (codec.reconstruct(codec.decode(payloads)[0]) * features).sum(axis=1)
    assert max(map(len, payloads)) == 26 and cosines.mean() == pytest.approx(codec.expected_cosine, abs=0.002)
