"""Assignment and frame-to-frame association, on synthetic detections."""

import math
from itertools import permutations

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_sensor.tracking.assignment import solve_assignment
from facewire_sensor.tracking.face import Face, FaceBox
from facewire_sensor.tracking.tracker import update_tracks

HEIGHT_PX, MIN_SCORE = 40, 0.8
BLANK = np.zeros((300, 900, 3), np.uint8)


def make_face(centre, score=0.9):
    return Face(FaceBox(centre, 0.8 * HEIGHT_PX, HEIGHT_PX), score, np.zeros((5, 2), np.float32))


@given(st.integers(0, 4), st.integers(0, 4), st.data())
def test_assignment_equals_exhaustive_search(row_count, column_count, data):
    cost = st.one_of(st.floats(0, 3), st.sampled_from([1.0, math.inf]))
    costs = [[data.draw(cost) for _ in range(column_count)] for _ in range(row_count)]
    pairs = solve_assignment(costs, max_cost=2)
    assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == len(pairs)
    expected = min(
        sum(2 if column is None else costs[row][column] for row, column in enumerate(columns))
        for columns in permutations([*range(column_count), *[None] * row_count], row_count)
    )
    assert sum(costs[row][column] for row, column in pairs) + 2 * (row_count - len(pairs)) == pytest.approx(expected)


@given(st.sampled_from([5, 10, 30]), st.floats(1.5, 4), st.floats(0.3, 1), st.integers(0, 1000))
def test_crossing_faces_keep_their_tracks_through_missed_detections(fps, speed, offset, seed):
    """`speed` is in face heights a second, and `offset` is the distance between the two paths."""
    generator, tracks, initial_tracks = np.random.default_rng(seed), [], None
    missed_index = generator.integers(3, 2 * fps - 1)
    for index in range(2 * fps):
        shift = speed * HEIGHT_PX * (index / fps - 1)
        centres = [complex(450 + shift, 150), complex(450 - shift, 150 + offset * HEIGHT_PX)]
        faces = [make_face(centre + complex(*generator.normal(0, 0.5, 2))) for centre in centres]
        tracks = update_tracks(tracks, [] if index == missed_index else faces, BLANK, index / fps, MIN_SCORE)
        initial_tracks = initial_tracks or tracks
    assert tracks == initial_tracks
    assert [track.face for track in tracks] == faces


def test_low_score_detection_continues_a_track_but_starts_none():
    tracks = update_tracks([], [make_face(100 + 100j), make_face(500 + 100j, 0.6)], BLANK, 0.0, MIN_SCORE)
    for index in range(1, 20):
        assert update_tracks(tracks, [make_face(100 + 5 * index + 100j, 0.6)], BLANK, index / 10, MIN_SCORE) == tracks
    assert len(tracks) == 1
    assert update_tracks(tracks, [], BLANK, 2.6, MIN_SCORE) == []


def test_abrupt_change_of_appearance_is_flagged():
    first, second = (
        cv2.GaussianBlur(np.random.default_rng(seed).integers(0, 256, BLANK.shape, np.uint8), (0, 0), 1.5)
        for seed in (0, 1)
    )
    tracks, flags = [], []
    for index, pixels in enumerate([first, first, first // 2, second, second]):
        (track,) = tracks = update_tracks(tracks, [make_face(100 + 100j)], pixels, index / 10, MIN_SCORE)
        flags.append(track.has_changed)
    assert flags == [False, False, False, True, False]
