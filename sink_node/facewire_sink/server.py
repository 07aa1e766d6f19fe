"""Runs a sink's services and its HTTP server until a signal stops them."""

import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, cast

import uvicorn
from fastapi import FastAPI

from facewire.discovery import LocalSink, register_local_sink
from facewire_common.address import Address
from facewire_common.cli.output import open_progress_bar
from facewire_common.errors import ConfigError
from facewire_common.runtime.files import write_private
from facewire_common.runtime.systemd import WORKING, SystemdNotifier
from facewire_sink.api.app import create_app
from facewire_sink.api.routers.stream import STREAM_PATH
from facewire_sink.auth.certificate import CertificateFiles, ensure_self_signed
from facewire_sink.auth.tokens import TokenRegistry, generate_token
from facewire_sink.container import Services, SinkOptions, open_services
from facewire_sink.store.backup import is_restore_pending
from facewire_sink.store.database import FILE_NAME

log = logging.getLogger(__name__)


class TlsOptions(NamedTuple):
    certificate: Path | None
    key: Path | None
    names: Sequence[str]
    is_disabled: bool

    def check(self) -> None:
        if self.is_disabled and (self.certificate or self.key or self.names):
            raise ConfigError("--no-tls cannot be combined with --tls-cert, --tls-key or --tls-name")
        if self.certificate is None and self.key is not None:
            raise ConfigError("--tls-key needs --tls-cert")
        if self.certificate is not None:
            if self.names:
                raise ConfigError("--tls-name is for the sink's self-signed certificate; omit it with --tls-cert")
            advice = "give a PEM certificate and its unencrypted key with --tls-cert and --tls-key"
            CertificateFiles(self.certificate, self.key).check(advice)


class _Server(uvicorn.Server):
    """Ends event streams at shutdown. uvicorn waits for open responses, and a stream never ends by itself."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.stopping = True
        for connection in list(self.server_state.connections):
            is_stream = (getattr(connection, "scope", None) or {}).get("path", "").endswith(STREAM_PATH)
            if is_stream and connection.transport.get_write_buffer_size():
                connection.transport.abort()  # Its client has stopped reading.
        await super().shutdown(sockets)


def _bind_socket(http: Address) -> socket.socket:
    """Bind without listening, so that a busy port is reported before any slow start-up work."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(http.host, http.port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise ConfigError(f"cannot serve the API on {http}: {error.strerror}; change --http") from None
    return listener


def _select_certificate(tls: TlsOptions, http: Address, advertise: Address, data: Path) -> CertificateFiles | None:
    if tls.certificate is not None:
        return CertificateFiles(tls.certificate, tls.key)
    if tls.is_disabled or (http.is_loopback and not tls.names):
        return None
    hostname = socket.gethostname()
    hosts = ["localhost", "127.0.0.1", "::1", hostname, f"{hostname.partition('.')[0]}.local"]
    hosts += [address.host for address in (http, advertise) if not address.is_wildcard]
    return ensure_self_signed(data / "tls", hosts, tls.names)


def _bootstrap_admin_token(tokens: TokenRegistry, path: Path) -> None:
    if token := os.environ.get("FACEWIRE_TOKEN", "").strip():
        tokens.add_transient(token, "FACEWIRE_TOKEN")
    elif tokens.add_first_admin(lambda token: write_private(path, f"{token}\n".encode())):
        log.info("the admin token for other machines is in %s", path)


def _get_restart_reason(services: Services, data: Path) -> str | None:
    return "a backup has been restored" if is_restore_pending(data) else services.database.change_feed.restart_reason


def _stop_when_restart_is_due(server: uvicorn.Server, services: Services, data: Path) -> None:
    while not _get_restart_reason(services, data):
        time.sleep(0.5)
    server.should_exit = True


def serve(options: SinkOptions, http: Address, advertise: Address | None, tls: TlsOptions) -> None:
    data, listen = options.data_directory, options.listen
    tls.check()
    # uvicorn raises the signal again once it has stopped. As a KeyboardInterrupt, it lets the services close.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(ValueError):  # Each node takes a file descriptor.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with suppress(KeyboardInterrupt), _bind_socket(http) as listener, ExitStack() as stack:
        with open_progress_bar() as progress:
            services = stack.enter_context(open_services(options, progress))
        if options.database_url is not None and (data / FILE_NAME).exists():
            log.warning("%s is no longer used, and no erasure reaches it; delete it", data / FILE_NAME)
        _bootstrap_admin_token(services.tokens, data / "admin-token")
        advertise = advertise or Address(
            socket.gethostname() if listen.is_wildcard else listen.host, services.listen.port
        )
        certificate, key = _select_certificate(tls, http, advertise, data) or (None, None)
        local_host = "127.0.0.1" if http.is_wildcard else http.host
        url = f"{'https' if certificate else 'http'}://{Address(local_host, listener.getsockname()[1])}"
        local = LocalSink(url, generate_token(), str(certificate.resolve()) if certificate else None)
        services.tokens.add_transient(local.token, "local user")
        config = uvicorn.Config(
            create_app(services, advertise),
            ssl_certfile=certificate,
            ssl_keyfile=key,
            log_config=None,
            access_log=False,  # Queries hold people's names.
            timeout_graceful_shutdown=5,
        )
        if not http.is_loopback and certificate is None:
            log.warning("--no-tls: tokens reach %s unencrypted, so only a TLS proxy should connect to it", http)
        listener.listen(config.backlog)
        with register_local_sink(local):
            log.info("ready: API at %s, nodes at %s, models %s", url, advertise, services.models.spec.name)
            SystemdNotifier().ready(WORKING)
            server = _Server(config)
            # Otherwise every full collection stalls all threads to scan the libraries' objects.
            gc.freeze()
            threading.Thread(target=_stop_when_restart_is_due, args=(server, services, data), daemon=True).start()
            server.run([listener])
        stack.close()
        if reason := _get_restart_reason(services, data):
            log.info("starting again, because %s", reason)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
