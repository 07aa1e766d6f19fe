"""An MJPEG stream or a snapshot URL, over HTTP or HTTPS, with a Basic or Digest login."""

import logging
import re
import ssl
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import cast

import av
import httpx

from facewire_common.clock import monotonic_ns, monotonic_s
from facewire_common.errors import CameraError
from facewire_sensor.capture.address import StreamAddress
from facewire_sensor.capture.codec import VideoCodec
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.decoder import TimedPacket
from facewire_sensor.capture.tls import CONNECT_TIMEOUT_S, explain_connection_error

_DEFAULT_SNAPSHOT_FPS = 5.0
_MAX_JPEG_BYTES = 10_000_000
_JPEG_START = b"\xff\xd8"
_BOUNDARY = re.compile(r'boundary="?-*([^";]+)', re.IGNORECASE)
_CONTENT_LENGTH = re.compile(rb"content-length: *([0-9]{1,9})", re.IGNORECASE)
_STATUS_CAUSES = {
    401: "it refuses the user or password",
    403: "this user may not read the stream",
    404: "it has nothing at this path",
}


class _ResponseError(Exception):
    """The camera answered, but not with images."""


def _append_chunk(buffer: bytearray, chunk: bytes) -> None:
    buffer += chunk
    if len(buffer) > _MAX_JPEG_BYTES:
        raise _ResponseError(f"it sends more than {_MAX_JPEG_BYTES // 10**6} MB without completing a JPEG")


def split_parts(chunks: Iterable[bytes], boundary: bytes) -> Iterator[bytes]:
    """The JPEGs of a multipart body. One with a Content-Length is returned without waiting for the next boundary."""
    buffer, start, end, searched = bytearray(), -1, None, 0
    for chunk in chunks:
        _append_chunk(buffer, chunk)
        while True:
            if start < 0:
                # Headers are ASCII, so they end where the JPEG's marker begins.
                if (start := buffer.find(_JPEG_START, searched)) < 0:
                    searched = max(0, len(buffer) - 1)
                    break
                length = _CONTENT_LENGTH.search(buffer, 0, start)
                end, searched = start + int(length[1]) if length and int(length[1]) else None, start
            if end is None and (found := buffer.find(b"--" + boundary, searched)) >= 0:
                end = found
            if end is None or end > len(buffer):
                searched = max(start, len(buffer) - len(boundary) - 2)
                break
            yield bytes(buffer[start:end])
            del buffer[:end]
            start, end, searched = -1, None, 0


class HttpCamera:
    def __init__(self, address: StreamAddress, config: CameraConfig, tls_context: ssl.SSLContext | None) -> None:
        # These log each URL and header, which can hold a password.
        for name in "httpx", "httpcore":
            logging.getLogger(name).setLevel(logging.WARNING)
        self._address, self._period_s = address, 1 / (config.fps or _DEFAULT_SNAPSHOT_FPS)
        timeout = httpx.Timeout(config.frozen_after_s, connect=CONNECT_TIMEOUT_S)
        # A proxy from the environment is for the internet. A context that trusts nothing takes no memory.
        verify = tls_context or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._client = httpx.Client(verify=verify, timeout=timeout, trust_env=False)
        self._auth: httpx.Auth | None = None
        self._codec = VideoCodec(av.CodecContext.create("mjpeg", "r"))
        self._jpegs, self._has_received = self._fetch_jpegs(), False

    def receive(self) -> tuple[VideoCodec, TimedPacket] | None:
        failure = f"{self._address.name} has gone" if self._has_received else f"cannot open {self._address.name}"
        try:
            jpeg = next(self._jpegs)
        except _ResponseError as error:
            raise CameraError(f"{failure}: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            if self._has_received and isinstance(error, httpx.ReadTimeout):
                self._jpegs = self._fetch_jpegs()
                return None
            raise CameraError(f"{failure}: {self._explain_error(error)}") from None
        self._has_received, now_ns = True, monotonic_ns()
        # A packet made from bytes would share their memory, without the padding that decoders read into.
        packet = cast("av.Packet[av.VideoStream]", av.Packet(len(jpeg)))
        packet.update(jpeg)
        packet.is_keyframe = True
        return self._codec, TimedPacket(packet, now_ns, now_ns / 1e9, now_ns / 1e9)

    def _explain_error(self, error: BaseException) -> str:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, OSError | UnicodeError):
            cause = cause.__cause__ or cause.__context__
        if cause is not None:
            return explain_connection_error(cause, self._address)
        if isinstance(error, httpx.InvalidURL):
            return "its URL is not valid"
        return "its answer is incomplete or not HTTP; check the port, and whether it needs https://"

    @contextmanager
    def _open_response(self) -> Iterator[httpx.Response]:
        """The login is sent only in the form that the camera asks for."""
        url = httpx.URL(self._address.url)
        request = self._client.build_request("GET", url.copy_with(username=None, password=None))
        response = self._client.send(request, auth=self._auth, stream=True)
        if response.status_code == httpx.codes.UNAUTHORIZED and self._auth is None and url.userinfo:
            response.close()
            challenges = response.headers.get_list("www-authenticate")
            is_digest = any(challenge.lower().startswith("digest ") for challenge in challenges)
            self._auth = (httpx.DigestAuth if is_digest else httpx.BasicAuth)(url.username, url.password)
            try:
                response = self._client.send(request, auth=self._auth, stream=True)
            except (KeyError, ValueError, NotImplementedError):
                raise _ResponseError("its form of Digest login is not supported; allow Basic on the camera") from None
        with closing(response):
            if not response.is_success:
                cause = "it redirects; give the final URL" if response.is_redirect else "it answers with an error"
                raise _ResponseError(f"{_STATUS_CAUSES.get(response.status_code, cause)} ({response.status_code})")
            yield response

    def _fetch_jpegs(self) -> Generator[bytes, None, None]:
        while True:
            next_poll_s = monotonic_s() + self._period_s
            with self._open_response() as response:
                content_type = response.headers.get("content-type", "")
                if boundary := _BOUNDARY.search(content_type):
                    yield from split_parts(response.iter_bytes(), boundary[1].strip().encode())
                    raise _ResponseError("it closed the stream")
                body = bytearray()
                for chunk in response.iter_bytes():
                    _append_chunk(body, chunk)
                    if not _JPEG_START.startswith(body[:2]):
                        break
            if not body.startswith(_JPEG_START):
                kind = "a web page" if "html" in content_type else "neither MJPEG nor a JPEG"
                raise _ResponseError(f"its answer is {kind}; give the URL of the MJPEG stream or of a snapshot")
            yield bytes(body)
            time.sleep(max(0, next_poll_s - monotonic_s()))

    def close(self) -> None:
        self._jpegs.close()
        self._client.close()
