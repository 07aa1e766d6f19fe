"""The two learned models that tests on real data are run with."""

import numpy as np
import pytest

from facewire_common.vision.quality import Embedding
from facewire_common.vision.registry import load_models

MODEL_NAMES = ("sface", "mobilefacenet")


def get_models_option(shared, model_name):
    """Return the value of `--models`. SFace also needs HF_HUB_CACHE to be `shared / "hub"`."""
    return "opencv" if model_name == "sface" else str(shared / "models")


def load_test_models(shared, model_name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(shared / "hub"))
        return load_models(get_models_option(shared, model_name))


def embed_central_face(models, pixels_bgr):
    """Return the Embedding of the face nearest to the centre, or zeros if there is none."""
    faces = models.detect(pixels_bgr, min_score=0.5)
    if not len(faces):
        return Embedding(np.zeros(models.profile.dimensions, np.float32), 0.0)
    index = np.abs(faces.landmarks_xy.mean(axis=1) - len(pixels_bgr) / 2).sum(axis=1).argmin()
    crop = models.align(pixels_bgr, models.refine(pixels_bgr, faces.landmarks_xy[index]))
    _, top, _, bottom = faces.box(index)
    return models.embed(crop, bottom - top, float(faces.scores[index]))
