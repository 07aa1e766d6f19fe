"""What a node in local mode may name while it is offline."""

import pytest

from facewire_common.recognition.local_gallery import LocalGallery


@pytest.mark.parametrize(("now_ms", "expected"), [(999, "Ana"), (1000, None), (None, None)])
def test_a_name_is_valid_only_while_the_time_is_known_to_be_before_its_expiry(now_ms, expected):
    gallery = LocalGallery(None, {1: "Ana", 2: "Ben"}, {1: 1000})
    assert (gallery.get_valid_name(1, now_ms), gallery.get_valid_name(2, now_ms)) == (expected, "Ben")
