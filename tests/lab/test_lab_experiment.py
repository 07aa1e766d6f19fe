"""The lab shares work between settings and splits. Its answers must still be those of a site, and of the thesis."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_common.vision.network import get_network_description
from facewire_common.vision.registry import load_models
from facewire_lab.experiments.cache import Cache
from facewire_lab.experiments.dataset import Dataset, Directory
from facewire_lab.experiments.evaluator import SITE_RATE
from facewire_lab.experiments.experiment import Experiment
from facewire_lab.experiments.networks import network_accuracies
from facewire_lab.experiments.settings import CodedImage, Features
from facewire_lab.experiments.splits import Protocol
from facewire_sink.recognition import ExecutionContext, Recogniser
from tests.lab.samples import write_people

NETWORK = "fg11-ht-l2-opt"


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """With so few photos enrolled, some answers are wrong, and so say more than a perfect score would."""
    models = load_models(NETWORK)
    dataset = Directory(write_people(tmp_path_factory.mktemp("people"), people=24, photos=10)).load(
        models, ExecutionContext()
    )
    return Experiment(dataset, models, Protocol(2, enrol=3), Cache(None), ExecutionContext())


def features_of(experiment, rows):
    return np.array([experiment.models.extract(crop) for crop in experiment.dataset.crops[rows]])


def test_accuracy_is_that_of_the_thesis_protocol_done_plainly(experiment):
    labels, expected = experiment.dataset.labels, []
    for index in range(2):
        split = experiment.protocol.split(labels, index)
        train, test = (features_of(experiment, rows).astype(float) for rows in (split.train, split.test))
        train, test = train - train.mean(axis=0), test - train.mean(axis=0)
        trace = np.trace(train @ train.T)
        svms = OneVsRestClassifier(SVC(C=1e5, kernel="precomputed")).fit(train @ train.T / trace, labels[split.train])
        expected.append(svms.score(test @ train.T / trace, labels[split.test]))
    assert 0.5 < min(expected) < 1
    [result] = experiment.measure([Features()]).values()
    assert [score["accuracy"] for score in result.scores] == expected
    assert network_accuracies(get_network_description(NETWORK), experiment.dataset, experiment.protocol) == expected


@pytest.mark.parametrize("setting", [Features("discriminant"), Features("pca", 40, 0.05), CodedImage(20)], ids=str)
def test_figures_are_those_of_a_sink(experiment, setting):
    experiment = replace(experiment, protocol=Protocol(1, enrol=3, open_set=True), naming=True)
    models, dataset = experiment.models, experiment.dataset
    split = experiment.protocol.split(dataset.labels, 0)
    recogniser = Recogniser(models.profile, SITE_RATE)
    try:
        recogniser.add(dataset.labels[split.train], features_of(experiment, split.train))
        if isinstance(setting, CodedImage):
            codec, payloads = None, [encode_jpeg(crop, setting.quality) for crop in dataset.crops[split.probes]]
            vectors = np.array([models.extract_jpeg(payload) for payload in payloads])
        else:
            codec = recogniser.fit_codec(setting.method, setting.components, setting.step, lambda *_: None).codec
            payloads = [codec.encode(face) for face in features_of(experiment, split.probes)]
            vectors = codec.decode(payloads)[0]
        recogniser.prepare(codec)
        assert recogniser.wait_trained(120)
        matches = recogniser.classifier(codec).match(vectors)
    finally:
        recogniser.close()
    right, tested = matches.candidate_ids == dataset.labels[split.probes], len(split.test)
    [score] = experiment.measure([setting])[setting].scores
    # A node projects one face in integers and the lab many in floats, which can tip a value over a step.
    one_face = 1.01 / tested
    assert score["bits"] == pytest.approx(8 * np.mean([len(payload) for payload in payloads[:tested]]), rel=0.005)
    assert score["accuracy"] == pytest.approx(right[:tested].mean(), abs=one_face)
    assert score["named"][0] == pytest.approx((right & matches.accepted)[:tested].mean(), abs=one_face)
    assert score["strangers_named"][0] == pytest.approx(matches.accepted[tested:].mean(), abs=one_face)


def test_a_pca_cut_from_a_wider_one_scores_as_if_fitted_alone(experiment):
    quantise_weights = Features("pca", 20, 0.03)
    shared = experiment.measure([quantise_weights, Features("pca", 60, 0.01)])[quantise_weights].row()
    alone = experiment.measure([quantise_weights])[quantise_weights].row()
    assert shared["accuracy"] == alone["accuracy"]
    assert shared["bits"] == pytest.approx(alone["bits"], rel=0.02)


def test_nothing_is_learned_from_the_test_photos(experiment):
    """With test photos of the wrong people, any leak into a fit would show as right answers."""
    experiment = replace(experiment, protocol=Protocol(1, enrol=3))
    crops, test = experiment.dataset.crops.copy(), experiment.protocol.split(experiment.dataset.labels, 0).test
    crops[test] = np.roll(crops[test], len(test) // 2, axis=0)
    swapped = replace(experiment, dataset=Dataset(crops, experiment.dataset.labels))
    settings = [Features(), Features("discriminant"), Features("pca"), CodedImage(50, gallery="jpeg")]
    assert max(result.row()["accuracy"] for result in swapped.measure(settings).values()) < 0.1


def test_an_interrupted_run_resumes_with_the_same_figures(experiment, tmp_path):
    settings, stages = [Features("discriminant")], set()

    def interrupt(stage, done, total):
        if stage.startswith("Split 2"):
            raise KeyboardInterrupt

    cached = replace(experiment, cache=Cache(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        replace(cached, context=ExecutionContext(1, interrupt)).measure(settings)
    watched = replace(cached, context=ExecutionContext(1, lambda stage, done, total: stages.add(stage[:7])))
    [resumed], [whole] = watched.measure(settings).values(), experiment.measure(settings).values()
    assert "Split 2" in stages
    assert "Split 1" not in stages
    assert {**resumed.row(), "coding_ms": 0} == {**whole.row(), "coding_ms": 0}
    stages.clear()
    replace(watched, protocol=replace(experiment.protocol, seed=1)).measure(settings)
    assert "Split 1" in stages
