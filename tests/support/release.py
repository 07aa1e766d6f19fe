"""Runs a released commit of Facewire from this repository's history, on the installed libraries."""

import io
import os
import subprocess
import tarfile
import tomllib
from pathlib import Path

import pytest

RELEASED_COMMIT = "9753d50"
_SOURCE_DIRECTORIES = ("common", "sensor_node", "sink_node")


def extract_release(directory):
    """Extract RELEASED_COMMIT into `directory`, and return the PYTHONPATH that selects it. Skips without history."""
    command = "git", "archive", RELEASED_COMMIT, "pyproject.toml", *_SOURCE_DIRECTORIES
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this checkout has no commit {RELEASED_COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")

    # The commands are entry points, so the release needs its own package metadata.
    project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    metadata_directory = directory / "common" / f"facewire-{project['version']}.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(f"Name: facewire\nVersion: {project['version']}\n")
    commands = "".join(f"{name} = {target}\n" for name, target in project["entry-points"]["facewire.commands"].items())
    (metadata_directory / "entry_points.txt").write_text(f"[facewire.commands]\n{commands}")
    return os.pathsep.join(str(directory / name) for name in _SOURCE_DIRECTORIES)
