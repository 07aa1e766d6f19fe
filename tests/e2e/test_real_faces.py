"""Accuracy on public data, through real sink and sensor processes. Run with -s to see the figures."""

import random
import shutil
import subprocess
import time
from collections import defaultdict
from statistics import mean

import pytest

from facewire_common.vision.image_io.discovery import list_images
from facewire_lab.bench.memory import read_peak_mb, read_resident_mb
from facewire_lab.testing.harness import ProcessHarness
from tests.support.models import get_models_option
from tests.support.site import count_faces, get_node, list_events

LFW_CENTRE = 125


@pytest.fixture(autouse=True)
def use_cached_default_models(harness, shared):
    harness.environment["HF_HUB_CACHE"] = str(shared / "hub")


def select_central_events(events):
    """For each photo, the face nearest to its middle."""
    by_frame = defaultdict(list)
    for event in events:
        by_frame[event["frame"]].append(event)

    def get_centre_distance(event):
        x1, y1, x2, y2 = event["box"]
        return abs(complex((x1 + x2) / 2 - LFW_CENTRE, (y1 + y2) / 2 - LFW_CENTRE))

    return [min(faces, key=get_centre_distance) for faces in by_frame.values()]


def replay(harness, node, source, *options):
    before = count_faces(harness, node)
    harness.replay(node, source, *options)
    return list_events(harness, node)[before:]


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("model_name", "min_named"), [("sface", 0.98), ("mobilefacenet", 0.95)])
def test_three_photos_each_name_the_enrolled_and_not_strangers(harness, shared, model_name, min_named):
    lfw = shared / "data" / "lfw"
    harness.start_sink("--models", get_models_option(shared, model_name))
    harness.run("enroll", lfw / "gallery")
    harness.add_node("gate")
    strangers = sum(
        bool(event["person"]) for event in select_central_events(replay(harness, "gate", lfw / "strangers"))
    )
    named = {}
    for rate in ("1/1000", "1/100"):
        harness.run("site", "--stranger-rate", rate)
        probes = select_central_events(replay(harness, "gate", lfw / "probes", "--labelled"))
        named[rate] = sum(event["person"] == event["truth"] for event in probes) / len(list_images(lfw / "probes"))
    payload = harness.json("stats")[0]["bits_per_face"] / 8
    print(f"named {named}, strangers named {strangers}, payload {payload:.2f} B")
    assert named["1/100"] >= named["1/1000"] >= min_named and strangers <= 3 and payload <= 26


@pytest.mark.soak
def test_a_sighting_costs_few_bytes_live_and_fewer_in_a_backlog(harness, shared, proxy_to):
    lfw, proxy = shared / "data" / "lfw", proxy_to(harness)
    harness.start_sink()
    harness.add_node("gate")
    some = min((lfw / "probes").iterdir())
    harness.replay("gate", some)
    live = replay(harness, "gate", some, "--sink", proxy.address)
    assert max(event["wire_bytes"] for event in live) <= 100
    harness.start_sensor("gate", lfw / "gallery", "--sink", "127.0.0.1:1", "--give-up", "0.5").wait()
    before = sum(proxy.bytes.values())
    backlog = replay(harness, "gate", lfw / "gallery", "--sink", proxy.address)
    each = (sum(proxy.bytes.values()) - before) / len(backlog)
    print(f"live {mean(event['wire_bytes'] for event in live):.1f} B up; backlog {each:.1f} B both ways")
    assert each <= 60


@pytest.mark.parametrize("model_name", ["sface", pytest.param("mobilefacenet", marks=pytest.mark.soak)])
@pytest.mark.soak
def test_each_visit_is_one_event_and_unenrolled_people_stay_unknown(harness, shared, soak, model_name):
    video = shared / "data" / "video"
    clips = {person.name: sorted(person.iterdir()) for person in sorted((video / "visitors").iterdir())}
    harness.start_sink("--models", get_models_option(shared, model_name))
    harness.add_node("gate")
    firsts = {}
    for person, (clip, *_) in clips.items():
        (firsts[person],) = replay(harness, "gate", clip)
        assert firsts[person]["person"] is None
        if person != "e":
            harness.run("people", "add", person, "--event", firsts[person]["id"])
    for person, paths in clips.items():
        for clip in paths[1:] or paths:
            assert [event["person"] for event in replay(harness, "gate", clip)] == [None if person == "e" else person]
    if soak:
        assert not any(event["person"] for event in replay(harness, "gate", video / "quiet_room.mp4"))

    harness.run("people", "add", "e", "--event", firsts["e"]["id"])
    for person in "abcd" if soak else "a":
        harness.run("people", "remove", person)
        seen = [event for clip in clips[person] for event in replay(harness, "gate", clip)]
        assert [event["person"] for event in seen] == [None] * len(clips[person])
        harness.run("people", "add", person, "--event", seen[0]["id"])

    harness.run("node", "set", "gate", "--region", "0,0,0.15,0.15")
    assert replay(harness, "gate", clips["a"][0]) == []


def test_erasure_reaches_sightings_from_before_the_enrolment(harness, shared):
    lfw = shared / "data" / "lfw"
    name, other = sorted(path.name for path in (lfw / "gallery").iterdir())[:2]
    harness.start_sink()
    harness.add_node("gate")
    theirs, others = (select_central_events(replay(harness, "gate", lfw / "probes" / who)) for who in (name, other))
    harness.run("enroll", lfw / "gallery" / name, "--name", name)
    harness.run("people", "remove", name)
    enrolled = [harness.api.post(f"/events/{event['id']}/enrol", json={"name": "x"}) for event in (*theirs, others[0])]
    assert [reply.status_code for reply in enrolled] == [409] * len(theirs) + [200]


def test_changing_models_extracts_the_gallery_again_and_updates_the_nodes(harness, shared, tmp_path):
    lfw, other = shared / "data" / "lfw", tmp_path / "other models"
    names = sorted(path.name for path in (lfw / "gallery").iterdir())[:4]
    for name in names:
        shutil.copytree(lfw / "gallery" / name, tmp_path / "gallery" / name)
    shutil.copytree(shared / "models", other, copy_function=shutil.copyfile)
    (other / "models.toml").write_text((other / "models.toml").read_text().replace('"rgb"', '"bgr"'))
    harness.start_sink("--models", shared / "models")
    harness.run("enroll", tmp_path / "gallery")
    photos = lfw / "probes" / names[0]
    for node in ("atc", "cta"):
        harness.add_node(node, node)
        harness.replay(node, photos, "--models", shared / "models")
        assert get_node(harness, node)["bytes_down"] < 50_000
        harness.start_sensor(node, photos, "--sink", "127.0.0.1:1", "--give-up", "0.5").wait()
    bundle = get_node(harness, "atc")["health"]["bundle"]
    harness.sink.terminate()
    harness.sink.wait()
    harness.start_sink("--models", other)
    for node in ("atc", "cta"):
        for _ in ("coded with the earlier models", "coded with the new ones"):
            people = [event["person"] for event in select_central_events(replay(harness, node, photos))]
            assert set(people) <= {names[0], None} and people.count(names[0]) > len(people) / 2
    assert get_node(harness, "atc")["health"]["bundle"] != bundle


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_bondis_protocol_on_pubfig83(shared, tmp_path):
    found = defaultdict(list)
    for seed in range(3):
        directory, rng = tmp_path / str(seed), random.Random(seed)
        for person in sorted((shared / "data" / "pubfig83").iterdir()):
            for number, photo in enumerate(rng.sample(sorted(person.iterdir()), 100)):
                link = directory / ("gallery" if number < 90 else "probes") / person.name / photo.name
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(photo)
        with ProcessHarness(directory) as harness:
            harness.start_sink("--models", "builtin")

            def measure(node, mode="atc", directory=directory, harness=harness, **settings):
                harness.add_node(node, mode, **settings)
                harness.replay(node, directory / "probes", "--faces", "--labelled")
                stats = harness.json("stats", "--node", node)[0]
                found[node].append((stats["candidate_accuracy"], stats["bits_per_face"]))

            started = time.monotonic()
            harness.run("enroll", directory / "gallery", "--faces")
            harness.run("codec", "fit", "--method", "pca", "--components", "3200", "--step", "0.01")
            print(f"enrol and fit: {time.monotonic() - started:.0f} s, {read_peak_mb(harness.sink.pid)} MB")
            measure("pca")
            measure("cta", "cta", jpeg_quality=30)
            step = harness.json("codec", "fit")[0]["step"]
            measure("discriminant")
            measure("finer", step=step / 4)
        shutil.rmtree(harness.data)
    means = {node: tuple(map(mean, zip(*splits, strict=True))) for node, splits in found.items()}
    print(means)
    targets = {"pca": (0.85, 8100), "cta": (0.83, 12_000), "discriminant": (0.8541, 198), "finer": (0.875, 400)}
    assert all(means[node][0] >= accuracy and means[node][1] <= bits for node, (accuracy, bits) in targets.items())


@pytest.mark.soak
@pytest.mark.system
@pytest.mark.timeout(1800)
def test_a_sensors_memory_is_flat_over_100_000_frames(harness, shared, tmp_path):
    clip, long = shared / "data/video/visitors/c/book.mkv", tmp_path / "long.mkv"
    ffmpeg = "ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", clip, "-an", "-frames:v", "100000", "-c", "copy", long
    subprocess.run(ffmpeg, check=True)
    harness.start_sink()
    harness.add_node("gate")
    sensor, resident = harness.start_sensor("gate", long), []
    while sensor.poll() is None:
        resident.append(read_resident_mb(sensor.pid))
        time.sleep(1)
    harness.finish("gate", sensor)
    early, late = resident[len(resident) // 10], resident[-5]
    print(f"{early} MB after a tenth, {late} MB at the end, and {count_faces(harness, 'gate')} sightings")
    assert late - early <= 5
