"""An Ansible module that builds a release in /opt/facewire/PART/releases, without touching the one in use.

A release is a virtual environment, with its compiled kernels in `kernels`.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

# The locked versions of these need a later NumPy than Bookworm's 1.24.
_PINS_FOR_NUMPY_1 = {"opencv-python-headless": "4.11.0.86", "onnx": "1.18.0"}
_ARCHITECTURES = ("arm64", "amd64")
_SITE_PACKAGES = f"lib/python{sysconfig.get_python_version()}/site-packages"


class ReleaseError(Exception):
    pass


def build_constraints(lock: str, system_numpy: str | None) -> str:
    """The lock file, with the pins changed to match the NumPy that apt installed, which picamera2 requires."""
    pins = {} if system_numpy is None else {"numpy": system_numpy}
    if system_numpy is not None and system_numpy.startswith("1."):
        pins |= _PINS_FOR_NUMPY_1
    unchanged = [line for line in lock.splitlines() if line.partition("==")[0] not in pins]
    return "".join(f"{line}\n" for line in [*unchanged, *(f"{name}=={pin}" for name, pin in pins.items())])


def _run_command(action: str, *command: str | Path, **options: Any) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, cwd="/", **options)
    if result.returncode:
        output = (result.stderr or result.stdout)[-3000:]
        raise ReleaseError(f"cannot {action}; the service was left as it was:\n{output}")
    return str(result.stdout.strip())


def _check_system() -> None:
    architecture = _run_command("find the architecture", "dpkg", "--print-architecture")
    if architecture not in _ARCHITECTURES or sys.version_info < (3, 11):
        raise ReleaseError(
            f"this is {architecture} with Python {sysconfig.get_python_version()}; "
            "Facewire needs a 64-bit system, Bookworm or later"
        )


def _install_release(release: Path, current: Path, requirement: str, pins: str, *, system_packages: bool) -> None:
    shutil.rmtree(release, ignore_errors=True)
    reuses_packages = (current / _SITE_PACKAGES).is_dir()
    options = ["--without-pip"] * reuses_packages + ["--system-site-packages"] * system_packages
    _run_command("make a virtual environment", sys.executable, "-m", "venv", *options, release)
    python = release / "bin/python"
    if reuses_packages:
        # Only changed packages are then downloaded. pip replaces files and never edits them, so hard links are safe.
        _run_command("link the packages in use", "cp", "-alT", current / _SITE_PACKAGES, release / _SITE_PACKAGES)
        _run_command("clear the old release", python, "-m", "pip", "uninstall", "--yes", "facewire")
    (release / "constraints.txt").write_text(pins)
    _run_command(
        "install the release",
        *(python, "-m", "pip", "install", "--disable-pip-version-check", "--no-cache-dir", "--no-compile"),
        *("--only-binary", ":all:", "--constraint", release / "constraints.txt", requirement),
    )
    # The service cannot write bytecode. Unlike pip, this uses every core and skips the packages' own tests. A file
    # that does not compile is left for its importer to report.
    compile_all = python, "-m", "compileall", "-qq", "-j0", "-x", "/tests/", release / _SITE_PACKAGES
    subprocess.run(compile_all, check=False)


def _prepare_models(release: Path, user: str, models: str) -> None:
    home, kernels = Path("/var/lib", user), release / "kernels"
    for directory in (home, kernels):
        directory.mkdir(mode=0o700, exist_ok=True)
        shutil.chown(directory, user, user)
    environment = os.environ | {"HOME": str(home), "NUMBA_CACHE_DIR": str(kernels)}
    command = release / "bin/facewire", "prepare", "--models", models
    _run_command("prepare the models", *command, user=user, group=user, extra_groups=[], env=environment)


def _write_marker(marker: Path, text: str) -> None:
    os.sync()  # After a power cut, a marker must not exist unless the files before it were written.
    marker.write_text(text)


def build_release(
    part: str, wheel: str, extras: list[str], lock: str, models: str, models_changed: bool
) -> dict[str, object]:
    _check_system()
    root, is_sensor = Path("/opt/facewire", part), part == "sensor"
    file, current = root / "wheel" / wheel, root / "current"
    models = str(root / models) if "/" in models else models
    pins = build_constraints(lock, version("numpy") if is_sensor else None)
    digest = hashlib.sha256(file.read_bytes() + f"{pins} {extras} {_SITE_PACKAGES}".encode()).hexdigest()
    release = root / "releases" / f"{wheel.split('-')[1]}-{digest[:12]}"
    installed_marker, prepared_marker = release / "installed", release / "prepared"
    if not installed_marker.exists():
        _install_release(release, current, f"{file}[{','.join(extras)}]", pins, system_packages=is_sensor)
        _write_marker(installed_marker, wheel)
    if changed := models_changed or not prepared_marker.exists() or prepared_marker.read_text() != models:
        _prepare_models(release, f"facewire-{part}", models)
        _write_marker(prepared_marker, models)
    for other in set(file.parent.iterdir()) - {file}:
        other.unlink()
    is_upgrade = current.exists() and current.resolve() != release.resolve()
    return {"changed": changed, "path": str(release), "models": models, "is_upgrade": is_upgrade}


def main() -> None:
    module = AnsibleModule(
        {
            "part": {"required": True, "choices": ["sensor", "sink"]},
            "wheel": {"required": True},
            "extras": {"required": True, "type": "list", "elements": "str"},
            "lock": {"required": True},
            "models": {"required": True},
            "models_changed": {"type": "bool", "default": False},
        }
    )
    os.umask(0o022)
    try:
        module.exit_json(**build_release(**module.params))
    except ReleaseError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
