"""YuNet and a learned embedder on real photos."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from facewire_common.errors import InvalidImageError
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.photos import (
    MAX_STORED_PHOTO_BYTES,
    detect_still,
    extract_enrolment_face,
    extract_stored_features,
    find_faces,
)
from tests.common.vision_samples import as_bgr, cached_models, encode, orl, read_pixels


@pytest.fixture
def models(shared):
    return cached_models(str(shared / "models"))


@pytest.fixture
def portrait(shared):
    return read_pixels(shared / "data/formats/hopper.png")


def enrol_photo(models, data):
    return extract_enrolment_face(models, data, is_crop=False)


def test_detections_agree_with_opencv(shared, models, portrait):
    picture = np.hstack([portrait, as_bgr(cv2.resize(orl()["s1"][0], (105, 128)))])
    rows = cv2.FaceDetectorYN.create(str(shared / "models/yunet.onnx"), "", (233, 128), 0.8).detect(picture)[1]
    faces = models.detect(picture)
    assert len(faces) == 2
    assert faces.scores == pytest.approx(rows[:, 14], abs=1e-3)
    assert faces.boxes_xyxy[:, :2] == pytest.approx(rows[:, :2], abs=0.05)
    assert faces.landmarks_xy.reshape(-1, 10) == pytest.approx(rows[:, 4:14], abs=0.05)


def test_concurrent_detection_matches_sequential_detection(models, portrait):
    def features(side):
        picture = cv2.resize(portrait, (side, side))
        return models.extract(models.align(picture, models.detect(picture).landmarks_xy[0]))

    sides = range(80, 320, 10)
    with ThreadPoolExecutor(6) as pool:
        assert np.array_equal(list(pool.map(features, sides)), [features(side) for side in sides])


def test_one_portrait_is_one_person_in_every_format(shared, models, portrait):
    expected = enrol_photo(models, encode(portrait)).features
    for path in list_images(shared / "data/formats"):
        if path.name.startswith("hopper"):
            assert enrol_photo(models, path.read_bytes()).features @ expected > 0.7, path.name
        else:
            assert find_faces(models, path.read_bytes(), is_crop=False) == []


def test_a_48_megapixel_photo_on_its_side_is_enrolled_and_kept_small(models, portrait):
    picture = np.full((8000, 6000, 3), 90, np.uint8)
    picture[1000:6120, 500:5620] = cv2.resize(portrait, (5120, 5120))
    exif = Image.Exif()
    exif[274] = 6
    data = encode(Image.fromarray(cv2.cvtColor(cv2.rotate(picture, 2), cv2.COLOR_BGR2RGB)), "JPEG", exif=exif)
    (small,) = find_faces(models, encode(portrait), is_crop=False)
    (found,) = find_faces(models, data, is_crop=False)
    assert found.box == pytest.approx(np.multiply(small.box, 40) + np.tile([500, 1000], 2), abs=200)
    face = enrol_photo(models, data)
    assert len(face.photo) < MAX_STORED_PHOTO_BYTES
    assert face.features @ models.extract(small.crop) > 0.85
    assert np.array_equal(extract_stored_features(models, face.photo, face.landmarks_xy), face.features)


@pytest.mark.parametrize("side", [32, 200, 1500])
def test_a_close_up_that_overflows_the_frame_is_found(models, portrait, side):
    (box,) = detect_still(models, cv2.resize(portrait[30:76, 41:83], (side, side))).boxes_xyxy
    assert (box >= 0).all()
    assert (box <= side).all()
    assert box[2] - box[0] > side * 0.8


@pytest.mark.parametrize("degrees", [-25, 25])
def test_a_tilted_head_is_set_upright(models, portrait, degrees):
    tilted = cv2.warpAffine(portrait, cv2.getRotationMatrix2D((62, 52), degrees, 1), (128, 128))
    (face,) = find_faces(models, encode(tilted), is_crop=False)
    assert models.extract(face.crop) @ enrol_photo(models, encode(portrait)).features > 0.9


def test_every_small_face_of_a_large_group_is_found_once(models, portrait):
    assert len(detect_still(models, np.tile(cv2.resize(portrait, (90, 90)), (12, 20, 1)))) == 240


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 1), (7, 9)])
def test_degenerate_images_have_no_faces(models, shape):
    data = encode(np.full(shape, 128, np.uint8))
    assert find_faces(models, data, is_crop=False) == []
    assert find_faces(models, data, is_crop=True)[0].crop is None
    with pytest.raises(InvalidImageError, match="no face"):
        enrol_photo(models, data)


def test_two_people_side_by_side_are_refused_but_a_small_bystander_is_not(models, portrait):
    other = as_bgr(orl()["s1"][0])
    with pytest.raises(InvalidImageError, match="2 faces, and none is clearly dominant"):
        enrol_photo(
            models, encode(np.hstack([portrait, np.pad(cv2.resize(other, (55, 66)), ((20, 42), (36, 37), (0, 0)))]))
        )
    picture = cv2.resize(portrait, (400, 400))
    picture[:112, -92:] = other
    assert len(detect_still(models, picture)) == 2
    assert enrol_photo(models, encode(picture)).features @ enrol_photo(models, encode(portrait)).features > 0.85


def test_crops_of_every_kind_align_to_the_same_person(models, portrait):
    tight = find_faces(models, encode(portrait), is_crop=False)[0].crop
    for crop in (tight, portrait, cv2.resize(portrait[15:90, 25:100], (700, 700))):
        assert models.extract(models.align_crop(crop)) @ models.extract(tight) > 0.85
    assert all(models.align_crop(as_bgr(photos[0])) is not None for photos in orl().values())


def test_blank_noise_and_scenery_are_not_crops(shared, models):
    noise = np.random.RandomState(0).randint(0, 256, (10, 112, 112, 3), np.uint8)
    scenes = [read_pixels(path) for path in list_images(shared / "data/scenes")[::10]]
    assert all(models.align_crop(picture) is None for picture in [noise[0] * 0, *noise, *scenes])


def test_an_enrolled_photo_serves_models_with_no_detector(models, portrait):
    face = enrol_photo(models, encode(portrait))
    assert face.photo == encode(portrait)
    assert extract_stored_features(cached_models("builtin"), face.photo, face.landmarks_xy).shape == (25088,)


def test_detect_prints_a_line_for_each_file_and_fails_for_a_bad_one(shared, tmp_path, portrait):
    files = {"face.png": encode(portrait), "junk.png": b"junk", "blank.png": encode(portrait * 0)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    command = [sys.executable, "-m", "facewire_common", "detect", *files, "--models", shared / "models", "--json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["file"], len(line["faces"])) for line in lines] == list(zip(files, [1, 0, 0], strict=True))
    assert lines[0]["faces"][0].keys() == {"box", "score"}
    assert result.returncode == 1
    assert "junk.png: not a photo" in result.stderr
