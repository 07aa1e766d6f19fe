"""The shipped projection, through the codec and the recogniser."""

from contextlib import closing, suppress

import cv2
import numpy as np
import pytest

from facewire_common.errors import InvalidImageError
from facewire_common.pretrained import load_pretrained_codec
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.photos import extract_enrolment_face
from facewire_lab.demo.photos import in_frame
from facewire_sink.recognition import Recogniser
from tests.common.vision_samples import as_bgr, cached_models, encode, orl


def extract(files):
    """Zeros for a photo with no usable face, which so counts as a miss."""
    features = np.zeros((len(files), 25088), np.float32)
    for row, data in zip(features, files, strict=True):
        with suppress(InvalidImageError):
            row[:] = extract_enrolment_face(cached_models("builtin"), data, is_crop=False).features
    return features


def match(person_ids, gallery, faces, rate=1e-3):
    codec = load_pretrained_codec()
    with closing(Recogniser(cached_models("builtin").profile, rate)) as recogniser:
        recogniser.add(person_ids, gallery)
        recogniser.prepare(codec)
        if len(gallery) > 100:
            recogniser.wait_trained(None)
        return recogniser.classifier(codec).match(codec.decode([codec.encode(face) for face in faces])[0])


@pytest.fixture(scope="module")
def one_camera():
    random = np.random.default_rng(0)
    files = [encode(in_frame(photo, random)) for photos in orl().values() for photo in photos[:6]]
    return np.repeat(np.arange(len(orl())) + 1, 6), extract(files)


@pytest.mark.parametrize(("people", "photos"), [(1, 1), (3, 1), (3, 3), (12, 1), (12, 3)])
def test_people_before_one_camera_get_no_wrong_name(one_camera, people, photos):
    truth, faces = one_camera
    enrolled = (truth <= people) & (np.arange(len(truth)) % 6 < photos)

    candidates, _, accepted, *_ = match(truth[enrolled], faces[enrolled], faces)

    assert (candidates == truth)[accepted].all()
    assert accepted[enrolled].all()


@pytest.mark.parametrize("margins", [((0, 0), (0, 0)), ((44, 44), (54, 54))], ids=["stretched", "wide"])
def test_misframed_crops_of_the_networks_size_get_no_wrong_name(margins):
    models = cached_models("builtin")
    photos = [np.pad(photo, margins, mode="edge") for photos in orl().values() for photo in photos[:6]]
    crops = [as_bgr(cv2.resize(photo, (100, 100), interpolation=cv2.INTER_AREA)) for photo in photos]
    faces = np.array([models.extract(models.align_crop(crop)) for crop in crops])
    truth = np.repeat(np.arange(len(orl())) + 1, 6)

    for people, each in (1, 1), (12, 3):
        enrolled = (truth <= people) & (np.arange(len(truth)) % 6 < each)
        candidates, _, accepted, *_ = match(truth[enrolled], faces[enrolled], faces)
        assert (candidates == truth)[accepted].all()


@pytest.mark.soak
def test_lfw(shared):
    paths = [list_images(shared / "data" / "lfw" / part) for part in ("gallery", "probes", "strangers")]
    ids = {name: number for number, name in enumerate(sorted({path.parent.name for path in paths[0]}), start=1)}
    labels, truth = (np.array([ids[path.parent.name] for path in part]) for part in paths[:2])
    gallery, faces = (extract([path.read_bytes() for path in part]) for part in (paths[0], paths[1] + paths[2]))

    figures = {}
    for rate in (1e-3, 1e-2):
        candidates, _, accepted, *_ = match(labels, gallery, faces, rate)
        right = candidates[: len(truth)] == truth
        figures[rate] = right.mean(), (right & accepted[: len(truth)]).mean(), accepted[len(truth) :].sum()
        print("\nrate {:g}: best match {:.1%}, named correctly {:.1%}, strangers {}".format(rate, *figures[rate]))

    assert figures[1e-3][0] >= 0.82 and figures[1e-3][2] <= 3
    assert figures[1e-2][1] >= 0.45 and figures[1e-2][2] <= 12
