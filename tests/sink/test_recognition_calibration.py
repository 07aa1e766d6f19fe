"""The measurements behind the stranger test's constants, on LFW's training people. Run with -s to see the figures."""

from functools import cache, partial

import numpy as np
import pytest

from facewire_common.pretrained import get_default_codec
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sink.recognition import TrainingSet, fit_discriminant, fit_pca, measure_impostor_table, train_model
from facewire_sink.recognition.calibration.similarity import ONE_CAMERA_MEAN_COSINE, estimate_degradation_cosine
from tests.sink.faces import through
from tests.support import degradations
from tests.support.models import MODEL_NAMES, embed_central_face, load_test_models

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

CONDITIONS = {
    "video, 80 px": partial(degradations.simulate_video, face_height_px=80),
    "video, 42 px": partial(degradations.simulate_video, face_height_px=42),
    "video, 32 px": partial(degradations.simulate_video, face_height_px=32),
    "blur, 5 px": partial(degradations.apply_blur, sigma_px=5),
    "motion blur, 13 px": partial(degradations.apply_motion_blur, length_px=13),
    "night": partial(degradations.simulate_night, gain=0.2, noise_sigma=7),
    "mask": degradations.draw_mask,
    "camera 2": partial(degradations.simulate_camera, seed=2),
}
DEGRADED_PEOPLE = 150
ENROLLABLE_PEOPLE = 150


class Background:
    """One photo of each person, and four of each of the first ENROLLABLE_PEOPLE who have that many."""

    def __init__(self, directory, models):
        self.models = models
        photos = [list_images(person) for person in sorted(directory.iterdir())]
        self.first_paths = [paths[0] for paths in photos]
        self.enrollable = [index for index, paths in enumerate(photos) if len(paths) >= 4][:ENROLLABLE_PEOPLE]
        self.features, self.qualities = self.embed_photos(self.first_paths)
        self.extra_features = {index: self.embed_photos(photos[index][1:4])[0] for index in self.enrollable}

    def embed_photos(self, paths, degrade=lambda pixels: pixels):
        pictures = (degrade(decode_image(path.read_bytes()).pixels_bgr) for path in paths)
        features, qualities = zip(*(embed_central_face(self.models, pixels) for pixels in pictures), strict=True)
        return np.array(features), np.array(qualities, np.float32)


@cache
def load_background(shared, model_name):
    return Background(shared / "data/lfw/background", load_test_models(shared, model_name))


@pytest.fixture(params=MODEL_NAMES)
def background(shared, request):
    return load_background(shared, request.param)


def test_impostor_table_and_codec_mean_match_the_measurement(background):
    table = measure_impostor_table(background.features, np.arange(len(background.features)))
    mean = background.features.mean(axis=0)
    print(f"impostor table {table}; mean in thousandths {np.rint(mean * 1000).astype(int).tolist()}")
    assert np.allclose(table, background.models.profile.impostor_cosine, atol=0.012)
    subtracted_mean = get_default_codec(background.models.spec).subtracted_mean
    assert np.linalg.norm(mean - (0 if subtracted_mean is None else subtracted_mean)) < 0.15


@pytest.mark.parametrize("condition", CONDITIONS)
def test_quality_bounds_the_similarity_of_degraded_strangers(background, condition):
    features, qualities = background.embed_photos(background.first_paths[:DEGRADED_PEOPLE], CONDITIONS[condition])
    detected = np.flatnonzero(features.any(axis=1))
    features, quality = features[detected], np.median(qualities[detected])
    retained = np.median((features * background.features[detected]).sum(axis=1))
    mean_cosine = (features @ features.T)[np.triu_indices(len(features), 1)].mean()
    others = background.features[DEGRADED_PEOPLE:]
    clean_scores = background.features[detected] @ others.T
    lookalikes = clean_scores > np.quantile(clean_scores, 0.9997)
    attenuation = (features @ others.T)[lookalikes].mean() / clean_scores[lookalikes].mean()
    print(
        f"{condition}: quality {quality:.2f}, cosine with the original {retained:.2f}, "
        f"mean impostor cosine {mean_cosine:.2f}, look-alike score ratio {attenuation:.2f}"
    )
    assert mean_cosine <= max(estimate_degradation_cosine(quality, quality), ONE_CAMERA_MEAN_COSINE) + 0.02
    assert attenuation <= 1 - 0.3 * (1 - quality) + 0.02 or quality < LOW_QUALITY
    assert (quality < LOW_QUALITY) == (condition in ("blur, 5 px", "mask")) or condition == "video, 32 px"


@pytest.mark.parametrize("fit_codec", [None, fit_discriminant, fit_pca], ids=["default", "discriminant", "pca"])
@pytest.mark.parametrize("people_count", [25, 80, 150])
def test_the_stranger_rate_holds_over_many_galleries(background, people_count, fit_codec):
    rng, spec = np.random.default_rng(0), background.models.spec
    named_rates, false_positive_rates = [], []
    for _ in range(20):
        enrolled = rng.choice(background.enrollable, people_count, replace=False)
        features = np.concatenate([background.extra_features[index] for index in enrolled])
        labels = np.repeat(enrolled + 1, 3)
        source = TrainingSet(features, labels)
        codec = fit_codec(source).codec if fit_codec else get_default_codec(spec)
        training = TrainingSet(codec.project(features), labels) if fit_codec else source
        classifier = train_model(training, spec.profile, codec, source=source).classifier(0.001, codec)
        matches = classifier.match(through(codec, background.features), background.qualities)
        named_rates.append((matches.accepted & (matches.candidate_ids == np.arange(len(matches.accepted)) + 1)).sum())
        false_positive_rates.append(np.delete(matches.accepted, enrolled).mean())
    false_positive_rate = np.mean(false_positive_rates)
    print(f"named {np.mean(named_rates) / people_count:.1%}, strangers per 1,000 {1000 * false_positive_rate:.2f}")
    # The default codec aims at the rate itself. Only about 3 of these pairs should exceed it, so allow for sampling.
    assert false_positive_rate <= (0.001 if fit_codec else 0.002)
