"""MQTT and webhooks over TLS, with a CA that is made as mosquitto-tls(7) says, and so has no keyUsage extension."""

import ssl
import subprocess
from datetime import UTC, datetime

import pytest

from facewire_sink.integrations.mqtt.broker import Broker, BrokerConnection
from facewire_sink.integrations.webhooks import request
from tests.integrations.mosquitto import Mosquitto
from tests.integrations.support import Receiver

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    (directory / "names").write_text("subjectAltName=IP:127.0.0.1")
    for arguments in (
        "req -new -x509 -days 1 -extensions v3_ca -nodes -subj /CN=authority -keyout ca.key -out ca.crt",
        "req -new -nodes -subj /CN=server -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 1 -extfile names -out server.crt",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True, capture_output=True)
    return directory


def test_mqtt_accepts_the_authority(certificates, tmp_path, closer):
    options = f"allow_anonymous true\ncertfile {certificates}/server.crt\nkeyfile {certificates}/server.key"
    url = closer(Mosquitto(tmp_path, options)).url.replace("mqtt:", "mqtts:")
    connection = closer(BrokerConnection(Broker(url=url, ca=(certificates / "ca.crt").read_text()), "test"))
    assert connection.try_publish("topic", "payload")


def test_a_webhook_accepts_the_authority_only_when_it_is_trusted(certificates, closer, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.crt", certificates / "server.key")
    receiver = closer(Receiver(context))
    message = request.WebhookMessage("test", "test_1", datetime.now(UTC), "", {})

    def post_with_new_context():
        request._get_tls_context.cache_clear()
        with request.open_client() as client:
            return request.post_message(client, request.Target(url=receiver.url), request.generate_secret(), message)

    assert "CERTIFICATE_VERIFY_FAILED" in post_with_new_context().reason
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.crt"))
    assert post_with_new_context() is None
