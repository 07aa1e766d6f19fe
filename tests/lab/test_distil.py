import json
import shutil
import subprocess

import numpy as np
import pytest

from facewire_common.errors import ConfigError
from facewire_common.pretrained import read_codec
from facewire_lab.distil.regression import Basis, Regression
from facewire_lab.distil.train import Trainer
from facewire_lab.testing.harness import FACEWIRE
from facewire_sink.recognition import ExecutionContext
from tests.common.vision_samples import cached_models


def test_the_regression_finds_identity_under_stronger_nuisance():
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(300), 2)
    targets = random.standard_normal((300, 8), np.float32)[labels]
    nuisance = 3 * random.standard_normal((600, 4), np.float32)
    features = np.hstack([targets, nuisance]) @ random.standard_normal((12, 9 * 16), np.float32)
    features += 5 + random.standard_normal(features.shape, np.float32)
    regression = Regression(Basis.fit(features[:500], 16, 140), 8)
    regression.add(features[:500], targets[:500], labels[:500])

    def compute_rank_one_accuracy(vectors):
        return (np.linalg.norm(vectors[::2, None] - vectors[1::2], axis=2).argmin(axis=1) == np.arange(50)).mean()

    assert (
        compute_rank_one_accuracy(features[500:])
        < 0.5
        < 0.9
        < compute_rank_one_accuracy(regression.solve(8).apply(features[500:]))
    )


def test_a_teacher_must_give_an_embedding():
    with pytest.raises(ConfigError, match="no embedding to learn"):
        Trainer(cached_models("builtin"), cached_models("builtin"), ExecutionContext())


def test_the_command_writes_a_calibrated_codec(shared, tmp_path):
    people = [
        directory
        for directory in sorted((shared / "data/lfw/background").iterdir())
        if len(list(directory.iterdir())) > 3
    ]
    for directory in people[:40]:
        shutil.copytree(directory, tmp_path / "photos" / directory.name)
    options = ["--teacher", shared / "models", "--out", tmp_path / "w.npz", "--blends", "30", "--directions", "500"]

    process = subprocess.run([*FACEWIRE, "lab", "distil", tmp_path / "photos", *options, "--json"], capture_output=True)

    assert process.returncode == 0, process.stderr
    rows, codec = list(map(json.loads, process.stdout.splitlines())), read_codec(tmp_path / "w.npz")
    assert codec.impostor_scores == tuple((row["impostor_share"], row["cosine"]) for row in rows)
    assert (codec.dimensions, codec.components) == (25088, 96)
    assert rows[0]["true_share"] > 4 * rows[0]["impostor_share"]
