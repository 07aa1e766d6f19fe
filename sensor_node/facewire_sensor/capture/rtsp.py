"""An RTSP connection, through PyAV. FFmpeg's log stays off and its errors are never quoted whole: both hold the URL."""

import socket
import ssl
from urllib.parse import urlsplit

import av

from facewire_common.clock import monotonic_ns
from facewire_common.errors import CameraError
from facewire_sensor.capture.address import StreamAddress
from facewire_sensor.capture.codec import VideoCodec, find_video_stream
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.decoder import TimedPacket
from facewire_sensor.capture.tls import CONNECT_TIMEOUT_S, TlsRelay, connect_tls, explain_connection_error, get_endpoint

_OPTIONS = {
    # Over UDP a slow link loses packets, which corrupts frames.
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    # The codec's parameters come from the SDP or the first key frame, so there is little to analyse.
    "analyzeduration": "1000000",
    "fpsprobesize": "0",
    # Without "tls", a redirect cannot lead to a certificate that was not checked.
    "protocol_whitelist": "tcp,rtp,udp",
}
_CAUSES: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: "it refuses the user or password (401)",
    av.HTTPForbiddenError: "this user may not read the stream (403)",
    av.HTTPNotFoundError: "it has no stream at this path (404)",
    av.HTTPBadRequestError: "it rejects the request (400); check the path",
    av.ExitError: "it does not answer; check that the camera is on, and its address",
    av.InvalidDataError: "its answer is not RTSP; check the port, and whether it needs rtsps://",
    av.EOFError: "it closed the connection; check the port, and whether it needs rtsps://",
}


def _explain_error(error: av.FFmpegError, address: StreamAddress) -> str:
    if cause := _CAUSES.get(type(error)):
        return cause
    if not isinstance(error, OSError):
        return str(error.strerror)
    try:
        # FFmpeg reports a failed name lookup as an I/O error.
        socket.getaddrinfo(*get_endpoint(address))
    except (OSError, UnicodeError) as lookup_error:
        return explain_connection_error(lookup_error, address)
    return explain_connection_error(error, address)


class RtspCamera:
    def __init__(self, address: StreamAddress, config: CameraConfig, tls_context: ssl.SSLContext | None) -> None:
        self._name, url = address.name, address.url
        try:
            if tls_context:
                relay, parts = TlsRelay(connect_tls(address, tls_context)), urlsplit(url)
                login = parts.netloc[: parts.netloc.rfind("@") + 1]
                url = parts._replace(scheme="rtsp", netloc=f"{login}127.0.0.1:{relay.port}").geturl()
            timeouts_s = CONNECT_TIMEOUT_S, config.frozen_after_s
            self._container = av.open(url, "r", container_options=_OPTIONS, timeout=timeouts_s)
        except av.FFmpegError as error:
            raise CameraError(f"cannot open {self._name}: {_explain_error(error, address)}") from None
        except (OSError, UnicodeError) as error:
            raise CameraError(f"cannot open {self._name}: {explain_connection_error(error, address)}") from None
        if (stream := find_video_stream(self._container)) is None:
            self.close()
            raise CameraError(f"cannot open {self._name}: it has no video that FFmpeg can decode; try H.264")
        self._codec, self._stream = VideoCodec.from_stream(stream), stream
        self._packets = self._container.demux(stream)

    def receive(self) -> tuple[VideoCodec, TimedPacket] | None:
        try:
            packet = next(self._packets)
        except av.ExitError:
            self._packets = self._container.demux(self._stream)
            return None
        except StopIteration:
            raise CameraError(f"{self._name} has closed the stream") from None
        except av.FFmpegError as error:
            raise CameraError(f"{self._name} has gone: {error.strerror}") from None
        return (self._codec, TimedPacket.from_demuxer(packet, monotonic_ns())) if packet.size else None

    def close(self) -> None:
        self._container.close()
