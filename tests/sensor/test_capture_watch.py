import os
import shutil
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from facewire_common.errors import ConfigError
from facewire_sensor.capture import CameraConfig, open_source
from tests.sensor.scenes import write_video


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """A directory, and a clock that advances whenever the source waits."""
    harness = SimpleNamespace(root=tmp_path / "inbox", state=tmp_path / "watch.db", now_s=0.0)
    harness.root.mkdir()
    monkeypatch.setattr("facewire_sensor.capture.watch.monotonic_s", lambda: harness.now_s)

    def advance_clock(duration_s):
        harness.now_s += duration_s

    def read_for(source, duration_s):
        frames, deadline_s = [], harness.now_s + duration_s
        while harness.now_s < deadline_s:
            frames.append(source.read())
        return [frame for frame in frames if frame]

    stop = SimpleNamespace(wait=advance_clock, is_set=lambda: False)
    harness.open, harness.read_for = (
        lambda: open_source(str(harness.root), CameraConfig(), stop, harness.state),
        read_for,
    )
    return harness


def write_still(path, grey):
    path.parent.mkdir(exist_ok=True)
    Image.new("L", (8, 6), grey).save(path, "PNG")
    os.utime(path, (grey, grey))


def write_clip(path):
    return write_video(path, [np.full((96, 128, 3), 99, np.uint8)] * 3)


def get_greys(frames):
    return [frame.pixels_bgr[0, 0, 0] for frame in frames]


def test_each_file_is_played_once_oldest_first_across_restarts(watch):
    write_still(watch.root / "z.png", 1)
    write_still(watch.root / "day/a.PNG", 2)
    (watch.root / "broken.mp4").write_bytes(b"junk")
    (watch.root / "broken.jpg").write_bytes(b"junk")
    write_still(watch.root / "upload.png.part", 9)
    with watch.open() as source:
        assert get_greys(watch.read_for(source, 10)) == [1, 2]
        write_still(watch.root / "b.png", 3)
        assert get_greys(watch.read_for(source, 10)) == [3]
        assert not source.ended
    write_still(watch.root / "z.png", 4)
    with watch.open() as source:
        assert get_greys(watch.read_for(source, 10)) == [4]


def test_growing_file_waits_until_it_is_complete(watch, tmp_path):
    data = write_clip(tmp_path / "a.avi").read_bytes()
    with watch.open() as source:
        for size in range(0, len(data), len(data) // 5):
            (watch.root / "a.avi").write_bytes(data[:size])
            assert watch.read_for(source, 2) == []
        (watch.root / "a.avi").write_bytes(data)
        assert [frame.index for frame in watch.read_for(source, 10)] == [0, 1, 2]


def test_interrupted_clip_is_played_again_under_the_same_fingerprint(watch):
    write_clip(watch.root / "a.avi")
    write_clip(watch.root / "b.avi")
    with watch.open() as source:
        while source.read() is None:
            pass
        interrupted = source.fingerprint
    with watch.open() as source:
        reads = [(frame, source.fingerprint) for _ in range(30) if (frame := source.read())]
    assert [fingerprint == interrupted for _, fingerprint in reads] == [True] * 3 + [False] * 3
    assert reads[3][0].scene_time_s - reads[2][0].scene_time_s > 60


def test_absent_files_are_forgotten_only_after_a_day(watch, tmp_path):
    write_still(watch.root / "a.png", 1)
    with watch.open() as source:
        assert len(watch.read_for(source, 10)) == 1
        watch.root.rename(tmp_path / "unmounted")
        watch.read_for(source, 5)
        assert source.state == "missing"
        watch.root.mkdir()
        watch.read_for(source, 5)
        shutil.move(tmp_path / "unmounted/a.png", watch.root)
        assert (watch.read_for(source, 10), source.state) == ([], "ok")
        (watch.root / "a.png").unlink()
        watch.read_for(source, 1)
        watch.now_s += 24 * 3600
        watch.read_for(source, 1)
    with closing(sqlite3.connect(watch.state)) as database:
        assert database.execute("SELECT count(*) FROM played").fetchone() == (0,)


def test_only_a_directory_can_be_watched(tmp_path):
    with pytest.raises(ConfigError, match="existing directory"):
        open_source(str(tmp_path / "absent"), CameraConfig(), threading.Event(), tmp_path / "watch.db")
