from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facewire_common.errors import MalformedBundleError
from facewire_common.recognition.classifier import QUALITY_LEVELS, Classifier
from facewire_common.vision.quality import LOW_QUALITY

AXES = np.eye(3, dtype=np.float32)
TEMPLATES = Classifier(np.array([4, 7]), np.zeros(3, np.float32), AXES[:2], np.array([0.5, 0.9], np.float32))
SVMS = replace(TEMPLATES, svm_weights=AXES[:2], svm_biases=np.array([0, 2], np.float32))
FACES = np.array([[4, 3, 0], [3, 4, 0], [0, 9, 0]], np.float32)


def test_each_person_has_a_threshold():
    candidates, scores, accepted, *_ = TEMPLATES.match(FACES)
    assert (candidates.tolist(), accepted.tolist()) == ([4, 7, 7], [True, False, True])
    assert scores == pytest.approx([0.8, 0.8, 1])
    assert (TEMPLATES.ranked_by, TEMPLATES.threshold) == ("templates", 0.5)


def test_svms_choose_the_candidate_and_its_template_gives_the_score():
    candidates, scores, accepted, *_ = SVMS.match(FACES[:1])
    assert (SVMS.ranked_by, candidates[0], scores[0], accepted[0]) == ("svm", 7, pytest.approx(0.6), False)


def test_a_vector_cannot_score_by_size_alone():
    products = replace(TEMPLATES, cosine=False, max_residual_norm=1.0)
    assert products.match(np.array([[0.8, 0, 0.9], [0.8, 0, 2]], np.float32)).scores == pytest.approx([0.8, 0.2])


def test_a_person_can_be_passed_over():
    assert TEMPLATES.match(FACES, excluded_person_ids=np.array([4, 7, 4])).candidate_ids.tolist() == [7, 4, 7]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize("cosine", [True, False])
def test_unusable_vectors_get_no_name(value, cosine):
    eager = replace(SVMS, centre=-AXES[1], thresholds=np.full(2, -1, np.float32), cosine=cosine)
    candidates, scores, accepted, *_ = eager.match(np.array([[value] * 3, [0, 1, 0]], np.float32))
    assert (candidates.tolist(), scores[0], accepted.tolist()) == ([0, 7], 0, [False, True])


def test_an_empty_gallery_names_nobody():
    empty = Classifier(np.empty(0, np.int64), np.zeros(3, np.float32), AXES[:0], np.empty(0, np.float32))
    matches = Classifier.unpack(empty.pack()).match(FACES)
    assert not matches.candidate_ids.any() and not matches.accepted.any() and len(matches.scores) == 3


@pytest.mark.parametrize("classifier", [TEMPLATES, SVMS, replace(SVMS, cosine=False, max_residual_norm=0.5)])
def test_a_node_matches_as_the_sink_does(classifier):
    unpacked = Classifier.unpack(classifier.pack())
    assert all(map(np.array_equal, unpacked.match(FACES), classifier.match(FACES)))
    assert unpacked.ranked_by == classifier.ranked_by


def test_every_truncation_is_refused():
    packed = SVMS.pack()
    for length in range(len(packed)):
        with pytest.raises(MalformedBundleError):
            Classifier.unpack(packed[:length])


@settings(max_examples=300)
@given(st.integers(0, len(SVMS.pack())), st.binary(min_size=1, max_size=6))
def test_a_changed_classifier_is_refused_or_sound(position, patch):
    packed = bytearray(SVMS.pack())
    packed[position : position + len(patch)] = patch
    try:
        classifier = Classifier.unpack(bytes(packed))
    except MalformedBundleError:
        return
    assert np.abs(classifier.match(np.ones((2, len(classifier.centre)), np.float32)).scores).max() <= 1


BY_QUALITY = replace(
    TEMPLATES,
    thresholds_by_quality=np.array([[0.9, 0.8, 0.7, 0.6, 0.5, 0.95], [0.9] * 6], np.float32),
)


def test_thresholds_follow_the_probes_quality():
    qualities = np.array([1, QUALITY_LEVELS[2:4].mean(), LOW_QUALITY, np.nan], np.float32)
    matches = BY_QUALITY.match(FACES[[0] * 4], qualities)
    assert matches.thresholds == pytest.approx([0.5, 0.65, 0.9, 0.95])
    assert matches.accepted.tolist() == [True, True, False, False] and not matches.low_quality.any()


def test_a_low_quality_face_is_never_named():
    matches = TEMPLATES.match(AXES[:1], np.array([LOW_QUALITY - 0.01], np.float32))
    assert (matches.candidate_ids[0], matches.low_quality[0], matches.accepted[0]) == (4, True, False)


def test_format_1_holds_the_thresholds_for_unknown_quality():
    assert BY_QUALITY.pack() == replace(TEMPLATES, thresholds=np.array([0.95, 0.9], np.float32)).pack()
    assert BY_QUALITY.pack().startswith(b"FWCL\x00\x01")


def test_format_2_holds_the_thresholds_by_quality():
    unpacked = Classifier.unpack(BY_QUALITY.pack(2))
    assert np.array_equal(unpacked.thresholds_by_quality, BY_QUALITY.thresholds_by_quality)
    assert np.array_equal(unpacked.thresholds, BY_QUALITY.thresholds)


def test_rank_lists_candidates_in_order_and_accepts_only_the_first():
    lenient = replace(TEMPLATES, thresholds=np.zeros(2, np.float32))
    ranked = lenient.rank(FACES[1], 5)
    assert (ranked.candidate_ids.tolist(), ranked.accepted.tolist()) == ([7, 4], [True, False])
    assert not len(lenient.rank(np.zeros(3, np.float32), 5).candidate_ids)


def test_selected_people_keep_their_thresholds():
    matches = BY_QUALITY.select_people(np.array([False, True])).match(FACES[:1], np.ones(1, np.float32))
    assert (matches.candidate_ids[0], matches.thresholds[0]) == (7, pytest.approx(0.9))
