"""Skipping the frames of a still scene loses no visit, and delays none by more than 2 s."""

from itertools import pairwise

import numpy as np
import pytest

from facewire_common.vision.registry import load_models
from facewire_lab.bench.encoding import encode_h264
from facewire_lab.bench.video import read_frames
from facewire_lab.walks.scoring import load_walk
from facewire_sensor.capture.packet_sizes import PacketSizeMonitor, measure_payload
from facewire_sensor.pipeline import Pipeline, TrackingConfig
from tests.sensor.scenes import opened
from tests.sensor.test_motion_gate import ROOM, add_noise, load_faces, paste_face
from tests.support.models import load_test_models

FPS = 10
KEY_INTERVALS_S = [1, 2, 4, 10]


class Replay:
    """Runs a pipeline on a file. Its clock is the count of packets read, which is when a live sensor would act."""

    def __init__(self, path, models, *, skips):
        self._pipeline, self._skips = Pipeline(models, TrackingConfig(), faces=False), skips
        self.detect_change, self._packet_count = self._pipeline.detect_change, 0
        self.frame_period_s = self._pipeline.frame_period_s
        self.indices, self.reports = [], []
        with opened(path) as source:
            source.scene_monitor = self
            for frame in iter(source.read, None):
                self.indices.append(frame.index)
                self.reports += [(self._packet_count, visit) for visit in self._pipeline.step(frame)]
        self.reports += [(self._packet_count, visit) for visit in self._pipeline.flush()]

    @property
    def is_idle(self):
        """The decoder asks once for each packet."""
        self._packet_count += 1
        return self._skips and self._pipeline.is_idle


@pytest.fixture(scope="module")
def builtin_models():
    return load_models("builtin")


@pytest.fixture(scope="module")
def default_models(shared):
    return load_test_models(shared, "sface")


def walk_past(frame_count):
    return [paste_face(load_faces()[0], 60 + 4 * step, 70) for step in range(frame_count)]


@pytest.mark.parametrize("bit_rate", [None, 300_000])
@pytest.mark.parametrize("key_interval_s", KEY_INTERVALS_S)
def test_brief_visits_between_key_frames_are_found(tmp_path, builtin_models, key_interval_s, bit_rate):
    # Each lasts 1.4 s, within frames that would otherwise be discarded. The second is the same person, 8.6 s later.
    pictures = [ROOM] * 83 + walk_past(14) + [ROOM] * 86 + walk_past(14) + [ROOM] * 23
    path = encode_h264(tmp_path / "a.mp4", add_noise(pictures), FPS, key_interval_s, bit_rate)
    replay = Replay(path, builtin_models, skips=True)
    assert [visit.frame // 20 for _, visit in replay.reports] == [4, 9]
    assert all(
        packet_count <= left + 2 * FPS for (packet_count, _), left in zip(replay.reports, (97, 197), strict=True)
    )
    assert max(after - before for before, after in pairwise(replay.indices)) <= 2 * FPS
    assert len(replay.indices) < (0.75 if key_interval_s <= 2 else 1.01) * len(pictures)


def test_key_frame_finds_a_visit_that_packet_sizes_hide(tmp_path, builtin_models, monkeypatch):
    monkeypatch.setattr(PacketSizeMonitor, "is_unusual", lambda *_: False)
    pictures = [ROOM] * 63 + walk_past(19) + [ROOM] * 40
    replay = Replay(encode_h264(tmp_path / "a.mp4", add_noise(pictures), FPS, 2), builtin_models, skips=True)
    assert len(replay.reports) == 1
    assert 55 not in replay.indices
    assert set(range(60, 90)) <= set(replay.indices)


def test_poster_does_not_prevent_skipping(tmp_path, builtin_models):
    path = encode_h264(tmp_path / "a.mp4", add_noise(walk_past(1) * 401), FPS, 2)
    replay = Replay(path, builtin_models, skips=True)
    assert len(replay.reports) == 1
    assert len(replay.indices) < 150


def test_held_packets_are_bounded(tmp_path, builtin_models, monkeypatch):
    monkeypatch.setattr("facewire_sensor.capture.decoder._MAX_HELD_BYTES", 20_000)
    path = encode_h264(tmp_path / "a.mp4", add_noise([ROOM] * 101), FPS, 2, 320_000)
    indices = Replay(path, builtin_models, skips=True).indices
    assert max(after - before for before, after in pairwise(indices)) <= 12


def test_filler_data_is_not_counted():
    assert measure_payload(b"slice\x0c" + b"\xff" * 5000 + b"\x80") == 7


def compare_walk(directory, target, models, key_interval_s, is_constant):
    walk = load_walk(directory, "all")
    first, second = (frame for frame, _ in zip(read_frames(walk.video), range(2), strict=False))
    fps = round(1 / (second.scene_time_s - first.scene_time_s))
    pictures = (frame.pixels_bgr for frame in read_frames(walk.video))
    encode_h264(target, pictures, fps, key_interval_s, 1_500_000 if is_constant else None)
    full, sparse = (Replay(target, models, skips=skips) for skips in (False, True))
    expected, actual = (
        {walk.find_person(visit.frame, visit.box): count / fps for count, visit in reversed(replay.reports)}
        for replay in (full, sparse)
    )
    expected.pop(None, None)
    assert expected
    assert expected.keys() <= actual.keys()
    delay_s = max(actual[person] - reported_s for person, reported_s in expected.items())
    print(directory.name, key_interval_s, is_constant, len(expected), len(sparse.indices), len(full.indices), delay_s)
    assert delay_s <= 2


def test_corridor_loses_no_visit(shared, tmp_path, default_models):
    compare_walk(shared / "data/walks/corridor", tmp_path / "a.mp4", default_models, 2, is_constant=True)


@pytest.mark.soak
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("key_interval_s", KEY_INTERVALS_S)
@pytest.mark.parametrize("name", ["portal", "crowd", "corridor", "corridor_night"])
def test_walks_lose_no_visit(shared, tmp_path, default_models, name, key_interval_s, is_constant):
    compare_walk(shared / "data/walks" / name, tmp_path / "a.mp4", default_models, key_interval_s, is_constant)


@pytest.mark.parametrize(("name", "settings"), [("flagged", {}), ("unflagged", {"aspect_ratio": "4:3"})])
def test_anamorphic_clip_shows_each_person_once(shared, default_models, name, settings):
    pipeline, inputs = Pipeline(default_models, TrackingConfig(), faces=False), shared / "data/inputs"

    def play_source(path, pipeline, **settings):
        with opened(path, **settings) as source:
            return [visit for frame in iter(source.read, None) for visit in pipeline.step(frame)] + pipeline.flush()

    visits = play_source(inputs / f"anamorphic_{name}.mp4", pipeline, **settings)
    for person in "ABCD":
        photos = play_source(inputs / "gallery" / person, pipeline)
        scores = [max(np.dot(visit.features, photo.features) for photo in photos) for visit in visits]
        assert sum(score > 0.55 for score in scores) == 1, scores
