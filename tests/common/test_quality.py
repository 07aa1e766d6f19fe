import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from facewire_common.vision.align import ARCFACE, PUBFIG83, warp_face
from facewire_common.vision.quality import (
    LOW_QUALITY,
    MIN_ENROLMENT_QUALITY,
    Embedding,
    QualityEstimator,
    estimate_quality_from_height,
    fuse_embeddings,
)
from facewire_lab.orl import read_orl
from tests.support.degradations import apply_blur, apply_motion_blur

ESTIMATOR = QualityEstimator(ARCFACE, 112)
ORL_LANDMARKS_XY = np.array([(28, 51), (63, 51), (46, 70), (32, 88), (60, 88)], np.float32)


def align_orl_faces(template, size):
    photos = [np.pad(photos[0], 60, mode="edge") for photos in read_orl().values()]
    return [warp_face(photo, ORL_LANDMARKS_XY + 60, template, size) for photo in photos]


@pytest.fixture(scope="module")
def crops():
    return [np.dstack([crop] * 3) for crop in align_orl_faces(ARCFACE, 112)]


def cover_mouth(crop):
    return np.vstack([crop[:66], np.full_like(crop[66:], 200)])


def remove_left_half(crop):
    return np.hstack([np.zeros_like(crop[:, :56]), crop[:, 56:]])


@pytest.mark.parametrize(("template", "size"), [(ARCFACE, 112), (ARCFACE, 224), (PUBFIG83, 100)])
def test_sharp_faces_can_be_enrolled_at_any_crop_size(template, size):
    estimator = QualityEstimator(template, size)
    assert min(map(estimator.estimate_quality, align_orl_faces(template, size))) >= MIN_ENROLMENT_QUALITY


def test_quality_falls_with_blur(crops):
    qualities = np.array([[ESTIMATOR.estimate_quality(apply_blur(crop, s)) for s in (1, 2, 3, 5)] for crop in crops])
    assert (np.diff(qualities) <= 0).all() and qualities[:, -1].max() < LOW_QUALITY


@pytest.mark.parametrize(
    ("degrade", "max_quality"),
    [
        (cover_mouth, LOW_QUALITY),
        (remove_left_half, LOW_QUALITY),
        (lambda crop: crop // 6 + 20, MIN_ENROLMENT_QUALITY),
        (lambda crop: apply_motion_blur(crop, 17), MIN_ENROLMENT_QUALITY),
    ],
    ids=["masked", "cut by the frame", "night", "motion blur"],
)
def test_degraded_faces_have_low_quality(crops, degrade, max_quality):
    assert np.quantile([ESTIMATOR.estimate_quality(degrade(crop)) for crop in crops], 0.8) < max_quality


def test_face_height_and_detection_score_limit_quality(crops):
    assert ESTIMATOR.estimate_quality(crops[0], 33) <= estimate_quality_from_height(33) < MIN_ENROLMENT_QUALITY
    assert ESTIMATOR.estimate_quality(crops[0], 20) < LOW_QUALITY
    assert ESTIMATOR.estimate_quality(crops[0], 100, 0.6) < MIN_ENROLMENT_QUALITY


@given(arrays(np.uint8, (112, 112, 3)), st.none() | st.floats(0, 1e4), st.none() | st.floats(0, 1))
def test_quality_is_a_whole_number_of_hundredths(crop, face_height_px, detection_score):
    quality = ESTIMATOR.estimate_quality(crop, face_height_px, detection_score)
    assert 0 <= quality <= 1 and quality == round(quality * 100) / 100


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_crop_has_zero_quality(level):
    assert ESTIMATOR.estimate_quality(np.full((112, 112, 3), level, np.uint8)) == 0


def test_fusion_weights_by_quality_and_keeps_unit_length():
    first, second = np.eye(2, dtype=np.float32)
    features, quality = fuse_embeddings([Embedding(first, 0.9), Embedding(second, 0.3)])
    assert np.linalg.norm(features) == pytest.approx(1) and features[0] > 0.99 and 0.8 < quality <= 0.9


def test_fusion_does_not_raise_the_quality_of_poor_faces_or_rescale_raw_features():
    features, quality = fuse_embeddings([Embedding(row, 0.0) for row in 4 * np.eye(2, dtype=np.float32)])
    assert (features.tolist(), quality) == ([2, 2], 0)
