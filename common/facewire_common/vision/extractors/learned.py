"""Implements `Extractor` with a learned embedder: its ONNX file, or its 8-bit quantised form if supplied."""

import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_common.errors import InvalidImageError, ModelLoadError
from facewire_common.vision.align import ARCFACE
from facewire_common.vision.extractors.base import CropFormat
from facewire_common.vision.extractors.onnx import Embedder
from facewire_common.vision.spec import EmbedderSpec, ModelFiles


class LearnedExtractor:
    def __init__(self, spec: EmbedderSpec, files: ModelFiles) -> None:
        self.crop_format = CropFormat(spec.size, is_grey=False, template=ARCFACE)
        if files.quantised_embedder is None:
            embedder = Embedder(bytes(files.read_blob(spec.sha256)), spec)
            self._run, dimensions = embedder.run, embedder.dimensions
        else:
            # Imported here because it loads numba.
            from facewire_common.vision.extractors.separable import network, weights

            quantised = network.SeparableNetwork(weights.SeparableWeights.unpack(files.quantised_embedder))
            self._run, dimensions = quantised.run, quantised.dimensions
        if dimensions != spec.dimensions:
            raise ModelLoadError(f"the embedder gives {dimensions} dimensions, not {spec.dimensions}")

    def extract(self, crop: Pixels) -> Floats:
        """A unit vector."""
        vector = self._run(crop).ravel()
        length = float(np.linalg.norm(vector))
        if not 0 < length < np.inf:
            raise InvalidImageError("the embedder gives no usable features for this face")
        return vector / np.float32(length)
