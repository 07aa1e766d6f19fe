"""The scoring rule of `facewire lab walks`, and its errors for bad directories."""

import pytest

from facewire_common.errors import ConfigError
from facewire_lab.walks.scoring import Report, load_walk

BOX = (100, 100, 180, 180)


@pytest.fixture
def directory(tmp_path):
    for name in "ana", "bo", "cy":
        (tmp_path / "gallery" / name).mkdir(parents=True)
    (tmp_path / "video.mp4").touch()
    rows = "\ufeffFrame, person, x, y", "20,ana,140,140", "32, bo ,189,140", ",,,", "100,stranger,140,140"
    (tmp_path / "faces.csv").write_text("\r\n".join(rows), "utf-8")
    return tmp_path


def test_event_shows_the_person_in_its_widened_box_who_is_nearest_in_time(directory):
    walk = load_walk(directory)
    assert [walk.find_person(frame, BOX) for frame in (9, 10, 25, 27, 42, 43)] == [None, "ana", "ana", "bo", "bo", None]
    assert walk.find_person(32, (98, 100, 178, 180)) is None


def test_counts(directory):
    names = [(20, None), (21, "ana"), (32, "cy"), (100, "ana"), (500, "bo")]
    counts = load_walk(directory).score_reports(Report(frame, BOX, name) for frame, name in names)
    assert counts == {"people": 3, "logged": 3, "enrolled": 2, "named": 1, "wrong": 2, "duplicates": 1, "unlabelled": 1}


def test_subsets_split_the_gallery(directory):
    assert [list(load_walk(directory, subset).gallery) for subset in ("odd", "even")] == [["ana", "cy"], ["bo"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "lacks faces.csv"),
        (b"", "header frame,person,x,y"),
        (b"frame;person;x;y\n1;a;2;3", "comma-separated"),
        (b"frame,person,x,y\n", "no labelled face"),
        (b"frame,person,x,y\n1,a,2,3\n2,a,2", "line 3"),
        (b"frame,person,x,y\n1,,2,3", "person is empty"),
        (b"\xff\xfe", "UTF-8"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(directory, content, message):
    path = directory / "faces.csv"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        load_walk(directory)
