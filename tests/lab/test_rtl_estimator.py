"""The motion estimator in simulation, against the sensor's search."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("amaranth")

from facewire_lab.bench.motion import count_cycles, iter_frame_pairs
from facewire_lab.rtl.simulate import estimate, extract_block_rows
from facewire_sensor.motion.bits import pack
from facewire_sensor.motion.search import search
from tests.sensor.blots import blots, image_pairs


def assert_agree(blocks, fast=False):
    """The blocks go through one estimator, back to back."""
    blocks = [(pack(current), pack(reference), x, y) for current, reference, x, y in blocks]
    searches = [search(current, reference, [(x, y)], fast=fast) for current, reference, x, y in blocks]
    expected = [(*found.vectors_xy[0], found.sads[0], count_cycles(found)[0]) for found in searches]
    assert estimate([extract_block_rows(*block) for block in blocks], fast=fast) == expected


@settings(max_examples=4)
@given(image_pairs(), st.integers(-8, 24), st.integers(-8, 24), st.booleans())
def test_vector_sad_and_cycles_equal_the_software(pair, x, y, fast):
    assert_agree([(*pair, x, y)], fast)


def test_extremes_follow_one_another():
    black, texture = np.zeros((48, 48), bool), blots(4, (48, 48), 4)
    most_runs = np.tile(np.arange(48) % 4 < 2, (48, 1))
    pairs = [(black, ~black), (~black, ~black), (most_runs, np.roll(most_runs, 1, axis=1)), (~black, black)]
    pairs += [(texture, np.roll(texture, (-16, 15), axis=(0, 1))), (black, black)]
    assert_agree([(*pair, 16, 16) for pair in pairs])


def test_fast_mode_drops_what_the_software_drops():
    current, reference = blots(0, (48, 48), 4), blots(1, (48, 48), 4)
    exhaustive, fast = (search(pack(current), pack(reference), [(16, 16)], fast=fast) for fast in (False, True))
    assert fast.steps[0] < exhaustive.steps[0]
    assert_agree([(current, reference, 16, 16)], fast=True)


@pytest.mark.parametrize("name", ["akiyo", "foreman", "hall_monitor"])
def test_blocks_of_the_three_sequences(shared, name):
    blocks = []
    for binarisation, fifths in ("shape", (2, 3)), ("texture", (3,)):
        pairs = iter_frame_pairs(shared / f"data/video/{name}.mp4", binarisation, every=40)
        next(pairs)
        current, reference, corners = next(pairs)
        blocks += [(current, reference, *corners[len(corners) * fifth // 5].tolist()) for fifth in fifths]
    assert_agree(blocks)
