"""Which person each directory of an upload is assigned to, and how uploads are split."""

import pytest

from facewire_sink.cli.photos import _plan_uploads
from facewire_sink.gallery.photo_layout import assign_directories, assign_files


def assign(root_name, photo_counts, depth=None):
    """Return each directory's person, or None where the layout is ambiguous."""
    paths = {tuple(filter(None, path.split("/"))): count for path, count in photo_counts.items()}
    return [None if problem else name for name, problem in assign_directories(root_name, paths, depth).values()]


@pytest.mark.parametrize(
    ("root_name", "photo_counts", "expected"),
    [
        ("photos", {"Ana": 3, "ben": 2, "0007": 1}, ["Ana", "ben", "0007"]),
        ("Staff Photos", {"Ana": 3, "Ben": 2}, ["Ana", "Ben"]),
        ("photos", {"": 1, "Ana": 3, "Ben": 2}, [None, "Ana", "Ben"]),
        ("photos", {"Halle Berry": 2, "Halle Berry/holiday": 1, "Ben": 1}, ["Halle Berry", "Halle Berry", "Ben"]),
        ("photos", {"ana/2019": 2, "ana/2020/june": 1}, ["ana", "ana"]),
        ("photos", {"Ana": 4, "Ana/Holiday": 2}, ["Ana", "Ana"]),
        ("Halle Berry", {"": 2, "holiday": 1}, [None, None]),
        ("Halle Berry", {"": 1, "holiday": 1, "work": 1}, [None, None, None]),
        ("Halle Berry", {"holiday": 1}, [None]),
        ("halle", {"": 1, "holiday": 5}, [None, None]),
        ("staff", {"sales/Jack": 3, "sales/Hans": 2, "Ana": 1}, [None, None, "Ana"]),
        ("staff", {"sales": 5, "sales/Jack": 3}, [None, None]),
        ("staff", {"Sales/Jack": 3, "Sales/Hans": 2}, [None, None]),
        ("staff", {"Sales/jack": 3, "Sales/hans": 2}, [None, None]),
        ("staff", {"Human Resources": 4, "Human Resources/jack": 3, "Human Resources/hans": 2}, [None, None, None]),
        ("staff", {"Ana/holiday": 3, "Ana/work": 2}, ["Ana", "Ana"]),
        ("staff", {"sales/jack": 3, "sales/hans": 2}, [None, None]),
        ("staff", {"営業/太郎": 3, "営業/花子": 2}, [None, None]),
        ("faces", {"train": 40, "Ana": 3}, [None, "Ana"]),
        ("faces", {"Zoe\u0308": 1}, ["Zo\u00eb"]),
    ],
)
def test_directories_are_people_only_where_that_is_unambiguous(root_name, photo_counts, expected):
    assert assign(root_name, photo_counts) == expected


def test_depth_states_which_level_is_named_after_people():
    photo_counts = {"sales/Jack": 3, "sales/Hans/2019": 2, "sales": 1}
    assert assign("staff", photo_counts, depth=2) == ["Jack", "Hans", None]
    assert assign("staff", photo_counts, depth=1) == ["sales"] * 3


def test_a_person_is_split_between_uploads_only_if_one_cannot_hold_them(tmp_path):
    counts = {"Ana": 98, "Ben": 3, "Cleo": 250}
    names = {tmp_path / f"{name}-{index:03}": name for name, count in counts.items() for index in range(count)}
    for path in names:
        path.touch()
    uploads = list(_plan_uploads(names))
    assert sorted(path for upload in uploads for path in upload) == sorted(names)
    assert max(map(len, uploads)) <= 100
    assert [sum(names[path] == "Ben" for path in upload) for upload in uploads].count(3) == 1
    first_sample = next(upload for upload in uploads if names[upload[-1]] == "Cleo")
    assert first_sample[-1].name > "Cleo-240"


@pytest.mark.parametrize(
    ("root_name", "file_names", "expected"),
    [
        ("photos", ["Ana Silva.jpg", "ben.PNG", "IMG_0001.jpg"], ["Ana Silva", "ben", None]),
        ("hr", ["Ana (2).jpg", "Ana_0003.jpg", "Ana - Copy (2).jpg", "김민수.jpg"], ["Ana", "Ana", "Ana", "김민수"]),
        ("Staff Photos", ["Zoe\u0308.jpg", "J. R. O'Neill-Ng.jpg"], ["Zo\u00eb", "J. R. O'Neill-Ng"]),
        ("photos", ["IMG_0001.jpg", "DSC01234.JPG", "P1010001.jpg", "0007.jpg", "Ana.jpg"], []),
        ("photos", ["Screenshot 2026-01-02 at 10.11.12.png", "WhatsApp Image.jpeg", "a3f9c2.jpg"], []),
        ("Halle Berry", ["Red Carpet.jpg", "Beach.jpg"], []),
        ("Ana", ["Beach.jpg", "Paris.jpg"], []),
        ("ana", ["beach.jpg", "paris.jpg"], []),
    ],
)
def test_files_are_named_after_people_only_where_that_is_unambiguous(root_name, file_names, expected):
    assert [name for name, _ in assign_files(root_name, file_names).values()] == expected
