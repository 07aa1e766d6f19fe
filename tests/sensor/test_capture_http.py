import base64
import hashlib
import logging
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise
from types import SimpleNamespace
from urllib.request import parse_http_list, parse_keqv_list

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.config import validate
from facewire_common.errors import CameraError, ConfigError
from facewire_sensor.capture import CameraConfig, probe
from facewire_sensor.capture.http import split_parts
from tests.sensor.certificates import create_certificate
from tests.sensor.scenes import opened
from tests.support.waiting import wait_until

PASSWORD = "hunter2@p/ss#w?rd: &"
JPEG = cv2.imencode(".jpg", np.full((48, 64, 3), (200, 100, 30), np.uint8))[1].tobytes()


def hash_fields(*fields):
    return hashlib.md5(":".join(fields).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def is_authorised(self):
        login, header = self.server.login, self.headers.get("Authorization", "")
        self.server.authorisations.append(header)
        if login == "Digest" and header.startswith("Digest "):
            fields = parse_keqv_list(parse_http_list(header.removeprefix("Digest ")))
            secret, request = hash_fields("admin", "camera", PASSWORD), hash_fields("GET", self.path)
            return fields["response"] == hash_fields(secret, "abc", fields["nc"], fields["cnonce"], "auth", request)
        basic = "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
        return not login or (login == "Basic" and header == basic)

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        path = self.path.partition("?")[0]
        if not self.is_authorised():
            challenge = f'{self.server.login} realm="camera", nonce="abc", qop="auth"'
            self.send_head(401, {"WWW-Authenticate": challenge, "Content-Length": 0})
        elif path in ("/esp32", "/motion"):
            with suppress(OSError):
                self.send_stream(is_chunked=path == "/esp32")
        else:
            body, kind = (JPEG, "image/jpeg") if path == "/snapshot" else (b"<html>", "text/html")
            status = {"/absent": 404, "/moved": 302}.get(path, 200)
            self.send_head(status, {"Content-Type": kind, "Content-Length": len(body), "Location": "/"})
            self.wfile.write(body)

    def send_stream(self, is_chunked):
        framing = {"Transfer-Encoding": "chunked"} if is_chunked else {"Connection": "close"}
        self.send_head(200, {"Content-Type": "multipart/x-mixed-replace;boundary=Boundary", **framing})
        while not self.server.is_closed:
            head = b"\r\n--Boundary\r\nContent-type: image/jpeg\r\nContent-Length: %9d\r\n\r\n" % len(JPEG)
            for data in () if self.server.is_stalled else (head, JPEG):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if is_chunked else data)
            time.sleep(0.02)


@contextmanager
def serve_camera(login=None, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.login, server.authorisations, server.is_closed, server.is_stalled = login, [], False, False
        server.url = f"http{'s' if certificate else ''}://admin:{PASSWORD}@127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.path)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_closed = True
            server.shutdown()


@pytest.mark.parametrize("path", ["/esp32", "/motion", "/snapshot"])
@pytest.mark.parametrize("login", [None, "Basic", "Digest"])
def test_camera_gives_frames_and_no_password_is_logged(path, login, caplog):
    caplog.set_level(logging.DEBUG)
    with serve_camera(login) as camera, opened(f"{camera.url}{path}?pwd=hunter2", fps=30) as source:
        frames = [wait_until(source.read) for _ in range(3)]
    assert frames[-1].pixels_bgr[20, 20].tolist() == pytest.approx([200, 100, 30], abs=4)
    assert all(a.index < b.index and a.scene_time_s < b.scene_time_s for a, b in pairwise(frames))
    assert {header.partition(" ")[0] for header in camera.authorisations} == {"", login or ""}
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("path", "cause"),
    [("/absent", "nothing at this path"), ("/", "a web page"), ("/moved", "redirects"), (None, "user or password")],
)
def test_wrong_url_gives_its_cause(path, cause):
    with serve_camera("Digest") as camera, pytest.raises(CameraError, match=cause):
        probe(camera.url + path if path else camera.url.replace("hunter2", "wrong"), CameraConfig())


def test_stalled_stream_is_frozen_and_then_recovers():
    with serve_camera() as camera, opened(f"{camera.url}/esp32", frozen_after_s=0.3) as source:
        before = wait_until(source.read)
        camera.is_stalled = True
        wait_until(lambda: source.state == "frozen")
        wait_until(lambda: source.read() is None)
        camera.is_stalled = False
        after = wait_until(source.read)
    assert after.index > before.index
    assert after.scene_time_s > before.scene_time_s + 0.3


def test_still_mjpeg_stream_is_mostly_not_decoded():
    with serve_camera() as camera, opened(f"{camera.url}/motion") as source:
        source.scene_monitor = SimpleNamespace(is_idle=True, frame_period_s=0, detect_change=lambda _: False)
        assert wait_until(lambda: (frame := source.read()) and frame.skipped_count > 3)


def test_pinned_certificate_is_accepted_whatever_its_name_and_dates(tmp_path):
    certificate = create_certificate(tmp_path / "camera.pem", has_address=False, is_expired=True)
    as_openssl_prints = "sha256 Fingerprint=" + bytes.fromhex(certificate.fingerprint).hex(":").upper()
    with (
        serve_camera("Basic", certificate) as camera,
        opened(f"{camera.url}/esp32", tls_fingerprint=as_openssl_prints) as source,
    ):
        assert wait_until(source.read).shape == (48, 64, 3)


def test_trusted_certificate_is_accepted(tmp_path):
    certificate = create_certificate(tmp_path / "camera.pem")
    with (
        serve_camera("Basic", certificate) as camera,
        opened(f"{camera.url}/snapshot", tls_ca_file=certificate.path) as source,
    ):
        assert wait_until(source.read).shape == (48, 64, 3)


def test_nothing_is_sent_to_a_camera_whose_certificate_fails(tmp_path):
    certificate = create_certificate(tmp_path / "camera.pem", has_address=False)
    other = create_certificate(tmp_path / "other.pem")
    with serve_camera("Basic", certificate) as camera:
        for settings, cause in [
            ({}, "self.signed"),
            ({"tls_fingerprint": other.fingerprint}, "fingerprint is"),
            ({"tls_ca_file": other.path}, "not trusted"),
            ({"tls_ca_file": certificate.path}, "mismatch"),
        ]:
            with pytest.raises(CameraError, match=f"{cause}.*{certificate.fingerprint}"):
                probe(f"{camera.url}/snapshot", CameraConfig(**settings))
    assert camera.authorisations == []


@pytest.mark.parametrize(
    ("scheme", "table", "cause"),
    [
        ("http", {"tls_fingerprint": "0" * 64}, "not encrypted"),
        ("https", {"tls_fingerprint": "0" * 40}, "64 hexadecimal"),
        ("https", {"tls_ca_file": "absent.pem"}, "No such file"),
        ("https", {"tls_ca_file": __file__}, "no PEM certificate"),
        ("http", {"aspect_ratio": "169:1"}, "such as 16:9"),
    ],
)
def test_unusable_setting_is_refused_at_start(scheme, table, cause):
    with serve_camera() as camera, pytest.raises(ConfigError, match=cause):
        probe(f"{scheme}://127.0.0.1:{camera.server_port}/", validate(CameraConfig, table, "[camera]"))


@given(st.lists(st.binary(max_size=30), min_size=1, max_size=4), st.integers(1, 50), st.booleans())
def test_parts_do_not_depend_on_chunk_sizes(contents, chunk_size, has_length):
    jpegs = [b"\xff\xd8" + content + b"\xff\xd9" for content in contents]
    heads = [b"Content-Length: %d\r\n" % len(jpeg) if has_length else b"" for jpeg in jpegs]
    body = b"".join(b"--edge\r\n%s\r\n%s\r\n" % part for part in zip(heads, jpegs, strict=True)) + b"--edge"
    chunks = (body[start : start + chunk_size] for start in range(0, len(body), chunk_size))
    assert [part.removesuffix(b"\r\n") for part in split_parts(chunks, b"edge")] == jpegs


def test_endless_part_is_refused():
    with pytest.raises(Exception, match="more than 10 MB"):
        list(split_parts((b"\xff\xd8" * 30_000 for _ in count()), b"edge"))
