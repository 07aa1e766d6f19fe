"""What a sensor does for systemd and for the playbook, with no need of either."""

import os
import socket
import stat
import threading
from contextlib import suppress

import pytest
from PIL import Image

from facewire_common.runtime.systemd import WORKING, SystemdNotifier
from facewire_lab.testing.harness import ProcessHarness
from facewire_sensor import daemon
from facewire_sensor.config import load_config
from tests.common.vision_samples import orl
from tests.support.site import NETWORK, count_faces


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with ProcessHarness(tmp_path_factory.mktemp("service")) as harness:
        harness.start_sink("--models", NETWORK)
        yield harness


@pytest.fixture
def systemd(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind(f"\0facewire-test-{os.getpid()}")
        channel.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@facewire-test-{os.getpid()}")
        monkeypatch.setenv("WATCHDOG_USEC", "40000")
        yield channel


def receive_until(systemd, expected):
    messages = []
    while expected not in messages:
        messages.append(systemd.recv(4096).decode())
    return messages


def test_a_status_is_one_line_and_is_sent_only_when_it_changes(systemd):
    notifier = SystemdNotifier()
    for status in ("no camera\nREADY=1", "no camera\nREADY=1", WORKING):
        notifier.report(status)
    assert receive_until(systemd, "STATUS=working") == ["STATUS=no camera READY=1", "STATUS=working"]


def test_the_watchdog_is_fed_only_while_frames_are_being_handled(harness, systemd, tmp_path, monkeypatch):
    harness.add_node("door", "cta")
    Image.fromarray(orl()["s1"][0]).save(tmp_path / "face.png")
    stuck, freed, stop, step = threading.Event(), threading.Event(), threading.Event(), daemon.CameraWorker.step

    def hang(watch):
        stuck.set()
        freed.wait()
        step(watch)

    monkeypatch.setattr(daemon.CameraWorker, "step", hang)
    options = daemon.Options(
        [daemon.CameraSetup("camera1", str(tmp_path / "face.png"))],
        tmp_path / "state",
        input_is_cropped=True,
        keep_running=True,
    )
    sensor = threading.Thread(target=daemon.run_sensor, args=(load_config(harness.config("door")), options, stop))
    sensor.start()
    try:
        assert receive_until(systemd, "STATUS=working")[0] == "READY=1"
        systemd.settimeout(0.5)
        while not stuck.is_set():
            with suppress(TimeoutError):
                systemd.recv(4096)
        with pytest.raises(TimeoutError):
            for _ in range(100):
                systemd.recv(4096)
        freed.set()
        systemd.settimeout(60)
        while not count_faces(harness, "door"):
            receive_until(systemd, "WATCHDOG=1")
        for _ in range(3):
            receive_until(systemd, "WATCHDOG=1")
        assert sensor.is_alive(), "it stays after the end of the file"
    finally:
        freed.set()
        stop.set()
        systemd.close()
        sensor.join()


def test_keygen_keeps_a_key_only_when_asked(harness, tmp_path):
    path = tmp_path / "node.key"
    public_key = harness.run("keygen", "--keep", "--out", path).stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and public_key != path.read_text()
    assert harness.run("keygen", "--keep", "--out", path).stdout == public_key
    assert "exists" in harness.run("keygen", "--out", path, check=False).stderr
    path.write_text("")
    assert "holds no key" in harness.run("keygen", "--keep", "--out", path, check=False).stderr
