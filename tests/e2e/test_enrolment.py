"""What enrolment refuses and why, through a real sink with learned models."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from facewire_lab.testing.harness import ProcessHarness
from tests.common.test_image_metadata import SECRET, build_exif
from tests.common.vision_samples import encode, read_pixels
from tests.console.site import copy_photos
from tests.integrations.support import compreface
from tests.support.site import list_events


@pytest.fixture(scope="module", params=["opencv", pytest.param("mobilefacenet", marks=pytest.mark.soak)])
def running_site(request, shared, tmp_path_factory):
    with ProcessHarness(tmp_path_factory.mktemp("site")) as harness:
        harness.environment["HF_HUB_CACHE"] = str(shared / "hub")
        harness.start_sink("--models", "opencv" if request.param == "opencv" else shared / "models")
        yield harness


@pytest.fixture
def site(running_site):
    yield running_site
    compreface(running_site, "DELETE", "/recognition/subjects").raise_for_status()


@pytest.fixture(scope="module")
def photos(shared):
    """For each LFW person with enough of them, the paths of their photos."""
    people = [sorted(person.iterdir()) for person in sorted((shared / "data/lfw/probes").iterdir())]
    return [paths for paths in people if len(paths) >= 10]


def upload(site, name, contents, **parameters):
    files = [("file", content if isinstance(content, bytes) else content.read_bytes()) for content in contents]
    return site.call("POST", "/people", data={"name": name}, files=files, params=parameters)


def get_codes(results):
    return [result["code"] for result in results]


def count_photos(site):
    return {person["name"]: person["photos"] for person in site.call("GET", "/people")["items"]}


def identify(site, content):
    """Return the face nearest to the centre of an LFW photo."""
    faces = site.call("POST", "/identify", files={"file": content})["faces"]
    return min(faces, key=lambda face: abs(face["box"][0] + face["box"][2] - 250))


def replay_visits(site, tmp_path, paths, change=lambda pixels: pixels):
    """Return the event ids. Each photo is cropped to exclude bystanders."""
    node = f"{tmp_path.name}-{len(list(tmp_path.iterdir()))}"
    (tmp_path / node).mkdir()
    for index, path in enumerate(paths):
        (tmp_path / node / f"{index}.png").write_bytes(encode(change(read_pixels(path)[30:220, 55:195])))
    site.add_node(node)
    site.replay(node, tmp_path / node)
    return [event["id"] for event in list_events(site, node)]


def test_poor_photos_are_refused_with_the_reason(site, photos):
    pixels = read_pixels(photos[0][0])
    poor = [cv2.GaussianBlur(pixels, (0, 0), 4), cv2.resize(pixels, (70, 70), interpolation=cv2.INTER_AREA)]
    rotated = [np.ascontiguousarray(np.rot90(pixels, turns)) for turns in (1, 2, 3)]
    reasons = [result["reason"] for result in upload(site, "Ana", map(encode, poor + rotated))]
    assert all("quality 0." in reason for reason in reasons[:2]), reasons
    assert all("upside down or sideways" in reason for reason in reasons[2:]), reasons
    response = compreface(site, "POST", "/recognition/faces?subject=Ana", files={"file": encode(poor[0])})
    assert "blurred" in response.json()["message"]
    assert get_codes(upload(site, "Ana", [encode(poor[0])], force=True)) == ["invalid_image"]
    assert count_photos(site) == {}


def test_an_unclear_face_is_not_named(site, photos):
    upload(site, "Ana", photos[0][:3])
    clear = identify(site, photos[0][0].read_bytes())
    assert (clear["person"], clear["low_quality"]) == ("Ana", False)
    assert clear["score"] >= clear["threshold"] > 0
    blurred = encode(cv2.GaussianBlur(read_pixels(photos[0][0]), (0, 0), 6))
    unclear = identify(site, blurred)
    assert (unclear["person"], unclear["low_quality"]) == (None, True)
    [face] = compreface(site, "POST", "/recognition/recognize?limit=1", files={"file": blurred}).json()["result"]
    assert face["subjects"][0]["similarity"] < 0.4


def test_a_strangers_photo_is_refused_by_name(site, photos, tmp_path):
    copy_photos(tmp_path / "Ana", *photos[0][:3], photos[1][0])
    copy_photos(tmp_path / "Tie", photos[2][0], photos[3][0])
    lines = site.run("enroll", tmp_path).stdout.splitlines()
    assert "Ana/003.png: the face does not match the 3 other photos" in lines[0] and "--force" in lines[0]
    assert all("show different people" in line for line in lines[1:3])
    assert count_photos(site) == {"Ana": 3}


def test_a_later_upload_must_match_unless_it_is_forced(site, photos):
    upload(site, "Ana", photos[0][:1])
    mixed = [*photos[1][:2], photos[0][1]]
    assert get_codes(upload(site, "Ana", mixed)) == ["identity_mismatch", "identity_mismatch", None]
    response = compreface(site, "POST", "/recognition/faces?subject=ana", files={"file": photos[1][0].read_bytes()})
    assert "does not match" in response.json()["message"]
    assert get_codes(upload(site, "Ana", mixed, force=True)) == [None] * 3
    assert count_photos(site) == {"Ana": 4}


def test_concurrent_uploads_enrol_one_person(site, photos):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda paths: upload(site, "Ana", paths[:1]), photos[:4]))
    assert count_photos(site) == {"Ana": 1}


def test_different_people_are_merged_only_by_force(site, photos):
    for name, paths in {"Ana": photos[0][:2], "Anna": photos[0][2:4], "Ben": photos[1][:2]}.items():
        upload(site, name, paths)
    assert "--force" in site.run("people", "merge", "Ben", "Ana", check=False).stderr
    assert compreface(site, "PUT", "/recognition/subjects/Ben", json={"subject": "Ana"}).status_code == 400
    assert compreface(site, "PUT", "/recognition/subjects/Anna", json={"subject": "Ana"}).json() == {"updated": True}
    assert count_photos(site) == {"Ana": 4, "Ben": 2}
    site.run("people", "merge", "Ben", "Ana", "--force")
    assert count_photos(site) == {"Ana": 6}


def test_a_small_sighting_is_not_enrolled(site, photos, tmp_path):
    def shrink(pixels):
        small = cv2.resize(pixels, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
        return np.pad(small, ((40, 40), (40, 40), (0, 0)))

    [event_id] = replay_visits(site, tmp_path, photos[0][:1], shrink)
    assert "quality 0." in site.run("people", "add", "Ana", "--event", event_id, "--force", check=False).stderr
    assert count_photos(site) == {}


def test_undo_reverses_naming_a_stranger_after_somebody_else(site, photos, tmp_path):
    upload(site, "Ana", photos[0][:3])
    probes = [path.read_bytes() for path in photos[0][3:7]]
    before = [identify(site, probe) for probe in probes]
    event_ids = replay_visits(site, tmp_path, [photos[4][0]] * 3)
    naming = {"name": "Ana", "event_ids": event_ids}
    assert site.api.post("/strangers/enrol", json=naming).json()["code"] == "identity_mismatch"
    assert site.api.post(f"/events/{event_ids[0]}/enrol", json={"name": "Ana"}).json()["code"] == "identity_mismatch"
    assert count_photos(site) == {"Ana": 3}

    site.call("POST", "/strangers/enrol", json=naming | {"force": True})
    assert count_photos(site) == {"Ana": 4}
    assert [identify(site, probe)["person"] for probe in probes] == ["Ana"] * len(probes)
    site.run("correct", event_ids[1], "--undo")
    assert count_photos(site) == {"Ana": 3}
    assert site.call("GET", "/events", params={"person": "Ana"})["items"] == []
    for probe, expected in zip(probes, before, strict=True):
        assert identify(site, probe)["score"] == pytest.approx(expected["score"], abs=2e-3)


def test_correcting_an_enrolled_sighting_to_somebody_else_withdraws_its_face(site, photos, tmp_path):
    upload(site, "Ben", photos[1][:1])
    [event_id] = replay_visits(site, tmp_path, photos[5][:1])
    site.call("POST", f"/events/{event_id}/enrol", json={"name": "Cleo"})
    site.call("PUT", f"/events/{event_id}/truth", json={"person": "Cleo"})
    assert count_photos(site) == {"Ben": 1, "Cleo": 1}
    site.call("PUT", f"/events/{event_id}/truth", json={"person": "Ben"})
    assert count_photos(site) == {"Ben": 1, "Cleo": 0}


def test_ambiguous_directories_are_refused_until_the_depth_is_given(site, photos, tmp_path):
    for name, paths in {"sales/Jack": photos[0], "sales/Hans": photos[1], "train": photos[2]}.items():
        copy_photos(tmp_path / name, paths[0])
    shutil.copy(photos[0][1], tmp_path / "sales/Jack/portrait.cr2")
    refused = site.run("enroll", tmp_path, check=False)
    assert refused.returncode == 1 and "--depth" in refused.stdout and "Frigate" in refused.stdout
    assert "Skipped 1 file that is not a photo: 1 .cr2" in site.run("enroll", tmp_path, "--depth", 2).stdout
    assert count_photos(site) == {"Hans": 1, "Jack": 1}


def test_a_photo_is_stored_without_metadata_and_is_still_a_duplicate(site, photos):
    sideways = np.ascontiguousarray(np.rot90(read_pixels(photos[0][0])))
    content = encode(sideways, "JPEG", exif=build_exif(6)) + SECRET
    assert [upload(site, "Ana", [content])[0]["status"] for _ in range(2)] == ["enrolled", "duplicate"]
    assert identify(site, photos[0][1].read_bytes())["person"] == "Ana"
    assert not any(SECRET in path.read_bytes() for path in site.data.glob("facewire.db*"))
