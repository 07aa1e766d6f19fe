import json
import re
import subprocess

import pytest

from facewire_common.errors import FacewireError
from facewire_common.protocol import messages as m
from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.mosquitto import Mosquitto, Subscriber
from tests.integrations.support import ODD_NAMES, Camera, Receiver, add_person
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


@pytest.fixture
def broker(site, tmp_path, closer):
    broker = closer(Mosquitto(tmp_path / "broker"))
    assert site.call("PUT", "/mqtt", json={"url": broker.url})["connected"]
    yield broker
    site.call("DELETE", "/mqtt", params={"force": True})


def is_connected(site):
    return site.call("GET", "/mqtt")["connected"]


def test_discovery_describes_the_topics_that_sightings_arrive_on(site, broker, camera, closer):
    subscriber = closer(Subscriber(broker))
    people = {add_person(site, f"{name} mqtt"): f"{name} mqtt" for name in ODD_NAMES}
    for person, name in people.items():
        camera.see(person)
        for topic in (f"facewire/nodes/{camera.id}/sighting", f"facewire/people/{person}/sighting"):
            received_topic, payload = subscriber.next("/sighting")
            assert (received_topic, payload["event_type"], payload["person"]) == (topic, "known", name)
    camera.see(person, known=False)
    payload = subscriber.next("/sighting")[1]
    assert payload["event_type"] == "unknown" and name not in payload.values()

    retained = broker.retained()
    assert all(
        re.fullmatch(r"[a-z0-9_/]+", topic) and not topic.endswith(("/sighting", "/alert")) for topic in retained
    )
    configs = [json.loads(payload) for topic, payload in retained.items() if topic.startswith("homeassistant/")]
    by_topic = {config["state_topic"]: config for config in configs}
    assert len({config["unique_id"] for config in configs}) == len(configs)
    assert {person: by_topic[f"facewire/people/{person}/sighting"]["name"] for person in people} == people
    config = by_topic[f"facewire/nodes/{camera.id}/sighting"]
    assert (config["event_types"], config["availability_mode"]) == (["known", "unknown", "unclear", "expired"], "all")
    assert [retained[each["topic"]] for each in config["availability"]] == ["online", "online"]


def test_a_late_sighting_is_never_published(site, broker, camera, closer):
    subscriber, late, fresh = closer(Subscriber(broker)), add_person(site, "Late"), add_person(site, "Fresh")
    camera.see(late, age_s=31)
    camera.see(late, estimated=True)
    camera.see(fresh)
    assert subscriber.next("/sighting")[1]["person"] == "Fresh"


def test_what_counts_as_late_can_be_changed(tmp_path, models, closer):
    broker = closer(Mosquitto(tmp_path / "broker"))
    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", models, "--late-after", 120)
        harness.run("mqtt", "set", broker.url)
        subscriber, camera = closer(Subscriber(broker)), closer(Camera(harness, "gate"))
        camera.see(add_person(harness, "Too late"), age_s=121)
        camera.see(add_person(harness, "In time"), age_s=60)
        assert subscriber.next("/sighting")[1]["person"] == "In time"


def test_restarting_the_broker_replays_no_sighting_and_loses_no_alert(site, broker, camera, closer):
    before, after = add_person(site, "Before the broker"), add_person(site, "After the broker")
    subscriber = Subscriber(broker, "home")
    camera.see(before)
    subscriber.next(f"people/{before}/sighting")
    subscriber.close()
    camera.see(before)
    broker.close()
    wait_until(lambda: not is_connected(site))
    camera.see(before)
    camera.report(camera=m.CameraState.MISSING)
    wait_until(lambda: f"node {camera.id}: " in site.log("sink"))
    broker.start()
    subscriber = closer(Subscriber(broker, "home"))
    wait_until(lambda: is_connected(site))
    camera.see(after)

    heard = []
    wait_until(lambda: heard.extend(subscriber.so_far()) or any(each.topic.endswith("/sighting") for each in heard))
    payloads = [json.loads(each.payload) for each in heard if each.topic.endswith(("/sighting", "/alert"))]
    assert [payload.get("person", payload["event_type"]) for payload in payloads][:2] == [
        "camera_failed",
        "After the broker",
    ]
    assert broker.retained()[f"facewire/nodes/{camera.id}/problem"] == "ON"


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_restarting_the_sink_replays_nothing(site, broker, closer, camera, how):
    before, after = add_person(site, f"Before {how}"), add_person(site, f"After {how}")
    subscriber = closer(Subscriber(broker, "home"))
    camera.report(camera=m.CameraState.FROZEN)
    subscriber.next("/alert")
    camera.see(before)
    subscriber.next(f"people/{before}/sighting")
    getattr(site.sink, how)()
    site.sink.wait()
    wait_until(lambda: broker.retained()["facewire/status"] == "offline")
    site.start_sink()
    wait_until(lambda: is_connected(site))
    camera.connect()
    camera.see(after)
    assert subscriber.next(("/sighting", "/alert"))[1]["person"] == f"After {how}"
    assert broker.retained()["facewire/status"] == "online"


def test_erasing_and_revoking_clear_topics_even_while_the_broker_is_away(site, broker, camera):
    def mentions(text):
        return any(text in topic + payload for topic, payload in broker.retained().items())

    at_once, later = add_person(site, "Erased at once"), add_person(site, "Erased unheard")
    wait_until(lambda: mentions("Erased at once") and mentions("Erased unheard") and mentions(f"nodes/{camera.id}/"))
    site.call("DELETE", f"/people/{at_once}")
    wait_until(lambda: not mentions("Erased at once"))
    broker.close()
    site.call("DELETE", f"/people/{later}")
    site.call("POST", f"/nodes/{camera.id}/revoke")
    with pytest.raises(FacewireError, match="--force"):
        site.run("mqtt", "off")
    site.sink.kill()
    site.sink.wait()
    broker.start()
    assert mentions("Erased unheard")
    site.start_sink()
    wait_until(lambda: is_connected(site))
    assert not mentions("Erased unheard") and not mentions(f"nodes/{camera.id}/")


def test_changing_or_leaving_a_broker_clears_it(site, broker, tmp_path, closer):
    site.run("mqtt", "set", broker.url, "--prefix", "barn", "--discovery-prefix", "")
    assert {topic.split("/")[0] for topic in broker.retained()} == {"barn"}
    other = closer(Mosquitto(tmp_path / "other"))
    site.run("mqtt", "set", other.url)
    assert broker.retained() == {} and other.retained()["facewire/status"] == "online"
    site.run("mqtt", "off")
    assert other.retained() == {} and site.json("mqtt", "show")[0]["url"] is None


def test_retained_topics_are_republished_after_broker_data_loss(site, broker):
    add_person(site, "Remembered")
    retained = wait_until(lambda: "Remembered" in str(retained := broker.retained()) and retained)
    broker.close()
    broker.database.unlink()
    broker.start()
    wait_until(lambda: broker.retained().keys() >= retained.keys())


def test_tls_and_login(site, tmp_path, closer, monkeypatch):
    certificate, key, passwords = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "passwords"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker -addext"
    subprocess.run(
        ["openssl", *request.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key], check=True
    )
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "sink", "pass word"], check=True)
    broker = closer(Mosquitto(tmp_path, f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}"))
    login = {"url": broker.url.replace("mqtt:", "mqtts:"), "username": "sink", "password": "pass word"}
    with pytest.raises(FacewireError, match="certificate verify failed"):
        site.call("PUT", "/mqtt", json=login)
    with pytest.raises(FacewireError, match="Not authorized"):
        site.call("PUT", "/mqtt", json=login | {"password": "wrong", "ca": certificate.read_text()})
    monkeypatch.setitem(site.environment, "FACEWIRE_MQTT_PASSWORD", "pass word")
    assert "Publishing" in site.run("mqtt", "set", login["url"], "--username", "sink", "--ca", certificate).stdout
    assert "pass word" not in site.api.get("/mqtt").text + site.api.get("/audit").text + site.log("sink")
    site.call("DELETE", "/mqtt")


def test_what_is_not_a_broker_is_refused(site, closer):
    with pytest.raises(FacewireError, match="did not answer as an MQTT broker"):
        site.call("PUT", "/mqtt", json={"url": f"mqtt://127.0.0.1:{closer(Receiver()).server_port}"})
    for url in ("127.0.0.1", "http://127.0.0.1", "mqtt://me:secret@127.0.0.1", "mqtt://127.0.0.1:x", "mqtt://"):
        with pytest.raises(FacewireError, match="write it like"):
            site.call("PUT", "/mqtt", json={"url": url})
    assert site.call("GET", "/mqtt")["url"] is None
