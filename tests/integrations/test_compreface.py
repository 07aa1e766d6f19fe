import sqlite3
from contextlib import closing
from functools import partial
from urllib.parse import quote
from uuid import uuid4

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.vision.image_io.discovery import get_label, list_images
from facewire_lab.testing.harness import ProcessHarness
from facewire_sink.api.compreface.similarity import compute_similarity
from tests.integrations.support import ODD_NAMES, compreface, photo, png, portrait

BLANK = png(np.full((160, 160), 128, np.uint8))
DOUBLE_TAKE = {"face_plugins": "undefined", "det_prob_threshold": 0.8}


def enrol_photo(harness, name, data):
    response = compreface(harness, "POST", "/recognition/faces", params={"subject": name}, files={"file": data})
    assert response.status_code == 201, response.text
    return response.json()["image_id"]


def recognise_photo(harness, data, **params):
    return compreface(
        harness, "POST", "/recognition/recognize", params=DOUBLE_TAKE | params, files={"file": data}
    ).json()


def get_best_subject(harness, data):
    return recognise_photo(harness, data)["result"][0]["subjects"][0]


def build_two_person_photo():
    return png(np.hstack([portrait(21), portrait(22)]))


@given(*[st.floats(-1, 1)] * 2, st.floats(-1, 2))
def test_similarity_rises_and_keeps_to_double_takes_bands(one, other, threshold):
    low, high = (compute_similarity(score, threshold, score >= threshold) for score in sorted((one, other)))
    assert 0 <= low <= high <= 1
    assert high >= 0.6 if max(one, other) >= threshold else high < 0.4


def test_double_takes_calls(site):
    for person, name in enumerate(["Maria", "Nils", "Omar"]):
        enrol_photo(site, name, photo(person))
    events = site.call("GET", "/stats")["faces"]
    [face] = recognise_photo(site, photo(0), prediction_count=3)["result"]
    assert set(face) == {"box", "subjects"} and set(face["box"]) == {"probability", "x_min", "y_min", "x_max", "y_max"}
    assert face["subjects"][0]["subject"] == "Maria" and len({each["subject"] for each in face["subjects"]}) == 3
    assert [each["similarity"] >= 0.6 for each in face["subjects"]] == [True, False, False]
    assert get_best_subject(site, photo(20))["similarity"] < 0.4
    assert recognise_photo(site, BLANK)["code"] == 28
    assert site.call("GET", "/stats")["faces"] == events
    enrol_photo(site, "maria", png(portrait(0)[1:]))
    for count in (2, 0):
        assert compreface(site, "DELETE", "/recognition/faces?subject=maria").json() == {"deleted": count}
    assert get_best_subject(site, photo(0))["similarity"] < 0.4


def test_limit_and_plugins(site):
    assert len(recognise_photo(site, build_two_person_photo())["result"]) == 2
    reply = recognise_photo(
        site, build_two_person_photo(), limit=1, face_plugins="age,landmarks,calculator", status="True"
    )
    [face] = reply["result"]
    assert (len(face["landmarks"]), len(face["embedding"])) == (5, 256)
    assert set(face["execution_time"]) == set(reply["plugins_versions"])


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text_in_urls(site, name):
    call, data = partial(compreface, site), photo(10 + ODD_NAMES.index(name))
    image_id = enrol_photo(site, name, data)
    assert get_best_subject(site, data)["subject"] == name
    assert call("GET", "/recognition/faces", params={"subject": name}).json() == {
        "faces": [{"image_id": image_id, "subject": name}],
        "page_number": 0,
        "page_size": 20,
        "total_pages": 1,
        "total_elements": 1,
    }
    path = f"/recognition/subjects/{quote(name, safe='')}"
    assert call("PUT", path, json={"subject": name}).json() == {"updated": False}
    assert call("DELETE", path).json() == {"subject": name}


def test_an_unescaped_name_never_reaches_somebody_else(site):
    call = partial(compreface, site)
    enrol_photo(site, "Tom", photo(4))
    added = call("POST", "/recognition/faces?subject=Tom&Jerry&det_prob_threshold=0.8", files={"file": photo(5)})
    assert added.json()["subject"] == "Tom&Jerry"
    assert call("DELETE", "/recognition/faces?subject=Tom&Jerry").json() == {"deleted": 1}
    assert call("DELETE", "/recognition/subjects/Tom?Jerry").json()["code"] == 42
    assert call("DELETE", "/recognition/subjects/").json()["code"] == 42
    assert "Tom" in call("GET", "/recognition/subjects").json()["subjects"]


def test_error_codes(site):
    compreface(site, "POST", "/recognition/subjects", json={"subject": "Taken"})
    faces, subjects, face = "/recognition/faces", "/recognition/subjects", {"file": photo(6)}
    cases = [
        (400, 20, "GET", subjects, {"key": ""}),
        (400, 26, "GET", subjects, {"key": "not a key"}),
        (404, 10, "GET", subjects, {"key": str(uuid4())}),
        (400, 28, "POST", f"{faces}?subject=x", {"files": {"file": BLANK}}),
        (400, 31, "POST", f"{faces}?subject=x", {"files": {"file": build_two_person_photo()}}),
        (400, 21, "POST", f"{faces}?subject=x", {"files": {"file": b"junk"}}),
        (400, 33, "POST", faces, {"files": face}),
        (400, 34, "POST", f"{faces}?subject=x", {}),
        (400, 26, "DELETE", f"{faces}?subject=", {}),
        (400, 33, "DELETE", faces, {}),
        (404, 44, "DELETE", f"{faces}/{uuid4()}", {}),
        (404, 44, "POST", f"{faces}/{uuid4()}/verify", {"files": face}),
        (400, 26, "POST", "/recognition/recognize?prediction_count=0", {"files": face}),
        (400, 43, "POST", subjects, {"json": {"subject": "TAKEN"}}),
        (400, 26, "POST", subjects, {"json": {"subject": " "}}),
        (400, 0, "POST", subjects, {"content": bytes(1_000_001)}),
        (404, 42, "PUT", f"{subjects}/nobody", {"json": {"subject": "x"}}),
        (
            400,
            31,
            "POST",
            "/verification/verify",
            {"files": {"source_image": build_two_person_photo(), "target_image": photo(6)}},
        ),
    ]
    for status, code, method, path, request in cases:
        response = compreface(site, method, path, **request)
        assert (response.status_code, response.json()["code"]) == (status, code), (path, response.text)
        assert set(response.json()) == {"code", "message"}
    assert "x" not in compreface(site, "GET", subjects).json()["subjects"]


def test_verification_tells_a_face_from_a_stranger(site):
    files = {"source_image": photo(21), "target_image": build_two_person_photo()}
    [result] = compreface(site, "POST", "/verification/verify", files=files).json()["result"]
    left, right = sorted(result["face_matches"], key=lambda match: match["box"]["x_min"])
    assert left["similarity"] >= 0.6 and right["similarity"] < 0.4


def test_a_deleted_photo_leaves_the_recogniser_the_disk_and_fitted_bundles(tmp_path):
    def blobs():
        with closing(sqlite3.connect(harness.data / "facewire.db")) as database:
            return set(database.execute("SELECT digest FROM blob_parts"))

    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", "builtin")
        shots = [(person, shot) for person in range(10) for shot in range(4)]
        files, names = [("file", photo(*shot)) for shot in shots], [f"p{person}" for person, _ in shots]
        harness.call("POST", "/people", files=files, data={"name": names})
        image_id = enrol_photo(harness, "p0", data := photo(20))
        unfitted = blobs()
        harness.call("POST", "/codec/fit", json={"method": "pca", "components": 8})
        fitted = blobs() - unfitted
        before = harness.call("POST", "/identify", files={"file": data})["faces"][0]["score"]

        assert compreface(harness, "DELETE", f"/recognition/faces/{image_id}").json() == {
            "image_id": image_id,
            "subject": "p0",
        }

        assert fitted and not fitted & blobs() and harness.call("GET", "/codec")["method"] == "pca"
        assert harness.call("POST", "/identify", files={"file": data})["faces"][0]["score"] < before
        assert not any(data[200:400] in file.read_bytes() for file in harness.data.glob("facewire.db*"))
        assert get_best_subject(harness, photo(0))["subject"] == "p0"
        image_id, other_id, kept_id = (enrol_photo(harness, "p1", photo(20, shot)) for shot in (1, 2, 3))
        assert compreface(harness, "POST", "/recognition/faces/delete", json=[kept_id, "x"]).status_code == 400
        deleted = compreface(harness, "POST", "/recognition/faces/delete", json=[image_id, str(uuid4()), other_id])
        assert deleted.json() == [{"image_id": each, "subject": "p1"} for each in (image_id, other_id)]
        listed = compreface(harness, "GET", "/recognition/faces", params={"subject": "p1"}).text
        assert kept_id in listed and image_id not in listed and other_id not in listed
        assert compreface(harness, "DELETE", "/recognition/subjects").json() == {"deleted": 10}
        assert recognise_photo(harness, data)["result"][0]["subjects"] == [] and blobs() == unfitted


def test_real_strangers_are_unknown_to_double_take(tmp_path, shared, soak):
    lfw, count = shared / "data/lfw", 10**6 if soak else 25
    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", shared / "models")
        probes = {get_label(lfw / "probes", path): path for path in list_images(lfw / "probes")}
        probes = dict(list(probes.items())[:count])
        for name in probes:
            files = [("file", path.read_bytes()) for path in list_images(lfw / "gallery" / name)]
            harness.call("POST", "/people", files=files, data={"name": name})
        found = {name: get_best_subject(harness, path.read_bytes()) for name, path in probes.items()}
        strangers = [recognise_photo(harness, path.read_bytes()) for path in list_images(lfw / "strangers")[:count]]
    faces = [face["subjects"][0]["similarity"] for reply in strangers for face in reply.get("result", [])[:1]]
    named = [match["subject"] == name for name, match in found.items() if match["similarity"] >= 0.6]
    print(f"{sum(named)} of {len(found)} named rightly; {sum(s >= 0.4 for s in faces)} of {len(faces)} strangers named")
    assert sum(named) >= 0.8 * len(found) and sum(value >= 0.4 for value in faces) <= 0.005 * len(faces)
