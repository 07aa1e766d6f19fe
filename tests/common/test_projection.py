from functools import cache

import numpy as np
import pytest

from facewire_common.bundle import Bundle, make_bundle
from facewire_common.pretrained import WEIGHTS_FILE, get_default_codec, load_pretrained_codec
from facewire_common.vision.photos import find_subject
from facewire_common.vision.registry import resolve_models
from tests.common.vision_samples import as_bgr, cached_models, orl


@cache
def features():
    """Two photos each of twelve people."""
    models = cached_models("builtin")
    pictures = [as_bgr(np.pad(photo, 40, mode="edge")) for name in list(orl())[:12] for photo in orl()[name][:2]]
    return np.stack([models.extract(models.align(p, find_subject(models, p).landmarks_xy[0])) for p in pictures])


def test_only_builtin_gets_the_shipped_projection():
    assert get_default_codec(resolve_models("builtin")[0]) is load_pretrained_codec()
    assert get_default_codec(resolve_models("fg11-ht-l2-opt")[0]) is None
    assert WEIGHTS_FILE.stat().st_size < 3_300_000


def test_codes_are_small_and_tell_people_apart():
    codec = load_pretrained_codec()
    payloads = [codec.encode(face) for face in features()]
    decoded, valid = codec.decode(payloads)
    exact = codec.project(features())

    assert valid.all() and np.mean(list(map(len, payloads))) <= 26
    assert np.linalg.norm(exact, axis=1) == pytest.approx(1, abs=1e-5)
    assert (exact * decoded).sum(axis=1).min() > 0.85
    assert ((decoded[1::2] @ exact[::2].T).argmax(axis=1) == np.arange(12)).sum() >= 11


@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1e30])
@pytest.mark.parametrize("count", [1, 30])
def test_no_features_give_a_vector_that_is_not_finite(value, count):
    vectors = load_pretrained_codec().project(np.full((count, 25088), value, np.float32))
    assert np.isfinite(vectors).all() and (value == 1e30 or not vectors.any())


def test_it_survives_a_bundle_at_any_step():
    codec = load_pretrained_codec().with_step(2.0)
    bundle, blobs = make_bundle(resolve_models("builtin")[0], codec)
    loaded = Bundle.parse(bundle.manifest).load_codec(blobs.__getitem__)

    assert loaded.encode(features()[0]) == codec.encode(features()[0])
    assert loaded.impostor_scores == codec.impostor_scores and not loaded.fitted
