import numpy as np
import pytest

from facewire_common.codec import embedding_codec
from facewire_common.errors import ConfigError
from facewire_sink.recognition import (
    TrainingSet,
    build_template_model,
    fit_discriminant,
    fit_pca,
    measure_impostor_table,
    train_model,
)
from tests.sink.faces import EMBEDDING, RAW, Crowd, named, through

CODEC = embedding_codec(128)


def embedding_classifier(labels, features, rate, codec=None):
    return build_template_model(TrainingSet(features, labels), EMBEDDING).classifier(rate, codec)


@pytest.mark.parametrize("codec", [None, CODEC, CODEC.with_step(2.4)], ids=["cta", "atc", "coarse"])
@pytest.mark.parametrize(
    ("people", "photos_each", "camera"),
    [(1, 1, 0), (2, 1, 0.25), (5, 3, 0.45), (100, 1, 0), (100, [1, 20] * 50, 0), (100, 2, 0.4), (2000, 1, 0)],
)
def test_the_rate_holds_and_the_enrolled_are_named(people, photos_each, camera, codec):
    crowd = Crowd(EMBEDDING, camera=camera, noise=0.5)
    classifier = embedding_classifier(*crowd.gallery(people, photos_each), 0.01, codec)
    truth = np.arange(200) % people + 1
    assert (named(classifier, through(codec, crowd.photos(truth))) == truth).mean() > 0.9
    assert (named(classifier, through(codec, crowd.strangers())) > 0).mean() <= 0.015


def test_a_looser_rate_is_used():
    crowd = Crowd(EMBEDDING)
    classifier = embedding_classifier(*crowd.gallery(100, 2), 0.05, CODEC)
    assert 0.015 < (named(classifier, through(CODEC, crowd.strangers())) > 0).mean() < 0.05


@pytest.mark.parametrize("people", [1, 3, 60])
def test_one_person_under_two_names_costs_nobody_their_name(people):
    crowd = Crowd(EMBEDDING)
    labels, features = crowd.gallery(people, 2)
    classifier = embedding_classifier(np.append(labels, 999), np.vstack([features, crowd.photos([1])]), 0.001)
    names = named(classifier, crowd.photos(np.arange(1, people + 1)))
    assert names[0] in (1, 999) and names[1:].tolist() == list(range(2, people + 1))


@pytest.mark.parametrize("build", [build_template_model, train_model])
@pytest.mark.parametrize(("fit", "coarseness"), [(None, 1), (fit_pca, 1), (fit_discriminant, 1), (fit_discriminant, 8)])
def test_a_site_without_a_table_calibrates_on_its_own_people(fit, coarseness, build):
    crowd = Crowd(RAW)
    labels, features = crowd.gallery(50, 8)
    codec = fit and fit(TrainingSet(features, labels)).codec
    codec = codec and codec.with_step(codec.step * coarseness)
    vectors = codec.project(features) if codec else features
    classifier = build(TrainingSet(vectors, labels), RAW, codec).classifier(0.01, codec)
    assert (named(classifier, through(codec, crowd.strangers())) > 0).mean() <= 0.015
    if build is train_model:
        assert (named(classifier, through(codec, crowd.photos(labels))) == labels).mean() > 0.95


def test_a_duplicate_does_not_spoil_a_sites_own_calibration():
    crowd = Crowd(RAW)
    labels, features = crowd.gallery(30, 6)
    labels[:3] = 99
    classifier = train_model(TrainingSet(features, labels), RAW).classifier(0.001)
    assert (named(classifier, crowd.photos(labels[6:])) == labels[6:]).mean() > 0.95


@pytest.mark.parametrize(("people", "photos_each", "rate"), [(1, 5, 0.1), (7, 30, 0.1), (20, 3, 1e-6)])
def test_too_little_evidence_names_nobody(people, photos_each, rate):
    labels, features = Crowd(RAW).gallery(people, photos_each)
    classifier = train_model(TrainingSet(features, labels), RAW).classifier(rate)
    matches = classifier.match(features)
    assert np.array_equal(matches.candidate_ids, labels) and not matches.accepted.any() and classifier.threshold == 1


def test_a_measured_table_matches_the_known_one():
    labels, features = Crowd(EMBEDDING).gallery(1500, 2)
    assert np.allclose(measure_impostor_table(features, labels), EMBEDDING.impostor_cosine, rtol=0.04, atol=0)
    with pytest.raises(ConfigError, match="faces of 50 people"):
        measure_impostor_table(features[:100], labels[:100])
