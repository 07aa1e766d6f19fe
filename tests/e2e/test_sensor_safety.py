"""A real sensor must lose and mislabel nothing silently."""

import json

from PIL import Image

from tests.support.site import count_faces, get_node, list_events

UNREACHABLE_SINK = "--sink", "127.0.0.1:1", "--give-up", "0.5"


def restore(site, backup):
    site.sink.terminate()
    site.sink.wait()
    site.run("restore", backup, "--data", site.data, "--replace")
    site.start_sink()


def test_a_backlog_newer_than_the_restored_backup_is_reported_and_kept(own_site, orl, tmp_path):
    site, photos = own_site, orl.probes / "s1"
    photo_count = len(list(photos.iterdir()))
    site.add_node("gate")
    site.run("backup", tmp_path / "older")
    site.run("codec", "fit", "--method", "pca", "--components", "40")
    site.run("backup", tmp_path / "newer")
    site.replay("gate", photos, "--faces")
    assert site.start_sensor("gate", photos, "--faces", *UNREACHABLE_SINK).wait() == 1

    restore(site, tmp_path / "older")
    assert site.start_sensor("gate", orl.probes / "s2", "--faces").wait() == 1
    cause = f"{photo_count} sightings cannot be decoded"
    assert cause in site.log("gate") and cause in get_node(site, "gate")["health"]["problem"]
    assert {event["candidate"] for event in list_events(site, "gate")} == {"s2"}

    restore(site, tmp_path / "newer")
    site.replay("gate", orl.probes / "s2", "--faces")
    assert [event["candidate"] for event in list_events(site, "gate")] == ["s1"] * photo_count
    assert get_node(site, "gate")["dropped"] == 0


def test_doctor_fails_a_node_whose_outbox_is_damaged(site, orl):
    site.add_node("worn")
    site.replay("worn", orl.probes / "s1", "--faces")
    assert count_faces(site, "worn")
    arguments = "doctor", "--config", site.config("worn"), "--state", site.directory / "worn", "--json"
    site.run(*arguments)
    with (site.directory / "worn" / "outbox.db").open("r+b") as file:
        file.write(b"damaged")
    result = site.run(*arguments, check=False)
    failed_checks = [line["check"] for line in map(json.loads, result.stdout.splitlines()) if not line["ok"]]
    assert result.returncode == 1 and failed_checks == ["outbox"]


def test_a_label_is_given_only_to_the_subject_of_a_photo(harness, orl, tmp_path):
    photo = Image.new("L", (640, 400), 110)
    photo.paste(Image.open(min((orl.probes / "s1").iterdir())).resize((230, 280)), (205, 60))
    photo.paste(Image.open(min((orl.probes / "s2").iterdir())), (520, 140))
    (tmp_path / "photos" / "Ana").mkdir(parents=True)
    photo.save(tmp_path / "photos" / "Ana" / "with a bystander.png")
    harness.start_sink("--models", "builtin")
    harness.run("enroll", orl.gallery / "s1", "--name", "Ana", "--faces")
    harness.add_node("gate")
    harness.replay("gate", tmp_path / "photos", "--labelled")
    events = sorted(list_events(harness, "gate"), key=lambda event: event["box"][0])
    assert [event["truth"] for event in events] == ["Ana", None]
    assert all(0 < event["quality"] <= 1 for event in events)
