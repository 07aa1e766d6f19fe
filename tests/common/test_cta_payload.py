"""A CTA payload holds several looks, and a reader that expects one JPEG gets the first."""

import numpy as np
import pytest

from facewire_common.protocol.messages import Mode
from facewire_common.vision.image_io.jpeg import MAX_CTA_LOOKS, decode_jpeg, encode_jpeg, split_jpegs
from facewire_sensor.encoder import FaceEncoder


@pytest.mark.parametrize(("look_count", "quality"), [(1, 30), (2, 1), (MAX_CTA_LOOKS, 100), (MAX_CTA_LOOKS + 3, 30)])
def test_payload_splits_into_the_first_looks(look_count, quality):
    crops = list(np.random.default_rng(look_count).integers(0, 256, (look_count, 32, 32, 3), np.uint8))
    payload = FaceEncoder(Mode.CTA, b"", 0, jpeg_quality=quality).encode(crops[0], None, crops[1:])

    expected = [encode_jpeg(crop, quality) for crop in crops[:MAX_CTA_LOOKS]]
    assert split_jpegs(payload) == expected
    assert np.array_equal(decode_jpeg(payload, 32, grey=False), decode_jpeg(expected[0], 32, grey=False))
    assert len(split_jpegs(payload * 9)) == MAX_CTA_LOOKS
