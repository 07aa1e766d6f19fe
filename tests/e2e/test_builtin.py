"""A site with the built-in models, before, during and after a fitted codec."""

import numpy as np
from PIL import Image

from facewire_lab.demo.photos import in_frame
from facewire_lab.testing.harness import ProcessHarness
from tests.common.vision_samples import orl


def write_photos(directory, names, photo_indices):
    random = np.random.default_rng(0)
    for name in names:
        (directory / name).mkdir(parents=True, exist_ok=True)
        for photo_index in photo_indices:
            Image.fromarray(in_frame(orl()[name][photo_index], random)).save(directory / name / f"{photo_index}.png")
    return directory


def test_builtin_models_match_before_and_after_fitting_a_codec(tmp_path):
    first, *others = list(orl())[:10]
    with ProcessHarness(tmp_path) as harness:

        def identify_face(path):
            return harness.call("POST", "/identify", files={"file": path.read_bytes()})["faces"][0]

        harness.start_sink("--models", "builtin")
        gallery = write_photos(tmp_path / "first", [first], [0])
        harness.run("enroll", gallery)
        probes = write_photos(write_photos(tmp_path / "probes", [first], [0]), others, [5])
        harness.add_node("door")
        harness.replay("door", probes, "--labelled")
        stats = harness.call("GET", "/stats")
        assert (stats["faces"], stats["person_accuracy"], stats["strangers_named"]) == (10, 1, 0)
        assert stats["links"][0]["bytes_down"] < 20_000, "the node has the projection in its own install"
        assert identify_face(probes / first / "0.png")["person"] == first

        harness.run("enroll", write_photos(tmp_path / "rest", [first, *others], [1, 2, 3, 4]))
        probe = probes / others[0] / "5.png"
        projected = identify_face(probe)
        fitted = harness.call("POST", "/codec/fit", json={"method": "pca", "components": 30})
        assert fitted["download_bytes"] > 30 * 25088
        raw = identify_face(probe)
        assert raw["candidate"] == projected["candidate"] == others[0] and raw["score"] != projected["score"]
        assert harness.call("POST", "/codec/reset")["method"] == "embedding"
        assert identify_face(probe) == projected
