"""Visits in real footage, and in footage cut together from it."""

import gc
import shutil
from functools import cache
from itertools import chain, repeat

import cv2
import numpy as np
import pytest

from facewire_common.datatypes import Frame
from facewire_common.errors import ConfigError
from facewire_common.vision.photos import detect_still
from facewire_common.vision.quality import LOW_QUALITY
from facewire_common.vision.registry import load_models
from facewire_lab.bench import video as video_bench
from facewire_sensor.pipeline import Pipeline, TrackingConfig
from facewire_sensor.preview import SKIPPED_BGR, USABLE_BGR, draw_preview
from facewire_sensor.tracking.looks import Look
from tests.sensor.scenes import opened, play, read_all
from tests.support.models import load_test_models

CLIPS = "a/again b/bird c/learn d/eat e/hungry a/brother b/milk c/book d/night a/help".split()  # noqa: SIM905
ONE_EACH = CLIPS[:5]


class Footage:
    def __init__(self, shared, models):
        self.directory = shared / "data/video"
        self.models = models
        self.load_clip = cache(
            lambda name: [frame.pixels_bgr for frame in read_all(self.directory / f"visitors/{name}.mkv")]
        )
        self.gallery = {name[0]: self.collect_visits(self.load_clip(name))[0].features for name in ONE_EACH}

    def load_head_clip(self, name):
        """The head and chest alone, which is quicker to work on."""
        return [pixels[:288, 192:448] for pixels in self.load_clip(name)]

    def make_empty_frames(self, count):
        return [self.load_clip("a/again")[0][:288, 384:]] * count

    def make_pipeline(self, **settings):
        return Pipeline(self.models, TrackingConfig(**settings), faces=False)

    def collect_visits(self, pictures, fps=30):
        return [visit for _, visit in play(self.make_pipeline(), pictures, fps)]

    def identify_visit(self, visit):
        features = self.models.extract(visit.crop) if visit.features is None else visit.features
        cosine, person = max((float(features @ known), person) for person, known in self.gallery.items())
        return person if cosine > 0.6 else "?"

    def identify_visits(self, pictures, fps=30):
        return "".join(map(self.identify_visit, self.collect_visits(pictures, fps)))

    def cover_face(self, pixels, top, bottom):
        """Paints over the face between these shares of its height."""
        x1, y1, x2, y2 = self.models.detect(pixels).box(0)
        covered = pixels.copy()
        covered[max(0, round(y1 + top * (y2 - y1))) : round(y1 + bottom * (y2 - y1)), x1 - 4 : x2 + 4] = 120, 140, 190
        return covered


@pytest.fixture(scope="module")
def footage(shared):
    return Footage(shared, load_test_models(shared, "sface"))


@pytest.mark.parametrize("name", CLIPS)
def test_each_clip_is_one_prompt_visit_of_the_right_person(footage, name):
    ((reported_s, visit),) = play(footage.make_pipeline(), footage.load_clip(name))
    assert reported_s <= 1.5
    assert visit.quality >= LOW_QUALITY
    assert np.linalg.norm(visit.features) == pytest.approx(1, abs=1e-5)
    for person, known in footage.gallery.items():
        assert visit.features @ known > 0.75 if person == name[0] else visit.features @ known < 0.55
    assert visit.box == pytest.approx(footage.models.detect(footage.load_clip(name)[visit.frame]).box(0), abs=8)


@pytest.mark.parametrize(
    ("change", "fps"),
    [
        pytest.param(lambda clip: [pixels[:, ::-1].copy() for pixels in clip], 30, id="mirrored"),
        pytest.param(lambda clip: [pixels // 3 for pixels in clip], 30, id="dark"),
        pytest.param(lambda clip: [cv2.resize(pixels, None, fx=0.6, fy=0.6) for pixels in clip], 30, id="small"),
        pytest.param(lambda clip: clip[::-1], 30, id="backwards"),
        pytest.param(lambda clip: clip[::3], 10, id="10 fps"),
        pytest.param(lambda clip: clip, 60, id="double speed"),
    ],
)
def test_other_footage_of_the_same_kind(footage, change, fps):
    assert [footage.identify_visits(change(footage.load_head_clip(name)), fps) for name in ONE_EACH] == list("abcde")


@pytest.mark.parametrize("name", ["b/bird", "d/eat"])
def test_tilted_head_is_aligned_upright_and_a_passing_hand_left_out(footage, name):
    tilt = cv2.getRotationMatrix2D((128, 110), -20, 1)
    (visit,) = footage.collect_visits(
        [cv2.warpAffine(pixels, tilt, (256, 288)) for pixels in footage.load_head_clip(name)]
    )
    assert visit.features @ footage.gallery[name[0]] > 0.9


@pytest.mark.parametrize("height", [1080, 160])
def test_1080p_from_far_and_near(footage, height):
    def reframe(pixels):
        wide = cv2.copyMakeBorder(pixels, 0, 600, 640, 640, cv2.BORDER_REPLICATE)
        half = height * 8 // 9
        return cv2.resize(wide[40 * (height < 1080) :][:height, 960 - half : 960 + half], (1920, 1080))

    assert footage.identify_visits(map(reframe, footage.load_clip("d/night")[:45:3]), fps=10) == "d"


def test_backs_of_heads_are_no_visit_and_a_passing_profile_is_unclear(footage):
    with opened(footage.directory / "quiet_room.mp4") as source:
        visits = footage.collect_visits((frame.pixels_bgr for frame in iter(source.read, None)), fps=10)
    assert len(visits) <= 1
    assert all(visit.quality < LOW_QUALITY for visit in visits)


def read_input(footage, name):
    return [frame.pixels_bgr for frame in read_all(footage.directory.parent / "inputs" / name)]


def test_every_masked_person_is_logged_once_as_unclear(footage):
    visits = footage.collect_visits(read_input(footage, "masked.mp4"), fps=10)
    central = [each for each in visits if each.box[0] < 125 < each.box[2] and each.box[1] < 125 < each.box[3]]
    assert [visit.frame // 20 for visit in central] == list(range(15))
    assert all(visit.quality < LOW_QUALITY for visit in central)


@pytest.mark.parametrize("motion_gate", [True, False])
@pytest.mark.parametrize("start_index", [0, 80])
def test_poster_is_one_visit_however_often_the_light_goes_off(footage, motion_gate, start_index):
    assert (
        len(play(footage.make_pipeline(motion_gate=motion_gate), read_input(footage, "poster.mp4")[start_index:], 10))
        == 1
    )


def test_poster_is_one_visit_although_something_hides_it(footage):
    poster = read_input(footage, "poster.mp4")[:60]
    assert len(footage.collect_visits(poster + [np.full_like(poster[0], 150)] * 200 + poster, fps=10)) == 1


@pytest.mark.parametrize(("masked_s", "expected"), [(3, [True]), (14, [False, True])])
def test_unclear_face_waits_and_is_reported_again_only_if_it_was_reported_as_unclear(footage, masked_s, expected):
    clip = footage.load_head_clip("b/milk")[:30:3]
    visits = footage.collect_visits(
        [footage.cover_face(clip[0], 0.55, 1.05)] * 10 * masked_s + clip + clip[::-1], fps=10
    )
    assert [visit.quality >= LOW_QUALITY for visit in visits] == expected
    assert footage.identify_visit(visits[-1]) == "b"


@pytest.mark.parametrize("fps", [5, 30])
@pytest.mark.parametrize("final_scale", [0.6, 1.2])
def test_approaching_face_is_judged_from_nearby_within_1_5_s_of_stopping(footage, fps, final_scale):
    clip = footage.load_head_clip("d/night")

    def render_frame(index):
        scale = 0.3 * (final_scale / 0.3) ** min(index / fps / 3, 1)
        matrix = cv2.getRotationMatrix2D((128, 110), 0, scale)
        return cv2.warpAffine(clip[index * 5 // fps], matrix, (256, 288), borderMode=cv2.BORDER_REPLICATE)

    ((reported_s, visit),) = play(footage.make_pipeline(), map(render_frame, range(6 * fps)), fps)
    assert 2 <= visit.frame / fps <= reported_s <= 4.5
    assert footage.identify_visit(visit) == "d"


@pytest.mark.parametrize("divisor", [1, 3])
def test_skull_print_is_no_visit(footage, divisor):
    assert len(footage.collect_visits([pixels // divisor for pixels in footage.load_clip("a/again")], fps=10)) == 1


@pytest.mark.parametrize("want_features", [True, False])
def test_people_replacing_each_other_with_no_gap(footage, want_features):
    pipeline = footage.make_pipeline()
    pipeline.want_features = want_features
    reports = play(pipeline, chain.from_iterable(map(footage.load_head_clip, CLIPS)))
    assert [footage.identify_visit(visit) for _, visit in reports] == [name[0] for name in CLIPS]
    assert all((visit.features is not None) == want_features for _, visit in reports)
    arrivals_s = np.cumsum([0] + [len(footage.load_head_clip(name)) for name in CLIPS[:-1]]) / 30
    assert all(0 <= at_s - arrived_s <= 1.5 for (at_s, _), arrived_s in zip(reports, arrivals_s, strict=True))


def test_two_people_within_half_a_second_are_not_fused(footage):
    first, second = footage.collect_visits(footage.load_head_clip("a/again")[:10] + footage.load_head_clip("b/milk"))
    assert first.features @ footage.gallery["a"] > 0.8 > 0.55 > first.features @ footage.gallery["b"]
    assert second.features @ footage.gallery["b"] > 0.8 > 0.55 > second.features @ footage.gallery["a"]


def test_several_people_at_once_and_twins(footage):
    rows = zip(*map(footage.load_head_clip, [*ONE_EACH, "b/bird"]), strict=False)
    visits = sorted(footage.collect_visits(map(np.hstack, rows)), key=lambda visit: visit.box)
    assert "".join(map(footage.identify_visit, visits)) == "abcdeb"


@pytest.mark.parametrize("frames", [45, 150])
def test_people_crossing(footage, frames):
    def render_frame(index):
        canvas, walked = np.full((288, 640, 3), 170, np.uint8), 500 * index // frames
        for name, x in ("a/help", walked), ("b/milk", 500 - walked):
            canvas[:, x : x + 130] = footage.load_clip(name)[index * 45 // frames][:288, 255:385]
        return canvas

    assert sorted(footage.identify_visits(map(render_frame, range(frames)))) == ["a", "b"]


@pytest.mark.parametrize(("top", "bottom"), [(0.6, 1.05), (-0.1, 1.1)], ids=["mouth", "all"])
def test_covered_face_is_the_same_visit(footage, top, bottom):
    clip = footage.load_head_clip("b/milk")
    assert (
        footage.identify_visits(clip + [footage.cover_face(pixels, top, bottom) for pixels in clip[::-1]] + clip) == "b"
    )


@pytest.mark.parametrize(("away_s", "expected"), [(3, "d"), (7, "dd")])
def test_coming_back_is_a_new_visit_only_after_a_while(footage, away_s, expected):
    assert (
        footage.identify_visits(
            footage.load_head_clip("d/night") + footage.make_empty_frames(30 * away_s) + footage.load_head_clip("d/eat")
        )
        == expected
    )


def test_min_score_excludes_faces(footage):
    assert play(footage.make_pipeline(min_score=0.99), footage.load_head_clip("c/book")) == []


def test_flush_during_a_stall_causes_no_second_visit(footage):
    pipeline, clip = footage.make_pipeline(), footage.load_head_clip("c/book")
    assert len(play(pipeline, clip[:2])) == 1
    assert play(pipeline, clip[2:], start_s=20) == []
    assert len(play(pipeline, clip, start_s=3600)) == 1


def test_low_frame_rate_limit_still_gives_one_prompt_visit(footage):
    pipeline = footage.make_pipeline()
    pipeline.max_fps = 0.1
    assert [at_s for at_s, _ in play(pipeline, footage.load_head_clip("b/milk") * 20)] == [0]
    assert pipeline.health().frames == 4


def test_long_visit_is_one_event_and_holds_few_frames(footage):
    pipeline, clip = footage.make_pipeline(), footage.load_head_clip("b/bird")
    assert len(play(pipeline, chain.from_iterable(repeat(clip + clip[::-1], 15)))) == 1
    gc.collect()
    assert sum(type(each) is Look for each in gc.get_objects()) <= 18


@pytest.mark.parametrize(
    ("reason", "degrade", "settings", "visit_count"),
    [
        ("small", lambda pixels: cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA), {}, 0),
        ("blurred", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3.5), {}, 1),
        ("turned", lambda pixels: pixels, {"max_turn": 0.01}, 1),
    ],
)
def test_poor_faces_are_counted_and_wait_for_the_end_of_the_track(footage, reason, degrade, settings, visit_count):
    pipeline, clip = footage.make_pipeline(**settings), [degrade(footage.load_head_clip("c/book")[0])] * 61
    assert len(pipeline.step(Frame(clip[0], 0, 0))) == 1
    assert [at_s for at_s, _ in play(pipeline, clip)] == [2] * visit_count
    assert pipeline.health().skipped == {"small": 0, "blurred": 0, "turned": 0, reason: 1}
    canvas = draw_preview(Frame(clip[0], 0, 0, 0.0), footage.models, TrackingConfig(**settings), None)
    assert (canvas == SKIPPED_BGR).all(axis=2).any()
    assert not (canvas == USABLE_BGR).all(axis=2).any()


@pytest.mark.parametrize("scene_time_s", [None, 0.0])
def test_region_limits_detection_and_boxes_stay_in_the_whole_frame(footage, scene_time_s):
    pixels = np.hstack([footage.load_head_clip("a/help")[0], footage.load_head_clip("d/eat")[0]])
    pipeline = footage.make_pipeline()
    pipeline.region = (0.5, 0.1, 1, 1)
    frame = Frame(pixels, 0, 0, scene_time_s)
    (visit,) = pipeline.step(frame) + pipeline.flush()
    everyone = detect_still(footage.models, pixels)
    assert footage.identify_visit(visit) == "d"
    assert visit.box == pytest.approx(max(map(everyone.box, range(len(everyone)))), abs=6)
    marked = (draw_preview(frame, footage.models, TrackingConfig(), pipeline.region) == USABLE_BGR).all(axis=2)
    assert marked[:, 256:].any()
    assert not marked[:, :256].any()


def test_repeated_stills_each_stand_alone(footage):
    pipeline, pixels = (
        footage.make_pipeline(),
        np.hstack([footage.load_head_clip("b/milk")[0], footage.load_head_clip("c/book")[0]]),
    )
    for index in range(2):
        visits = pipeline.step(Frame(pixels, index, 0, label="pair"))
        assert sorted((footage.identify_visit(each), each.frame) for each in visits) == [("b", index), ("c", index)]


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2), (17, 23)])
def test_frames_may_change_size(footage, shape):
    clip = footage.load_head_clip("b/milk")[:20]
    assert footage.identify_visits(clip + [np.zeros((*shape, 3), np.uint8)] * 70 + clip) == "b"


def test_tracking_with_features_that_cannot_tell_people_apart(footage, shared, tmp_path):
    shutil.copy(shared / "models/yunet.onnx", tmp_path)
    (tmp_path / "models.toml").write_text(
        '[detector]\nkind = "yunet"\nfile = "yunet.onnx"\n[extractor]\nkind = "network"\nname = "fg11-ht-l2-opt"\n'
    )
    models = load_models(str(tmp_path))
    pipeline = Pipeline(models, TrackingConfig(), faces=False)
    reports = play(pipeline, chain.from_iterable(map(footage.load_head_clip, ["b/bird", "c/book", "d/night"])))
    assert [visit.features.shape for _, visit in reports] == [(models.profile.dimensions,)] * 3


def test_benchmark_compares_the_same_frames(footage, shared):
    rows = video_bench.measure_pipeline(footage.directory / "visitors/e/hungry.mkv", str(shared / "models"))
    assert [(row["method"], row["frames"], row["events"]) for row in rows] == [
        ("plain loop", 49, 49),
        ("pipeline", 49, 1),
        ("decoding alone", 49, 0),
    ]
    with pytest.raises(ConfigError, match="give a video"):
        video_bench.measure_pipeline(footage.directory, str(shared / "models"))
