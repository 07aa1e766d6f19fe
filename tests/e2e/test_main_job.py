import csv
import io
import shutil
from datetime import datetime

from PIL import Image

from tests.support.site import NETWORK, count_faces, get_node, list_events, repeat_photos
from tests.support.waiting import wait_until


def test_both_modes_name_people_and_log_rate_and_accuracy(site, orl):
    for mode in ("atc", "cta"):
        site.run("node", "add", mode, "--out", site.config(mode))
        assert site.config(mode).stat().st_mode & 0o777 == 0o600
        site.replay(mode, orl.probes, "--faces", "--labelled", "--mode", mode)
    atc, cta = (site.json("stats", "--node", mode)[0] for mode in ("atc", "cta"))
    assert atc["faces"] == cta["faces"] == orl.count
    assert min(atc["candidate_accuracy"], cta["candidate_accuracy"]) > 0.85
    assert atc["bits_per_face"] * 20 < cta["bits_per_face"]
    events = site.json("events", "--node", "atc")
    assert [event["frame"] for event in events] == list(range(orl.count))
    assert all(event["person"] in (None, event["truth"]) and event["ranked_by"] == "svm" for event in events)
    assert sum(event["wire_bytes"] for event in events) == atc["wire_bytes"]
    waits = [datetime.fromisoformat(e["received_at"]) - datetime.fromisoformat(e["captured_at"]) for e in events]
    assert all(0 <= wait.total_seconds() < 30 for wait in waits)
    assert get_node(site, "atc")["state"] == "asleep"
    assert "bits/face" in site.run("stats", "--since", "1h").stdout
    assert site.json("events", "--node", "atc", "--last", "2") == events[-2:]


def test_a_label_never_influences_the_answer(site, orl, tmp_path):
    shutil.copytree(orl.probes / "s1", tmp_path / "wrong" / "s2")
    shutil.copytree(orl.probes / "s1", tmp_path / "wrong" / "somebody else")
    site.add_node("labels")
    site.replay("labels", tmp_path / "wrong", "--faces", "--labelled")
    site.replay("labels", tmp_path / "wrong", "--faces")
    events = list_events(site, "labels")
    labelled, plain = events[: len(events) // 2], events[len(events) // 2 :]
    assert [(e["candidate"], e["score"]) for e in labelled] == [(e["candidate"], e["score"]) for e in plain]
    assert {(e["has_truth"], e["truth"]) for e in labelled} == {(True, "s2"), (True, None)}
    assert not any(event["has_truth"] for event in plain)


def test_a_correction_feeds_the_accuracy(site, orl):
    site.add_node("corrected")
    site.replay("corrected", orl.probes / "s1", "--faces")
    first, second = list_events(site, "corrected")[:2]
    site.run("correct", first["id"], first["candidate"])
    site.run("correct", second["id"], "s2" if second["candidate"] != "s2" else "s1")
    assert site.json("stats", "--node", "corrected")[0]["candidate_accuracy"] == 0.5
    site.run("correct", second["id"], "--undo")
    assert site.json("stats", "--node", "corrected")[0]["candidate_accuracy"] == 1
    assert "nobody called" in site.run("correct", first["id"], "Nemo", check=False).stderr


def test_a_blank_crop_is_one_event_with_no_name(site, tmp_path):
    (tmp_path / "blank").mkdir()
    Image.new("L", (100, 100), 128).save(tmp_path / "blank" / "0.png")
    for mode in ("atc", "cta"):
        site.add_node(f"blank {mode}", mode)
        site.replay(f"blank {mode}", tmp_path / "blank", "--faces")
        assert [(e["status"], e["person"]) for e in list_events(site, f"blank {mode}")] == [("no_face", None)]


def test_identify_answers_for_each_file_in_order(site, orl, tmp_path):
    photos = [str(next((orl.gallery / name).iterdir())) for name in ("s2", "s1")]
    assert [(r["file"], r["faces"][0]["candidate"]) for r in site.json("identify", *photos, "--faces")] == [
        (photos[0], "s2"),
        (photos[1], "s1"),
    ]
    (tmp_path / "junk.jpg").write_bytes(b"junk")
    done = site.run("identify", tmp_path / "junk.jpg", photos[0], "--faces", "--json", check=False)
    assert done.returncode == 1 and len(done.stdout.splitlines()) == 2 and "junk.jpg" in done.stderr


def test_byte_counts_agree_with_a_proxy(site, orl, proxy_to):
    proxy = proxy_to(site)
    site.add_node("counted")
    site.replay("counted", orl.probes, "--faces", "--labelled", "--sink", proxy.address)
    link = site.call("GET", "/stats", params={"node": "counted"})["links"][0]
    assert {"up": link["bytes_up"], "down": link["bytes_down"]} == proxy.bytes
    assert b"s10" not in proxy.seen_up


def test_a_bundle_travels_once_and_resumes(site, orl, proxy_to):
    proxy, download = proxy_to(site), site.call("GET", "/codec")["download_bytes"]
    proxy.cut_after_down = download // 5
    site.add_node("resumed")
    for _ in range(2):
        site.replay("resumed", orl.probes / "s1", "--faces", "--sink", proxy.address)
    assert proxy.cut_after_down is None
    assert download < proxy.bytes["down"] < 1.2 * download
    largest = max((site.directory / "resumed" / "blobs").iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(bytes(largest.stat().st_size))
    site.replay("resumed", orl.probes / "s1", "--faces")
    scores = [event["score"] for event in list_events(site, "resumed")]
    assert scores == scores[: len(scores) // 3] * 3


def test_a_packet_coded_with_an_earlier_bundle_still_decodes(own_site, orl):
    site = own_site
    site.add_node("gate")
    site.replay("gate", orl.probes / "s1", "--faces")
    before = list_events(site, "gate")
    away = site.start_sensor("gate", orl.probes / "s1", "--faces", "--sink", "127.0.0.1:1", "--give-up", "0.5")
    assert away.wait() == 1 and f"{len(before)} sightings stay queued" in site.log("gate")
    fit = site.json("codec", "fit", "--method", "pca", "--components", "40")[0]
    assert (fit["method"], fit["components"]) == ("pca", 40)
    site.sink.kill()
    site.sink.wait()
    site.start_sink()
    for _ in ("deliver what was queued", "use the new bundle"):
        site.replay("gate", orl.probes / "s1", "--faces")
    events = list_events(site, "gate")
    assert [event["payload_bytes"] for event in events[len(before) :][: len(before)]] == [
        e["payload_bytes"] for e in before
    ]
    assert len(events) == 3 * len(before) and {event["status"] for event in events} == {"matched"}
    assert site.json("codec", "show")[0]["bundle"] == fit["bundle"]


def test_a_full_outbox_drops_the_oldest_and_the_sink_learns_how_many(site, orl, tmp_path):
    site.add_node("small")
    with site.config("small").open("a") as config:
        config.write("outbox_mb = 0.01\n")
    directory = repeat_photos(orl.probes, tmp_path / "many", 400)
    site.replay("small", directory, "--faces")
    assert count_faces(site, "small") == 400
    site.start_sensor("small", directory, "--faces", "--sink", "127.0.0.1:1", "--give-up", "0.5").wait()
    site.replay("small", directory, "--faces")
    dropped = get_node(site, "small")["dropped"]
    assert dropped > 100
    assert [event["frame"] for event in list_events(site, "small")[400:]] == list(range(dropped, 400))


def test_names_stay_text_through_rename_merge_and_export(own_site, orl):
    site = own_site
    site.add_node("=gate")
    site.replay("=gate", orl.probes, "--faces", "--labelled")
    names = {"s1": "=1+1", "s2": "a/b?c#d%20", "s3": "김민수, <b>x</b>"}
    for old, new in names.items():
        site.run("people", "rename", old, new)
    assert "merge" in site.run("people", "rename", "s4", "=1+1", check=False).stderr
    site.run("people", "merge", "s4", names["s2"])
    listed = {person["name"]: person["photos"] for person in site.json("people", "list")}
    assert set(names.values()) <= listed.keys() and "s4" not in listed
    assert listed[names["s2"]] == len([*(orl.gallery / "s2").iterdir(), *(orl.gallery / "s4").iterdir()])
    rows = list(csv.DictReader(io.StringIO(site.run("events", "--csv").stdout)))
    assert len(rows) == orl.count and {row["node"] for row in rows} == {"'=gate"}
    assert {"'=1+1", names["s2"], names["s3"]} <= {row["truth"] for row in rows}


def test_enrolment_reports_bad_photos_and_takes_the_rest(harness, orl, tmp_path):
    directory = tmp_path / "photos"
    for name in ("s1", "s2"):
        shutil.copytree(orl.gallery / name, directory / name)
    first = min((directory / "s1").iterdir())
    shutil.copy(first, directory / "s1" / "again.PNG")
    shutil.copy(first, directory / "s2" / "misfiled.png")
    shutil.copy(first, directory / "loose.png")
    (directory / "s1" / "broken.jpg").write_bytes(b"not a picture")
    (directory / "s1" / ".DS_Store").write_bytes(b"")
    harness.start_sink("--models", NETWORK)
    results = harness.json("enroll", directory, "--faces")
    odd = {r["file"].rpartition("/")[2]: r["status"] for r in results if r["status"] != "enrolled"}
    assert odd == {"again.PNG": "duplicate", "misfiled.png": "refused", "loose.png": "refused", "broken.jpg": "refused"}
    again = {r["file"]: (r["status"], r["photo_id"]) for r in harness.json("enroll", directory, "--faces")}
    assert again == {r["file"]: (r["status"].replace("enrolled", "duplicate"), r["photo_id"]) for r in results}
    assert "--faces" in harness.run("enroll", directory, check=False).stderr
    assert harness.run("enroll", directory / "s1" / "broken.jpg", "--name", "x", "--faces", check=False).returncode == 1
    harness.add_node("early")
    assert harness.start_sensor("early", orl.probes, "--faces").wait() == 1
    assert "facewire codec fit" in harness.log("early")


def test_the_discriminant_codec_is_refitted_for_a_newcomer(harness, orl, tmp_path):
    shutil.copytree(orl.gallery, tmp_path / "most", ignore=shutil.ignore_patterns("s1"))
    harness.start_sink("--models", NETWORK)
    harness.run("enroll", tmp_path / "most", "--faces")
    first = harness.json("codec", "fit")[0]
    harness.run("enroll", orl.gallery / "s1", "--name", "Ana", "--faces")
    assert wait_until(lambda: harness.call("GET", "/codec")["bundle"] != first["bundle"])
    harness.add_node("gate")
    harness.replay("gate", orl.probes / "s1", "--faces")
    candidates = [event["candidate"] for event in list_events(harness, "gate")]
    assert candidates.count("Ana") > len(candidates) / 2
