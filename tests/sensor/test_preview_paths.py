from pathlib import Path

import pytest

from facewire_sensor.preview_command import build_preview_path


@pytest.mark.parametrize(
    ("camera_name", "expected"),
    [("Front door", "view-Front door.jpg"), ("Tür", "view-Tür.jpg"), ("../a%2F", "view-..%2Fa%252F.jpg")],
)
def test_preview_file_names_are_readable_and_stay_in_the_target_directory(camera_name, expected):
    assert build_preview_path(Path("out/view.jpg"), camera_name) == Path("out") / expected
