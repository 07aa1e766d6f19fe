"""The presence commands and Home Assistant's presence entities, with a real sink and broker."""

import json
from contextlib import closing

import pytest

from tests.integrations.mosquitto import Mosquitto, Subscriber
from tests.integrations.support import Camera, add_person
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def read_entity_states(broker):
    """By unique id, as Home Assistant would find them."""
    retained = broker.retained()
    configs = [json.loads(payload) for topic, payload in retained.items() if topic.startswith("homeassistant/")]
    return {
        config["unique_id"]: json.loads(payload)["state"] if "value_template" in config else payload
        for config in configs
        if (payload := retained.get(config["state_topic"]))
    }


def test_presence_follows_sightings_renames_restarts_and_erasure(site, tmp_path, closer, request):
    broker, name = closer(Mosquitto(tmp_path / "broker")), '{{ 1 }} "#/+'
    site.call("PUT", "/mqtt", json={"url": broker.url})
    request.addfinalizer(lambda: site.call("DELETE", "/mqtt", params={"force": True}))
    entrance, person = closer(Camera(site, "presence entrance")), add_person(site, name)
    site.run("node", "set", "presence entrance", "--direction", "in")

    def wait_for_states(presence, location, last_person, count):
        def has_expected_states():
            states, key = read_entity_states(broker), f"facewire_person_{person}"
            names = [state for key, state in states.items() if key.startswith(f"facewire_node_{entrance.id}_camera")]
            actual = states.get(f"{key}_presence"), states.get(f"{key}_location"), names, states.get("facewire_on_site")
            return actual == (presence, location, [last_person], count)

        wait_until(has_expected_states)

    with closing(Camera(site, "presence exit", direction="out")) as exit_camera:
        entrance.see(person, age_s=7200)
        exit_camera.see(person, age_s=3600)
        wait_for_states("OFF", "presence exit", name, "0")
    entrance.see(person)
    wait_for_states("ON", "presence entrance", name, "1")
    assert [(item["person"], bool(item["since"])) for item in site.json("presence")] == [(name, True)]
    assert "1.00" in site.run("attendance", "--person", name).stdout

    site.call("PATCH", f"/people/{person}", json={"name": "Renamed on site"})
    wait_for_states("ON", "presence entrance", "Renamed on site", "1")
    assert "{{ 1 }}" not in str(broker.retained())

    subscriber, payloads = closer(Subscriber(broker)), []
    site.sink.kill()
    site.sink.wait()
    site.start_sink()

    def has_republished():
        payloads.extend(each.payload for each in subscriber.so_far() if each.topic.endswith(f"/{person}/presence"))
        return len(payloads) > 1

    wait_until(has_republished)
    assert len(set(payloads)) == 1

    site.call("DELETE", f"/people/{person}")
    wait_for_states(None, None, None, "0")
    assert not any(
        "Renamed on site" in text or f"people/{person}/" in topic for topic, text in broker.retained().items()
    )
