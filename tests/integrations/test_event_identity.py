"""Unclear faces and corrections, on every output."""

import csv
import io
import json
from itertools import islice

import pytest

from tests.integrations.mosquitto import Mosquitto, Subscriber
from tests.integrations.support import add_person, stream
from tests.support.site import list_events
from tests.support.waiting import wait_until

RELEASED_CSV_HEADER = (
    "id,node,frame,captured_at,received_at,time_estimated,mode,status,person,candidate,score,ranked_by,"
    "payload_bytes,wire_bytes,truth,has_truth,late,x1,y1,x2,y2"
)


def read_csv(site, **params):
    return list(csv.DictReader(io.StringIO(site.api.get("/events.csv", params=params).text)))


def test_an_unclear_face_is_never_announced_as_a_stranger(site, camera, hook):
    everything, strangers_only = hook(), hook(kinds=["unknown"])
    person_id = add_person(site, "Masked")
    with stream(site) as blocks:
        start_id = next(blocks)["id"].partition("-")[0]
        camera.see(person_id, known=False, quality_percent=1)
        camera.see(person_id, known=False, quality_percent=90)
        unclear, stranger = (block["data"] for block in islice(blocks, 2))

    assert [(event["quality"], event["low_quality"]) for event in (unclear, stranger)] == [(0.01, True), (0.9, False)]
    assert (unclear["node_id"], unclear["person_id"]) == (camera.id, None)
    body = everything.next_accepted()
    assert (body["text"], body["timestamp"][:19]) == (
        f"Somebody, face unclear, is at {unclear['node']}",
        unclear["captured_at"][:19],
    )
    assert strangers_only.next_accepted()["data"]["id"] == stranger["id"]
    rows = read_csv(site, node=unclear["node"])
    assert ",".join(rows[0]).startswith(f"{RELEASED_CSV_HEADER},quality,low_quality,threshold")
    assert set(rows[0]) == set(unclear) - {"box"} | {"x1", "y1", "x2", "y2"}
    assert [row["low_quality"] for row in rows] == ["True", "False"]
    table = site.run("events", "--node", unclear["node"]).stdout
    assert table.count("(somebody, face unclear)") == table.count("(unknown)") == 1
    watcher = site.start("watch-unclear", "watch", "--after", start_id)
    wait_until(lambda: "  a stranger" in site.log("watch-unclear"))
    watcher.kill()
    # `--after` also replays the alerts that other nodes raised after that event.
    unclear_line, stranger_line = (line for line in site.log("watch-unclear").splitlines() if unclear["node"] in line)
    assert "somebody, face unclear" in unclear_line and "  a stranger" in stranger_line


@pytest.mark.system
def test_mqtt_has_its_own_event_type_for_an_unclear_face(site, camera, closer, tmp_path):
    broker = closer(Mosquitto(tmp_path))
    site.call("PUT", "/mqtt", json={"url": broker.url})
    subscriber = closer(Subscriber(broker))
    camera.see(add_person(site, "Masked on MQTT"), known=False, quality_percent=1)
    payload = subscriber.next("/sighting")[1]
    config = json.loads(broker.retained()[f"homeassistant/event/facewire/node_{camera.id}_sighting/config"])
    site.call("DELETE", "/mqtt")
    assert (payload["event_type"], payload["low_quality"]) == ("unclear", True)
    assert "unclear" in config["event_types"]


def test_filters_follow_a_correction_and_accuracy_keeps_the_first_answer(site, camera):
    ana, ben = add_person(site, "Corrected Ana"), add_person(site, "Corrected Ben")
    for is_known in (True, True, False):
        camera.see(ana, known=is_known)
    node = site.call("GET", "/events", params={"person": "Corrected Ana"})["items"][0]["node"]
    logged = list_events(site, node)
    wrong_name, false_alarm, missed = (event["id"] for event in logged)

    def select_ids(**params):
        ids = [event["id"] for event in site.call("GET", "/events", params={"node": node, **params})["items"]]
        assert ids == [int(row["id"]) for row in read_csv(site, node=node, **params)]
        return ids

    site.call("PUT", f"/events/{wrong_name}/truth", json={"person": None})
    corrected = site.call("PUT", f"/events/{wrong_name}/truth", json={"person": "Corrected Ben"})
    site.call("PUT", f"/events/{false_alarm}/truth", json={"person": None})
    site.run("correct", missed, "Corrected Ana")

    assert (corrected["person"], corrected["person_id"], corrected["corrected"]) == ("Corrected Ben", ben, True)
    assert [event["first_person"] for event in list_events(site, node)] == ["Corrected Ana", "Corrected Ana", None]
    assert select_ids(person="Corrected Ana") == [missed]
    assert select_ids(person="Corrected Ben") == [wrong_name]
    assert select_ids(unknown=True) == [false_alarm]
    assert "Corrected Ben (logged as Corrected Ana)" in site.run("events", "--person", "Corrected Ben").stdout
    stats = site.call("GET", "/stats", params={"node": node})
    assert (stats["with_truth"], stats["person_accuracy"], stats["strangers_named"]) == (3, 0, 1)

    for event in logged:
        site.call("DELETE", f"/events/{event['id']}/truth")
    assert list_events(site, node) == logged


@pytest.mark.parametrize("path", ["/events", "/events.csv", "/stats", "/stats/series"])
def test_a_reversed_time_range_is_refused(site, path):
    response = site.api.get(path, params={"since": "2027-02-01T00:00Z", "until": "2027-01-01T00:00Z"})
    assert response.status_code == 422 and "reversed" in response.json()["detail"]
