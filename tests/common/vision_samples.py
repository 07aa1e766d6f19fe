"""Pictures and model directories made on the spot."""

import functools
import io

import numpy as np
from PIL import Image

from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.registry import load_models
from facewire_lab.orl import read_orl

EMBEDDER_TABLE = """
[extractor]
kind = "onnx"
file = "embedder.onnx"
size = 112
channels = "rgb"
divide_by = 255
mean = [0.5, 0.5, 0.5]
std = [0.5, 0.5, 0.5]
"""

cached_models = functools.cache(load_models)
orl = functools.cache(read_orl)


def encode(picture, kind="PNG", **options):
    """The file for a Pillow image, or for grey or BGR pixels."""
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture if picture.ndim == 2 else picture[..., ::-1])
    output = io.BytesIO()
    picture.save(output, kind, **options)
    return output.getvalue()


def read_pixels(path):
    return decode_image(path.read_bytes()).pixels_bgr


def as_bgr(grey):
    return np.dstack([grey] * 3)


def channel_mean_embedder(size=112, copies=1):
    """An ONNX model whose answer is the mean of each input channel, `copies` times over."""
    from onnx import TensorProto, helper, numpy_helper  # Only here, so that the other tests run on a sensor's packages.

    weights = numpy_helper.from_array(np.tile(np.eye(3, dtype=np.float32), copies), "weights")
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["face"], ["means"], axes=[2, 3], keepdims=0),
            helper.make_node("MatMul", ["means", "weights"], ["vector"]),
        ],
        "means",
        [helper.make_tensor_value_info("face", TensorProto.FLOAT, [1, 3, size, size])],
        [helper.make_tensor_value_info("vector", TensorProto.FLOAT, [1, 3 * copies])],
        [weights],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()
