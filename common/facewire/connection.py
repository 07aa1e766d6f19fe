"""Finds a sink and sends it untyped requests. It imports no models, so that the commands start quickly."""

import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, Self

import httpx

from facewire.discovery import LocalSink, list_running_sinks
from facewire.errors import ConfigError, FacewireError, SinkUnreachableError, UntrustedCertificateError, build_error
from facewire_common.address import Address
from facewire_common.tls import create_client_context

_DEFAULT_URL = "http://127.0.0.1:8000"
_CONNECT_TIMEOUT_S = 10


def _get_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _find_sink(text: str, url_source: str, *, has_ca: bool, allow_http: bool) -> tuple[str, LocalSink | None]:
    """Return the sink's URL, and its registration if it runs on this machine. Raises ConfigError."""
    sinks = list_running_sinks()
    if not text:
        if len(sinks) > 1:
            urls = ", ".join(sink.url for sink in sinks)
            raise ConfigError(f"several sinks are running; set FACEWIRE_URL to one of {urls}")
        return (sinks[0].url, sinks[0]) if sinks else (_DEFAULT_URL, None)
    scheme, location = text.split("://", 1) if "://" in text else ("", text)
    for sink in sinks:
        if sink.url.endswith(f"//{location}".replace("//localhost:", "//127.0.0.1:")):
            return f"{httpx.URL(sink.url).scheme}://{location}", sink
    is_loopback = Address(httpx.URL(f"http://{location}").host, 0).is_loopback
    scheme = scheme.lower() or ("http" if is_loopback and not has_ca else "https")
    if scheme == "http" and not is_loopback and not allow_http:
        raise ConfigError(
            f"{url_source} would send the token over the network unencrypted; use https://{location}, or set "
            "FACEWIRE_ALLOW_HTTP=1 if the link is encrypted in another way"
        )
    return f"{scheme}://{location}", None


def _create_ssl_context(url: str, ca_file: str, local: LocalSink | None) -> ssl.SSLContext | bool:
    if not url.startswith("https:"):
        return False  # Loading the system's certificates would take longer than a command.
    local_certificate = local.certificate if local else None
    trusted_file = ca_file or local_certificate
    try:
        context = create_client_context(ca_file=trusted_file)
    except OSError as error:
        raise ConfigError(f"cannot read the certificate {trusted_file}: {error.strerror}") from None
    # A file with no authority in it pins the sink's own certificate, which identifies the sink under any address.
    if trusted_file and (trusted_file == local_certificate or not context.get_ca_certs()):
        context.check_hostname = False
    return context


def _translate_transport_error(error: httpx.TransportError, url: str) -> FacewireError:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return UntrustedCertificateError(
            f"the certificate of {url} is not trusted ({error}); set FACEWIRE_CA to a copy of tls/certificate.pem "
            "from the sink's data directory, or to the authority that signed it"
        )
    advice = "start it with `facewire sink`, or set FACEWIRE_URL"
    if url.startswith("http:") and isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
        advice = "if it is running, it may expect https:// in FACEWIRE_URL"
    return SinkUnreachableError(f"cannot reach the sink at {url} ({error}); {advice}")


class Connection:
    """A pool of HTTP connections to one sink. Threads may share it. Paths are relative to `/api/v1`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        *,
        timeout_s: float | None = None,
    ) -> None:
        """Raises ConfigError. It sends no request.

        `url`, `token` and `ca` (a PEM file) default to FACEWIRE_URL, FACEWIRE_TOKEN and FACEWIRE_CA, and then to
        those of the sink that this user runs on this machine. `timeout_s` limits each wait for the sink's
        response; by default there is no limit, since fitting a codec can take minutes.
        """
        url_source, token_source = "url" if url else "FACEWIRE_URL", "token" if token else "FACEWIRE_TOKEN"
        token = (token or _get_variable("FACEWIRE_TOKEN")).strip()
        if not token.isascii() or not token.isprintable():
            raise ConfigError(f"{token_source} holds characters that no token has; copy it again")
        ca_file = os.fspath(ca or os.environ.get("FACEWIRE_CA", ""))
        try:
            self.url, local = _find_sink(
                (url or _get_variable("FACEWIRE_URL")).strip().rstrip("/"),
                url_source,
                has_ca=bool(ca_file),
                allow_http=_get_variable("FACEWIRE_ALLOW_HTTP") == "1",
            )
            self.http = httpx.Client(
                base_url=f"{self.url}/api/v1",
                verify=_create_ssl_context(self.url, ca_file, local),
                timeout=httpx.Timeout(timeout_s, connect=min(timeout_s or _CONNECT_TIMEOUT_S, _CONNECT_TIMEOUT_S)),
                trust_env=False,
            )
        except httpx.InvalidURL as error:
            raise ConfigError(f"{url_source} is not a URL ({error}); write it like {_DEFAULT_URL}") from None
        self._discovered_url = local.url if local and not token else None
        self._set_token(token or (local.token if local else ""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.http.close()

    @contextmanager
    def stream(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **request: Any
    ) -> Iterator[httpx.Response]:
        """Yield a successful response whose body is unread. Parameters that are None are left out."""
        request["params"] = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            with closing(self._send(method, path, request)) as response:
                if not response.is_success:
                    response.read()
                    raise self._build_error(response)
                yield response
        except httpx.TransportError as error:
            raise _translate_transport_error(error, self.url) from None
        except UnicodeEncodeError:
            raise ConfigError("an argument is not valid UTF-8; type it again") from None

    def call(self, method: str, path: str, params: Mapping[str, Any] | None = None, **request: Any) -> Any:
        """Return the parsed JSON body, or None if there is no body."""
        with self.stream(method, path, params, **request) as response:
            return response.json() if response.read() else None

    def items(self, path: str, /, **params: Any) -> Iterator[dict[str, Any]]:
        """Yield every item of a paginated list, requesting each page when it is reached."""
        while True:
            page = self.call("GET", path, params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["after"] = page["next"]

    def _build_error(self, response: httpx.Response) -> FacewireError:
        return build_error(response)

    def _set_token(self, token: str) -> None:
        self._token = token
        self.http.headers["Authorization"] = f"Bearer {token}".strip()

    def _send(self, method: str, path: str, request: dict[str, Any]) -> httpx.Response:
        response = self.http.send(self.http.build_request(method, path, **request), stream=True)
        if response.status_code != 401 or self._discovered_url is None:
            return response
        # A discovered token expires when its sink stops, and the restarted sink registers another.
        response.close()
        sink = next((sink for sink in list_running_sinks() if sink.url == self._discovered_url), None)
        if sink is None:
            raise SinkUnreachableError(f"the sink that was found at {self.url} has stopped, or is still starting")
        self._set_token(sink.token)
        return self.http.send(self.http.build_request(method, path, **request), stream=True)
