"""A Pi's packages, on an emulated Pi 4 processor, against this machine."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from facewire_common.codec.codec import MAX_SYMBOL
from facewire_common.vision.extractors.separable.conversion import quantise_embedder
from tests.common.separable_model import build_separable_model, build_settings, generate_crops
from tests.common.vision_samples import orl
from tests.deploy import probe, wheels
from tests.deploy.machines import bootstrap, run

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]


@pytest.mark.parametrize(("python", "numpy"), [("3.11", wheels.BOOKWORM_NUMPY), ("3.13", wheels.TRIXIE_NUMPY)])
def test_the_sensor_extra_resolves_to_aarch64_wheels(python, numpy):
    pins = wheels.resolve("sensor", numpy, python, "aarch64")
    assert f"numpy=={numpy}" in pins
    assert not [pin for pin in pins if pin.startswith(("scipy", "fastapi", "sqlalchemy", "scikit"))]


def describe_pi_processor(root):
    """qemu prefers files under `root`. Without these, ONNX Runtime reads the host's x86 description, and crashes."""
    (root / "proc").mkdir(exist_ok=True)
    cpu_count = os.cpu_count()
    fields = "Features : fp asimd\nCPU implementer : 0x41\nCPU architecture: 8\nCPU variant : 0x0\nCPU part : 0xd08"
    entries = (f"processor : {index}\n{fields}\nCPU revision : 3\n\n" for index in range(cpu_count))
    (root / "proc/cpuinfo").write_text("".join(entries))


@pytest.fixture(scope="module")
def results_by_platform(tmp_path_factory):
    directory = tmp_path_factory.mktemp("arm")
    root, site = directory / "root", directory / "site"
    bootstrap(root, "bookworm", ["python3", "python3-numpy", "libstdc++6"], "--variant=extract", "--arch=arm64")
    pins = [pin for pin in wheels.resolve("sensor", wheels.BOOKWORM_NUMPY, machine="aarch64") if "numpy==" not in pin]
    target = "--python-version", "3.11", "--python-platform", "aarch64-manylinux_2_36"
    # Bytecode is the same on every processor, and the emulated one is slow to make it.
    run(wheels.UV, "pip", "install", "--no-deps", "--compile-bytecode", *target, "--target", site, *pins)
    shutil.copytree(wheels.ROOT / "common/facewire_common", site / "facewire_common")

    random = np.random.default_rng(0)
    embeddings = random.standard_normal((50, 128)).astype(np.float32)
    faces = [np.pad(photos[0][6:106], ((0, 0), (4, 4)), mode="edge") for photos in list(orl().values())[:6]]
    given = {
        "faces": np.array(faces),
        "quantised embedder": np.frombuffer(quantise_embedder(build_separable_model(0), build_settings()), np.uint8),
        "crops": generate_crops(4),
        "embeddings": embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True),
        "extremes": random.choice(np.array([-MAX_SYMBOL, -300, -1, 0, 255, MAX_SYMBOL], np.int32), (4, 512)),
    }
    here = probe.compute_results(given)
    np.savez(directory / "in.npz", **given, **here)
    describe_pi_processor(root)
    libraries = root / "usr/lib/aarch64-linux-gnu"
    variables = f"LD_LIBRARY_PATH={libraries}/blas:{libraries}/lapack", f"PYTHONPATH={site}"
    qemu = "qemu-aarch64", "-cpu", "cortex-a72", "-L", root, "-E", variables[0], "-E", variables[1]
    program = root / "usr/bin/python3.11", "-P", Path(probe.__file__), directory / "in.npz", directory / "out.npz"
    run(*qemu, *program, env={"PATH": os.environ["PATH"], "NUMBA_CACHE_DIR": str(directory / "kernels")})
    there = np.load(directory / "out.npz")
    assert str(there["platform"]) == f"aarch64 {wheels.BOOKWORM_NUMPY}"
    return here, there


@pytest.mark.soak
def test_the_extractor_gives_the_same_features(results_by_platform):
    here, there = (side["features"] for side in results_by_platform)
    errors = np.linalg.norm(there - here, axis=1) / np.linalg.norm(here, axis=1)
    print(f"The features differ by at most {errors.max():.2g}.")
    assert errors.max() < 0.002


@pytest.mark.soak
@pytest.mark.parametrize("arithmetic", ["integer", "float"])
def test_the_quantised_embedder_gives_the_same_features(results_by_platform, arithmetic):
    here, there = (side[f"{arithmetic} embeddings"] for side in results_by_platform)
    errors = np.linalg.norm(there - here, axis=1) / np.linalg.norm(here, axis=1)
    print(f"The embeddings differ by at most {errors.max():.2g}.")
    assert errors.max() < 0.01


@pytest.mark.soak
@pytest.mark.parametrize("name", ["shipped", "embedding"])
def test_packets_decode_to_the_same_symbols_on_the_other_side(results_by_platform, name):
    here, there = results_by_platform
    assert np.array_equal(there[f"{name} decoded"], here[f"{name} symbols"])
    assert np.array_equal(
        probe.unpack_symbols(probe.load_codecs()[name], there[f"{name} packet"]), there[f"{name} symbols"]
    )
    # A value that lies on the edge between two levels may round either way.
    differences = np.abs(there[f"{name} symbols"] - here[f"{name} symbols"])
    assert differences.max() <= 1 and differences.mean() < 0.01
