"""Each term of the stranger test holds the false-positive rate in the situation that it exists for."""

from contextlib import closing

import numpy as np
import pytest

from facewire_common.codec import embedding_codec
from facewire_common.codec.embedding import build_centred_codec
from facewire_common.datatypes import ExtractorProfile
from facewire_common.vision.registry import SFACE, SFACE_IMPOSTOR_COSINE, YUNET, update_calibration
from facewire_common.vision.spec import EmbedderSpec, ModelSpec, YunetSpec
from facewire_sink.recognition import (
    Recogniser,
    TrainingSet,
    build_template_model,
    build_verifier,
    fit_discriminant,
    fit_pca,
    measure_impostor_table,
    train_model,
)
from facewire_sink.recognition.calibration.impostor_scores import extrapolate_table
from facewire_sink.recognition.clustering import NumberedFaces, assign_numbers
from tests.sink.faces import EMBEDDING, Crowd, l2_normalise, named, through

RATE = 0.01
DEGRADATION_DIRECTION, CAMERA_DIRECTION = np.eye(128)[:2]


def add_component(features, direction, weight):
    return l2_normalise(np.sqrt(1 - weight**2) * features + weight * direction)


def degrade(features, quality):
    return add_component(features, DEGRADATION_DIRECTION, 1 - quality)


def film(features):
    return add_component(features, CAMERA_DIRECTION, 0.5)


def build_classifier(labels, features, qualities=None, from_sighting=None, codec=None):
    with closing(Recogniser(EMBEDDING, RATE)) as recogniser:
        recogniser.add(labels, features, qualities, from_sighting)
        recogniser.prepare(codec)
        return recogniser.classifier(codec)


def measure_accepted_rate(classifier, vectors, quality):
    return classifier.match(vectors, np.full(len(vectors), quality, np.float32)).accepted.mean()


@pytest.mark.parametrize(("true_quality", "reported_quality"), [(0.35, 0.35), (0.6, 0.6), (0.25, np.nan)])
@pytest.mark.parametrize("gallery_quality", [0.1, 0.35, 0.6])
def test_poor_gallery_photos_do_not_attract_poor_strangers(gallery_quality, true_quality, reported_quality):
    crowd = Crowd(EMBEDDING)
    labels, features = crowd.gallery(100, 3)
    qualities = np.where(labels <= 3, gallery_quality, 1).astype(np.float32)
    classifier = build_classifier(labels, degrade(features, qualities[:, np.newaxis]), qualities)
    assert measure_accepted_rate(classifier, degrade(crowd.strangers(), true_quality), reported_quality) <= RATE


@pytest.mark.parametrize("stored_quality", [0.42, np.nan])
def test_a_poor_sighting_in_the_gallery_does_not_attract_strangers_on_its_camera(stored_quality):
    crowd = Crowd(EMBEDDING)
    sighting, strangers = (degrade(film(features), 0.42) for features in (crowd.photos([1]), crowd.strangers()))
    classifier = build_classifier([1], sighting, np.array([stored_quality], np.float32), np.ones(1, np.bool_))
    assert measure_accepted_rate(classifier, strangers, 0.42) <= RATE / 10


@pytest.mark.parametrize("evidence", ["sighting", "one session"])
def test_people_enrolled_from_the_camera_do_not_attract_strangers_in_a_large_gallery(evidence):
    crowd = Crowd(EMBEDDING)
    labels, features = crowd.gallery(200, 2)
    is_filmed = labels <= 10
    source = Crowd(EMBEDDING, noise=0.3 if evidence == "one session" else 0.9)
    features[is_filmed] = film(source.photos(labels[is_filmed]))
    classifier = build_classifier(labels, features, from_sighting=is_filmed & (evidence == "sighting"))
    assert measure_accepted_rate(classifier, film(crowd.strangers()), 1) <= 1.5 * RATE
    assert classifier.thresholds[:10].min() > np.median(classifier.thresholds) + 0.05


@pytest.mark.parametrize("people_count", [1, 2, 5, 25])
@pytest.mark.parametrize("probe_quality", [1, 0.4])
def test_small_galleries_reject_lookalikes_on_one_camera(people_count, probe_quality):
    crowd = Crowd(EMBEDDING)
    labels, features = crowd.gallery(people_count, 3)
    classifier = build_classifier(labels, features)
    lookalikes = add_component(crowd.strangers(), classifier.templates[0], 0.25)
    assert measure_accepted_rate(classifier, degrade(lookalikes, probe_quality), probe_quality) <= RATE / 5
    assert measure_accepted_rate(classifier, degrade(crowd.photos(labels), probe_quality), probe_quality) > 0.95


def test_people_who_resemble_the_sites_population_do_not_attract_strangers():
    crowd = Crowd(EMBEDDING, noise=0.7)
    labels, features = crowd.gallery(200, 2)
    weights = np.where(labels <= 20, 0.5, 0.2)[:, np.newaxis]
    classifier = build_classifier(labels, add_component(features, CAMERA_DIRECTION, weights))
    assert measure_accepted_rate(classifier, add_component(crowd.strangers(), CAMERA_DIRECTION, 0.25), 1) <= RATE
    assert classifier.thresholds[:20].mean() > classifier.thresholds[20:].mean() + 0.03


def test_exact_zeros_in_features_do_not_change_thresholds():
    labels, features = Crowd(EMBEDDING).gallery(200, 3)
    expected = build_classifier(labels, features).thresholds
    assert build_classifier(labels, np.rint(features * 127)).thresholds == pytest.approx(expected, abs=0.01)


def test_a_verifier_of_a_low_quality_face_accepts_nobody():
    face = Crowd(EMBEDDING).photos([1])
    assert [named(build_verifier(EMBEDDING, RATE, face[0], quality), face)[0] for quality in (1, 0.1)] == [1, 0]


@pytest.mark.parametrize("step", [1.52, 3.0])
def test_a_centred_codec_keeps_the_score_scale_and_the_rate(step):
    crowd = Crowd(EMBEDDING, camera=0.09)
    strangers = crowd.strangers()
    codec = build_centred_codec(strangers.mean(axis=0)).with_step(step)
    profile = ExtractorProfile("offset", 128, True, measure_impostor_table(strangers, np.arange(len(strangers))))
    model, vectors = build_template_model(TrainingSet(*crowd.gallery(100, 3)[::-1]), profile), through(codec, strangers)
    matches = model.classifier(RATE, codec).match(vectors)
    assert np.abs(matches.scores - model.classifier(RATE).match(codec.reconstruct(vectors)).scores).mean() < 0.005
    assert matches.accepted.mean() <= 1.5 * RATE


def test_releasing_one_codec_keeps_the_space_of_another_with_the_same_step():
    plain, centred = embedding_codec(128), build_centred_codec(np.full(128, 0.02, np.float32))
    crowd = Crowd(EMBEDDING)
    with closing(Recogniser(EMBEDDING, RATE)) as recogniser:
        recogniser.add(*crowd.gallery(3, 3))
        for codec in (plain, centred):
            recogniser.prepare(codec)
            assert named(recogniser.classifier(codec), through(codec, crowd.photos([2]))) == 2
        recogniser.release(plain)
        assert named(recogniser.classifier(centred), through(centred, crowd.photos([2]))) == 2


@pytest.mark.parametrize("fit_codec", [fit_discriminant, fit_pca])
def test_a_fitted_codec_holds_the_rate_when_the_gallery_has_no_lookalikes(fit_codec):
    crowd = Crowd(EMBEDDING)
    labels, features = crowd.gallery(25, 3)
    source = TrainingSet(features, labels)
    codec = fit_codec(source).codec
    model = train_model(TrainingSet(codec.project(features), labels), EMBEDDING, codec, source=source)
    classifier = model.classifier(RATE, codec)
    lookalikes = add_component(crowd.strangers(), l2_normalise(source.sums[0]), 0.25)
    assert measure_accepted_rate(classifier, through(codec, lookalikes), 1) <= RATE
    assert (named(classifier, through(codec, crowd.photos(labels))) == labels).mean() > 0.95


def test_poor_strangers_on_one_camera_do_not_share_a_number():
    crowd = Crowd(EMBEDDING, noise=0.3)
    vectors = np.vstack([film(crowd.photos([1, 1])), degrade(film(crowd.strangers(300)), 0.35)])
    vectors = l2_normalise(through(embedding_codec(128), vectors))
    event_ids = np.arange(1, 303)
    faces = NumberedFaces(event_ids, event_ids * 0, vectors, np.array([1, 1] + [0.35] * 300, np.float32), event_ids)
    numbered = assign_numbers(extrapolate_table(EMBEDDING.impostor_cosine), faces.select(slice(0)), faces, set)
    assert numbered.numbers.tolist() == [1, 1, *range(3, 303)]


def test_a_stored_sface_spec_gets_the_measured_table_and_keeps_its_extractor_id():
    extractor = EmbedderSpec(
        kind="onnx",
        sha256=SFACE.sha256,
        dimensions=128,
        size=112,
        channels="rgb",
        divide_by=1,
        mean=(0, 0, 0),
        std=(1, 1, 1),
        impostor_cosine=((1e-2, 0.294), (1e-3, 0.390), (1e-4, 0.472), (1e-5, 0.549)),
    )
    stored = ModelSpec(name="opencv", detector=YunetSpec(kind="yunet", sha256=YUNET.sha256), extractor=extractor)
    profile = update_calibration(stored).profile
    assert (profile.impostor_cosine, profile.extractor_id) == (SFACE_IMPOSTOR_COSINE, "8e12f61c404b986f")
