"""People's records, their expiry on every output, and their import and export."""

import json
import zipfile
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from facewire_common.errors import FacewireError
from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.support import add_person, compreface, photo
from tests.support.site import list_events


@pytest.fixture(scope="module")
def site(tmp_path_factory, models):
    with ProcessHarness(tmp_path_factory.mktemp("records")) as harness:
        harness.start_sink("--models", models)
        yield harness


def enrol_person(site, name, face_index):
    files = {"file": (f"C:\\Photos\\{name}.png", photo(face_index))}
    [result] = site.call("POST", "/people", data={"name": name}, files=files, params={"faces": True})
    assert result["status"] == "enrolled", result
    return site.call("GET", "/people", params={"name": name})["items"][0]["id"], result["photo_id"]


def set_record(site, person_id, **fields):
    site.call("PATCH", f"/people/{person_id}", json=fields)
    return site.call("GET", f"/people/{person_id}")


def test_a_record_is_validated_and_merged(site):
    source_id, target_id = add_person(site, "Benny"), add_person(site, "Ben")
    options = "--external-id", "007", "--group", "Sales", "--group", "sales", "--expires", "2020-01-31"
    [record] = site.json("people", "set", "Benny", *options)
    assert (record["groups"], record["expires_on"], record["expired"]) == (["Sales"], "2020-01-31", True)
    for fields, message in [({"external_id": "007"}, "belongs to Benny"), ({"expires_on": "01/02/2030"}, "YYYY-MM-DD")]:
        with pytest.raises(FacewireError, match=message):
            set_record(site, target_id, name="Not applied", **fields)
    assert set_record(site, target_id, external_id="8", groups=["Night"], expires_on="9999-12-31")["name"] == "Ben"
    with pytest.raises(FacewireError, match="different external ids"):
        site.call("POST", f"/people/{source_id}/merge", json={"into": target_id})
    set_record(site, target_id, external_id=None)
    site.call("POST", f"/people/{source_id}/merge", json={"into": target_id})
    merged = site.call("GET", f"/people/{target_id}")
    assert (merged["external_id"], merged["groups"], merged["expired"]) == ("007", ["Night", "Sales"], True)
    assert "007" not in json.dumps([entry["details"] for entry in site.call("GET", "/audit")["items"]])


def test_the_expiry_date_is_inclusive_in_the_time_zone_of_the_site(site):
    person_id = add_person(site, "Cleo")
    # These zones are 26 hours apart, so no day is current in both.
    assert site.json("site", "--time-zone", "etc/gmt+12")[0]["time_zone"] == "Etc/GMT+12"
    last_day = (datetime.now(ZoneInfo("Etc/GMT+12")) + timedelta(minutes=5)).date()
    assert not set_record(site, person_id, expires_on=str(last_day))["expired"]
    site.call("PATCH", "/site", json={"time_zone": "Pacific/Kiritimati"})
    assert site.call("GET", f"/people/{person_id}")["expired"]
    with pytest.raises(FacewireError, match="not an IANA time zone"):
        site.call("PATCH", "/site", json={"time_zone": "../etc"})


def test_an_expired_person_is_named_as_valid_nowhere(site, camera, hook):
    person_id, photo_id = enrol_person(site, "Dara", 1)
    receiver, upload = hook(), {"file": photo(1)}
    image_id = compreface(site, "GET", "/recognition/faces", params={"subject": "Dara"}).json()["faces"][0]["image_id"]

    def get_answers():
        [face] = site.call("POST", "/identify", files=upload, params={"faces": True})["faces"]
        recognised, verified = (
            compreface(site, "POST", path, files=upload, params={"detect_faces": False}).json()["result"][0]
            for path in ("/recognition/recognize", f"/recognition/faces/{image_id}/verify")
        )
        camera.see(person_id)
        event = receiver.next_accepted()["data"]
        similarities = recognised["subjects"][0]["similarity"], verified["similarity"]
        return [(each["person"], each["expired_person"]) for each in (face, event)], similarities

    names, similarities = get_answers()
    assert names == [("Dara", None)] * 2 and min(similarities) > 0.6
    set_record(site, person_id, expires_on="2020-01-31")
    names, similarities = get_answers()
    assert names == [(None, "Dara")] * 2 and max(similarities) < 0.4
    set_record(site, person_id, expires_on=None)
    events = site.call("GET", "/events", params={"person": "Dara"})["items"]
    assert [(event["person_id"], event["expired_person_id"]) for event in events] == [
        (person_id, None),
        (None, person_id),
    ]
    site.call("DELETE", f"/people/{person_id}")
    assert "Dara" not in json.dumps(list_events(site, events[0]["node"]))
    assert site.api.get(f"/photos/{photo_id}").status_code == 404


def test_a_node_runs_its_hook_only_before_the_expiry_date(site, tmp_path):
    (tmp_path / "faces").mkdir()
    for face_index, name, expires_on in [(2, "Valid", "2999-01-01"), (3, "Lapsed", "2020-01-31")]:
        set_record(site, enrol_person(site, name, face_index)[0], expires_on=expires_on)
        (tmp_path / f"faces/{name}.png").write_bytes(photo(face_index))
    site.add_node("door", "local")
    command = json.dumps(["sh", "-c", 'echo "$FACEWIRE_PERSON" >> "$0"', str(tmp_path / "opened")])
    with site.config("door").open("a") as config:
        config.write(f"\n[local]\ncommand = {command}\n")
    site.replay("door", tmp_path / "faces", "--faces")
    assert (tmp_path / "opened").read_text() == "Valid\n"
    events = list_events(site, "door")
    assert [(event["person"], event["expired_person"]) for event in events] == [(None, "Lapsed"), ("Valid", None)]


def test_photos_are_listed_exported_and_removed(site, camera, tmp_path):
    person_id, photo_id = enrol_person(site, "Eli", 4)
    camera.see(person_id)
    camera.see(add_person(site, "Somebody else"))
    [listed] = site.json("people", "photos", "Eli")
    assert (listed["id"], listed["file_name"]) == (photo_id, "Eli.png")
    read_token = site.call("POST", "/tokens", json={"name": "viewer"})["token"]
    assert site.api.get(f"/photos/{photo_id}", headers={"Authorization": f"Bearer {read_token}"}).status_code == 403
    site.run("people", "export", "Eli", "--out", tmp_path / "eli.zip")
    with zipfile.ZipFile(tmp_path / "eli.zip") as archive:
        assert json.loads(archive.read("person.json"))["name"] == "Eli"
        assert archive.read(f"photos/{photo_id}.png") == site.api.get(f"/photos/{photo_id}").content
        assert json.loads(archive.read("events.jsonl"))["person"] == "Eli"
        assert len(json.loads(archive.read("features.jsonl"))["vector"]) == 256
        assert b"people.enrol" in archive.read("audit.jsonl")
    site.run("people", "remove-photo", photo_id)
    assert site.call("GET", f"/people/{person_id}")["photos"] == 0


def test_an_import_does_what_its_dry_run_said_and_can_be_repeated(site, tmp_path):
    set_record(site, add_person(site, "Gita"), external_id="g1")
    set_record(site, add_person(site, "Hans"), external_id="h1")
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/FAY.png").write_bytes(photo(5))
    (tmp_path / "photos/broken.jpg").write_bytes(b"not an image")
    (tmp_path / "staff.csv").write_text(
        "Name;Staff no;Department;Valid until;Photo\nFay;f1;Sales;31/01/2999;fay.png\ngita;g1;;2020-01-31;missing.jpg\n"
        "Hans;h2;;;\nIvo;i1;;;broken.jpg\nJo;;;;\n"
    )
    arguments = "people", "import", tmp_path / "staff.csv", "--faces"
    people_before = site.call("GET", "/people")
    expected = ["added", "updated", "refused", "refused", "added"]
    assert [row["status"] for row in site.json(*arguments, "--dry-run")] == expected
    assert site.call("GET", "/people") == people_before
    rows = site.json(*arguments)
    assert [row["status"] for row in rows] == expected
    assert "enrolled with the id h1" in rows[2]["reason"] and "broken.jpg: not a photo" in rows[3]["reason"]
    people = {person["name"]: person for person in site.call("GET", "/people")["items"]}
    assert [people["Fay"][key] for key in ("photos", "groups", "expires_on")] == [1, ["Sales"], "2999-01-31"]
    assert people["Gita"]["expired"] and "Ivo" not in people
    assert "0 added, 0 updated, 3 unchanged, 2 refused" in site.run(*arguments).stdout


def test_enroll_names_people_after_their_files(site, tmp_path):
    for face_index, file_name in enumerate(["Kim Lee.png", "Lou Reyes (2).png", "IMG_0001.png"], 6):
        (tmp_path / file_name).write_bytes(photo(face_index))
    results = site.json("enroll", tmp_path, "--faces")
    assert [(each["person"], each["status"]) for each in results] == [
        (None, "refused"),
        ("Kim Lee", "enrolled"),
        ("Lou Reyes", "enrolled"),
    ]
