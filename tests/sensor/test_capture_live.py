import os
import sys
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from facewire_common.errors import CameraError, ConfigError
from facewire_sensor.capture import CameraConfig, probe
from facewire_sensor.capture.picamera import PiCamera
from tests.sensor.fake_picamera2 import IMX219, IMX708, make_picamera2
from tests.sensor.scenes import opened
from tests.support.waiting import wait_until


@pytest.fixture
def pi(monkeypatch):
    module, harness = make_picamera2()
    monkeypatch.setitem(sys.modules, "picamera2", module)
    yield harness
    wait_until(lambda: harness.open == 0)
    assert harness.misuse == []


@pytest.fixture
def usb(monkeypatch):
    harness = SimpleNamespace(plugged=True, settings={}, shots=0)

    class Capture:
        def __init__(self, index):
            self._connected = harness.plugged and index == 2

        def isOpened(self):
            return self._connected

        def set(self, setting, value):
            harness.settings[setting] = value
            return setting != cv2.CAP_PROP_FPS

        def get(self, setting):
            return harness.shots * 5.0

        def read(self):
            time.sleep(0.005)
            self._connected &= harness.plugged
            harness.shots += self._connected
            return (True, np.zeros((48, 64, 3), np.uint8)) if self._connected else (False, None)

        def release(self):
            self._connected = False

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    return harness


def test_pi_frames_are_bgr_without_padding(pi):
    with opened("picamera", resolution=(101, 75), rotation=180) as source:
        pixels = wait_until(source.read).pixels_bgr
    assert pixels.shape == (74, 100, 3)
    assert pixels[-1, -1].tolist() == [200, 10, 10]
    assert (pixels[:-8] == (10, 10, 200)).all()


@pytest.mark.parametrize(
    ("modes", "resolution", "expected_size"),
    [(IMX219, None, (1640, 1232)), (IMX708, None, (2304, 1296)), (IMX219, (1920, 1080), (3280, 2464))],
)
def test_pi_uses_a_full_view_sensor_mode(pi, modes, resolution, expected_size):
    pi.modes = modes
    with opened("picamera", resolution=resolution) as source:
        wait_until(source.read)
    assert pi.configs[0]["sensor"] == {"output_size": expected_size, "bit_depth": 10}


def test_pi_main_stream_is_copied_only_on_demand(pi):
    with opened("picamera", resolution=(200, 140), rotation=90) as source:
        for _ in range(10):
            luma = wait_until(source.read).motion_pixels
        assert (luma.shape, set(luma.ravel()), pi.main_copy_count) == ((200, 140), {67}, 0)
        retained = [wait_until(source.read) for _ in range(10)]
    assert all(frame.pixels_bgr.shape == frame.shape == (200, 140, 3) for frame in retained)


def test_pi_camera_is_chosen_by_index(pi):
    with pytest.raises(CameraError, match=r"index 1 \(1 found\)"):
        probe("picamera:1", CameraConfig())
    pi.camera_count = 2
    with opened("picamera:1") as source:
        wait_until(source.read)
    assert set(pi.indices) == {1}


def test_busy_pi_camera_leaks_no_descriptor(pi):
    pi.busy, descriptor_count = True, len(os.listdir("/dev/fd"))  # noqa: PTH208
    for _ in range(20):
        with pytest.raises(CameraError, match="busy"):
            PiCamera(sys.modules["picamera2"].Picamera2, 0, CameraConfig())
    assert len(os.listdir("/dev/fd")) <= descriptor_count  # noqa: PTH208


def test_pi_gets_the_exposure_and_only_controls_that_it_has(pi):
    with opened("picamera", exposure_ms=100, fps=30) as source:
        wait_until(source.read)
    pi.autofocus = True
    with opened("picamera") as source:
        wait_until(source.read)
    assert [config["controls"] for config in pi.configs] == [
        {"FrameRate": 10, "ExposureTime": 100_000},
        {"FrameRate": 15, "AfMode": 2},
    ]


@pytest.mark.parametrize(
    ("fault", "value", "state", "words"),
    [
        ("plugged", False, "missing", "no Pi camera"),
        ("busy", True, "missing", "resource busy"),
        ("loose", True, "frozen", "no new frame"),
    ],
)
def test_pi_that_is_faulty_at_start_is_waited_for(pi, fault, value, state, words):
    setattr(pi, fault, value)
    with pytest.raises(CameraError, match=words):
        probe("picamera", CameraConfig(frozen_after_s=0.2))
    with opened("picamera", frozen_after_s=0.2) as source:
        wait_until(lambda: source.state == state)
        assert words in source.problem
        setattr(pi, fault, not value)
        wait_until(source.read)
        wait_until(lambda: (source.state, source.problem) == ("ok", None))
        assert not source.ended


@pytest.mark.parametrize("fault", ["loose", "stuck"])
def test_pi_that_freezes_is_reopened(pi, fault):
    with opened("picamera", frozen_after_s=0.2, resolution=(64, 64)) as source:
        before = wait_until(source.read)
        setattr(pi, fault, True)
        wait_until(lambda: source.state == "frozen")
        wait_until(lambda: len(pi.configs) > 1)
        source.read()
        setattr(pi, fault, False)
        after = wait_until(source.read)
    assert after.index > before.index
    assert after.scene_time_s > before.scene_time_s


def test_still_scene_is_not_frozen(pi):
    with opened("picamera", frozen_after_s=1, resolution=(64, 64)) as source:
        first = wait_until(source.read)
        wait_until(lambda: wait_until(source.read).scene_time_s > first.scene_time_s + 1.3)
        assert (source.state, len(pi.configs)) == ("ok", 1)


def test_missing_picamera2_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(ConfigError, match=r"apt install .*python3-picamera2"):
        opened("picamera")


def test_slow_reader_gets_the_newest_frame(usb):
    with opened("2") as source:
        wait_until(lambda: usb.shots > 30)
        assert source.read().index >= 29


def test_usb_camera_is_reopened_after_being_unplugged(usb):
    with opened("/dev/video2") as source:
        wait_until(source.read)
        usb.plugged = False
        wait_until(lambda: source.state == "missing")
        assert "USB camera 2" in source.problem
        source.read()
        usb.plugged = True
        wait_until(source.read)
        assert source.state == "ok"


def test_usb_camera_gets_its_settings_and_refusals_are_logged(usb, caplog):
    with opened("2", resolution=(1280, 720), exposure_ms=8, fps=5) as source:
        wait_until(source.read)
    asked = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_AUTO_EXPOSURE, cv2.CAP_PROP_EXPOSURE
    assert [usb.settings[setting] for setting in asked] == [1280, 720, 1, 80]
    assert "camera.fps" in caplog.text


def test_usb_camera_is_asked_for_720p_by_default(usb):
    with opened("2") as source:
        wait_until(source.read)
    assert (usb.settings[cv2.CAP_PROP_FRAME_WIDTH], usb.settings[cv2.CAP_PROP_FRAME_HEIGHT]) == (1280, 720)


def test_bug_in_the_camera_thread_reaches_the_reader(usb, monkeypatch):
    monkeypatch.setattr(cv2.VideoCapture, "read", lambda _: 1 / 0)
    with opened("2") as source, pytest.raises(ZeroDivisionError):
        wait_until(source.read)
