"""`Models`, the facade over a site's detector, alignment and feature extractor."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

import numpy as np

from facewire_common.datatypes import Detections, Floats, Pixels
from facewire_common.errors import InvalidImageError, ModelLoadError
from facewire_common.vision.crops import fit_crop
from facewire_common.vision.detectors.base import Detector
from facewire_common.vision.extractors.base import Extractor
from facewire_common.vision.image_io.jpeg import decode_jpeg
from facewire_common.vision.quality import Embedding, QualityEstimator
from facewire_common.vision.spec import ModelFiles, ModelSpec

# The class for each `kind` of spec; it takes the spec and the ModelFiles. Each is imported only when it is used,
# because OpenCV, ONNX Runtime and numba are large and slow to import.
_CLASSES_BY_KIND = {
    "yunet": "facewire_common.vision.detectors.yunet:YunetDetector",
    "evolved": "facewire_common.vision.detectors.builtin:BuiltinDetector",
    "onnx": "facewire_common.vision.extractors.learned:LearnedExtractor",
    "network": "facewire_common.vision.extractors.bondi:BondiExtractor",
}


class Models:
    """Every method is thread-safe, and uses one core."""

    def __init__(
        self,
        spec: ModelSpec,
        read_blob: Callable[[str], bytes | memoryview],
        quantised_embedder: bytes | memoryview | None = None,
    ) -> None:
        """The arguments after `spec` are those of ModelFiles. Raises ConfigError if a file does not fit the spec."""
        self.spec, self.profile, files = spec, spec.profile, ModelFiles(read_blob, quantised_embedder)
        self._detector: Detector | None = None
        if spec.detector is not None:
            self._detector = resolve_name(_CLASSES_BY_KIND[spec.detector.kind])(spec.detector, files)
        self._extractor: Extractor = resolve_name(_CLASSES_BY_KIND[spec.extractor.kind])(spec.extractor, files)
        self._crop_format = self._extractor.crop_format
        self.crop_size, self.is_grey = self._crop_format.size, self._crop_format.is_grey
        self._quality_estimator = QualityEstimator(self._crop_format.template, self.crop_size)

    def get_detector(self) -> Detector:
        """Raises ModelLoadError if these models have none."""
        if self._detector is None:
            raise ModelLoadError(
                f"the {self.spec.name} models have no face detector; "
                "give face crops with --faces, or use --models builtin, opencv or a model directory with a [detector]"
            )
        return self._detector

    def detect(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        """One pass at the size given, for video; stills go through `photos.detect_still`. Best score first."""
        return self.get_detector().detect(pixels_bgr, min_score)

    def search(self, pixels_bgr: Pixels, min_score: float | None = None) -> Detections:
        """As `detect`, for faces of every size in an image of any size. A very large one is downscaled first."""
        from facewire_common.vision.multiscale import detect_downscaled

        return detect_downscaled(partial(self.get_detector().search, min_score=min_score), pixels_bgr)

    def refine(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Floats:
        """Better landmarks (5, 2) for a face from `detect`, at the cost of two to eight passes over a small window."""
        return self.get_detector().refine(pixels_bgr, landmarks_xy)

    def align(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Pixels:
        """The crop that `extract` takes: grey (size, size) or BGR (size, size, 3)."""
        crop: Pixels = self._crop_format.align(pixels_bgr, landmarks_xy)
        return crop

    def align_crop(self, pixels_bgr: Pixels) -> Pixels | None:
        """As `align`, for an image of any size that is already a face crop. None if it is blank, noise or faceless."""
        if self._detector is None:
            return fit_crop(pixels_bgr, self.crop_size)
        return self._detector.align_crop(pixels_bgr, self._crop_format)

    def extract(self, crop: Pixels) -> Floats:
        """Features (dimensions,), of unit length if the profile says so. Raises InvalidImageError."""
        if crop.shape != (shape := self._crop_format.shape) or crop.dtype != np.uint8:
            raise InvalidImageError(
                f"the {self.spec.name} models take a uint8 crop of {shape}, not {crop.dtype} {crop.shape}"
            )
        return self._extractor.extract(crop)

    def embed(
        self, crop: Pixels, face_height_px: float | None = None, detection_score: float | None = None
    ) -> Embedding:
        """The features and quality of an aligned crop. Give the face's height and score in its image, where known."""
        return Embedding(self.extract(crop), self.estimate_quality(crop, face_height_px, detection_score))

    def estimate_quality(
        self, crop: Pixels, face_height_px: float | None = None, detection_score: float | None = None
    ) -> float:
        """The quality that `embed` returns, without the cost of running the extractor."""
        return self._quality_estimator.estimate_quality(crop, face_height_px, detection_score)

    def extract_jpeg(self, data: bytes) -> Floats:
        """The features of a crop sent as JPEG. Raises MalformedMessageError."""
        return self.extract(decode_jpeg(data, self.crop_size, self.is_grey))
