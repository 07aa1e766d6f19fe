"""The built-in detector on faces that it was not trained on."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.errors import InvalidImageError
from facewire_common.vision.evolved.cascade import Cascade
from facewire_common.vision.evolved.ensemble import INPUTS, SIDE, load_shipped_ensemble, preprocess_windows
from facewire_common.vision.evolved.fixed import to_real
from facewire_common.vision.evolved.merging import merge_windows
from facewire_common.vision.evolved.pyramid import Pyramids, standardise, standardise_band
from facewire_common.vision.evolved.skin import SkinMap
from facewire_common.vision.evolved.windows import LANDMARKS, Windows, to_points
from facewire_common.vision.photos import detect_still, extract_enrolment_face, extract_stored_features
from facewire_common.vision.registry import load_models
from tests.common.vision_samples import as_bgr, cached_models, encode, orl


def scene(people=("s1",), scale=1.0):
    """Heads side by side on a plain ground, each in a cell of 160 by 160 before scaling."""
    grey = np.hstack([np.pad(orl()[person][0], ((24, 24), (34, 34)), constant_values=45) for person in people])
    return cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("scale", [0.28, 0.5, 1, 4])
def test_each_person_is_found_once(scale):
    people = list(orl())[:: 1 if scale < 4 else 8]
    faces = cached_models("builtin").detect(as_bgr(scene(people, scale)))
    cells = faces.landmarks_xy[:, 2, 0] // (160 * scale)
    assert len(set(cells)) == len(cells) >= len(people) - 1
    assert np.all(np.diff(faces.scores) <= 0)
    assert faces.scores.min() >= 0.8


@pytest.mark.parametrize(("degrees", "scale"), [(-20, 1), (15, 0.6), (0, 1.7)])
def test_landmarks_follow_the_face_as_it_tilts_and_grows(degrees, scale):
    models, errors = cached_models("builtin"), []
    matrix = cv2.getRotationMatrix2D((80, 80), degrees, scale) + np.array([[0, 0, 60], [0, 0, 60]])
    for person in list(orl())[:8]:
        pixels = as_bgr(scene([person]))
        before = detect_still(models, pixels).landmarks_xy[0]
        after = detect_still(models, cv2.warpAffine(pixels, matrix, (280, 280), borderValue=(45, 45, 45)))
        expected = cv2.transform(before[None], matrix)[0]
        errors.append(np.linalg.norm(after.landmarks_xy[0] - expected, axis=1).mean() / np.ptp(expected[:2, 0]))
    assert np.mean(errors) < 0.03


def test_a_face_that_fills_the_image_is_found():
    assert sum(len(Cascade().detect(photos[0][20:105])) == 1 for photos in orl().values()) >= len(orl()) - 1


def test_the_smallest_face_and_the_least_score_are_obeyed():
    assert [len(Cascade().detect(scene(scale=0.4), min_face_px=size)) for size in (20, 64)] == [1, 0]
    (score,) = Cascade().detect(scene()).scores.tolist()
    assert [len(Cascade().detect(scene(), min_score=score + change)) for change in (-0.01, (1 - score) / 2)] == [1, 0]


@given(st.integers(0, 90), st.integers(0, 90), st.sampled_from([1, 4, 256]))
def test_blank_noisy_and_tiny_images_hold_no_face(height, width, levels):
    pixels = np.random.default_rng(height).integers(levels, size=(height, width, 3), dtype=np.uint8)
    assert len(cached_models("builtin").detect(pixels)) == 0


def test_threads_get_the_same_results():
    models, images = cached_models("builtin"), [as_bgr(scene([person])) for person in list(orl())[:12]]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(models.detect, images))
    for image, faces in zip(images, together, strict=True):
        assert np.array_equal(models.detect(image).landmarks_xy, faces.landmarks_xy)


def test_builtin_enrols_from_a_whole_photo_and_refuses_two_equal_faces():
    models = cached_models("builtin")
    face = extract_enrolment_face(models, encode(scene()), is_crop=False)
    assert np.array_equal(extract_stored_features(models, face.photo, face.landmarks_xy), face.features)
    with pytest.raises(InvalidImageError, match="2 faces"):
        extract_enrolment_face(models, encode(scene(["s1", "s1"])), is_crop=False)


def test_face_crops_do_not_load_the_detector():
    script = (
        "import sys, numpy; from facewire_common.vision.registry import load_models;"
        "load_models('builtin').align_crop(numpy.zeros((100, 100, 3), 'u1'));"
        "print([name for name in sys.modules if name == 'cv2' or name.endswith('evolved.detector')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_scan_and_the_sampler_see_the_same_windows():
    pyramids = Pyramids([scene(list(orl())[:2])])
    for band in pyramids.iter_bands(12, 22, 1.5):
        windows, indices = band.select_windows(np.arange(band.count))
        scanned = to_real(standardise_band(band))[:, indices]
        sampled = to_real(standardise(pyramids.extract_windows(windows, 12)))[:, : len(windows)]
        assert np.corrcoef(scanned.ravel(), sampled.ravel())[0, 1] > 0.95


def test_a_window_is_cut_upright_turned_or_mirrored():
    image = np.random.default_rng(0).integers(256, size=(30, 40), dtype=np.uint8)
    windows = Windows(np.full(3, 20 + 14j), np.array([8, 8j, 8]))
    columns = Pyramids([image]).extract_windows(windows, 8, stretches=np.array([1.0, 1, -1]))
    part = image[10:18, 16:24]
    assert np.array_equal(columns.T[:3].reshape(3, 8, 8), [part, np.rot90(part), part[:, ::-1]])


def test_a_window_is_recovered_from_its_landmarks():
    windows = Windows(np.array([50 + 60j]), np.array([30 + 10j]))
    actual = Windows.fit_to_landmarks(windows.to_image(LANDMARKS))
    assert (actual.centres, actual.spans) == (pytest.approx(windows.centres), pytest.approx(windows.spans))


def test_merging_weighs_by_confidence_and_keeps_other_places_and_sizes_apart():
    windows = Windows(np.array([100, 104, 140, 100], complex), np.array([40, 40, 40, 100], complex))
    merged, confidences, sizes = merge_windows(windows, np.array([3.0, 1.0, 0.5, 0.25]))
    assert (merged.centres.tolist(), sizes.tolist()) == ([101, 140, 100], [2, 1, 1])
    assert confidences.tolist() == [2, 0.5, 0.25]


def test_the_thesis_windows_ignore_a_slope_of_light_and_contrast():
    face = cv2.resize(orl()["s1"][0], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    relit = (face * 0.5 + np.arange(SIDE) * 5).astype(np.uint8)
    inputs = to_real(preprocess_windows(np.stack([face.ravel(), relit.ravel()], axis=1)))
    assert inputs.shape == (INPUTS, 2)
    assert np.abs(inputs[:, 0] - inputs[:, 1]).mean() < 0.03
    assert np.quantile(inputs[:, 0], [0.25, 0.5, 0.75]) == pytest.approx([-0.5, 0, 0.5], abs=0.03)


def test_the_evolved_ensemble_finds_half_of_some_plain_faces():
    grey = scene(list(orl())[:10], 0.5)
    noses = to_points(Cascade().detect(grey).landmarks_xy)[:, 2]
    actual = to_points(load_shipped_ensemble().detect(grey).landmarks_xy)[:, 2]
    assert (np.abs(noses[:, None] - actual).min(axis=1) < 6).sum() >= 5


SKINS_BGR = [(190, 205, 245), (120, 160, 210), (60, 90, 140), (36, 44, 66), (30, 30, 34)]


def colourise(skin_bgr, left_bgr=(200, 90, 30), right_bgr=(40, 170, 60)):
    grey = scene()
    pixels = np.clip(grey[..., None] / 170 * skin_bgr, 0, 255).astype(np.uint8)
    return np.hstack([np.full_like(pixels, left_bgr), pixels, np.full_like(pixels, right_bgr)])


@pytest.mark.parametrize("skin_bgr", SKINS_BGR)
def test_the_skin_filter_drops_sky_and_grass_and_keeps_every_skin(skin_bgr):
    windows = Windows(np.array([80, 240, 400]) + 85j, np.full(3, 90 + 0j))
    assert SkinMap(colourise(skin_bgr)).allows(windows).tolist() == [False, True, False]


@pytest.mark.parametrize("tint_bgr", [(1, 1, 1), (1, 0.6, 0.9), (1, 0.7, 0.4)], ids=["grey", "infrared", "blue light"])
def test_the_skin_filter_loses_no_face_in_an_image_of_one_colour(tmp_path, tint_bgr):
    tables = '[detector]\nkind = "evolved"\nskin_filter = true\n[extractor]\nkind = "network"\nname = "fg11-ht-l2-opt"'
    (tmp_path / "models.toml").write_text(tables)
    assert len(load_models(str(tmp_path)).detect((scene()[..., None] * np.array(tint_bgr)).astype(np.uint8))) == 1
