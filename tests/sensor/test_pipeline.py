"""The pipeline's parts that need no detector."""

from itertools import accumulate, pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.datatypes import Frame
from facewire_common.errors import ConfigError
from facewire_common.vision.registry import load_models
from facewire_lab.orl import read_orl
from facewire_sensor.pipeline import Pipeline, TrackingConfig
from facewire_sensor.preview import REGION_BGR, draw_preview
from facewire_sensor.tracking.face import get_region_box, resample_patch
from facewire_sensor.tracking.quality import judge_picture
from facewire_sensor.tracking.timing import RateLimiter, SceneClock
from tests.sensor.scenes import play


@pytest.fixture(scope="module")
def builtin():
    return load_models("builtin")


@pytest.fixture(scope="module")
def face():
    return cv2.cvtColor(next(iter(read_orl().values()))[0], cv2.COLOR_GRAY2BGR)


def test_each_face_crop_gives_exactly_one_visit(builtin, face):
    pipeline = Pipeline(builtin, TrackingConfig(), faces=True)
    pipeline.max_fps, pipeline.region = 0.1, (0, 0, 0.1, 0.1)
    (first,), (again,), (blank,) = (
        pipeline.step(Frame(pixels, 7, 9, label="ann")) for pixels in (face, face, np.zeros_like(face))
    )
    assert (first.frame, first.captured_at_ns, first.label, first.box) == (7, 9, "ann", (0, 0, 92, 112))
    assert np.array_equal(again.features, builtin.extract(builtin.align_crop(face)))
    assert (blank.crop, blank.features, blank.quality, blank.box) == (None, None, None, first.box)
    assert pipeline.flush() == []
    assert pipeline.health().frames == 3


def test_features_are_omitted_for_cta_but_quality_is_not(builtin, face):
    pipeline = Pipeline(builtin, TrackingConfig(), faces=True)
    pipeline.want_features = False
    (visit,) = pipeline.step(Frame(face, 0, 0))
    assert (visit.features, visit.crop.shape, pipeline.health().cpu_s["extract"]) == (None, (100, 100), 0)
    assert visit.quality == builtin.estimate_quality(visit.crop)


def test_frame_rate_is_limited_by_scene_time(builtin, face):
    pipeline = Pipeline(builtin, TrackingConfig(), faces=True)
    pipeline.max_fps = 4
    assert [visit.frame for _, visit in play(pipeline, [face] * 20, fps=10)] == [0, 3, 5, 8, 10, 13, 15, 18]


@pytest.mark.parametrize("scene_time_s", [None, 0.0])
def test_whole_frames_without_a_detector_point_to_faces(face, scene_time_s):
    with pytest.raises(ConfigError, match="--faces"):
        Pipeline(load_models("fg11-ht-l2-opt"), TrackingConfig(), faces=False).step(Frame(face, 0, 0, scene_time_s))


def test_dark_and_blurred_pictures_are_distinguished_from_good_ones(face):
    picture = np.tile(face, (4, 6, 1))
    noise = np.random.default_rng(0).integers(0, 6, picture.shape, np.uint8)
    degraded = picture // 10, cv2.add(cv2.GaussianBlur(picture, (0, 0), 10), noise), np.full_like(picture, 128)
    assert [judge_picture(pixels) for pixels in (picture, *degraded)] == ["ok", "dark", "blurred", "blurred"]


def test_preview_marks_the_region_on_a_copy():
    frame = Frame(np.full((200, 400, 3), 100, np.uint8), 0, 0, 0.0)
    canvas = draw_preview(frame, None, TrackingConfig(), (0.5, 0.5, 0.9, 0.9))
    assert [canvas[150, x].tolist() for x in (100, 200, 300)] == [[50] * 3, list(REGION_BGR), [100] * 3]
    assert (frame.pixels_bgr == 100).all()


@given(st.tuples(*[st.floats(0, 1)] * 4), st.integers(1, 2000), st.integers(1, 2000))
def test_any_region_is_some_pixels_of_the_frame(region, height, width):
    x1, y1, x2, y2 = get_region_box(region, (height, width, 3))
    assert 0 <= x1 < x2 <= width
    assert 0 <= y1 < y2 <= height


@given(st.floats(0.3, 9), st.floats(5, 50))
def test_resampling_keeps_positions(scale, left):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    centres = left + (np.arange(16) + 0.5) * scale - 0.5
    assert resample_patch(ramp, left, 0, scale, (16, 4))[2] == pytest.approx(centres, abs=1.5)


@given(st.lists(st.floats(-100, 100).map(lambda gap: round(gap, 3)), min_size=2))
def test_scene_clock_only_moves_forwards(gaps_s):
    clock = SceneClock()
    assert all(earlier < later for earlier, later in pairwise(map(clock.advance, accumulate(gaps_s))))


@given(st.integers(1, 120), st.floats(0.05, 2))
def test_rate_limiter_keeps_its_mean_rate(fps, period_s):
    rate_limiter = RateLimiter()
    due_count = sum(rate_limiter.is_due(round(index / fps, 3), period_s) for index in range(20 * fps))
    assert due_count == pytest.approx(20 * min(fps, 1 / period_s), abs=1.5)
