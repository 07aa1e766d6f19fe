"""Times the stages that a site runs on each face, and its embedder beside other engines on the original ONNX file."""

import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import cv2
import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

from facewire_common.datatypes import Floats
from facewire_common.pretrained import get_default_codec
from facewire_common.vision.align import ARCFACE
from facewire_common.vision.extractors.onnx import build_input_tensor
from facewire_common.vision.models import Models
from facewire_common.vision.onnx_session import open_session
from facewire_common.vision.registry import build_models, resolve_models
from facewire_common.vision.spec import EmbedderSpec
from facewire_lab.bench.extractor import measure_median_seconds

_FRAME_SHAPE = (480, 640, 3)
Row = dict[str, object]


def measure_embedder(choice: str, repeats: int = 60) -> list[list[Row]]:
    """The table of stages, then, for an ONNX embedder, the table of engines. All on one thread."""
    spec, blobs = resolve_models(choice)
    models = build_models(spec, blobs)
    # A smooth random image: no stage's work depends on what it shows, if it shows no face.
    noise = np.random.default_rng(0).integers(0, 256, (_FRAME_SHAPE[0] // 8, _FRAME_SHAPE[1] // 8, 3), np.uint8)
    frame = np.asarray(cv2.resize(noise, _FRAME_SHAPE[1::-1]), np.uint8)
    landmarks_xy = ARCFACE * np.float32(150)
    crop = models.align(frame, landmarks_xy)
    features = models.extract(crop)

    stages: dict[str, Callable[[], object]] = {}
    if spec.has_detector:
        stages["detect, 640x480"] = lambda: models.detect(frame)
    stages |= {"align": lambda: models.align(frame, landmarks_xy), "embed": lambda: models.extract(crop)}
    if (codec := get_default_codec(spec)) is not None:
        stages["encode"] = lambda: codec.encode(features)
    with threadpool_limits(1):
        durations_s = measure_median_seconds(list(stages.values()), repeats)
        tables: list[list[Row]] = [
            [
                {"models": spec.name, "stage": stage, "ms": round(duration_s * 1e3, 3)}
                for stage, duration_s in zip(stages, durations_s, strict=True)
            ]
        ]
        if isinstance(spec.extractor, EmbedderSpec):
            engines: dict[str, Callable[[], Floats]] = {"Facewire": lambda: models.extract(crop)}
            engines.update(_open_engines(blobs[spec.extractor.sha256], build_input_tensor(crop, spec.extractor)))
            tables.append(_compare_engines(models, engines, repeats))
    return tables


def _open_engines(model: bytes, tensor: Floats) -> Iterator[tuple[str, Callable[[], Floats]]]:
    """Each with its default settings but for the thread count. Preparing the input is left out of their time."""
    session = open_session(model)
    feed = {session.get_inputs()[0].name: tensor}
    yield f"ONNX Runtime {onnxruntime.__version__}", lambda: session.run(None, feed)[0]

    network = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))

    def run_opencv() -> Floats:
        network.setInput(tensor)
        return np.asarray(network.forward(), np.float32)

    yield f"OpenCV {cv2.__version__}", run_opencv

    if find_spec("openvino"):
        # OpenVINO reports usage whenever it can import this module.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        core = openvino.Core()
        compiled = core.compile_model(core.read_model(model), "CPU", {"INFERENCE_NUM_THREADS": 1})
        request = compiled.create_infer_request()
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        yield f"OpenVINO {openvino.__version__.partition('-')[0]}, {precision}", lambda: request.infer(tensor)[0]


def _compare_engines(models: Models, engines: dict[str, Callable[[], Floats]], repeats: int) -> list[Row]:
    outputs = [np.ravel(engine()) for engine in engines.values()]
    reference = outputs[1] / np.linalg.norm(outputs[1])
    durations_s = measure_median_seconds(list(engines.values()), repeats)
    return [
        {
            "models": models.spec.name,
            "engine": engine,
            "ms_per_face": round(duration_s * 1e3, 3),
            "speed_up": round(min(durations_s[1:]) / duration_s, 2),
            "cosine_with_float": round(float(output @ reference / np.linalg.norm(output)), 4),
        }
        for engine, duration_s, output in zip(engines, durations_s, outputs, strict=True)
    ]
