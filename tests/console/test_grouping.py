import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.vision.registry import SFACE_IMPOSTOR_COSINE
from facewire_sink.recognition.calibration.impostor_scores import extrapolate_table
from facewire_sink.recognition.clustering import NumberedFaces, assign_numbers, select_representatives
from facewire_sink.recognition.training.hard_negatives import l2_normalise

TABLE = extrapolate_table(SFACE_IMPOSTOR_COSINE)


def build_unit_vectors(*degrees):
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1).astype(np.float32)


def list_numbers(vectors, frames=None, batch_size=1, select_unnamed=set):
    event_ids = np.arange(1, len(vectors) + 1)
    qualities = np.ones(len(vectors), np.float32)
    faces = NumberedFaces(event_ids, event_ids * 0, vectors, qualities, np.array(frames or event_ids))
    window = faces.select(slice(0))
    for start in range(0, len(vectors), batch_size):
        window = assign_numbers(TABLE, window, faces.select(slice(start, start + batch_size)), select_unnamed)
    return window.numbers.tolist()


def test_a_face_between_two_people_does_not_join_them():
    assert list_numbers(build_unit_vectors(0, 2, 4, 40, 80, 82, 84)) == [1, 1, 1, 1, 5, 5, 5]


def test_twins_in_one_frame_are_two_people():
    assert list_numbers(build_unit_vectors(0, 10, 1, 11), [0, 0, 1, 2]) == [1, 2, 1, 2]


def test_a_number_is_not_reused_once_its_events_are_named():
    assert list_numbers(build_unit_vectors(0, 1, 2), select_unnamed=lambda ids: set(ids) - {1}) == [1, 2, 2]


@given(st.integers(0, 2**32 - 1))
def test_numbers_do_not_depend_on_batching_and_representatives_agree(seed):
    vectors = l2_normalise(np.random.default_rng(seed).normal(size=(20, 4)).astype(np.float32))
    numbers = list_numbers(vectors, batch_size=20)
    assert numbers == list_numbers(vectors, batch_size=7)
    for number in set(numbers):
        group = vectors[np.array(numbers) == number]
        core = group[select_representatives(group, 0.65, 5)]
        assert 1 <= len(core) <= 5 and (core @ core.T).min() >= 0.6499
