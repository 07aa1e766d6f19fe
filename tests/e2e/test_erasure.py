"""Erasure of events and of queued sightings, with synthetic embeddings sent over real sockets."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import select

from facewire_common.pretrained import get_default_codec
from facewire_common.protocol import messages as m
from facewire_common.vision.quality import MIN_ENROLMENT_QUALITY
from facewire_common.vision.registry import resolve_models
from facewire_lab.testing.harness import ProcessHarness
from facewire_sink.store import people, schema
from facewire_sink.store.database import FILE_NAME, Database
from tests.integrations.support import compreface, portrait, write_models
from tests.support.site import list_events
from tests.support.waiting import wait_until

DIMENSIONS = 256
NAMES = ["Ana", "Ben", "Cleo", "stranger"]
# Orthonormal, so that a face has exactly the similarity that a test gives it.
_BASIS = np.linalg.qr(np.random.default_rng(0).normal(size=(DIMENSIONS, len(NAMES))))[0].T
IDENTITIES = dict(zip(NAMES, _BASIS, strict=True))
OFFLINE_OPTIONS = "--sink", "127.0.0.1:1", "--give-up", "0.5"


def mix_faces(**weights):
    features = sum(weight * IDENTITIES[name] for name, weight in weights.items())
    return (features / np.linalg.norm(features)).astype(np.float32)


class SyntheticSite:
    def __init__(self, harness, database_url, simulate):
        self.harness, self._simulate = harness, simulate
        self._location = database_url or harness.data / FILE_NAME
        harness.data.mkdir()

    def start(self, names, channel_order="rgb"):
        """Enrol `names` and start the sink. Each `channel_order` is a different extractor."""
        directory = self.harness.directory / channel_order
        directory.mkdir(exist_ok=True)
        config = write_models(directory) / "models.toml"
        text = config.read_text().partition("impostor_cosine")[0].replace('"rgb"', f'"{channel_order}"')
        config.write_text(text + "impostor_cosine = [[1e-2, 0.3], [1e-3, 0.35], [1e-4, 0.4], [1e-5, 0.45]]\n")
        spec = resolve_models(str(directory))[0]
        with closing(Database(self._location)) as database, database.write() as connection:
            for name in names:
                photo_id = people.add_photo(connection, people.add(connection, name), name, None, None)
                people.add_features(connection, photo_id, spec.profile.extractor_id, mix_faces(**{name: 1}))
        self.codec = get_default_codec(spec)
        self.harness.start_sink("--models", directory)

    def restart(self, names, channel_order="rgb"):
        self.harness.sink.terminate()
        self.harness.sink.wait()
        self.start(names, channel_order)

    def connect(self, name="gate", mode=m.Mode.ATC):
        self.harness.add_node(name, mode.label)
        node = self._simulate(self.harness.config(name))
        node.handshake(mode)
        return node

    def send(self, node, faces, mode=m.Mode.ATC, **fields):
        """Return the events of these faces: features or, in CTA mode, JPEGs."""
        batch = node.batch(faces if mode is m.Mode.CTA else [self.codec.encode(face) for face in faces], mode)
        sightings = tuple(sighting._replace(**{"quality_percent": 95, **fields}) for sighting in batch.sightings)
        assert isinstance(node.request(batch._replace(sightings=sightings)), m.Ack)
        return self.list_events()[-len(faces) :]

    def get_person_id(self, name):
        return self.harness.call("GET", "/people", params={"name": name})["items"][0]["id"]

    def erase(self, name):
        self.harness.call("DELETE", f"/people/{self.get_person_id(name)}")

    def list_events(self):
        events = self.harness.call("GET", "/events")["items"]
        with closing(Database(self._location)) as database, database.read() as connection:
            codes = dict(connection.execute(select(schema.events.c.id, schema.events.c.code)).all())
        return [event | {"has_features": codes[event["id"]] is not None} for event in events]


def summarise(events):
    return [(event["status"], event["person"], event["has_features"]) for event in events]


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def synthetic_site(request, tmp_path, simulate):
    url = request.getfixturevalue("postgres").new_url() if request.param == "postgresql" else None
    with ProcessHarness(tmp_path, url) as harness:
        yield SyntheticSite(harness, url, simulate)


on_sqlite_only = pytest.mark.parametrize("synthetic_site", ["sqlite"], indirect=True)
ERASED = ("erased", None, False)


def test_erasure_keeps_the_events_that_only_mention_the_person(synthetic_site):
    site = synthetic_site
    site.start(["Ana", "Ben"])
    node, ana, stranger = site.connect(), mix_faces(Ana=1), mix_faces(Ana=0.15, Ben=-0.1, stranger=1)
    missed_ana = mix_faces(Ana=0.15, Ben=-0.1, stranger=-1)  # Not the same stranger number, which erasure follows.
    before = site.send(node, [ana, stranger, mix_faces(Ben=1), ana, missed_ana, ana])
    before += site.send(node, [mix_faces(Ana=0.6, stranger=1)], quality_percent=10)
    assert [event["candidate"] for event in before] == ["Ana", "Ana", "Ben", "Ana", "Ana", "Ana", "Ana"]
    for event, name in zip(before[3:6], ["Ben", "Ana", None], strict=True):
        site.harness.call("PUT", f"/events/{event['id']}/truth", json={"person": name})

    site.erase("Ana")

    after, unknown, ben = site.list_events(), ("matched", None, True), ("matched", "Ben", True)
    assert summarise(after) == [ERASED, unknown, ben, ben, ERASED, unknown, ERASED]
    assert "Ana" not in str(after)
    assert [after[1][key] for key in ("candidate", "score", "threshold", "quality")] == [None, None, None, 0.95]
    assert {after[0][key] for key in ("score", "threshold", "quality", "low_quality")} == {None}
    assert after[2] == before[2]


@on_sqlite_only
def test_erasure_removes_features_that_were_logged_under_another_name(synthetic_site):
    site = synthetic_site
    site.start(["Ben"])
    site.send(site.connect(), [mix_faces(Ana=1), mix_faces(Ana=1, Ben=0.9), mix_faces(Ben=1), mix_faces(stranger=1)])
    site.restart(["Ana"])
    site.erase("Ana")
    assert summarise(site.list_events()) == [
        ERASED,
        ("matched", "Ben", False),
        ("matched", "Ben", True),
        ("matched", None, True),
    ]


def test_erasure_reaches_sightings_of_earlier_models(synthetic_site):
    site = synthetic_site
    site.start([])
    site.send(site.connect("before enrolment"), [mix_faces(Ana=1)])
    site.restart(["Ana", "Ben"])
    site.send(site.connect(), [mix_faces(Ben=1), mix_faces(Cleo=1)])
    site.restart(["Cleo"], "bgr")
    site.send(site.connect("new models"), [mix_faces(stranger=1)])
    ben, unknown = ("matched", "Ben", True), ("matched", None, True)

    site.erase("Ana")
    assert summarise(site.list_events()) == [ERASED, ben, unknown, unknown]
    # Cleo has no features under the earlier models, so any unnamed face of theirs may be hers.
    site.erase("Cleo")
    assert summarise(site.list_events()) == [ERASED, ben, ("matched", None, False), unknown]


def test_sightings_queued_before_an_erasure_are_logged_without_features(synthetic_site):
    site = synthetic_site
    site.start(["Ana", "Ben"])
    faces, ana_id = [mix_faces(Ana=1), mix_faces(Ben=1)], site.get_person_id("Ana")
    site.send(site.connect("earlier"), faces)
    site.erase("Ana")
    node, local_node = site.connect(), site.connect("local", m.Mode.LOCAL)
    expected = [("matched", None, False), ("matched", "Ben", True)]

    assert summarise(site.send(node, faces, capture_offset_ms=-600_000)) == expected
    assert summarise(site.send(node, [mix_faces(stranger=1)])) == [("matched", None, True)]
    # A node in local mode goes on naming the person until it hears of the erasure.
    named = site.send(local_node, faces[:1], m.Mode.LOCAL, local_match=m.LocalMatch(ana_id, 0.9, True))
    mentioned = site.send(
        local_node, [mix_faces(stranger=1)], m.Mode.LOCAL, local_match=m.LocalMatch(ana_id, 0.1, False)
    )
    assert summarise(named + mentioned) == [ERASED, ("matched", None, False)]


@on_sqlite_only
def test_unmeasured_tiny_face_is_never_named(synthetic_site):
    site = synthetic_site
    site.start(["Ana"])
    local_match = m.LocalMatch(site.get_person_id("Ana"), 0.99, True)
    for mode, fields in ((m.Mode.ATC, {}), (m.Mode.LOCAL, {"local_match": local_match})):
        node, faces = site.connect(mode.label, mode), [mix_faces(Ana=1)]
        (tiny,) = site.send(node, faces, mode, quality_percent=None, height=20, **fields)
        (large,) = site.send(node, faces, mode, quality_percent=None, height=120, **fields)
        (measured,) = site.send(node, faces, mode, quality_percent=100, **fields)
        assert (tiny["person"], tiny["low_quality"]) == (None, True) and tiny["quality"] < large["quality"]
        assert (large["person"], large["low_quality"]) == ("Ana", False)
        assert large["quality"] <= MIN_ENROLMENT_QUALITY, "a large face may still be blurred"
        assert large["threshold"] >= measured["threshold"] > 0


@on_sqlite_only
def test_cta_sightings_get_a_quality_and_obey_an_erasure(synthetic_site):
    site, jpeg = synthetic_site, io.BytesIO()
    Image.fromarray(portrait(0)).convert("RGB").resize((112, 112)).save(jpeg, "JPEG")
    site.start(["Ana", "Ben"])
    site.erase("Ana")
    node, faces = site.connect(mode=m.Mode.CTA), [jpeg.getvalue()]

    (tiny,) = site.send(node, faces, m.Mode.CTA, quality_percent=None, height=20)
    (queued,) = site.send(node, faces, m.Mode.CTA, quality_percent=80, capture_offset_ms=-600_000)

    assert tiny["low_quality"] and tiny["threshold"] > 0 and tiny["has_features"]
    assert (queued["quality"], queued["low_quality"], queued["has_features"]) == (0.8, False, False)


def test_other_peoples_queued_sightings_survive_the_deletion_of_a_fitted_codec(own_site, orl):
    site, queued = own_site, own_site.directory / "queued"
    queued.mkdir()
    for name in ("s1", "s2", "s3", "s4"):
        (queued / name).symlink_to(orl.probes / name)
    site.add_node("gate")
    site.replay("gate", queued, "--faces")
    expected = [event["person"] if event["person"] in ("s3", "s4") else None for event in list_events(site, "gate")]
    assert {"s3", "s4"} <= set(expected)
    site.start_sensor("gate", queued, "--faces", *OFFLINE_OPTIONS).wait()

    for name in ("s1", "s2"):
        site.run("people", "remove", name)
    site.sink.kill()
    site.sink.wait()
    site.start_sink()
    site.replay("gate", queued, "--faces")

    delivered = list_events(site, "gate")[len(expected) :][: len(expected)]
    assert [(event["status"], event["person"]) for event in delivered] == [("matched", name) for name in expected]
    with closing(sqlite3.connect(site.data / FILE_NAME)) as connection:
        assert connection.execute("SELECT count(*) FROM bundles WHERE fitted_on != '[]'").fetchone() == (1,)


def test_backlog_decoder_is_deleted_once_every_queue_is_empty(own_site, orl):
    site, photos = own_site, orl.probes / "s1"

    def query(statement):
        with closing(sqlite3.connect(site.data / FILE_NAME)) as connection, connection:
            return connection.execute(statement).fetchall()

    site.add_node("gate")
    site.replay("gate", photos, "--faces")
    site.start_sensor("gate", photos, "--faces", *OFFLINE_OPTIONS).wait()
    compreface(site, "DELETE", "/recognition/subjects").raise_for_status()
    site.sink.terminate()
    site.sink.wait()
    site.start_sink()
    site.start_sensor("gate", photos, "--faces", "--give-up", "5")
    photo_count = len(list(photos.iterdir()))
    wait_until(lambda: len(list_events(site, "gate")) >= 2 * photo_count)
    delivered = list_events(site, "gate")[photo_count:][:photo_count]
    assert {(event["status"], event["candidate"]) for event in delivered} == {("matched", None)}
    assert query("SELECT count(*) FROM blob_parts") > [(1,)]

    site.sink.terminate()
    site.sink.wait()
    query("UPDATE bundles SET retired_at = 1 WHERE manifest IS NULL")
    site.start_sink()
    wait_until(lambda: query("SELECT count(*) FROM blob_parts") == [(1,)])
