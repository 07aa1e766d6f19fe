"""Binary images for the block search."""

import cv2
import numpy as np
from hypothesis import strategies as st


def blots(seed, shape, size, white_above=0.0):
    field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), size)
    return field > white_above * field.std()


@st.composite
def image_pairs(draw):
    """From black through speckles and blots to white; the second is the first, moved and with some pixels flipped."""
    seed, shape = draw(st.integers(0, 2**31)), (draw(st.integers(16, 60)), draw(st.integers(16, 60)))
    current = blots(seed, shape, draw(st.sampled_from([2, 0.3, 5])), draw(st.sampled_from([0, -1, 1, -9, 9])))
    flipped = np.random.default_rng(seed).random(shape) < draw(st.sampled_from([0.03, 0, 0.5, 1]))
    return current, np.roll(current, (draw(st.integers(-17, 17)), draw(st.integers(-17, 17))), axis=(0, 1)) ^ flipped
