"""Which faces may share a name."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.datatypes import ExtractorProfile
from facewire_sink.gallery.consistency import select_consistent_faces

PROFILE = ExtractorProfile("test", 512, True, ((1e-2, 0.296), (1e-3, 0.363), (1e-4, 0.42), (1e-5, 0.475)))


def generate_faces(person_indices, seed=0):
    """Two faces of one person have a cosine of about 0.7, and those of different people about 0."""
    noise = np.random.default_rng(seed).normal(0, 0.65 / 512**0.5, (len(person_indices), 512))
    faces = np.eye(512)[list(person_indices)] + noise
    return (faces / np.linalg.norm(faces, axis=1, keepdims=True)).astype(np.float32)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_a_new_person_is_whoever_has_most_of_the_faces(person_indices):
    expected = [2 * person_indices.count(index) > len(person_indices) for index in person_indices]
    assert select_consistent_faces(PROFILE, generate_faces(person_indices), generate_faces([])).tolist() == expected


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_enrolled_faces_outrank_the_majority_of_an_upload(person_indices):
    selected = select_consistent_faces(PROFILE, generate_faces(person_indices), generate_faces([0], seed=1))
    assert selected.tolist() == [index == 0 for index in person_indices]


def test_a_forced_face_admits_its_like_however_many_others_there_are():
    enrolled = generate_faces([0] * 20 + [1], seed=1)
    assert select_consistent_faces(PROFILE, generate_faces([1, 2]), enrolled).tolist() == [True, False]


@pytest.mark.parametrize(("angles", "expected"), [([0, 25, 50, 75], True), ([0, 75], False)])
def test_a_gradual_change_of_appearance_is_followed(angles, expected):
    radians = np.radians(angles)
    faces = np.stack([np.cos(radians), np.sin(radians)], axis=1).astype(np.float32)
    assert select_consistent_faces(PROFILE, faces[1:], faces[:1]).all() == expected
