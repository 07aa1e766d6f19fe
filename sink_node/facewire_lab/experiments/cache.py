"""Finished measurements on disk, so that an interrupted run resumes. It holds numbers, never pixels or features."""

import hashlib
import json
import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

_MEASURED_CODE = {
    "facewire_common": ("recognition/classifier.py", "codec/**/*.py", "vision/**/*.py"),
    "facewire_sink": ("recognition/**/*.py",),
    "facewire_lab": ("experiments/*.py",),
}


@cache
def code_digest() -> str:
    """Changes with the code that is measured, so that an upgrade or an edit invalidates cached results."""
    digest = hashlib.sha256()
    for package, patterns in _MEASURED_CODE.items():
        for pattern in patterns:
            for path in sorted(Path(str(files(package))).glob(pattern)):
                digest.update(path.read_bytes())
    return digest.hexdigest()


class Cache:
    """Keys and values are anything that JSON can hold. Without a directory, nothing is stored."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        if directory is not None:
            directory.mkdir(parents=True, exist_ok=True)

    def get(self, key: object) -> Any:
        """None if it was never stored, or was truncated by a power failure."""
        if self._directory is None:
            return None
        try:
            return json.loads((self._directory / _file_name(key)).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def put(self, key: object, value: object) -> None:
        if self._directory is not None:
            path = self._directory / _file_name(key)
            partial = path.with_suffix(f".{os.getpid()}.part")
            partial.write_text(json.dumps(value), encoding="utf-8")
            partial.replace(path)


def _file_name(key: object) -> str:
    return hashlib.sha256(json.dumps([code_digest(), key], sort_keys=True).encode()).hexdigest()[:32] + ".json"
