"""The health of a camera that shows people but no usable face."""

import cv2
import numpy as np
import pytest

from facewire_sensor.pipeline import Pipeline, TrackingConfig
from tests.sensor.scenes import play, read_all
from tests.support.models import load_test_models


@pytest.fixture(scope="module")
def models(shared):
    return load_test_models(shared, "sface")


@pytest.fixture(scope="module")
def pictures(shared):
    return [frame.pixels_bgr for frame in read_all(shared / "data/inputs/anamorphic_flagged.mp4")]


@pytest.mark.parametrize(
    ("distort", "advice"),
    [
        (np.rot90, "add 90 degrees"),
        (lambda pixels: pixels[::-1, ::-1], "add 180 degrees"),
        (lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=1), "aspect_ratio"),
        (lambda pixels: cv2.resize(pixels, None, fx=0.25, fy=0.25), "too small"),
    ],
    ids=["sideways", "inverted", "squeezed", "far"],
)
def test_health_gives_the_cause_until_a_face_is_usable(models, pictures, distort, advice):
    pipeline = Pipeline(models, TrackingConfig(fuse_frames=1), faces=False)
    play(pipeline, [np.ascontiguousarray(distort(pixels)) for pixels in pictures], fps=15)
    assert pipeline.health().picture == "no_usable_face" and advice in pipeline.usability.problem
    play(pipeline, pictures[:45], fps=15, start_s=20)
    assert (pipeline.health().picture, pipeline.usability.problem) == ("ok", None)
