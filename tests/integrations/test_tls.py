"""TLS on the API: the self-signed default, the ways to trust it, and the client's refusal of plain HTTP."""

import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from facewire_common.errors import ConfigError, LinkError
from facewire_common.tls import create_client_context
from facewire_lab.testing.harness import ProcessHarness
from facewire_sink.auth.certificate import ensure_self_signed
from facewire_sink.cli.client import Client
from tests.scale.servers import Haproxy
from tests.support.waiting import wait_until


def start_on_all_interfaces(harness, *options):
    addresses = "--http", f"0.0.0.0:{harness.http_port}", "--listen", f"127.0.0.1:{harness.listen_port}"
    sink = harness.start("sink", "sink", "--data", harness.data, "--models", "builtin", *addresses, *options)
    wait_until(lambda: "ready: " in harness.log("sink") or sink.poll() is not None, 180)
    assert sink.poll() is None, harness.log("sink")


@pytest.fixture(scope="module")
def tls_site(tmp_path_factory):
    with ProcessHarness(tmp_path_factory.mktemp("tls")) as harness:
        start_on_all_interfaces(harness, "--advertise", "sink.example.org:5555")
        harness.certificate = str(harness.data / "tls/certificate.pem")
        yield harness


@pytest.fixture
def create_remote_client(monkeypatch, tmp_path):
    """A client that cannot discover a local sink."""

    def create(**variables):
        for name in ("FACEWIRE_CA", "FACEWIRE_ALLOW_HTTP"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"XDG_STATE_HOME": tmp_path, "FACEWIRE_TOKEN": "fw_secret", **variables}.items():
            monkeypatch.setenv(name, str(value))
        return Client()

    return create


def test_a_network_address_is_served_only_over_tls(tls_site):
    with pytest.raises(httpx.TransportError):
        tls_site.api.get("/me")
    context = ssl.create_default_context(cafile=tls_site.certificate)
    for name in ("localhost", "127.0.0.1", "sink.example.org", socket.gethostname()):
        with socket.create_connection(("127.0.0.1", tls_site.http_port)) as connection:
            context.wrap_socket(connection, server_hostname=name).close()
    assert (tls_site.data / "tls/key.pem").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("url", ["", "http://localhost:{}", "127.0.0.1:{}"])
def test_local_commands_need_no_setup(tls_site, monkeypatch, url):
    monkeypatch.setitem(tls_site.environment, "FACEWIRE_URL", url.format(tls_site.http_port))
    monkeypatch.setitem(tls_site.environment, "FACEWIRE_TOKEN", "")
    link = tls_site.run("console").stdout
    assert link.startswith("https://") and f":{tls_site.http_port}/#login=" in link


def test_a_remote_client_trusts_only_a_copy_of_the_certificate(tls_site, create_remote_client, tmp_path):
    # The certificate does not name this address.
    variables = {"FACEWIRE_URL": f"0.0.0.0:{tls_site.http_port}", "FACEWIRE_TOKEN": tls_site.token}
    assert create_remote_client(**variables, FACEWIRE_CA=tls_site.certificate).call("GET", "/me") == {"role": "admin"}
    for ca_file in ("", ensure_self_signed(tmp_path / "other", ["0.0.0.0"], []).certificate):
        with pytest.raises(LinkError, match=r"not trusted.*FACEWIRE_CA"):
            create_remote_client(**variables, FACEWIRE_CA=ca_file).call("GET", "/me")


@pytest.mark.system
def test_curl_and_node_trust_the_certificate_as_the_manual_says(tls_site):
    url = f"https://localhost:{tls_site.http_port}/healthz"
    commands = [["curl", "--silent", "--noproxy", "*", "--cacert", tls_site.certificate, url]]
    if shutil.which("node"):  # Double Take runs on it.
        commands.append(["node", "-e", f"https.get('{url}', (response) => response.pipe(process.stdout))"])
    for command in commands:
        environment = os.environ | {"NODE_EXTRA_CA_CERTS": tls_site.certificate}
        assert subprocess.check_output(command, env=environment) == b'{"status":"ok"}'


@pytest.mark.system
def test_haproxy_verifies_the_sink_with_the_manuals_configuration(tls_site, tmp_path):
    with closing(Haproxy(tmp_path, [tls_site, tls_site])) as proxy:
        assert tls_site.call("GET", f"http://127.0.0.1:{proxy.http_port}/api/v1/me") == {"role": "admin"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sink.example.org:8000", "https://sink.example.org:8000"),
        ("192.0.2.7:8000/", "https://192.0.2.7:8000"),
        ("localhost.example.org", "https://localhost.example.org"),
        ("localhost:8000", "http://localhost:8000"),
        ("[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_a_url_without_a_scheme_uses_tls_except_on_loopback(create_remote_client, text, expected):
    assert create_remote_client(FACEWIRE_URL=text).url == expected


@pytest.mark.parametrize("url", ["http://192.0.2.7:8000", "HTTP://sink.example.org"])
def test_plain_http_to_a_network_address_needs_an_opt_in(create_remote_client, url):
    with pytest.raises(ConfigError, match="unencrypted"):
        create_remote_client(FACEWIRE_URL=url)
    assert create_remote_client(FACEWIRE_URL=url, FACEWIRE_ALLOW_HTTP=1).url == url.lower()


def test_no_tls_serves_plain_http(tmp_path):
    with ProcessHarness(tmp_path) as harness:
        start_on_all_interfaces(harness, "--no-tls")
        assert harness.call("GET", "/me") == {"role": "admin"}


def test_the_certificate_changes_only_to_add_a_required_name(tmp_path):
    def read_certificate(default_hosts, required_hosts):
        return ensure_self_signed(tmp_path, default_hosts, required_hosts).certificate.read_bytes()

    first = read_certificate(["old-name"], ["Gate.example"])
    assert read_certificate(["new-name"], ["gate.example"]) == first
    second = read_certificate([], ["192.0.2.7"])
    assert second != first
    assert read_certificate([], ["old-name", "gate.example", "192.0.2.7"]) == second


def test_a_damaged_certificate_is_reported_and_kept(tmp_path):
    certificate = ensure_self_signed(tmp_path, ["localhost"], []).certificate
    certificate.write_text("damaged")
    with pytest.raises(ConfigError, match="delete"):
        ensure_self_signed(tmp_path, ["localhost"], [])
    assert certificate.read_text() == "damaged"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_an_authority_from_plain_openssl_commands_is_accepted_and_names_are_checked(tmp_path, create_remote_client):
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for arguments in (
        f"req -x509 {new_key} -subj /CN=authority -keyout ca.key -out ca.crt",
        f"req {new_key} -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    context, ca_file = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), tmp_path / "ca.crt"
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://localhost:{server.server_port}"
        try:
            response = httpx.get(url, verify=create_client_context(ca_pem=ca_file.read_text()), trust_env=False)
            assert response.status_code == 204
            assert create_remote_client(FACEWIRE_URL=url, FACEWIRE_CA=ca_file).call("GET", "/") is None
            with pytest.raises(LinkError, match="mismatch"):
                create_remote_client(FACEWIRE_URL=f"127.0.0.1:{server.server_port}", FACEWIRE_CA=ca_file).call(
                    "GET", "/"
                )
        finally:
            server.shutdown()
