"""What is done on one sink holds on the other."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from facewire_common.errors import ConfigError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.transport.zeromq.cost import wire_bytes
from facewire_lab.testing.simulated_node import SimulatedNode, build_idle_status
from facewire_sink.services.models import open_models
from facewire_sink.store import bundles, people, settings
from facewire_sink.store.database import Database
from tests.integrations.mosquitto import Mosquitto, Subscriber
from tests.integrations.support import Camera, Receiver, add_person, stream
from tests.scale.support import claim, config_at, enrol, identify, leader_first
from tests.support.site import NETWORK, get_node, list_events
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


@pytest.fixture
def connect(closer):
    wakeup = closer(WakeupSocket())

    def connect(config, mode=m.Mode.LOCAL, origin=None):
        node = closer(SimulatedNode(config, wakeup))
        node.origin = origin or node.origin
        node.plan = node.handshake(mode)
        return node

    return connect


def test_every_edit_of_the_gallery_holds_on_the_other_sink_at_once(sinks):
    a, b = sinks
    ana, ben = enrol(a, "Ana", 0), enrol(b, "Ben", 1)
    assert (identify(b, 0)["person"], identify(a, 1)["person"]) == ("Ana", "Ben")
    enrol(b, "Ana", 0, [1])
    assert identify(a, 0, 1)["candidate"] == "Ana"
    a.call("PATCH", f"/people/{ana}", json={"name": "김민수"})
    assert identify(b, 0)["candidate"] == "김민수"
    b.call("POST", f"/people/{ben}/merge", json={"into": ana, "force": True})
    assert identify(a, 1)["candidate"] == "김민수"
    a.call("DELETE", f"/people/{ana}")
    assert identify(b, 0)["candidate"] is None and b.call("GET", "/people", params={"name": "a\0"})["items"] == []


def test_somebody_erased_is_never_logged_by_the_other_sink(sinks, connect):
    a, b = sinks
    person_id, stop = add_person(a, "Gone"), threading.Event()
    b.add_node("busy", "local")
    node = connect(b.config("busy"))

    def keep_seeing():
        while not stop.wait(0.002):
            assert isinstance(node.request(claim(node, person_id)), m.Ack)

    with ThreadPoolExecutor() as pool:
        task = pool.submit(keep_seeing)
        try:
            wait_until(lambda: any(event["person"] == "Gone" for event in list_events(a, "busy")))
            a.call("DELETE", f"/people/{person_id}")
            time.sleep(0.3)
        finally:
            stop.set()
        task.result()
    assert {event["status"] for event in list_events(b, "busy")} == {"erased"}


def test_a_batch_sent_to_both_sinks_at_once_is_logged_once(sinks, connect):
    a, b = sinks
    a.add_node("twice", "local")
    first = connect(a.config("twice"))
    # Two run ids on one key could raise a `duplicate_key` alert.
    second = connect(config_at(a, b, "twice"), origin=first.origin)
    sent_bytes = 0
    with ThreadPoolExecutor() as pool:
        for _ in range(30):
            batch = first.batch([b""] * 10, m.Mode.LOCAL)
            shorter = batch._replace(sightings=batch.sightings[:6])
            sent_bytes += wire_bytes(len(pack(batch))) + wire_bytes(len(pack(shorter)))
            tasks = pool.submit(first.request, batch), pool.submit(second.request, shorter)
            assert [task.result().sequence for task in tasks] == [batch.first_sequence + 9, batch.first_sequence + 5]
    assert [event["frame"] for event in list_events(b, "twice")] == list(range(1, 301))
    wait_until(lambda: get_node(a, "twice")["bytes_up"] == get_node(b, "twice")["bytes_up"] > sent_bytes)
    assert not any(get_node(sink, "twice")["duplicate_key"] for sink in sinks)


def test_a_node_is_steered_watched_and_revoked_from_the_other_sink(sinks, connect):
    leader, other = leader_first(sinks)
    node_id = leader.add_node("far", "cta")
    node = connect(config_at(leader, other, "far"), m.Mode.CTA)
    leader.call("PATCH", f"/nodes/{node_id}", json={"jpeg_quality": 77})
    assert node.receive().jpeg_quality == 77

    node.request(build_idle_status(node.origin)._replace(camera=m.CameraState.MISSING, problem="a\0b"))
    wait_until(lambda: other.call("GET", "/alerts")["items"])
    assert get_node(leader, "far")["health"]["camera"] == "missing"

    with ThreadPoolExecutor() as pool:
        asked = pool.submit(leader.api.post, f"/nodes/{node_id}/snapshot")
        assert node.receive() == m.SnapshotRequest()
        node.request(m.Snapshot(b"a picture"))
        assert asked.result().content == b"a picture"

    leader.call("POST", f"/nodes/{node_id}/revoke")
    assert node.receive() == m.Refusal(m.RefusalReason.UNKNOWN_KEY)
    assert [alert["kind"] for alert in leader.call("GET", "/alerts")["items"]] == ["camera_failed"]
    leader.add_node("far", "cta")
    assert connect(config_at(leader, other, "far"), m.Mode.CTA).plan.jpeg_quality == 30, "settings are reset"


def test_tokens_login_links_and_settings_are_shared(sinks):
    a, b = sinks

    def as_holder(token, method="GET", path="/api/v1/me"):
        return httpx.request(method, b.url + path, headers={"Authorization": f"Bearer {token}"}, trust_env=False)

    added = a.call("POST", "/tokens", json={"name": "viewer"})
    assert as_holder(added["token"]).json() == {"role": "read"}
    a.call("DELETE", f"/tokens/{added['id']}")
    assert as_holder(added["token"]).status_code == 401
    code = a.call("POST", "/login-codes", json={"role": "admin"})["code"]
    assert [as_holder(code, "POST", "/login").status_code for _ in range(2)] == [201, 401]
    a.call("PATCH", "/site", json={"keep_events_days": 7})
    settings = b.call("PATCH", "/site", json={"stranger_rate": 0.01})
    assert (settings["stranger_rate"], settings["keep_events_days"]) == (0.01, 7)
    assert "pg_dump" in a.api.post("/backup").json()["detail"]


def test_a_codec_is_fitted_on_one_sink_and_purged_from_the_other(sinks, connect, postgres, closer):
    a, b = sinks
    a.call("PATCH", "/site", json={"stranger_rate": 0.5})
    person_ids = [enrol(a, f"Fitted {person}", person, range(4)) for person in range(10, 22)]
    b.add_node("coder", budget="1GB/month")
    node = connect(b.config("coder"), m.Mode.ATC)
    fitted = a.call("POST", "/codec/fit", json={"method": "pca", "components": 12})["bundle"]
    wait_until(lambda: node.receive().bundles[0].hex() == fitted)
    assert b.call("GET", "/codec")["method"] == "pca"
    assert isinstance(node.request(m.Fetch(bytes.fromhex(fitted), 0, 100)), m.Chunk)

    b.call("DELETE", f"/people/{person_ids[0]}")
    refitted = b.call("GET", "/codec")["bundle"]
    wait_until(lambda: a.call("GET", "/codec")["bundle"] == refitted != fitted)
    left = postgres.sql("SELECT fitted_on FROM bundles", a.environment["FACEWIRE_DATABASE"])
    assert {person for (fitted_on,) in left for person in fitted_on} == set(person_ids[1:])

    # As a sink that died half way through an erasure would leave it.
    database = closer(Database(a.environment["FACEWIRE_DATABASE"]))
    with database.write() as connection:
        people.remove(connection, person_ids[1])
        settings.SettingKey("unfinished_erasure", None).write(connection, 99)

    def is_finished():
        with database.read() as connection:
            return refitted not in bundles.get_blob_sizes(connection)

    wait_until(is_finished, 30)
    a.call("POST", "/codec/reset")
    wait_until(lambda: b.call("GET", "/codec")["bundle"] == a.call("GET", "/codec")["bundle"])


def test_subscribers_hear_each_sighting_once_from_either_sink(sinks, closer, tmp_path):
    leader, other = leader_first(sinks)
    broker, receiver = closer(Mosquitto(tmp_path)), closer(Receiver())
    assert other.call("PUT", "/mqtt", json={"url": broker.url})["connected"]
    hook_id = other.call("POST", "/webhooks", json={"name": "hook", "url": receiver.url})["id"]
    subscriber, person_id = closer(Subscriber(broker)), add_person(other, "Live")
    cameras = [closer(Camera(harness, f"live {number}")) for number, harness in enumerate(sinks)]
    with stream(other) as blocks:
        next(blocks)
        for camera in cameras * 5:
            camera.see(person_id)
        streamed = [next(blocks)["data"] for _ in range(10)]
    ids = [event["id"] for event in streamed]
    assert ids == sorted(set(ids)) and {event["person"] for event in streamed} == {"Live"}
    assert [receiver.next_accepted()["data"]["id"] for _ in ids] == ids
    topic = f"people/{person_id}/sighting"
    assert [subscriber.next(topic)[1]["id"] for _ in ids] == ids
    wait_until(lambda: other.call("GET", "/webhooks")["items"][0]["delivered"] == 10)

    leader.sink.kill()
    leader.sink.wait()
    wait_until(lambda: "facewire_mqtt_connected 1.0" in other.api.get(f"{other.url}/metrics").text)
    cameras[sinks.index(other)].see(person_id)
    assert receiver.next_accepted()["data"]["id"] == ids[-1] + 1 == subscriber.next(topic)[1]["id"]
    leader.start_sink()
    assert receiver.requests.empty() and not [each for each in subscriber.so_far() if each.topic.endswith(topic)]

    assert any(json.dumps("Live") in payload for payload in broker.retained().values())
    leader.call("DELETE", "/mqtt")
    leader.call("DELETE", f"/webhooks/{hook_id}")
    time.sleep(1.5)  # Long enough for the sink that was publishing to dial again, if it were going to.
    assert broker.retained() == {} and other.call("GET", "/webhooks")["items"] == []


def test_a_sink_with_other_models_may_not_join(sinks, closer):
    database = closer(Database(sinks[0].environment["FACEWIRE_DATABASE"]))
    with ThreadPoolExecutor() as pool, pytest.raises(ConfigError, match="stop them all"):
        open_models(database, NETWORK, pool, lambda *_: None)
