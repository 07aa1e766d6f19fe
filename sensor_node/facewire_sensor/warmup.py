"""Runs each compiled stage once, so that a node's first start finds its models and kernels on the disk."""

import numpy as np

from facewire_common.codec import embedding_codec
from facewire_common.datatypes import Frame
from facewire_common.pretrained import get_default_codec
from facewire_common.vision.align import ARCFACE
from facewire_common.vision.registry import load_models
from facewire_sensor.pipeline import Pipeline, TrackingConfig

_SIDE = 128
_FRAMES = 4
_ANY_DIMENSIONS = 128
_ANY_SCORE = 1e-6


def prepare(choice: str) -> None:
    """Raises ConfigError if the models cannot be downloaded or loaded."""
    models = load_models(choice)
    images = np.random.default_rng(0).integers(0, 256, (_FRAMES, _SIDE, _SIDE, 3), np.uint8)
    landmarks_xy = ARCFACE * np.float32(_SIDE)
    if models.spec.has_detector:
        pipeline = Pipeline(models, TrackingConfig(), faces=False)
        for index, pixels_bgr in enumerate(images):
            pipeline.step(Frame(pixels_bgr, index, 0, scene_time_s=index / 2))
        # Random noise contains no face, so these calls run the stages that only a detection would reach.
        models.detect(images[0], min_score=_ANY_SCORE)
        models.refine(images[0], landmarks_xy)
    features = models.extract(models.align(images[0], landmarks_xy))
    codec = get_default_codec(models.spec) or embedding_codec(_ANY_DIMENSIONS)
    codec.decode([codec.encode(features[: codec.dimensions])])
