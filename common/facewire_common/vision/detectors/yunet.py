"""YuNet (Shiqi Yu et al.), which finds faces of about 10 to 300 pixels and five landmarks on each.

It runs under ONNX Runtime, which is faster than OpenCV's engine, accepts any input size and is thread-safe.
"""

from functools import partial

import cv2
import numpy as np

from facewire_common.datatypes import Detections, Floats, Pixels
from facewire_common.errors import ConfigError
from facewire_common.vision.boxes import clip, non_max_suppression
from facewire_common.vision.detectors.base import CROP_MIN_SCORE
from facewire_common.vision.extractors.base import CropFormat
from facewire_common.vision.landmarks import refine_landmarks
from facewire_common.vision.multiscale import search_close_up, search_pyramid
from facewire_common.vision.onnx_graph import make_input_shape_dynamic
from facewire_common.vision.onnx_session import open_session
from facewire_common.vision.spec import ModelFiles, YunetSpec
from facewire_common.vision.subject_selection import select_primary_face

_REFINE_MIN_SCORE = 0.5
_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{head}_{stride}" for stride in _STRIDES for head in ("cls", "obj", "bbox", "kps")]


class Yunet:
    def __init__(self, model: bytes, min_score: float) -> None:
        """Raises ConfigError if `model` is not YuNet."""
        self._session = open_session(make_input_shape_dynamic(model))
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or not {output.name for output in self._session.get_outputs()}.issuperset(_OUTPUTS):
            raise ConfigError("it is not YuNet; use face_detection_yunet_2023mar.onnx")
        self._input = inputs[0].name
        self.min_score = min_score
        try:
            self.detect(np.zeros((32, 64, 3), np.uint8))
        except Exception:  # ONNX Runtime's errors share no other base.
            raise ConfigError("it works at one picture size only; use face_detection_yunet_2023mar.onnx") from None

    def detect(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        """One pass at the image's own size. Best score first; boxes are clipped to the image, landmarks are not."""
        height, width = pixels_bgr.shape[:2]
        if not (height and width):
            return Detections.empty()
        planes = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        planes[0, :, :height, :width] = cv2.split(pixels_bgr)
        outputs = self._session.run(_OUTPUTS, {self._input: planes})
        floor = (self.min_score if min_score is None else min_score) ** 2
        found: list[tuple[Floats, Floats, Floats]] = []
        for level, stride in enumerate(_STRIDES):
            classes, objects, boxes, points = outputs[4 * level : 4 * level + 4]
            squared_scores = (classes * objects).ravel()
            (cells,) = (squared_scores >= floor).nonzero()
            if len(cells):
                rows, columns = np.divmod(cells, planes.shape[3] // stride)
                origins = np.array([columns, rows], np.float32).T
                boxes = boxes[0, cells]
                centres, halves = origins + boxes[:, :2], np.exp(boxes[:, 2:]) / 2
                found.append((
                    np.concatenate([centres - halves, centres + halves], axis=1) * stride,
                    np.sqrt(squared_scores[cells]),
                    (points[0, cells].reshape(-1, 5, 2) + origins[:, None]) * stride,
                ))  # fmt: skip
        if not found:
            return Detections.empty()
        return clip(non_max_suppression(Detections(*map(np.concatenate, zip(*found, strict=True)))), width, height)


class YunetDetector(Yunet):
    """YuNet as a Detector."""

    def __init__(self, spec: YunetSpec, files: ModelFiles) -> None:
        cv2.setNumThreads(1)
        super().__init__(bytes(files.read_blob(spec.sha256)), spec.min_score)

    def search(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        return search_pyramid(partial(self.detect, min_score=min_score), pixels_bgr)

    def refine(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Floats:
        return refine_landmarks(partial(self.detect, min_score=_REFINE_MIN_SCORE), pixels_bgr, landmarks_xy)

    def align_crop(self, pixels_bgr: Pixels, crop_format: CropFormat) -> Pixels | None:
        faces = search_close_up(partial(self.detect, min_score=CROP_MIN_SCORE), pixels_bgr)
        if (index := select_primary_face(faces, pixels_bgr.shape[1], pixels_bgr.shape[0])) is None:
            return None
        return crop_format.align(pixels_bgr, self.refine(pixels_bgr, faces.landmarks_xy[index]))
