"""Makes each call of compreface-sdk. It runs in the SDK's own environment: sdk_calls.py PORT KEY DIRECTORY."""

import sys
from pathlib import Path

from compreface import CompreFace

port, key, directory = sys.argv[1:]
ana, ana_again, ben, stranger, blank = (
    str(Path(directory, f"{name}.png")) for name in ("ana", "ana_again", "ben", "stranger", "blank")
)
options = {
    "limit": 0,
    "det_prob_threshold": 0.8,
    "prediction_count": 1,
    "face_plugins": "age,landmarks",
    "status": True,
}
server = CompreFace("http://127.0.0.1", port, options)
recognition = server.init_face_recognition(key)
faces, subjects = recognition.get_face_collection(), recognition.get_subjects()

assert subjects.add("Ana") == {"subject": "Ana"}
assert subjects.add("ana")["code"] == 43
first = faces.add(ana, "Ana")
assert faces.add(blank, "Ana")["code"] == 28

[face] = recognition.recognize(ana)["result"]
assert face["subjects"][0]["subject"] == "Ana" and face["subjects"][0]["similarity"] >= 0.6
assert len(face["landmarks"]) == 5 and "execution_time" in face
assert recognition.recognize(stranger)["result"][0]["subjects"][0]["similarity"] < 0.4
assert server.init_face_detection(key).detect(ana)["result"][0]["box"] == face["box"]

[same], [other] = (faces.verify(path, first["image_id"])["result"] for path in (ana, stranger))
assert same["subject"] == "Ana" and same["similarity"] >= 0.6 and other["similarity"] < 0.4
[same], [other] = (server.init_face_verification(key).verify(ana, path)["result"] for path in (ana, stranger))
assert same["source_image_face"]["box"] == face["box"]
assert same["face_matches"][0]["similarity"] >= 0.6 and other["face_matches"][0]["similarity"] < 0.4

second = faces.add(Path(ana_again).read_bytes(), "Ana")
assert faces.list()["faces"] == [first, second]
assert faces.delete(first["image_id"]) == first
assert faces.delete(first["image_id"])["code"] == 44
assert faces.list()["faces"] == [second]

for name in ("<b>x</b>", "a/b", "A&B", "김민수"):
    assert faces.add(ben, name)["subject"] == name
    assert subjects.update(name, f"{name}2") == {"updated": True}
    assert subjects.list() == {"subjects": sorted(["Ana", f"{name}2"])}
    assert faces.delete_all(f"{name}2") == {"deleted": 1}
    assert subjects.delete(f"{name}2") == {"subject": f"{name}2"}
    subjects.add(name)
    assert subjects.delete(name) == {"subject": name}

faces.add(ben, "Ben")
assert "code" in subjects.update("Ben", "ana"), "different faces are not merged"
subjects.delete("Ben")
faces.add(ana, "Anna")
assert subjects.update("Anna", "ana") == {"updated": True}
assert [face["subject"] for face in faces.list()["faces"]] == ["Ana", "Ana"]
assert faces.delete_all("")["code"] == 26
assert subjects.delete_all() == {"deleted": 1}
assert subjects.list() == {"subjects": []}
print("every call passed")
