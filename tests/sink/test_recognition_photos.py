"""Recognition on real photos. Run with -s to see the figures."""

from contextlib import closing

import numpy as np
import pytest

from facewire_common import load_extractor
from facewire_common.datatypes import ExtractorProfile
from facewire_common.pretrained import get_default_codec
from facewire_common.vision.crops import fit_crop
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.quality import LOW_QUALITY, MIN_ENROLMENT_QUALITY
from facewire_lab.orl import read_orl
from facewire_sink.recognition import Recogniser, TrainingSet, fit_discriminant, train_model
from tests.sink.faces import named, through
from tests.support.models import MODEL_NAMES, embed_central_face, load_test_models


def embed_directory(models, directory):
    """Return the features, qualities and directory name of each photo."""
    paths = list_images(directory)
    embeddings = [embed_central_face(models, decode_image(path.read_bytes()).pixels_bgr) for path in paths]
    features, qualities = zip(*embeddings, strict=True)
    return np.array(features), np.array(qualities, np.float32), np.array([path.parent.name for path in paths])


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("model_name", "min_named"), [("sface", 0.98), pytest.param("mobilefacenet", 0.96, marks=pytest.mark.soak)]
)
def test_lfw_probes_are_named_and_strangers_are_not(shared, model_name, min_named):
    models = load_test_models(shared, model_name)
    gallery, qualities, gallery_names = embed_directory(models, shared / "data/lfw/gallery")
    probes, probe_qualities, probe_names = embed_directory(models, shared / "data/lfw/probes")
    strangers, stranger_qualities, _ = embed_directory(models, shared / "data/lfw/strangers")
    assert (qualities < MIN_ENROLMENT_QUALITY).mean() <= 0.01
    labels, truth = (np.searchsorted(np.unique(gallery_names), names) + 1 for names in (gallery_names, probe_names))
    model = train_model(TrainingSet(gallery, labels, qualities=qualities), models.profile)
    codec = get_default_codec(models.spec)
    payloads = [codec.encode(features) for features in (*probes, *strangers)]
    assert np.mean(list(map(len, payloads))) <= 26
    modes = (("floats", None, np.vstack([probes, strangers])), ("coded", codec, codec.decode(payloads)[0]))
    for rate, max_strangers in ((0.001, 3), (0.01, 18)):
        for mode, mode_codec, vectors in modes:
            matches = model.classifier(rate, mode_codec).match(vectors, np.append(probe_qualities, stranger_qualities))
            person_ids, stranger_ids = np.split(matches.candidate_ids * matches.accepted, [len(probes)])
            named_fraction, stranger_count = (person_ids == truth).mean(), np.count_nonzero(stranger_ids)
            print(f"rate {rate}, {mode}: {named_fraction:.1%} named, {stranger_count} of {len(strangers)} strangers")
            assert named_fraction >= min_named and stranger_count <= max_strangers


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_stored_blurred_photos_attract_no_blurred_strangers(shared, model_name):
    models = load_test_models(shared, model_name)
    gallery, qualities, names = embed_directory(models, shared / "data/inputs/blurred/enrol")
    strangers = embed_directory(models, shared / "data/inputs/blurred/strangers")[0]
    assert (qualities < LOW_QUALITY).sum() == (qualities < MIN_ENROLMENT_QUALITY).sum() == 3
    with closing(Recogniser(models.profile, 0.001)) as recogniser:
        recogniser.add(np.unique(names, return_inverse=True)[1] + 1, gallery, qualities)
        recogniser.prepare(None)
        unknown_qualities = np.full(len(strangers), np.nan, np.float32)
        assert not recogniser.classifier(None).match(strangers, unknown_qualities).accepted.any()


def test_a_discriminant_codec_serves_a_few_orl_photos():
    network, people = load_extractor("fg11-ht-l2-opt"), list(read_orl().values())
    # Padded to the framing that the network expects.
    framed = [np.pad(photo, ((40, 40), (50, 50)), mode="edge") for photos in people for photo in photos[:6]]
    features = np.array([network.extract(fit_crop(np.dstack([photo] * 3), network.size)) for photo in framed])
    labels, early = np.repeat(np.arange(1, len(people) + 1), 6), np.arange(len(features)) % 6 < 3
    enrolled, returning, strangers = early & (labels <= 20), ~early & (labels <= 20), labels > 20
    codec = fit_discriminant(TrainingSet(features[enrolled], labels[enrolled])).codec
    gallery = TrainingSet(codec.project(features[enrolled]), labels[enrolled])
    classifier = train_model(gallery, ExtractorProfile("", network.dimensions, False), codec).classifier(0.001, codec)
    matches = classifier.match(through(codec, features[returning]))
    right = matches.candidate_ids == labels[returning]
    assert right.mean() >= 0.9 and matches.accepted.mean() >= 0.25 and right[matches.accepted].all()
    assert not named(classifier, through(codec, features[strangers])).any()
