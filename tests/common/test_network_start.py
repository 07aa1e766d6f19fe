"""Starting the network in a new process, from a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import njit

import facewire_common
from facewire_common.vision.network import get_network_description
from tests.common.test_network_oracle import compute_relative_error, oracle

PIXELS = np.random.default_rng(0).integers(0, 256, (100, 100), np.uint8)
EXTRACT = """
import sys, numpy, facewire_common
from facewire_common.vision.network.forward import load_forward
pixels = numpy.frombuffer(sys.stdin.buffer.read(), numpy.uint8).reshape(100, 100)
sys.stdout.buffer.write(facewire_common.load_extractor("fg11-ht-l2-opt").extract(pixels))
print("cache hits:", load_forward().stats.cache_hits.total(), file=sys.stderr)
"""


@pytest.fixture
def package(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(facewire_common.__file__).parent, tmp_path / "facewire_common", ignore=ignore)
    return tmp_path / "facewire_common" / "vision" / "network"


def extract(directory, **settings):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | settings
    command = [sys.executable, "-c", EXTRACT]
    done = subprocess.run(
        command, input=PIXELS.tobytes(), capture_output=True, cwd=directory, env=environment, check=True
    )
    return np.frombuffer(done.stdout, np.float32), done.stderr.decode()


def test_starts_on_the_plainest_processor_with_nowhere_to_write(package, tmp_path):
    blocked = package / "__pycache__"
    blocked.touch()  # a file in a directory's place stops even root
    features, log = extract(tmp_path, NUMBA_CPU_NAME="generic", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert compute_relative_error(features, oracle(get_network_description("fg11-ht-l2-opt"), PIXELS)) < 0.002
    assert "set NUMBA_CACHE_DIR" in log


@pytest.mark.soak
def test_cache_is_used_until_any_kernel_changes(package, tmp_path):
    first, _ = extract(tmp_path)
    again, log = extract(tmp_path)
    assert "cache hits: 1" in log
    assert np.array_equal(again, first)
    with (package / "pooling.py").open("a") as source:
        source.write("_ROOT_OFFSET *= 1.01\n")
    assert not np.array_equal(extract(tmp_path)[0], first)


def test_description_loads_no_compiler():
    code = "import sys, facewire_common.vision.network as n; n.get_network_description('fg11-ht-l3-1')"
    code += "; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_vector_operators_leave_other_compiled_code_alone():
    facewire_common.load_extractor("fg11-ht-l2-opt")
    assert njit(lambda a, b: (max(a, b, 3), min((a, b)), a + b, a / b))(1, 2) == (3, 1, 3, 0.5)
