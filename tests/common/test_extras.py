import json

import pytest

from facewire_common.extras import build_requirement


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (None, "facewire[sink]"),
        ({"url": "file:///src/facewire", "dir_info": {}}, "facewire[sink] @ file:///src/facewire"),
        ({"url": "file:///dist/facewire.whl", "archive_info": {}}, "facewire[sink] @ file:///dist/facewire.whl"),
        (
            {"url": "https://git.example/facewire", "vcs_info": {"vcs": "git", "commit_id": "abc123"}},
            "facewire[sink] @ git+https://git.example/facewire@abc123",
        ),
    ],
)
def test_an_extra_is_requested_from_the_origin_of_the_install(origin, expected):
    assert build_requirement("sink", origin and json.dumps(origin)) == expected
