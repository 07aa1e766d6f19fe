import csv
import io
import socket
from itertools import islice

import pytest

from facewire_common.protocol import messages as m
from tests.integrations.support import ODD_NAMES, Camera, add_person, stream
from tests.support.waiting import wait_until


def test_stream_starts_now_and_resumes_with_no_gap_or_repeat(site, camera):
    ana = add_person(site, "Stream Ana")
    camera.see(ana)
    with stream(site) as blocks:
        start = next(blocks)["id"]
        camera.see(ana)
        first = next(blocks)
        camera.report(camera=m.CameraState.FROZEN)
        alert = next(blocks)
    camera.see(ana, known=False, count=150)

    assert first["event"] == "sighting" and first["id"] == str(first["data"]["id"])
    assert [first["data"]] == site.call("GET", "/events", params={"after": first["data"]["id"] - 1, "limit": 1})[
        "items"
    ]
    assert (first["data"]["person"], first["data"]["late"]) == ("Stream Ana", False)
    assert (alert["event"], alert["data"]["kind"]) == ("alert", "camera_failed")
    with stream(site, after=start) as blocks:
        assert list(islice(blocks, 1, 3)) == [first, alert]
    with stream(site, after=first["id"]) as blocks:
        assert list(islice(blocks, 1, 2)) == [alert]
    with stream(site, {"Last-Event-ID": alert["id"]}, after=0) as blocks:
        assert [int(block["id"]) - first["data"]["id"] for block in islice(blocks, 1, 151)] == list(range(1, 151))


def test_an_id_beyond_the_log_hides_nothing(site, camera):
    with stream(site, after=10**15) as blocks:
        next(blocks)
        camera.see(add_person(site, "After a restore"))
        assert next(blocks)["data"]["person"] == "After a restore"
    assert site.api.get("/events/stream", params={"after": "soon"}).status_code == 422


def test_old_and_estimated_sightings_are_late(site, camera):
    person = add_person(site, "Latecomer")
    with stream(site) as blocks:
        camera.see(person, age_s=31)
        camera.see(person, estimated=True)
        camera.see(person, age_s=5)
        assert [block["data"]["late"] for block in islice(blocks, 1, 4)] == [True, True, False]
    logged = site.call("GET", "/events", params={"person": "Latecomer"})["items"]
    assert [event["late"] for event in logged] == [True, True, False]


def test_a_revoked_tokens_stream_ends(site):
    reader = site.call("POST", "/tokens", json={"name": "reader"})
    with stream(site, {"Authorization": f"Bearer {reader['token']}"}) as blocks:
        next(blocks)
        site.call("DELETE", f"/tokens/{reader['id']}")
        assert list(blocks) == []


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text_in_the_stream_in_urls_and_in_csv(site, closer, name):
    name = f"{name} seen"
    person = add_person(site, name)
    camera = closer(Camera(site, name))
    with stream(site) as blocks:
        camera.see(person)
        data = next(islice(blocks, 1, 2))["data"]
    assert (data["person"], data["node"]) == (name, name)
    [row] = csv.DictReader(io.StringIO(site.api.get("/events.csv", params={"person": name, "node": name}).text))
    assert row["person"] == row["node"] == row["candidate"] == (f"'{name}" if name.startswith("=") else name)


def test_watch_prints_sightings(site, camera):
    camera.see(add_person(site, "Watched\u2028person"))
    newest = site.call("GET", "/events", params={"order": "newest", "limit": 1})["items"][0]["id"]
    watcher = site.start("watch", "watch", "--after", newest - 1, "--json")
    wait_until(lambda: "Watched" in (log := site.log("watch")) and log.endswith("\n"))
    watcher.kill()
    assert site.log("watch").count("\n") == 1


def test_streams_hold_up_neither_ingest_nor_shutdown(site, camera):
    person = add_person(site, "x" * 100)
    with socket.socket() as stalled, stream(site) as blocks:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 200)  # The sink's buffer is sized from this.
        stalled.connect(("127.0.0.1", site.http_port))
        request = f"GET /api/v1/events/stream HTTP/1.1\r\nHost: sink\r\nAuthorization: Bearer {site.token}\r\n\r\n"
        stalled.sendall(request.encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        for _ in range(20):
            camera.see(person, count=100)
        assert len(list(islice(blocks, 1, 2001))) == 2000
        site.sink.terminate()
        assert list(blocks) == []
        site.sink.wait(30)
    log = site.log("sink")
    site.start_sink()
    assert "timeout graceful shutdown exceeded" not in log
