"""The packages that the playbook would choose, and altered releases of Facewire."""

import runpy
import sys
import zipfile
from pathlib import Path

from tests.deploy.machines import run

ROOT = Path(__file__).parents[2]
BASE_ROLE = ROOT / "deploy/roles/facewire_base"
UV = Path(sys.executable).with_name("uv")
BOOKWORM_NUMPY, TRIXIE_NUMPY = "1.24.2", "2.2.4"


def build_constraints(system_numpy):
    build = runpy.run_path(BASE_ROLE / "library/facewire_release.py")["build_constraints"]
    return build((ROOT / "requirements.lock").read_text(), system_numpy)


def resolve(extra, system_numpy, python="3.11", machine="x86_64"):
    """Pins for which there are wheels, as lines."""
    target = "--python-version", python, "--python-platform", f"{machine}-manylinux_2_36", "--only-binary", ":all:"
    plain = "--quiet", "--no-header", "--no-annotate"
    requirements = ROOT / "pyproject.toml", "--extra", extra, "--constraints", "/dev/stdin"
    return run(UV, "pip", "compile", *target, *plain, *requirements, input=build_constraints(system_numpy)).splitlines()


def download(directory, pins, python):
    options = "--quiet", "--no-deps", "--only-binary", ":all:", "--python-version", python
    run(sys.executable, "-m", "pip", "download", *options, "--dest", directory, *pins)


def build_altered_wheel(wheel, directory, version, additions):
    """The wheel under another version, with code added to the end of some modules."""
    old = wheel.name.split("-")[1]
    target = directory / wheel.name.replace(old, version)
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as copy:
        assert set(additions) <= set(source.namelist())
        for name in source.namelist():
            data = source.read(name) + additions.get(name, "").encode()
            if name.endswith(("/METADATA", "/RECORD")):
                data = data.replace(f"Version: {old}".encode(), f"Version: {version}".encode())
                data = data.replace(f"facewire-{old}".encode(), f"facewire-{version}".encode())
            copy.writestr(name.replace(f"facewire-{old}", f"facewire-{version}"), data)
    return target
