import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from facewire_common.errors import ConfigError
from facewire_common.vision.registry import load_models
from facewire_lab.experiments import dataset
from facewire_lab.experiments.cache import Cache
from facewire_lab.experiments.dataset import Directory
from facewire_lab.experiments.estimate import thesis_bits
from facewire_lab.experiments.splits import Protocol
from facewire_sink.recognition import ExecutionContext
from tests.lab.samples import write_people


def load(root, **options):
    return Directory(root, **options).load(load_models("fg11-ht-l2-opt"), ExecutionContext(2))


def test_the_thesis_protocol_takes_90_and_10_of_each_person():
    labels = np.repeat([1, 2, 3], [100, 300, 137])
    split = Protocol().split(labels, 0)
    assert np.bincount(labels[split.train]).tolist() == [0, 90, 90, 90]
    assert np.bincount(labels[split.test]).tolist() == [0, 10, 10, 10]


def test_splits_follow_their_seed_and_index_alone():
    labels = np.repeat([1, 2], 50)
    first = Protocol(10).split(labels, 1).test.tolist()
    assert Protocol(3).split(labels, 1).test.tolist() == first
    assert Protocol(10).split(labels, 2).test.tolist() != first
    assert Protocol(10, seed=1).split(labels, 1).test.tolist() != first


@given(st.lists(st.integers(1, 130), min_size=1, max_size=12), st.none() | st.integers(1, 8), st.booleans())
def test_no_photo_is_both_fitted_and_tested_and_no_stranger_is_enrolled(counts, enrol, open_set):
    counts = [2, *counts, 3]
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(1, len(counts) + 1), counts))
    split = Protocol(enrol=enrol, open_set=open_set).split(labels, 0)
    rows = np.concatenate([split.train, split.probes])
    enrolled, strangers = set(labels[split.train]), set(labels[split.strangers])
    assert len(set(rows)) == len(rows)
    assert len(set(labels[split.test])) >= 2
    assert set(labels[split.test]) <= enrolled
    assert not enrolled & strangers
    assert enrolled | strangers == set(labels)
    assert bool(strangers) == open_set
    assert np.bincount(labels[split.train]).max() <= (enrol or 90)


@pytest.mark.parametrize(
    ("counts", "open_set", "message"), [([5, 1, 1], False, "two usable photos"), ([5, 5], True, "three people")]
)
def test_too_few_photos_or_people_are_refused(counts, open_set, message):
    with pytest.raises(ConfigError, match=message):
        Protocol(open_set=open_set).split(np.repeat(np.arange(len(counts)) + 1, counts), 0)


def test_copies_junk_and_loose_photos_are_left_out_by_name(tmp_path):
    write_people(tmp_path, people=2, photos=3)
    first, second = sorted(tmp_path.iterdir())
    Image.open(first / "0.png").save(second / "copy.bmp")
    shutil.copy(first / "1.png", tmp_path / "loose.png")
    (first / "junk.jpg").write_text("not a photo")
    (first / ".DS_Store").write_text("stray")
    found = load(tmp_path)
    assert found.labels.tolist() == [1, 1, 1, 2, 2, 2]
    assert found.crops.shape == (6, 100, 100)
    reasons = {path.name: reason for path, reason in found.left_out}
    assert reasons.keys() == {"copy.bmp", "loose.png", "junk.jpg"}
    assert str(first / "0.png") in reasons["copy.bmp"]


def test_a_subset_is_drawn_by_its_seed(tmp_path):
    write_people(tmp_path, people=4)
    digests = [load(tmp_path, per_person=2, seed=seed).digest for seed in (0, 0, 1)]
    assert digests[0] == digests[1] != digests[2]
    assert len(load(tmp_path, per_person=2).labels) == 8


def test_odd_directories_get_a_reason(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="cannot read the directory"):
        load(tmp_path / "missing")
    with pytest.raises(ConfigError, match="no subdirectory with photos"):
        load(tmp_path)
    write_people(tmp_path / "wrapper", people=2)
    with pytest.raises(ConfigError, match="only one subdirectory, wrapper"):
        load(tmp_path)
    (tmp_path / "blank").mkdir()
    Image.new("L", (100, 100)).save(tmp_path / "blank" / "0.png")
    with pytest.raises(ConfigError, match=r"fewer than two people.*no face"):
        load(tmp_path)
    monkeypatch.setattr(dataset, "MAX_PHOTOS", 5)
    with pytest.raises(ConfigError, match="--per-person"):
        load(tmp_path)


def test_the_thesis_estimate_counts_unseen_levels_once_and_clips():
    train = np.array([[0, 1], [0, 1], [0, -1], [1, -1]], np.int32)
    # The counts are (1, 3, 1) and (2, 1, 2), and 7 is clipped to 1.
    assert thesis_bits(train, np.array([[0, 0], [-1, 7]], np.int32)) == pytest.approx(
        -np.log2([3 / 5, 1 / 5, 1 / 5, 2 / 5]).sum() / 2
    )


def test_a_damaged_cache_entry_counts_as_missing(tmp_path):
    cache = Cache(tmp_path)
    cache.put(["key", 1], [0.5])
    assert (Cache(tmp_path).get(["key", 1]), cache.get(["key", 2])) == ([0.5], None)
    [entry] = tmp_path.iterdir()
    entry.write_text("[0.")
    assert cache.get(["key", 1]) is None
