"""One side of the comparison between processors. Run as a program, it reads one .npz and writes another."""

import platform
import sys

import numpy as np

from facewire_common import load_extractor
from facewire_common.codec import embedding_codec
from facewire_common.pretrained import load_pretrained_codec
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack, unpack_up
from facewire_common.vision.extractors.separable.network import SeparableNetwork
from facewire_common.vision.extractors.separable.weights import SeparableWeights


def load_codecs():
    return {"shipped": load_pretrained_codec(), "embedding": embedding_codec(128)}


def pack_symbols(codec, symbols):
    sightings = tuple(m.Sighting(0, 0, 0, 0, 1, 1, codec.encode_symbols(row)) for row in symbols)
    return np.frombuffer(pack(m.Batch(None, m.Mode.ATC, 1, sightings)), np.uint8)


def unpack_symbols(codec, data):
    symbols, valid = codec.tables.decode([sighting.payload for sighting in unpack_up(data.tobytes()).sightings])
    assert valid.all()
    return symbols


def compute_results(inputs):
    network = load_extractor("fg11-ht-l2-opt")
    features = np.array([network.extract(pixels) for pixels in inputs["faces"]])
    results = {"platform": f"{platform.machine()} {np.__version__}", "features": features}
    weights = SeparableWeights.unpack(inputs["quantised embedder"].tobytes())
    for arithmetic in ("integer", "float"):
        embedder = SeparableNetwork(weights, arithmetic)
        results[f"{arithmetic} embeddings"] = np.array([embedder.run(crop) for crop in inputs["crops"]])
    for name, codec in load_codecs().items():
        own = codec.quantise(codec.project(features if codec.projection else inputs["embeddings"]))
        # The extremes take the coder's escape route, where integer rules differ most between versions of NumPy.
        results[f"{name} symbols"] = symbols = np.vstack([own, inputs["extremes"][:, : codec.components]])
        results[f"{name} packet"] = pack_symbols(codec, symbols)
        if f"{name} packet" in inputs:
            results[f"{name} decoded"] = unpack_symbols(codec, inputs[f"{name} packet"])
    return results


if __name__ == "__main__":
    np.savez(sys.argv[2], **compute_results(np.load(sys.argv[1])))
