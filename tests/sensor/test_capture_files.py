import os
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from facewire_common.config import validate
from facewire_common.errors import CameraError, ConfigError
from facewire_sensor.capture import CameraConfig, open_source, probe
from tests.sensor.scenes import opened, read_all, write_video


def write_still(path, grey=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 6), grey).save(path, "PNG")
    return path


def ramp(count):
    return [np.full((96, 128, 3), 4 * index, np.uint8) for index in range(count)]


def test_unreadable_still_is_logged_and_keeps_its_index(tmp_path, caplog):
    for grey, name in enumerate(["ann/1.png", "ann/deep/2.PNG", "bob/4.png", "loose.png"]):
        write_still(tmp_path / name, grey)
    (tmp_path / "bob/3.jpg").write_bytes(b"not a picture")
    (tmp_path / "ann/.DS_Store").write_bytes(b"stray")
    frames = read_all(tmp_path)
    assert [(frame.index, frame.label, frame.pixels_bgr[0, 0, 0]) for frame in frames] == [
        (0, "ann", 0),
        (1, "ann", 1),
        (3, "bob", 2),
        (4, None, 3),
    ]
    assert all(frame.scene_time_s is None for frame in frames)
    assert "3.jpg" in caplog.text


def test_replay_resumes_and_notices_changed_files(tmp_path):
    for number in range(3):
        write_still(tmp_path / f"{number}.png")
    with opened(tmp_path) as source:
        source.skip_to(2)
        assert [frame.index for frame in iter(source.read, None)] == [2]
        before = source.fingerprint
    assert opened(tmp_path).fingerprint == before
    os.utime(tmp_path / "1.png", (1, 1))
    assert opened(tmp_path).fingerprint != before


def test_stopped_replay_has_not_ended(tmp_path):
    stop = threading.Event()
    stop.set()
    source = open_source(str(write_still(tmp_path / "a.png")), CameraConfig(), stop)
    assert source.read() is None
    assert not source.ended


def test_single_still_is_upright_at_full_size(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (400, 200)).save(tmp_path / "phone.JPG", exif=exif)
    (frame,) = read_all(tmp_path / "phone.JPG", resolution=(64, 64))
    assert (frame.pixels_bgr.shape, frame.label) == ((400, 200, 3), None)


@pytest.mark.parametrize(
    ("settings", "corner"),
    [
        ({"rotation": 90}, (0, 5)),
        ({"rotation": 180}, (5, 7)),
        ({"rotation": 270}, (7, 0)),
        ({"flip": "horizontal"}, (0, 7)),
        ({"flip": "vertical"}, (5, 0)),
        ({"rotation": 90, "flip": "horizontal"}, (0, 0)),
    ],
)
def test_rotation_is_clockwise_and_comes_before_the_flip(tmp_path, settings, corner):
    pixels = np.zeros((6, 8), np.uint8)
    pixels[0, 0] = 255
    cv2.imwrite(str(tmp_path / "a.png"), pixels)
    assert read_all(tmp_path / "a.png", **settings)[0].pixels_bgr[corner][0] == 255


def test_video_gives_every_frame_in_scene_time(tmp_path, caplog):
    frames = read_all(write_video(tmp_path / "a.avi", ramp(12), fps=4), resolution=(64, 64), rotation=90)
    assert [frame.index for frame in frames] == list(range(12))
    assert [frame.scene_time_s for frame in frames] == pytest.approx([index / 4 for index in range(12)])
    assert [frame.pixels_bgr.mean() for frame in frames] == pytest.approx(range(0, 48, 4), abs=2)
    assert frames[0].pixels_bgr.shape == (64, 48, 3)
    assert not caplog.text


@pytest.mark.parametrize("name", ["concat:a|b %03d.avi", os.fsdecode(b"caf\xe9.avi")])
def test_video_file_name_is_not_interpreted(tmp_path, name):
    assert len(read_all(write_video(tmp_path / "a.avi", ramp(3)).rename(tmp_path / name))) == 3


def test_truncated_video_is_played_with_a_warning(tmp_path, caplog):
    noise = np.random.default_rng(0).integers(0, 255, (60, 96, 128, 3), np.uint8)
    path = write_video(tmp_path / "a.avi", list(noise))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 20 < len(read_all(path)) < 40
    assert "may be damaged" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.mp4", "does not exist"),
        ("junk.mp4", "not a video"),
        ("junk.jpg", "can be read"),
        ("empty", "no images"),
    ],
)
def test_source_that_can_never_work_is_refused(tmp_path, name, message):
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 100)
    (tmp_path / "junk.jpg").write_bytes(b"junk" * 100)
    (tmp_path / "empty").mkdir()
    with pytest.raises(CameraError, match=message):
        probe(str(tmp_path / name), CameraConfig())


@pytest.mark.parametrize("table", [{"rotation": 45}, {"resolution": [0, 480]}, {"exposure_ms": -1}, {"flip": True}])
def test_bad_setting_is_named(table):
    with pytest.raises(ConfigError, match=next(iter(table))):
        validate(CameraConfig, table, "[camera]")
