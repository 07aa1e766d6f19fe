"""The motion gate by itself, and in a pipeline with the built-in models."""

import subprocess
import sys
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.vision.registry import load_models
from facewire_lab.bench import gate as gate_bench
from facewire_lab.orl import read_orl
from facewire_sensor.motion.contrast_map import ContrastMapBuilder
from facewire_sensor.motion.gate import MotionGate
from facewire_sensor.pipeline import Pipeline, TrackingConfig
from tests.sensor.blots import blots
from tests.sensor.scenes import play, read_all, write_video

AREA = (0, 0, 320, 240)
ROOM = np.dstack([cv2.GaussianBlur(np.where(blots(0, (240, 320), 9), 150, 70).astype(np.uint8), (0, 0), 1)] * 3)
BLANK = np.full_like(ROOM, 110)


@cache
def load_faces():
    return [photos[0] for photos in read_orl().values()]


def paste_face(face, x, y, height=96, room=ROOM):
    """The head may hang over the left edge."""
    head = cv2.resize(face, (height * 92 // 112, height), interpolation=cv2.INTER_AREA)[:, max(0, -x) :]
    picture = room.copy()
    picture[y : y + height, max(0, x) : max(0, x) + head.shape[1]] = head[..., None]
    return picture


def add_noise(pictures, noise=3, gains=(1,)):
    generator = np.random.default_rng(1)
    grain = generator.standard_normal(2 * ROOM.size, np.float32) * noise
    for index, picture in enumerate(pictures):
        fresh = grain[generator.integers(ROOM.size) :][: ROOM.size].reshape(ROOM.shape)
        yield np.clip(picture * np.float32(gains[index % len(gains)]) + fresh, 0, 255).astype(np.uint8)


def get_scan_boxes(pictures, area=AREA, min_face_px=32):
    """The fine scans asked for in each frame, at five a second."""
    gate, boxes = MotionGate(min_face_px), []
    for index, pixels in enumerate(pictures):
        gate.update(pixels, area, index / 5)
        boxes.append(gate.pop_scan_boxes(coarse=True, fine=True)[1])
    return boxes


@pytest.mark.parametrize("room", [ROOM, BLANK, ROOM // 8], ids=["room", "blank", "dark"])
@pytest.mark.parametrize("noise", [0, 3, 10, 25])
def test_noise_schedules_no_scans(room, noise):
    boxes = get_scan_boxes(add_noise([room] * 60, noise))
    assert boxes[0] == [AREA]
    assert sum(map(bool, boxes[8:])) <= 1
    assert not any(boxes[20:])


@pytest.mark.parametrize(
    "gains",
    [[1, 0.8, 1.2, 0.9], [1] * 30 + [0.4] * 30, [0.4] * 30 + [1.4] * 30, np.linspace(1.3, 0.4, 60)],
    ids=["flicker", "lamp off", "lamp on", "dusk"],
)
def test_a_change_of_light_schedules_one_scan_at_most(gains):
    assert sum(map(bool, get_scan_boxes(add_noise([ROOM] * 60, gains=gains))[8:])) <= 1


def test_a_light_coming_on_and_each_half_minute_bring_a_whole_scan():
    boxes = get_scan_boxes([ROOM // 2] * 10 + [ROOM] * 160)
    assert [index for index, each in enumerate(boxes) if each] == [0, 10, 160]
    assert boxes[10] == boxes[160] == [AREA]


@given(st.integers(0, 23), st.integers(0, 220), st.integers(0, 130), st.sampled_from([16, 32, 63, 64]), st.booleans())
def test_the_smallest_face_is_scanned_whole_and_little_else_is(person, x, y, min_face_px, is_dim):
    height, gain = min_face_px * 5 // 4, 0.3 if is_dim else 1
    pictures = add_noise([ROOM] * 8 + [paste_face(load_faces()[person], x, y, height)], gains=[gain], noise=2)
    ((left, top, right, bottom),) = get_scan_boxes(pictures, min_face_px=min_face_px)[-1]
    assert left <= x + 0.15 * height < x + 0.67 * height <= right
    assert top <= y + 0.3 * height < y + 0.85 * height <= bottom
    assert max(right - left, bottom - top) <= 5 * max(32, min_face_px)


def test_a_change_too_slow_to_see_adds_up():
    arrived = paste_face(load_faces()[0], 100, 60)
    assert any(
        get_scan_boxes(cv2.addWeighted(ROOM, 1 - weight, arrived, weight, 0) for weight in np.linspace(0, 1, 100))[1:]
    )


def test_movement_outside_the_area_is_ignored_and_distant_movements_are_scanned_apart():
    pictures = [ROOM, paste_face(load_faces()[1], 260, 170, 40, paste_face(load_faces()[0], 10, 10, 40))]
    assert len(get_scan_boxes(pictures)[1]) == 2
    assert get_scan_boxes(pictures, (100, 0, 200, 240)) == [[(100, 0, 200, 240)], []]


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([16, 64, 1000]))
def test_frames_of_any_size_and_layout(height, width, min_face_px):
    picture = np.random.default_rng(0).integers(0, 256, (width, height, 3), np.uint8).transpose(1, 0, 2)
    first, again, changed = get_scan_boxes([picture, picture.copy(), picture[::-1]], (0, 0, width, height), min_face_px)
    assert (first, again) == ([(0, 0, width, height)], [])
    assert all(0 <= left < right <= width and 0 <= top < bottom <= height for left, top, right, bottom in changed)


@pytest.mark.parametrize("height", [70, 140])
def test_block_matching_follows_most_faces_to_within_a_cell(height):
    sketcher, errors = ContrastMapBuilder(4), []
    box = 110 + height // 12, 50 + height // 7, 110 + height * 3 // 4, 50 + height
    for face, (dx, dy) in zip(load_faces() * 4, np.random.default_rng(0).integers(-40, 40, (200, 2)), strict=False):
        before, after = (sketcher.sketch(paste_face(face, 110 + x, 50 + y, height)) for x, y in [(0, 0), (dx, dy)])
        errors.append(abs(after.shift_since(before, box) - complex(dx, dy)))
    assert np.percentile(errors, 90) <= 4


class CountingModels:
    """The built-in models, counting the pixels that the detector is given."""

    def __init__(self):
        self.models, self.pixels = load_models("builtin"), 0

    def __getattr__(self, name):
        return getattr(self.models, name)

    def detect(self, pixels_bgr, min_score):
        self.pixels += pixels_bgr.size // 3
        return self.models.detect(pixels_bgr, min_score)


def collect_visits(pictures, models=None, **settings):
    return play(
        Pipeline(models or CountingModels(), TrackingConfig(**settings), faces=False), add_noise(pictures), fps=5
    )


def test_someone_there_at_the_start_is_seen_and_then_costs_almost_nothing():
    gated, plain, pictures = CountingModels(), CountingModels(), [paste_face(load_faces()[0], 100, 60)] * 100
    assert [at_s <= 1.5 for at_s, _ in collect_visits(pictures, gated)] == [True]
    assert len(collect_visits(pictures, plain, motion_gate=False)) == 1
    assert gated.pixels < plain.pixels / 15


def test_walking_in_standing_still_for_long_and_moving_on_is_one_visit():
    steps = [paste_face(load_faces()[3], x, 60) for x in range(-70, 200, 15)]
    assert len(collect_visits([ROOM] * 5 + steps[:10] + [steps[10]] * 5 * 70 + steps[10:])) == 1


@pytest.mark.parametrize("room", [ROOM, BLANK], ids=["room", "blank"])
@pytest.mark.parametrize(("away_s", "count"), [(3, 1), (8, 2)])
def test_time_passes_while_the_room_is_still(room, away_s, count):
    there = [paste_face(load_faces()[0], 100, 130, room=room)] * 15
    assert len(collect_visits([room] * 5 + there + [room] * 5 * away_s + there)) == count


def test_another_face_in_the_same_place_is_noticed():
    assert (
        len(collect_visits([paste_face(load_faces()[0], 100, 60)] * 20 + [paste_face(load_faces()[9], 100, 60)] * 10))
        == 2
    )


def test_a_picture_that_goes_dark_and_stays_still_is_judged():
    pipeline = Pipeline(CountingModels(), TrackingConfig(), faces=False)
    play(pipeline, [ROOM] * 22 + [ROOM // 20] * 15, fps=5)
    assert pipeline.health().picture == "dark"


def test_stills_do_not_load_the_gate():
    script = (
        "import sys, numpy; from facewire_sensor.pipeline import *; from facewire_common.datatypes import Frame;"
        "from facewire_common.vision.registry import load_models;"
        "pipeline = Pipeline(load_models('builtin'), TrackingConfig(), faces=False);"
        "pipeline.step(Frame(numpy.ones((9, 9, 3), 'u1'), 0, 0));"
        "sys.exit('facewire_sensor.motion' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_visitors_arriving_in_a_still_room_are_each_seen_once(shared):
    models = load_models(str(shared / "models"))
    for path in sorted(shared.glob("data/video/visitors/*/*")):
        clip = [frame.pixels_bgr for frame in read_all(path)][::3]
        empty = np.tile(clip[0][:, :160], (1, 4, 1))
        reports = play(Pipeline(models, TrackingConfig(), faces=False), [empty] * 15 + clip + [empty] * 15, fps=10)
        assert [1.5 <= at_s <= 3 for at_s, _ in reports] == [True], path


def test_benchmark_gives_each_method_the_same_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(gate_bench, "_STILL_FRAMES", 12)
    rows = gate_bench.measure_gate(write_video(tmp_path / "room.avi", [ROOM] * 8), "builtin")
    assert [(row["scene"], row["frames"], row["events"]) for row in rows] == [("room.avi", 8, 0)] * 3 + [
        ("still", 12, 0)
    ] * 2
