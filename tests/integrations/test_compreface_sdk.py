import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.support import photo, png, portrait

pytestmark = pytest.mark.system


@pytest.fixture
def sdk_python(tmp_path):
    """The SDK pins a library that fails with urllib3 2, so it has an environment of its own."""
    if python := os.environ.get("FACEWIRE_COMPREFACE_PYTHON"):
        return python
    uv, python = [sys.executable, "-m", "uv"], tmp_path / "sdk/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "sdk"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "compreface-sdk==0.6.0", "urllib3<2"], check=True)
    return python


def test_each_call_of_the_real_sdk(tmp_path, models, sdk_python):
    blank = png(np.full((160, 160), 128, np.uint8))
    ana_again = png(portrait(0) // 2 * 2)  # The tests' embedder takes another pose for another person.
    photos = {"ana": photo(0), "ana_again": ana_again, "ben": photo(1), "stranger": photo(20), "blank": blank}
    for name, data in photos.items():
        (tmp_path / f"{name}.png").write_bytes(data)
    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", models)
        command = [
            sdk_python,
            "-I",
            Path(__file__).with_name("sdk_calls.py"),
            str(harness.http_port),
            harness.token,
            tmp_path,
        ]
        done = subprocess.run(command, env=os.environ | {"no_proxy": "127.0.0.1"}, capture_output=True, text=True)
    assert done.stdout == "every call passed\n", done.stderr
