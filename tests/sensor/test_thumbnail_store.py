import random
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.clock import monotonic_ns
from facewire_common.protocol.bitmap import pack_bitmap, unpack_bitmap
from facewire_common.vision.image_io.thumbnail import encode_thumbnail, is_valid_thumbnail
from facewire_sensor.storage.thumbnails import ThumbnailStore
from tests.integrations.support import portrait
from tests.support.thumbnails import find_copies

RUN_ID = 7


def make_content(sequence):
    return random.Random(sequence).randbytes(1500)


def add_thumbnails(store, sequences, now_ms=0, captured_at_ns=None):
    for sequence in sequences:
        store.add(RUN_ID, sequence, {0: (captured_at_ns or monotonic_ns(), make_content(sequence))}, now_ms)


def list_sequences(store, stop):
    return [sequence for sequence in range(stop) if store.find(RUN_ID, sequence) == make_content(sequence)]


@pytest.fixture
def store(tmp_path):
    with closing(ThumbnailStore(tmp_path / "thumbnails.db", 100_000, 0)) as store:
        yield store


@given(st.sets(st.integers(5, 304)))
def test_a_bitmap_round_trips(members):
    assert unpack_bitmap(pack_bitmap(members, 5, 300), 5, 300) == members


def test_a_damaged_bitmap_keeps_nothing():
    assert unpack_bitmap(b"damaged", 0, 100) == set()


def test_a_thumbnail_fits_in_two_kilobytes():
    noisy = (portrait(0) + np.random.default_rng(0).normal(0, 15, portrait(0).shape)).clip(0, 255).astype(np.uint8)
    for crop in (portrait(0), np.dstack([noisy] * 3)):
        assert is_valid_thumbnail(content := encode_thumbnail(crop)) and len(content) <= 2000
    assert not is_valid_thumbnail(b"<svg onload='x'/>") and not is_valid_thumbnail(b"")


def test_the_oldest_are_evicted_at_the_size_limit(store, tmp_path):
    add_thumbnails(store, range(300))
    sequences = list_sequences(store, 300)
    store.close()
    assert sequences == list(range(sequences[0], 300)) and len(sequences) > 30
    assert (tmp_path / "thumbnails.db").stat().st_size < 120_000


def test_expiry_leaves_no_bytes(store, tmp_path):
    for sequence, now_ms in enumerate((0, 1000, 9000)):
        add_thumbnails(store, [sequence], now_ms)
    store.delete_expired(1500, 1000)
    assert list_sequences(store, 3) == [1] and find_copies(tmp_path, make_content(0)) == []


def test_a_review_keeps_only_the_listed_and_later_thumbnails(store, tmp_path):
    add_thumbnails(store, range(6))
    before_erasure_ns = monotonic_ns()
    store.start_review(1)
    add_thumbnails(store, [6], captured_at_ns=before_erasure_ns)
    add_thumbnails(store, [7])
    assert store.find_unreviewed_range(4) == (RUN_ID, 0, 4)
    store.apply_review(RUN_ID, 0, 4, {1, 3})
    assert store.find_unreviewed_range(4) == (RUN_ID, 4, 2) and store.erasure_count == 0
    store.finish_review(1)
    assert list_sequences(store, 8) == [1, 3, 7]
    assert not any(find_copies(tmp_path, make_content(sequence)) for sequence in (0, 2, 4, 5, 6))


def test_a_restart_does_not_confirm_an_unfinished_review(store, tmp_path):
    add_thumbnails(store, [0])
    store.start_review(1)
    store.close()
    with closing(ThumbnailStore(tmp_path / "thumbnails.db", 100_000, 1)) as reopened:
        assert reopened.erasure_count == 0


def test_a_damaged_file_is_replaced(tmp_path):
    (tmp_path / "thumbnails.db").write_bytes(make_content(9))
    with closing(ThumbnailStore(tmp_path / "thumbnails.db", 100_000, 0)) as store:
        add_thumbnails(store, [0])
        assert list_sequences(store, 1) == [0]
