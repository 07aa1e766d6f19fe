"""Binary block matching against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from facewire_sensor.motion.bits import pack
from facewire_sensor.motion.search import search
from tests.sensor.blots import blots, image_pairs


def compute_all_sads(current, reference, x, y, reach):
    """By vector, y first, from -reach."""
    current, reference = np.pad(current, 48), np.pad(reference, 48)
    window = reference[y + 48 - reach :, x + 48 - reach :][: 2 * reach + 15, : 2 * reach + 15]
    return (sliding_window_view(window, (16, 16)) != current[y + 48 :, x + 48 :][:16, :16]).sum(axis=(2, 3))


@given(image_pairs(), st.integers(-20, 50), st.integers(-20, 50), st.integers(1, 16))
def test_exhaustive_search_finds_the_least_sad_and_fast_search_a_true_one(pair, x, y, reach):
    sads = compute_all_sads(*pair, x, y, reach)
    exhaustive, fast = (search(*map(pack, pair), [(x, y)], reach=reach, fast=fast) for fast in (False, True))
    assert exhaustive.sads[0] == sads.min() <= fast.sads[0]
    for actual in exhaustive, fast:
        assert sads[tuple(actual.vectors_xy[0, ::-1] + reach)] == actual.sads[0]


@pytest.mark.parametrize("vector", [(0, 0), (-16, -16), (15, 15), (15, -16), (-16, 15), (3, -7)])
def test_the_whole_range_is_searched(vector):
    current = blots(1, (64, 64), 1.5)
    actual = search(pack(current), pack(np.roll(current, vector[::-1], axis=(0, 1))), [(24, 24)])
    assert (tuple(actual.vectors_xy[0]), actual.sads[0]) == (vector, 0)


def test_of_equal_matches_the_nearest_wins():
    stripes = np.tile(np.arange(64) % 8 < 4, (64, 1))
    current = stripes.copy()
    current[30, 30] ^= True
    actual = search(pack(current), pack(np.roll(stripes, 1, axis=1)), [(24, 24)])
    assert actual.sads[0] == 1
    assert np.abs(actual.vectors_xy).max() == actual.vectors_xy[0, 0] == 1


def test_only_the_rarer_colour_is_visited():
    current, reference = blots(2, (48, 48), 2, white_above=1), blots(3, (48, 48), 2, white_above=1)
    plain, inverse = (
        search(pack(current), pack(reference), [(16, 16)]),
        search(pack(~current), pack(~reference), [(16, 16)]),
    )
    assert 0 < plain.pixels[0] == inverse.pixels[0] < 1024 * current[16:32, 16:32].sum() / 2


def test_reach_is_bounded():
    with pytest.raises(ValueError, match="1 to 16"):
        search(*[pack(np.zeros((16, 16), bool))] * 2, [(0, 0)], reach=17)


@pytest.mark.parametrize("name", ["akiyo.mp4", "foreman.mp4", "hall_monitor.mp4", "hall_monitor_masks.mkv"])
def test_savings_on_the_sequences_of_the_thesis(shared, name):
    from facewire_lab.bench import motion

    shape, _, texture, _ = motion.measure_searches([shared / "data/video" / name], every=70)
    assert shape["least_sad_percent"] == texture["least_sad_percent"] == 100
    assert shape["operations_saved_percent"] > 93.29
    assert shape["array_reads_saved_percent"] > 69.17
    assert max(shape["cycles"], texture["cycles"]) < 4588
