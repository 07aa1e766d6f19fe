"""Runs any ONNX network that maps an aligned colour face crop to one feature vector."""

import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_common.errors import ModelLoadError
from facewire_common.vision.onnx_graph import make_initialisers_constant
from facewire_common.vision.onnx_session import open_session
from facewire_common.vision.spec import MAX_EMBEDDING_DIMENSIONS, EmbedderSettings


def build_input_tensor(crop_bgr: Pixels, settings: EmbedderSettings) -> Floats:
    """(1, 3, size, size), in the model's channel order and range."""
    planes = crop_bgr.transpose(2, 0, 1)[None, :: -1 if settings.channels == "rgb" else 1].astype(np.float32, order="C")
    mean, std = (np.array(values).reshape(1, 3, 1, 1) for values in (settings.mean, settings.std))
    planes *= (1 / (settings.divide_by * std)).astype(np.float32)
    planes -= (mean / std).astype(np.float32)
    return planes


class Embedder:
    def __init__(self, model: bytes, settings: EmbedderSettings) -> None:
        """Runs the model once, which gives `dimensions`. Raises ModelLoadError if it does not fit `settings`."""
        self._session = open_session(make_initialisers_constant(model))
        self._settings = settings
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(inputs) != 1 or len(outputs) != 1:
            raise ModelLoadError(
                f"it has {len(inputs)} input(s) and {len(outputs)} output(s), where a face embedder has one of each"
            )
        self._input = inputs[0].name
        expected_shape = [1, 3, settings.size, settings.size]
        noise = np.random.RandomState(0).randint(0, 256, (settings.size, settings.size, 3), dtype=np.uint8)
        try:
            output = self.run(noise)
        except Exception:  # ONNX Runtime's errors share no other base.
            raise ModelLoadError(
                f"it takes {inputs[0].type} {inputs[0].shape} and fails on tensor(float) {expected_shape}; "
                "correct `size`, or export it for float input with the channels first"
            ) from None
        self.dimensions = output.size
        if output.squeeze().ndim != 1 or output.size > MAX_EMBEDDING_DIMENSIONS:
            raise ModelLoadError(
                f"it gives {list(output.shape)}, not one vector of 2 to {MAX_EMBEDDING_DIMENSIONS} dimensions"
            )
        if not (np.isfinite(output).all() and output.any()):
            raise ModelLoadError("it gives a vector that is zero or not finite; check divide_by, mean and std")

    def run(self, crop_bgr: Pixels) -> Floats:
        """The model's raw output."""
        feed = {self._input: build_input_tensor(crop_bgr, self._settings)}
        return np.asarray(self._session.run(None, feed)[0], np.float32)
