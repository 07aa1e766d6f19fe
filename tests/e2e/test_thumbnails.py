"""Thumbnails, through a real sink and real sensors."""

import io
from contextlib import closing

import pytest
from PIL import Image

from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import SimulatedNode, build_idle_status
from tests.integrations.support import photo, write_models
from tests.support.site import get_node, list_events
from tests.support.thumbnails import add_thumbnail_node, find_copies, run_sensor, wait_for_erasure, write_photos
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ProcessHarness(tmp_path_factory.mktemp("thumbnails")) as harness:
        harness.start_sink("--models", write_models(tmp_path_factory.mktemp("models")))
        yield harness


def enrol_person(site, name, person_index):
    files = [("file", photo(person_index))]
    site.call("POST", "/people", data={"name": name}, files=files, params={"faces": True})
    return site.call("GET", "/people", params={"name": name})["items"][0]["id"]


def fetch_thumbnail(site, event, timeout_s=30):
    return site.api.post(f"/events/{event['id']}/thumbnail", params={"timeout_s": timeout_s})


def get_state(site, event):
    return site.call("GET", f"/events/{event['id']}/thumbnail/status")["state"]


def test_a_thumbnail_is_sent_on_request_within_the_budget_and_erased_selectively(site, tmp_path):
    site.run("node", "add", "gate", "--out", site.config("gate"), "--thumbnails")
    node_path, state_directory = f"/nodes/{get_node(site, 'gate')['id']}", site.directory / "gate"
    source = write_photos(tmp_path / "photos", 0, 1, 2, 3, 4)
    with run_sensor(site, "gate", source, 5, "--faces") as (erased, erased_offline, kept, queued, over_budget):
        assert site.api.get(f"/events/{erased['id']}/thumbnail").json()["code"] == "thumbnail_not_fetched"
        assert get_state(site, erased) == "on_node"
        site.run("thumbnail", erased["id"], "--out", tmp_path / "face.webp")
        content = (tmp_path / "face.webp").read_bytes()
        assert Image.open(io.BytesIO(content)).format == "WEBP" and len(content) <= 2000
        offline_content = fetch_thumbnail(site, erased_offline).content
        assert find_copies(site.data, content) and find_copies(state_directory, content)

        site.call("PATCH", node_path, json={"budget": "10kB/month"})
        wait_until(lambda: get_node(site, "gate")["health"]["budget_spent"], 30)
        assert "spent its budget" in fetch_thumbnail(site, over_budget).json()["detail"]
        site.call("PATCH", node_path, json={"budget": None})
        wait_until(lambda: get_state(site, over_budget) == "stored", 30)

        # They are enrolled after they passed, so only their features link them to the event.
        site.call("DELETE", f"/people/{enrol_person(site, 'Ana', 0)}")
        wait_for_erasure(site, "gate")
        assert find_copies(site.directory, content) == []
        assert "erased" in fetch_thumbnail(site, erased).json()["detail"]
        assert fetch_thumbnail(site, kept).status_code == 200

    assert fetch_thumbnail(site, kept).status_code == 200
    result = site.run("thumbnail", queued["id"], "--out", tmp_path / "queued.jpg", check=False)
    assert result.returncode == 1 and "queued" in result.stderr and not (tmp_path / "queued.jpg").exists()
    site.call("DELETE", f"/people/{enrol_person(site, 'Bo', 1)}")
    assert find_copies(state_directory, offline_content) and get_node(site, "gate")["erasure_pending"]

    with run_sensor(site, "gate", write_photos(tmp_path / "later", 5), 6, "--faces") as events:
        wait_for_erasure(site, "gate")
        assert find_copies(site.directory, offline_content) == []
        wait_until(lambda: get_state(site, queued) == "stored", 30)

        content = fetch_thumbnail(site, events[-1]).content
        assert find_copies(state_directory, content)
        site.call("PATCH", "/site", json={"keep_pictures_days": 1e-5})
        wait_until(lambda: find_copies(site.directory, content) == [], 60)
        site.call("PATCH", "/site", json={"keep_pictures_days": 7})
    assert get_state(site, events[-1]) == "unavailable" and len(list_events(site, "gate")) == 6


def test_a_node_without_consent_stores_nothing_and_cta_pictures_follow_the_site_setting(site, tmp_path, simulate):
    site.add_node("private")
    site.replay("private", write_photos(tmp_path / "photos", 6), "--faces")
    assert "thumbnails = true" in fetch_thumbnail(site, list_events(site, "private")[0]).json()["detail"]
    assert not list((site.directory / "private").glob("thumbnails*"))

    site.add_node("jpeg", "cta")
    node, jpeg = simulate(site.config("jpeg")), io.BytesIO()
    node.handshake(m.Mode.CTA)
    Image.open(io.BytesIO(photo(7))).convert("RGB").resize((112, 112)).save(jpeg, "JPEG")
    for days in (0, 7):
        site.call("PATCH", "/site", json={"keep_pictures_days": days})
        assert isinstance(node.request(node.batch([b"", jpeg.getvalue()], m.Mode.CTA)), m.Ack)
    events = list_events(site, "jpeg")
    assert [get_state(site, event) for event in events] == ["unavailable"] * 3 + ["stored"]
    path = f"/events/{events[-1]['id']}"
    response = site.api.get(f"{path}/thumbnail")
    assert (response.content, response.headers["Content-Type"]) == (jpeg.getvalue(), "image/jpeg")

    headers = {"Authorization": f"Bearer {site.call('POST', '/tokens', json={'name': 'viewer'})['token']}"}
    assert site.api.get(path, headers=headers).json()["id"] == events[-1]["id"]
    assert site.api.get(f"{path}/thumbnail", headers=headers).status_code == 403
    assert site.api.get("/events/999999").json()["code"] == "not_found"


def test_a_revoked_node_deletes_its_thumbnails(site, tmp_path):
    node_id = add_thumbnail_node(site, "lost")
    enrol_person(site, "Cy", 8), enrol_person(site, "Di", 9)
    with run_sensor(site, "lost", write_photos(tmp_path / "photos", 8), 1, "--faces") as (event,):
        details = site.call("GET", f"/events/{event['id']}")
        assert (details["candidate"], details["runner_up"]["person"]) == ("Cy", "Di")
        site.call("POST", f"/nodes/{node_id}/revoke")
        wait_until(lambda: not list((site.directory / "lost").glob("thumbnails*")), 30)
    assert "revoked" in fetch_thumbnail(site, event).json()["detail"]


def test_consent_costs_no_bytes_until_a_thumbnail_is_requested(site):
    def count_handshake_bytes(name, capabilities):
        site.add_node(name)
        with closing(WakeupSocket()) as wakeup, closing(SimulatedNode(site.config(name), wakeup)) as node:
            hello = m.Hello(1, m.Mode.ATC, False, build_idle_status(m.Origin(1, b"")), capabilities, 1)
            assert isinstance(node.request(pack(hello)), m.Welcome)
            assert isinstance(node.request(pack(hello.status)), m.Pong)
        summary = get_node(site, name)
        return summary["allows_thumbnails"], summary["bytes_up"]

    allows_with, bytes_with = count_handshake_bytes("with", m.ALL_CAPABILITIES)
    assert allows_with
    assert count_handshake_bytes("without", m.ALL_CAPABILITIES & ~m.Capability.THUMBNAILS.value) == (False, bytes_with)
