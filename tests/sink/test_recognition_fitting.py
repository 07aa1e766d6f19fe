import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from facewire_common.errors import ConfigError, ConflictError
from facewire_sink.recognition import (
    ExecutionContext,
    TrainingSet,
    build_template_model,
    centre_gram,
    compute_gram_matrix,
    fit_discriminant,
    fit_pca,
    train_model,
    train_svms,
)
from facewire_sink.recognition.linalg.paged_matrix import PagedMatrix
from facewire_sink.recognition.training import ridge, svm
from tests.sink.faces import EMBEDDING, RAW, Crowd, through


def test_rows_keep_their_past_as_they_grow_and_shrink():
    matrix = np.random.default_rng(0).standard_normal((5000, 3), np.float32)
    early = PagedMatrix(3).extended(matrix[:2100])
    late = early.extended(matrix[2100:4000])
    kept = np.arange(4000) % 1000 != 999
    final = late.kept(kept).extended(matrix[4000:])
    assert np.array_equal(np.concatenate(early.pages), matrix[:2100])
    assert np.array_equal(late.take(np.array([3999, 0, 2048])), matrix[[3999, 0, 2048]])
    assert np.array_equal(np.concatenate(final.pages), np.concatenate([matrix[:4000][kept], matrix[4000:]]))


def test_a_gram_matrix_is_extended_and_centred_exactly():
    matrix = np.random.default_rng(0).random((2300, 8), np.float32)
    gram = compute_gram_matrix(matrix, ExecutionContext(2), known=compute_gram_matrix(matrix[:2100]))
    assert np.allclose(gram, matrix @ matrix.T, atol=1e-5)
    centred = matrix - matrix.mean(axis=0)
    assert np.allclose(centre_gram(gram), centred @ centred.T, atol=1e-4)


@pytest.mark.parametrize("dimensions", [600, 60])
def test_working_sets_give_the_svms_of_the_whole_problem(dimensions):
    labels, features = Crowd(RAW, noise=2).gallery(8, 40)
    kernel = centre_gram(compute_gram_matrix(features[:, :dimensions]))
    svms, scaled = train_svms(kernel, labels, ExecutionContext(2)), kernel.astype(float) / np.trace(kernel)
    for row, person in enumerate(svms.person_ids):
        whole = SVC(C=1e5, kernel="precomputed").fit(scaled, labels == person).decision_function(scaled)
        assert np.abs(kernel @ svms.coefficients[row] + svms.biases[row] - whole).max() < 0.05


@pytest.mark.filterwarnings("ignore:Solver terminated early")
def test_overlapping_people_get_a_softer_margin_instead_of_an_endless_solve(monkeypatch):
    monkeypatch.setattr(svm, "_MAX_SIDE", 120)
    monkeypatch.setattr(svm, "_MAX_ITERATIONS", 500)
    labels = np.arange(600) % 2 + 1
    vectors = np.random.default_rng(0).standard_normal((600, 4), np.float32) + np.float32(0.6) * labels[:, np.newaxis]
    kernel = centre_gram(compute_gram_matrix(vectors))
    assert (train_svms(kernel, labels).rank(kernel) == labels).mean() > 0.65


def test_held_out_answers_are_those_of_a_real_refit(monkeypatch):
    monkeypatch.setattr(ridge, "_BLOCK", 7)
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.3]))
    labels, features = Crowd(RAW).gallery(6, 4)
    training = TrainingSet(features, labels)
    kernel = training.gram.astype(float) / training.gram.diagonal().mean() + 1
    targets = np.eye(6)[labels - 1] - 1 / 6

    def refit(out):
        rest = np.delete(np.arange(24), out)
        return kernel[out][:, rest] @ np.linalg.solve(kernel[rest][:, rest] + 0.3 * np.eye(len(rest)), targets[rest])

    assert np.allclose(training.ridge.without_photo[[5]], refit([5]), atol=1e-4)
    assert np.allclose(training.ridge.without_person[4:8], refit([4, 5, 6, 7]), atol=1e-4)


def test_pca_agrees_with_scikit_learn():
    crowd = Crowd(RAW)
    labels, features = crowd.gallery(10, 8)
    probes, codec = crowd.strangers(5), fit_pca(TrainingSet(features, labels), 30).codec
    expected = PCA(30, svd_solver="full").fit(features).transform(probes)
    assert np.allclose(np.abs(codec.project(probes)), np.abs(expected), atol=0.04)
    assert np.allclose(codec.truncated(7).project(probes), codec.project(probes)[:, :7])
    assert codec.step == 0.01


@pytest.mark.parametrize("components", [None, 30])
def test_a_discriminant_fit_predicts_its_accuracy_and_size(components):
    crowd = Crowd(RAW, noise=2.6)
    labels, features = crowd.gallery(60, 10)
    fit = fit_discriminant(TrainingSet(features, labels), components)
    classifier = train_model(TrainingSet(fit.codec.project(features), labels), RAW, fit.codec).classifier(0.001)
    payloads = [fit.codec.encode(probe) for probe in crowd.photos(labels)]
    accuracy = (classifier.match(fit.codec.decode(payloads)[0]).candidate_ids == labels).mean()
    assert accuracy > 0.5 and accuracy == pytest.approx(fit.accuracy, abs=0.07)
    assert 8 * np.mean([len(payload) for payload in payloads]) == pytest.approx(fit.bits_per_face, rel=0.04)
    assert fit.bits_per_face < 198


@pytest.mark.parametrize("fit", [fit_pca, fit_discriminant])
def test_two_photos_can_be_fitted(fit):
    labels, features = Crowd(RAW).gallery(2, 1)
    result = fit(TrainingSet(features, labels))
    codec = result.codec
    classifier = train_model(TrainingSet(codec.project(features), labels), RAW, codec).classifier(0.001, codec)
    matches = classifier.match(through(codec, features))
    assert (matches.candidate_ids.tolist(), matches.accepted.any(), result.accuracy) == ([1, 2], False, None)


@pytest.mark.parametrize("fit", [fit_pca, fit_discriminant])
def test_impossible_fits_say_why(fit):
    labels, features = Crowd(RAW).gallery(3, 2)
    with pytest.raises(ConflictError, match="two people or more"):
        fit(TrainingSet(features[:2], labels[:2]))
    with pytest.raises(ConflictError, match="all alike"):
        fit(TrainingSet(features[[0] * 6], labels))
    with pytest.raises(ConflictError, match="at most 12,000"):
        fit(TrainingSet(np.ones((12_001, 2), np.float32), np.arange(12_001) % 2 + 1))
    with pytest.raises(ConfigError, match="components, not 6"):
        fit(TrainingSet(features, labels), 6)
    for step in (0, np.nan, 1e6):
        with pytest.raises(ConfigError, match="the step is"):
            fit(TrainingSet(features, labels), step=step)


@pytest.mark.parametrize(("profile", "noise"), [(EMBEDDING, 1.5), (RAW, 1.8)])
def test_svms_rank_uneven_galleries_no_worse_than_templates(profile, noise):
    crowd = Crowd(profile, noise=noise)
    labels, features = crowd.gallery(40, [1, 1, 2, 30] * 10)
    truth, probes = crowd.gallery(40, 25)
    templates, svms = (
        (build(TrainingSet(features, labels), profile).classifier(0.001).match(probes).candidate_ids == truth).mean()
        for build in (build_template_model, train_model)
    )
    assert svms > 0.5 and svms >= templates - 0.01
