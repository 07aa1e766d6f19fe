"""Geometry, dominance and face crops, which need no learned model."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.datatypes import Detections
from facewire_common.errors import ConfigError, InvalidImageError
from facewire_common.vision.align import ARCFACE, warp_face
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_common.vision.multiscale import search_pyramid
from facewire_common.vision.photos import (
    MAX_STORED_PHOTO_BYTES,
    align_subject,
    extract_enrolment_face,
    extract_stored_features,
    find_faces,
)
from facewire_common.vision.subject_selection import select_primary_face
from tests.common.vision_samples import as_bgr, cached_models, encode, orl, read_pixels


def build_detections(boxes):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(boxes, np.ones(len(boxes), np.float32), np.zeros((len(boxes), 5, 2), np.float32))


@given(st.floats(0.7, 9), st.floats(-3, 3))
def test_landmarks_land_on_the_template_at_any_scale_and_angle(scale, angle):
    turn = scale * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    landmarks = ((ARCFACE * 112 - 56) @ turn + 600).astype(np.float32)
    picture = np.zeros((1200, 1200), np.uint8)
    cv2.circle(picture, tuple(round(16 * value) for value in landmarks[0]), round(96 * scale), 255, -1, cv2.LINE_AA, 4)
    moments = cv2.moments(warp_face(picture, landmarks, ARCFACE, 112))
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(ARCFACE[0] * 112, abs=0.3)


def test_fine_detail_of_a_large_face_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (1000, 500))
    assert warp_face(stripes, ARCFACE * 950 + 10, ARCFACE, 112).std() < 5


@pytest.mark.parametrize("landmarks", [ARCFACE * 0, ARCFACE * np.nan, ARCFACE * 100 + 5000])
def test_impossible_landmarks_are_refused(landmarks):
    with pytest.raises(InvalidImageError, match="landmarks"):
        warp_face(np.zeros((100, 100), np.uint8), landmarks, ARCFACE, 112)


@given(st.integers(12, 1000), st.floats(0, 1), st.floats(0, 1))
def test_the_pyramid_finds_a_square_of_any_size_once_wherever_tiles_meet(side, across, down):
    def find_squares(pixels):
        assert max(pixels.shape) <= 640
        stats = cv2.connectedComponentsWithStats((pixels[..., 0] > 127).astype(np.uint8))[2][1:]
        return build_detections(
            [(x, y, x + w, y + h) for x, y, w, h, _ in stats if min(w, h) >= 10 and max(w, h) <= 300]
        )

    picture = np.zeros((1100, 1400, 3), np.uint8)
    x, y = round(across * (1400 - side)), round(down * (1100 - side))
    picture[y : y + side, x : x + side] = 255
    (box,) = search_pyramid(find_squares, picture).boxes_xyxy
    assert box == pytest.approx([x, y, x + side, y + side], abs=side / 20)


@pytest.mark.parametrize(
    ("width", "faces", "subject"),
    [
        pytest.param(250, [], None, id="nobody"),
        pytest.param(900, [(60, 90)], 0, id="alone at the side"),
        pytest.param(250, [(210, 80), (125, 90)], 1, id="bystander at the edge"),
        pytest.param(900, [(450, 25), (200, 120)], 1, id="far-off figure in the middle"),
        pytest.param(900, [(200, 120), (700, 60)], 0, id="twice as wide"),
        pytest.param(500, [(125, 100), (375, 85)], None, id="side by side"),
        pytest.param(250, [(70, 90), (180, 90)], None, id="cheek to cheek"),
        pytest.param(700, [(350, 90), (460, 90)], None, id="a pair with one in the middle"),
        pytest.param(750, [(125, 90), (375, 100), (625, 90)], None, id="three in a row"),
        pytest.param(400, [(200, 60), (340, 110)], None, id="passer-by nearer the camera"),
    ],
)
def test_the_subject_is_clear_or_the_photo_is_refused(width, faces, subject):
    boxes = [(x - side / 2, 125 - side * 0.6, x + side / 2, 125 + side * 0.6) for x, side in faces]
    assert select_primary_face(build_detections(boxes), width, 250) == subject


def test_one_face_above_another_is_refused():
    assert select_primary_face(build_detections([(40, 45, 135, 175), (45, 215, 130, 325)]), 176, 352) is None


def test_builtin_hands_the_network_exactly_the_decoded_pixels():
    grey = align_subject(cached_models("builtin"), encode(np.pad(orl()["s1"][0], 40, mode="edge")), is_crop=False)
    grey.flat[:256] = np.arange(256)
    (face,) = find_faces(cached_models("builtin"), encode(grey), is_crop=True)
    assert face.box == (0, 0, 100, 100)
    assert np.array_equal(face.crop, grey)


def test_builtin_takes_every_orl_face_even_in_the_dark():
    models = cached_models("builtin")
    for photos in orl().values():
        for grey in photos:
            assert models.align_crop(as_bgr(grey)).shape == models.align_crop(as_bgr(grey // 12)).shape == (100, 100)


def test_builtin_takes_pubfig83(shared):
    models = cached_models("builtin")
    assert all(models.align_crop(read_pixels(path)) is not None for path in list_images(shared / "data/pubfig83")[::5])


@given(st.integers(0, 255), st.sampled_from([0, 2, 30, 300]), st.integers(0, 1), st.sampled_from([1, 24, 100, 300]))
def test_builtin_finds_no_face_in_blank_or_noise(level, grain, slope, side):
    noise = np.random.RandomState(level).normal(0, grain, (side, side))
    grey = (noise + (np.linspace(20, 230, side) if slope else level)).clip(0, 255).astype(np.uint8)
    (face,) = find_faces(cached_models("builtin"), encode(grey), is_crop=True)
    assert (face.crop, face.score) == (None, 0)


def test_a_large_crop_is_kept_small_and_gives_the_same_features_again():
    models = cached_models("builtin")
    face = extract_enrolment_face(models, encode(cv2.resize(orl()["s1"][0], (1840, 2240)), "BMP"), is_crop=True)
    assert len(face.photo) < MAX_STORED_PHOTO_BYTES
    assert np.array_equal(extract_stored_features(models, face.photo, face.landmarks_xy), face.features)


def test_a_crop_sent_as_jpeg_gives_the_features_of_its_decoded_pixels():
    models = cached_models("builtin")
    payload = encode_jpeg(models.align_crop(as_bgr(orl()["s1"][0])), 30)
    (face,) = find_faces(models, payload, is_crop=True)
    assert np.array_equal(models.extract_jpeg(payload), models.extract(face.crop))


def test_models_without_a_detector_reject_whole_photos():
    with pytest.raises(ConfigError, match="--faces"):
        extract_enrolment_face(cached_models("fg11-ht-l2-opt"), encode(orl()["s1"][0]), is_crop=False)
    with pytest.raises(InvalidImageError, match=r"\(100, 100\)"):
        cached_models("builtin").extract(orl()["s1"][0])
