"""Search and strangers' numbers on a real sink, with invented faces."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from facewire_common.pretrained import get_default_codec
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.vision.registry import resolve_models
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import SimulatedNode, generate_random_faces
from facewire_sink.events.sketches import encode_sketches
from facewire_sink.store.database import Database
from facewire_sink.store.search_index import BLOCK_SIZE, read_blocks
from tests.console.site import copy_photos, enrol
from tests.support.waiting import wait_until


class Gate:
    """A node that sends invented faces to a sink."""

    def __init__(self, harness, models):
        self.harness, self.codec = harness, get_default_codec(resolve_models(str(models))[0])
        self._rng = np.random.default_rng(0)
        harness.add_node("gate")
        self.connect()

    def connect(self):
        self.node = SimulatedNode(self.harness.config("gate"), WakeupSocket())
        self.node.handshake()

    def invent_visits(self, count):
        centre = generate_random_faces(self._rng, np.zeros((1, self.codec.dimensions), np.float32), 1)
        return list(map(self.codec.encode, generate_random_faces(self._rng, 3 * centre, count)))

    def send(self, codes, quality_percent=90):
        """Return the new events."""
        batch = self.node.batch(codes)
        sightings = tuple(sighting._replace(quality_percent=quality_percent) for sighting in batch.sightings)
        self.node.request(batch._replace(sightings=sightings))
        return self.harness.call("GET", "/events", params={"order": "newest", "limit": len(codes)})["items"][::-1]

    def send_visits(self, codes, **options):
        return [event["id"] for event in self.send(codes, **options)]

    def complete_block(self):
        for _ in range(BLOCK_SIZE // 64):
            self.node.request(self.node.batch([b""] * 64))

    def get_numbers(self, event_ids):
        pages = (self.harness.call("GET", "/events", params={"after": id_ - 1, "limit": 1}) for id_ in event_ids)
        return [page["items"][0]["stranger"] for page in pages]

    def find_similar(self, event_id):
        return sorted(hit["id"] for hit in self.harness.call("GET", f"/events/{event_id}/similar")["items"])


@pytest.fixture(scope="module")
def gate(shared, tmp_path_factory):
    with ProcessHarness(tmp_path_factory.mktemp("search")) as harness:
        harness.start_sink("--models", shared / "models")
        gate = Gate(harness, shared / "models")
        yield gate
        gate.node.close()


def test_a_stranger_keeps_one_number_through_corrections_and_a_restart(gate, shared):
    harness, visits = gate.harness, gate.invent_visits(5)
    first, second, other = gate.send_visits([*visits[:2], *gate.invent_visits(1)])
    [unclear] = gate.send_visits(visits[2:3], quality_percent=20)
    wait_until(lambda: gate.get_numbers([first, second, other, unclear]) == [first, first, other, None])

    gate.node.close()
    harness.sink.terminate()
    harness.sink.wait()
    harness.start_sink()
    gate.connect()
    [third] = gate.send_visits(visits[3:4])
    wait_until(lambda: gate.get_numbers([third]) == [first])
    assert [event["id"] for event in harness.json("strangers", "show", first)] == [third, second, first]

    harness.call("POST", "/strangers/enrol", json={"name": "Nia", "event_ids": [second]})
    assert gate.get_numbers([first, second, third]) == [None] * 3
    assert harness.api.get(f"/strangers/{first}/events").status_code == 404
    [named] = gate.send(visits[4:])
    assert named["person"] == "Nia"
    harness.call("DELETE", f"/events/{second}/truth")
    harness.call("PUT", f"/events/{named['id']}/truth", json={"person": None})
    wait_until(lambda: gate.get_numbers([first, second, third, named["id"]]) == [first] * 4)


@pytest.mark.parametrize(("method", "body"), [("DELETE", None), ("PUT", {"person": None})])
def test_a_stranger_keeps_their_number_after_a_wrong_name_is_removed(gate, method, body):
    harness, visits = gate.harness, gate.invent_visits(2)
    [first], [named], [erased] = map(gate.send_visits, (visits[:1], gate.invent_visits(1), gate.invent_visits(1)))
    wait_until(lambda: all(gate.get_numbers([first, named, erased])))
    for event_id, name in ((named, f"Named {method}"), (erased, "Erased")):
        harness.call("POST", f"/events/{event_id}/enrol", json={"name": name})
    harness.call("PUT", f"/events/{first}/truth", json={"person": f"Named {method}"})
    # An erasure reloads the numbering window, here while the first visit has a name.
    harness.call("DELETE", f"/people/{harness.call('GET', '/people', params={'name': 'Erased'})['items'][0]['id']}")
    # The node dates its sightings at its start, and those from before an erasure keep no features.
    gate.node.close()
    gate.connect()
    other_ids = gate.send_visits(gate.invent_visits(1))
    wait_until(lambda: gate.get_numbers(other_ids) == other_ids)

    harness.call(method, f"/events/{first}/truth", json=body)
    later_ids = gate.send_visits(visits[1:])
    assert wait_until(lambda: gate.get_numbers(later_ids)[0]) == first


def test_the_stream_carries_a_number_on_every_visit(gate):
    with gate.harness.api.stream("GET", "/events/stream") as response:
        event_ids = gate.send_visits(gate.invent_visits(3))
        streamed = (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
        assert [next(streamed)["stranger"] for _ in event_ids] == event_ids[:1] * 3


def test_erasure_removes_the_sketches_of_all_of_a_strangers_visits(gate):
    harness, visits, kept_visits = gate.harness, gate.invent_visits(4), gate.invent_visits(2)
    event_ids, kept_ids = gate.send_visits(visits[:3]), gate.send_visits(kept_visits)
    gate.complete_block()
    event_ids += gate.send_visits(visits[3:])
    with closing(sqlite3.connect(harness.data / "facewire.db")) as database:
        wait_until(lambda: database.execute("SELECT count(*) FROM search_blocks").fetchall() == [(1,)])
    assert gate.find_similar(event_ids[0]) == event_ids[1:]

    def find_stored_sketches():
        stored = b"".join(path.read_bytes() for path in harness.data.glob("facewire.db*"))
        return [sketch.tobytes() in stored for sketch in encode_sketches(gate.codec.decode(visits[:3])[0])]

    assert all(find_stored_sketches())
    harness.call("POST", f"/events/{event_ids[0]}/enrol", json={"name": "Omar"})
    harness.call("DELETE", f"/people/{harness.call('GET', '/people', params={'name': 'Omar'})['items'][0]['id']}")
    assert not any(find_stored_sketches())
    assert gate.get_numbers(event_ids) == [None] * 4
    assert harness.api.get(f"/events/{event_ids[1]}/similar").status_code == 409
    assert gate.find_similar(kept_ids[0]) == kept_ids[1:]


def test_a_photo_finds_visits_and_enrolment_offers_them(gate, faces, tmp_path):
    harness = gate.harness
    harness.add_node("door")
    harness.replay("door", copy_photos(tmp_path / "seen", *faces[2][:3], *faces[3][:2]))
    own_ids = [event["id"] for event in harness.call("GET", "/events", params={"node": "door"})["items"][:3]]
    hits = harness.json("search", faces[2][3])
    assert sorted(hit["id"] for hit in hits) == own_ids
    assert [hit["similarity"] for hit in hits] == sorted((hit["similarity"] for hit in hits), reverse=True)
    found = harness.call("POST", "/search", files={"file": faces[2][3].read_bytes()}, params={"limit": 1})
    assert (found["items"], found["truncated"]) == (hits[:1], True)
    assert harness.api.post("/search", files={"file": b"text"}).status_code == 415

    assert "3 earlier visits look like Cleo" in harness.run("enroll", faces[2][3], "--name", "Cleo").stdout
    harness.run("search", "--person", "Cleo", "--accept")
    named = harness.call("GET", "/events", params={"person": "Cleo"})["items"]
    assert [event["id"] for event in named] == own_ids
    path = f"/people/{named[0]['person_id']}/earlier-visits"
    assert harness.call("GET", path)["items"] == []
    assert harness.api.post(path, json={"event_ids": own_ids}).status_code == 409
    assert gate.find_similar(own_ids[0]) == own_ids[1:]


@pytest.mark.system
def test_numbers_search_and_erasure_work_on_postgresql(shared, postgres, tmp_path):
    url = postgres.new_url()
    with ProcessHarness(tmp_path, url) as harness, closing(Database(url)) as database:
        harness.start_sink("--models", shared / "models")
        gate = Gate(harness, shared / "models")

        def list_indexed_ids():
            with database.read() as connection:
                return [id_ for block in read_blocks(connection, [1]) for id_ in block.event_ids.tolist()]

        assert gate.send_visits(gate.invent_visits(3) + gate.invent_visits(1)) == [1, 2, 3, 4]
        gate.complete_block()
        gate.node.close()
        wait_until(lambda: list_indexed_ids() == [1, 2, 3, 4] and gate.get_numbers([1, 2, 3, 4]) == [1, 1, 1, 4])
        assert [stranger["event_ids"] for stranger in harness.call("GET", "/strangers")["items"]] == [[3, 2, 1]]
        assert gate.find_similar(1) == [2, 3]
        harness.call("POST", "/strangers/enrol", json={"name": "Omar", "event_ids": [1]})
        harness.call("DELETE", "/people/1")
        assert list_indexed_ids() == [4]


def test_the_built_in_models_say_why_they_cannot_search(plain_site, faces):
    response = plain_site.api.post("/search", files={"file": faces[0][0].read_bytes()})
    assert response.status_code == 409 and "--models opencv" in response.json()["detail"]


@pytest.mark.system
@pytest.mark.parametrize(("width", "person_index"), [(1280, 4), (360, 5)])
def test_the_console_searches_and_names_earlier_visits(gate, faces, tmp_path, open_console, width, person_index):
    harness, photos, name = gate.harness, faces[person_index], f"Visitor {width}"
    harness.add_node(f"yard {width}")
    harness.replay(f"yard {width}", copy_photos(tmp_path / "seen", *[photos[0]] * 3))
    console = open_console(harness, viewport={"width": width, "height": 800}).log_in()
    page, rows = console.page, console.page.locator(".visit-list > li")
    page.goto(f"{harness.url}/#/search")
    page.get_by_role("heading", name="Search by photo").wait_for()
    page.locator("input[type=file]").set_input_files(photos[0])
    page.get_by_role("heading", name="3 visits match").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    rows.get_by_role("link", name="Stranger").first.click()
    page.get_by_text("3 visits, newest first").wait_for()

    page.goto(f"{harness.url}/#/search?person={enrol(harness, name, photos[:1])}")
    rows.get_by_role("checkbox").first.uncheck()
    console.click_button("Name 2 selected visits")
    page.get_by_role("heading", name="1 visit matches").wait_for()
    assert len(harness.call("GET", "/events", params={"person": name})["items"]) == 2
