"""A site, a backup and a queued outbox that the released commit wrote open whole, and its nodes keep working."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from facewire_lab.demo.photos import write_orl
from facewire_lab.testing.harness import ProcessHarness
from tests.support.release import extract_release
from tests.support.site import list_events

PERSON_COUNT = 3
PROBE_COUNT = 2 * PERSON_COUNT
LISTED_PATHS = ("/people", "/events", "/tokens", "/audit", "/webhooks")
NODE_FIELDS = ("id", "name", "public_key", "budget_bytes")


@pytest.fixture(scope="module")
def release_path(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))


@contextmanager
def use_release(harness, release_path):
    """Processes that `harness` starts in this block run the released commit."""
    environment = harness.environment
    harness.environment = environment | {"PYTHONPATH": release_path}
    try:
        yield
    finally:
        harness.environment = environment


@pytest.fixture(scope="module")
def dataset(request, tmp_path_factory):
    """Three enrolment photos and two probes of each person, for the models named by the parameter."""
    root = tmp_path_factory.mktemp("photos")
    if request.param == "builtin":
        write_orl(root / "orl")
        photos = {person.name: sorted(person.iterdir()) for person in sorted((root / "orl").iterdir())[:PERSON_COUNT]}
        options, environment = ("--faces",), {}
    else:
        shared = request.getfixturevalue("shared")
        people = sorted((shared / "data/lfw/gallery").iterdir())[:PERSON_COUNT]
        photos = {
            person.name: sorted(person.iterdir()) + sorted((shared / "data/lfw/probes" / person.name).iterdir())
            for person in people
        }
        options, environment = (), {"HF_HUB_CACHE": str(shared / "hub")}
    for name, paths in photos.items():
        for part, selected_paths in (("gallery", paths[:3]), ("probes", paths[3:5])):
            (root / part / name).mkdir(parents=True)
            for path in selected_paths:
                shutil.copy(path, root / part / name)
    return SimpleNamespace(
        models=request.param, gallery=root / "gallery", probes=root / "probes", options=options, environment=environment
    )


def read_site(harness):
    contents = {path: harness.call("GET", path)["items"] for path in LISTED_PATHS}
    nodes = harness.call("GET", "/nodes")["items"]
    contents["/nodes"] = [{field: node[field] for field in NODE_FIELDS} for node in nodes]
    contents["/site"] = [harness.call("GET", "/site"), harness.call("GET", "/site/key")]
    contents["/stats"] = harness.call("GET", "/stats")["by_node"]
    for webhook in contents["/webhooks"]:
        del webhook["behind"]
    return contents


def assert_site_contains(harness, expected):
    """Every stored item is still there with every field unchanged. New fields and audit entries may follow."""
    for path, actual_items in read_site(harness).items():
        if path == "/audit":
            actual_items = actual_items[: len(expected[path])]
        assert len(actual_items) == len(expected[path]), path
        for actual, expected_item in zip(actual_items, expected[path], strict=True):
            assert {field: actual[field] for field in expected_item} == expected_item, path


def stop_sink(harness):
    harness.sink.terminate()
    harness.sink.wait()


def build_released_site(harness, dataset):
    """Fill a site with the released commit, and leave the node `gate` with a queued outbox and the sink stopped."""
    harness.start_sink("--models", dataset.models)
    harness.run("enroll", dataset.gallery, *dataset.options)
    harness.add_node("gate", budget="500MB/month")
    harness.add_node("door", "local")
    harness.call("PATCH", "/site", json={"keep_events_days": 30})
    harness.call("POST", "/webhooks", json={"name": "phone", "url": harness.url, "kinds": ["alert"]})
    token = harness.call("POST", "/tokens", json={"name": "dashboard"})["token"]
    for node in ("gate", "door"):
        harness.replay(node, dataset.probes, "--labelled", *dataset.options)
    contents = read_site(harness)
    if not harness.environment["FACEWIRE_DATABASE"]:
        harness.run("backup", harness.directory / "backup.db")
    stop_sink(harness)

    offline_sensor = harness.start_sensor("gate", dataset.probes, "--labelled", "--give-up", "0.5", *dataset.options)
    assert offline_sensor.wait() == 1 and "sightings stay queued" in harness.log("gate")
    return contents, token


def count_recognised_frames(events):
    """Frames, not events: the released commit gives a photo's label to its bystanders too."""
    return len({event["frame"] for event in events if event["truth"] and event["candidate"] == event["truth"]})


@pytest.mark.parametrize(
    ("dataset", "backend"),
    [("builtin", "sqlite"), ("opencv", "sqlite"), pytest.param("opencv", "postgresql", marks=pytest.mark.system)],
    indirect=["dataset"],
)
def test_released_site_backup_and_outbox_open_whole(request, tmp_path, release_path, dataset, backend):
    database_url = request.getfixturevalue("postgres").new_url() if backend == "postgresql" else None
    with ProcessHarness(tmp_path, database_url) as harness:
        harness.environment |= dataset.environment
        with use_release(harness, release_path):
            expected, token = build_released_site(harness, dataset)
        run_events = {
            node: [event for event in expected["/events"] if event["node"] == node] for node in ("gate", "door")
        }

        harness.start_sink()
        assert_site_contains(harness, expected)
        assert harness.api.get("/people", headers={"Authorization": f"Bearer {token}"}).status_code == 200
        assert all(event["quality"] is event["threshold"] is None for event in list_events(harness, "gate"))
        enrolled_again = harness.json("enroll", dataset.gallery, *dataset.options)
        assert {result["status"] for result in enrolled_again} == {"duplicate"}

        # The upgraded sensor resumes the finished replay, so all that it sends is the released commit's queue.
        harness.replay("gate", dataset.probes, "--labelled", *dataset.options)
        queued_events = list_events(harness, "gate")[len(run_events["gate"]) :]
        assert [(event["frame"], event["box"], event["status"]) for event in queued_events] == [
            (event["frame"], event["box"], event["status"]) for event in run_events["gate"]
        ]
        assert count_recognised_frames(queued_events) == PROBE_COUNT

        with use_release(harness, release_path):
            harness.replay("door", dataset.probes, "--labelled", *dataset.options)
        local_events = list_events(harness, "door")[len(run_events["door"]) :]
        assert count_recognised_frames(local_events) == PROBE_COUNT
        assert {(event["mode"], event["ranked_by"]) for event in local_events} == {("local", "node")}

        if backend == "sqlite":
            stop_sink(harness)
            harness.run("restore", tmp_path / "backup.db", "--data", harness.data, "--replace")
            harness.start_sink()
            assert_site_contains(harness, expected)


@pytest.mark.system
@pytest.mark.parametrize("dataset", ["builtin"], indirect=True)
def test_released_backup_moves_to_postgresql_whole(tmp_path, release_path, dataset, postgres):
    with ProcessHarness(tmp_path / "released") as released, use_release(released, release_path):
        expected, _ = build_released_site(released, dataset)
    with ProcessHarness(tmp_path / "upgraded", postgres.new_url()) as harness:
        harness.run("restore", released.directory / "backup.db", "--data", harness.data)
        harness.run("move", "--data", harness.data)
        harness.start_sink()
        assert_site_contains(harness, expected)
