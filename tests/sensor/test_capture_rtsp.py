import base64
import hashlib
import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.errors import CameraError, ConfigError, FacewireError
from facewire_lab.testing.harness import find_free_ports
from facewire_sensor.capture import CameraConfig, probe
from facewire_sensor.capture.address import parse_address
from tests.sensor.certificates import create_certificate
from tests.sensor.scenes import opened
from tests.support.waiting import wait_until

# No colon, which mediamtx does not accept in a password.
PASSWORD = "hunter2@p/ss#w?rd+é &"
PROBE = """
import logging, sys
from facewire_lab.testing.harness import find_free_ports
from facewire_sensor.capture import CameraConfig, probe
logging.basicConfig(level=logging.DEBUG)
for url in sys.stdin.read().splitlines():
    try:
        probe(url, CameraConfig())
    except Exception:
        logging.exception("refused")
"""


@given(st.text("@:/?#&=%[] é'Z7", max_size=12), st.sampled_from(["", "/live", "/a?password=Z@Z", "/user=a_pass=ZZ"]))
def test_no_part_of_a_password_is_in_the_name_or_error(password, path):
    try:
        address = parse_address(f"rtsp://admin:Z{password}@127.0.0.1:554{path}")
    except ConfigError as error:
        assert "Z" not in str(error)
    else:
        assert address.name in ("rtsp://127.0.0.1:554", "rtsp://...")
        assert "Z" not in repr(address)


@pytest.mark.parametrize("typed", [PASSWORD, "a:b", "a%40b", "1234/x", "a=b"])
def test_login_is_escaped_once(typed):
    login, place = parse_address(f"RTSP://admin:{typed}@[::1]:8554/live?a=1").url.split("@")
    assert (unquote(login), place) == (f"rtsp://admin:{unquote(typed)}", "[::1]:8554/live?a=1")


@pytest.mark.parametrize("source", ["rtsp:/a:hunter2@127.0.0.1", "a:hunter2@127.0.0.1", "ftp://a:hunter2@127.0.0.1"])
def test_mistyped_url_is_not_quoted(source):
    with pytest.raises(FacewireError) as refusal:
        opened(source)
    assert "hunter2" not in str(refusal.value)


def test_nothing_prints_a_password_when_a_camera_refuses():
    def refuse():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client:
                    # Some cameras quote the request, and FFmpeg prints their reason.
                    request = client.recv(4096).split(b"\r\n")[0]
                    client.sendall(b"RTSP/1.0 400 " + request + b"\r\nCSeq: 1\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=refuse, daemon=True).start()
        urls = [
            f"rtsp://{login}127.0.0.1:{each.getsockname()[1]}/live?password=hunter2%40"
            for each in (server, deaf)
            for login in ("", f"admin:{PASSWORD}@")
        ]
        done = subprocess.run([sys.executable, "-c", PROBE], input="\n".join(urls), capture_output=True, text=True)
        server.shutdown(socket.SHUT_RDWR)
    assert done.stderr.count("CameraError: cannot open rtsp://127.0.0.1:") == 4
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("scheme", "answer", "cause"),
    [
        ("rtsp", None, "Connection refused"),
        ("rtsp", b"RTSP/1.0 401 Unauthorized\r\nCSeq: 1\r\n\r\n", "user or password"),
        ("rtsp", b"RTSP/1.0 404 Not Found\r\nCSeq: 1\r\n\r\n", "no stream at this path"),
        ("rtsp", b"", "needs rtsps://"),
        ("rtsps", None, "Connection refused"),
        ("rtsps", b"RTSP/1.0 400 Bad Request\r\n\r\n", "TLS handshake failed"),
        ("http", None, "Connection refused"),
        ("http", b"RTSP/1.0 400 Bad Request\r\n\r\n", "not HTTP"),
    ],
)
def test_failure_to_open_gives_its_cause(scheme, answer, cause):
    def serve():
        with suppress(OSError), server.accept()[0] as client:
            while client.recv(4096) and answer:
                client.sendall(answer)

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if answer is not None:
            server.listen()
            threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(CameraError, match=cause) as failure:
            probe(f"{scheme}://admin:{PASSWORD}@127.0.0.1:{server.getsockname()[1]}/live", CameraConfig())
    assert "hunter2" not in str(failure.value)


@contextmanager
def running(*command):
    assert shutil.which(command[0]), f"{command[0]} is not on PATH"
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


class Camera:
    """mediamtx on loopback, fed by ffmpeg. Reading needs the password."""

    def __init__(self, directory, certificate=None):
        self.port, tls_port = find_free_ports(2)
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/door"
        digest = base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        settings = {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": f"sha256:{digest}", "permissions": [{"action": "read"}]},
            ],
            "paths": {"door": {}},
        }
        if certificate:
            tls_address = f"127.0.0.1:{tls_port}"
            self.url = f"rtsps://admin:{PASSWORD}@{tls_address}/door"
            settings |= {"rtspEncryption": "optional", "rtspsAddress": tls_address}
            settings |= {"rtspServerCert": str(certificate.path), "rtspServerKey": str(certificate.path)}
        self._config = directory / "mediamtx.yml"
        self._config.write_text(json.dumps(settings))

    def _is_listening(self):
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", self.port)) == 0

    @contextmanager
    def filming(self, brightness):
        scene = f"color=s=160x120:r=20,geq=lum={brightness}:cb=128:cr=128"
        coding = "-pix_fmt yuv420p -c:v libx264 -tune zerolatency -qp 10 -g 10 -f rtsp -rtsp_transport tcp"
        with running("mediamtx", self._config):
            wait_until(self._is_listening)
            target = f"rtsp://127.0.0.1:{self.port}/door"
            with running("ffmpeg", "-v", "error", "-re", "-f", "lavfi", "-i", scene, *coding.split(), target) as feed:
                yield feed


@pytest.mark.system
def test_stream_does_not_lag_behind_a_slow_reader(tmp_path):
    camera = Camera(tmp_path)
    with camera.filming("20+N/2"), opened(camera.url) as source:
        first = wait_until(source.read)
        time.sleep(2)
        later = wait_until(source.read)
        with pytest.raises(CameraError, match="password"):
            probe(camera.url.replace("hunter2", "wrong"), CameraConfig())
    # The picture brightens with each frame filmed, so a queued frame would be as dark as the first.
    assert later.index - first.index > 20
    assert later.pixels_bgr.mean() - first.pixels_bgr.mean() > 10


@pytest.mark.system
def test_stream_survives_absence_a_freeze_and_a_restart(tmp_path, capfd, caplog):
    camera = Camera(tmp_path)
    with opened(camera.url, frozen_after_s=1) as source:
        wait_until(lambda: source.state == "missing")
        with camera.filming("100") as feed:
            first = wait_until(source.read)
            while (frame := source.read()) is None or frame.scene_time_s < first.scene_time_s + 2:
                assert source.state == "ok", "a still scene was taken for a frozen one"
            feed.send_signal(signal.SIGSTOP)
            wait_until(lambda: source.state == "frozen")
            assert source.problem.startswith(f"rtsp://127.0.0.1:{camera.port} ")
        wait_until(lambda: source.state == "missing")
        source.read()
        with camera.filming("200"):
            assert wait_until(source.read).pixels_bgr.mean() > 180
            assert source.state == "ok"
    assert "hunter2" not in caplog.text + "".join(capfd.readouterr())


@pytest.mark.system
def test_rtsps_needs_a_pinned_or_trusted_certificate(tmp_path):
    certificate = create_certificate(tmp_path / "camera.pem")
    camera = Camera(tmp_path, certificate)
    with camera.filming("100"):
        for settings in {"tls_fingerprint": certificate.fingerprint}, {"tls_ca_file": certificate.path}:
            with opened(camera.url, **settings) as source:
                assert wait_until(source.read).shape == (120, 160, 3)
        with pytest.raises(CameraError, match=f"not trusted.*self.signed.*{certificate.fingerprint}"):
            probe(camera.url, CameraConfig())
        with pytest.raises(CameraError, match="not tls_fingerprint"):
            probe(camera.url, CameraConfig(tls_fingerprint="0" * 64))
    wait_until(lambda: all(thread.name != "tls-relay" for thread in threading.enumerate()))


@pytest.mark.system
def test_still_stream_is_skipped_and_a_change_recovers_the_held_frames(tmp_path):
    camera, monitor = Camera(tmp_path), SimpleNamespace(is_idle=True, frame_period_s=0, detect_change=lambda _: False)
    with camera.filming("100"), opened(camera.url) as source:
        source.scene_monitor = monitor
        key_frame = wait_until(lambda: (frame := source.read()) and frame.skipped_count == 9 and frame)
        monitor.detect_change = lambda _: True
        frames = [wait_until(source.read) for _ in range(10)]
    assert [frame.index - key_frame.index for frame in frames] == list(range(1, 11))
    assert frames[-1].scene_time_s - key_frame.scene_time_s == pytest.approx(0.5, abs=0.06)
