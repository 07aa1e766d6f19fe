"""Several cameras in one sensor, through real processes."""

import csv
import io
import shutil
from collections import Counter
from datetime import datetime

import pytest
from PIL import Image

from tests.support.site import get_node, list_events, repeat_photos
from tests.support.waiting import wait_until


@pytest.fixture
def photos(orl, tmp_path):
    return [repeat_photos(orl.probes, tmp_path / f"photos {count}", count) for count in (3, 5)]


def write_cameras(site, node, sources_by_name, preamble=""):
    header = site.config(node).read_text().partition("\n[[cameras]]")[0]
    tables = (f'\n[[cameras]]\nname = "{name}"\nsource = "{source}"\n' for name, source in sources_by_name.items())
    site.config(node).write_text(preamble + header + "".join(tables))


def build_arguments(site, node):
    return "sensor", "--config", site.config(node), "--state", site.directory / node, "--faces"


def count_by_camera(site, node):
    return Counter(event["camera"] for event in list_events(site, node))


def test_events_filters_and_statistics_name_the_camera(site, photos):
    site.add_node("pair")
    site.replay("pair", photos[0], "--source", photos[1], "--faces")
    assert count_by_camera(site, "pair") == {"camera1": 3, "camera2": 5}
    scope = "--node", "pair", "--camera", "camera2"
    rows = list(csv.DictReader(io.StringIO(site.run("events", *scope, "--csv").stdout)))
    assert [(row["camera"], row["frame"]) for row in rows] == [("camera2", str(frame)) for frame in range(5)]
    assert site.json("stats", *scope)[0]["faces"] == 5
    groups = site.call("GET", "/stats", params={"node": "pair"})["by_camera"]
    assert [(group["camera"], group["faces"]) for group in groups] == [("camera1", 3), ("camera2", 5)]
    metrics = site.api.get(f"{site.url}/metrics").text
    assert 'facewire_camera_faces{camera="camera2",mode="atc",node="pair"} 5.0' in metrics


def test_queued_sightings_keep_their_camera_when_the_config_changes(site, photos, tmp_path):
    site.add_node("moved")
    write_cameras(site, "moved", {"Gate": photos[0]})
    site.run(*build_arguments(site, "moved"))
    write_cameras(site, "moved", {"Gate": photos[0], "Hof, Süd": photos[1]})
    unreachable = "--sink", f"127.0.0.1:{site.http_port}", "--give-up", 0.1
    assert "8 sightings stay queued" in site.run(*build_arguments(site, "moved"), *unreachable, check=False).stderr
    write_cameras(site, "moved", {"Lobby": photos[0], "Gate": photos[0], "Broken": tmp_path / "absent"})
    result = site.run(*build_arguments(site, "moved"), check=False)
    assert result.returncode == 1 and "does not exist" in result.stderr
    assert count_by_camera(site, "moved") == {"Gate": 6, "Hof, Süd": 5, "Lobby": 3}


def test_a_running_sensor_reports_each_camera_and_serves_previews_and_snapshots(site, photos, tmp_path):
    node_id = site.add_node("hall")
    Image.new("RGB", (200, 100), "white").save(tmp_path / "wide.png")
    sources = {"Broken": tmp_path / "absent", "Faces": photos[0], "Wide": tmp_path / "wide.png"}
    write_cameras(site, "hall", sources, "allow_pixels = true\n")
    sensor = site.start("hall", *build_arguments(site, "hall"), "--stay")
    wait_until(lambda: count_by_camera(site, "hall") == {"Faces": 3, "Wide": 1})
    (alert,) = wait_until(lambda: [each for each in site.call("GET", "/alerts")["items"] if each["node"] == "hall"])
    assert (alert["kind"], alert["camera"]) == ("camera_failed", "Broken") and "Broken" in alert["detail"]
    snapshot = site.api.post(f"/nodes/{node_id}/snapshot", params={"camera": "Wide"})
    assert Image.open(io.BytesIO(snapshot.content)).size == (200, 100)
    assert site.api.post(f"/nodes/{node_id}/snapshot", params={"camera": "wide"}).status_code == 404

    site.run("node", "set", "hall", "--camera", "Wide", "--region", "0.5,0,1,1", "--tracking", "min_face_px=48")
    summary = get_node(site, "hall")
    assert summary["settings"]["cameras"]["Wide"]["tracking"] == {"min_face_px": 48}
    assert [camera["state"] for camera in summary["health"]["cameras"]] == ["missing", "ok", "ok"]
    interval = datetime.fromisoformat(summary["next_report_due"]) - datetime.fromisoformat(summary["reported_at"])
    assert interval.total_seconds() == summary["health"]["heartbeat_s"]
    assert all(text in site.run("node", "list").stdout for text in (" s ago", "Broken: camera missing"))

    site.run(*build_arguments(site, "hall"), "--source", "Wide", "--preview", tmp_path / "view.png")
    view = Image.open(tmp_path / "view.png")
    assert (view.getpixel((50, 80)), view.getpixel((150, 80))) == ((127,) * 3, (255,) * 3)
    site.run(*build_arguments(site, "hall"), "--source", photos[1], "--preview", tmp_path / "other.png")
    after = get_node(site, "hall")
    assert (tmp_path / "other.png").exists() and sensor.poll() is None
    assert (after["state"], after["duplicate_key"], len(after["health"]["cameras"])) == ("online", False, 3)


def test_a_watched_directory_plays_each_file_once_across_restarts(site, photos, tmp_path):
    site.add_node("trail")
    (inbox := tmp_path / "inbox").mkdir()
    for count, photo in enumerate(sorted(photos[0].iterdir())[:2], 1):
        sensor = site.start_sensor("trail", inbox, "--watch", "--faces")
        shutil.copyfile(photo, inbox / photo.name)
        wait_until(lambda count=count: len(list_events(site, "trail")) >= count)
        sensor.terminate()
        site.finish("trail", sensor)
    assert len(list_events(site, "trail")) == 2


def test_a_budget_below_the_model_download_is_reported_when_it_is_set(harness, shared, tmp_path):
    harness.environment["HF_HUB_CACHE"] = str(shared / "hub")
    harness.start_sink("--models", "opencv")
    added = harness.run("node", "add", "gate", "--out", tmp_path / "gate.toml", "--budget", "5MB/month")
    assert " MB download of the models" in added.stderr
    assert harness.run("node", "set", "gate", "--budget", "100MB/month").stdout == "Set.\n"
    assert " MB download of the models" in harness.run("node", "set", "gate", "--budget", "200kB/day").stdout
