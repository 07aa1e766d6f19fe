"""TLS to a camera, whose certificate is pinned or verified. There is no way to turn both off."""

import hashlib
import select
import socket
import ssl
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from facewire_common.errors import ConfigError
from facewire_sensor.capture.address import StreamAddress
from facewire_sensor.capture.config import CameraConfig

CONNECT_TIMEOUT_S = 10.0
_DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
_CHUNK_BYTES = 65536


class FingerprintError(ssl.SSLError):
    """The camera's certificate is not the pinned one."""


def get_endpoint(address: StreamAddress) -> tuple[str, int]:
    parts = urlsplit(address.url)
    return parts.hostname or "", parts.port or _DEFAULT_PORTS[parts.scheme]


def _get_fingerprint(connection: ssl.SSLSocket) -> str:
    return hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()


def _create_unverified_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def create_tls_context(address: StreamAddress, config: CameraConfig) -> ssl.SSLContext | None:
    """None for a URL without TLS. Raises ConfigError."""
    if not address.url.startswith(("rtsps:", "https:")):
        if config.tls_fingerprint or config.tls_ca_file:
            raise ConfigError(f"{address.name} is not encrypted, but has TLS settings; use rtsps:// or https://")
        return None
    if config.tls_fingerprint and config.tls_ca_file:
        raise ConfigError("give either tls_fingerprint or tls_ca_file, not both")
    if config.tls_fingerprint:

        class PinnedSocket(ssl.SSLSocket):
            def do_handshake(self, block: bool = False) -> None:
                super().do_handshake(block)
                if (fingerprint := _get_fingerprint(self)) != config.tls_fingerprint:
                    raise FingerprintError(0, f"its certificate's fingerprint is {fingerprint}, not tls_fingerprint")

        context = _create_unverified_context()
        context.sslsocket_class = PinnedSocket
        return context
    try:
        context = ssl.create_default_context(cafile=config.tls_ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"cannot load tls_ca_file {config.tls_ca_file}: {cause}") from None
    # Python 3.13 turned on the strict checks, which most self-made certificates fail.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def connect_tls(address: StreamAddress, context: ssl.SSLContext) -> ssl.SSLSocket:
    host, port = get_endpoint(address)
    with socket.create_connection((host, port), CONNECT_TIMEOUT_S) as connection:
        return context.wrap_socket(connection, server_hostname=host)


def explain_connection_error(error: OSError | UnicodeError, address: StreamAddress) -> str:
    """The cause and the remedy, with nothing from the URL."""
    if isinstance(error, ssl.SSLCertVerificationError):
        # The message for a wrong name quotes the host, which can be part of a mistyped password.
        cause = f"its certificate is not trusted ({error.verify_message.split(',')[0]})"
        with suppress(OSError), connect_tls(address, _create_unverified_context()) as connection:
            return f'{cause}; if it is the camera\'s own, set tls_fingerprint = "{_get_fingerprint(connection)}"'
        return f"{cause}; set tls_fingerprint or tls_ca_file"
    if isinstance(error, FingerprintError):
        return str(error.strerror)
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason}); check that this port uses TLS 1.2 or later"
    if isinstance(error, socket.gaierror | UnicodeError):
        return "its host name cannot be resolved"
    if isinstance(error, TimeoutError):
        return "it does not answer; check that the camera is on, and its address"
    return f"{error.strerror or 'the connection failed'}; check that the camera is on, and its address and port"


class TlsRelay:
    """Carries one loopback connection over `connection`, because FFmpeg's own TLS cannot pin a certificate."""

    def __init__(self, connection: ssl.SSLSocket) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(CONNECT_TIMEOUT_S)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._run, args=(connection,), name="tls-relay", daemon=True).start()

    def _run(self, remote: ssl.SSLSocket) -> None:
        """Ends when either side closes."""
        with suppress(OSError), remote:
            with self._listener:
                local = self._listener.accept()[0]
            with local:
                while self._forward_chunks(local, remote):
                    pass

    @staticmethod
    def _forward_chunks(local: socket.socket, remote: ssl.SSLSocket) -> bool:
        for sender in select.select([local, remote], [], [])[0]:
            # A readable TLS socket may hold only a session ticket, or part of a record.
            remote.setblocking(False)
            try:
                chunk = sender.recv(_CHUNK_BYTES)
            except ssl.SSLWantReadError:
                continue
            if not chunk:
                return False
            remote.settimeout(CONNECT_TIMEOUT_S)
            (local if sender is remote else remote).sendall(chunk)
        return True
