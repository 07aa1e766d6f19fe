"""The node's copies of bundles and models, each named by its SHA-256. A download resumes where it stopped."""

import hashlib
import mmap
from collections.abc import Collection
from pathlib import Path

from facewire_common.errors import MalformedBundleError, StorageError


class BlobCache:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, exist_ok=True)
        self._directory = directory

    def _get_partial_path(self, digest: str) -> Path:
        return self._directory / f"{digest}.part"

    def has(self, digest: str) -> bool:
        return (self._directory / digest).exists()

    def get_partial_size(self, digest: str) -> int:
        partial = self._get_partial_path(digest)
        return partial.stat().st_size if partial.exists() else 0

    def append_chunk(self, digest: str, blob_bytes: int, data: bytes) -> None:
        """Raises StorageError, or MalformedBundleError if the completed blob does not match `digest`."""
        partial = self._get_partial_path(digest)
        try:
            with partial.open("ab") as file:
                file.write(data)
        except OSError as error:
            raise StorageError(f"the node cannot store its bundle: {error.strerror}; free some disk space") from None
        if not data or partial.stat().st_size >= blob_bytes:
            self._map_and_verify(partial, digest)
            partial.replace(self._directory / digest)

    def read(self, digest: str) -> memoryview:
        """Memory-map the blob. If it does not match `digest`, delete it and raise MalformedBundleError."""
        return self._map_and_verify(self._directory / digest, digest)

    @staticmethod
    def _map_and_verify(path: Path, digest: str) -> memoryview:
        with path.open("rb") as file:
            view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b"")
        if hashlib.sha256(view).hexdigest() != digest:
            path.unlink()
            raise MalformedBundleError("a part of the bundle does not match its hash, and will be fetched again")
        return view

    def keep_only(self, digests: Collection[str]) -> None:
        for path in self._directory.iterdir():
            if path.stem not in digests:
                path.unlink()

    def discard(self, digest: str) -> None:
        for path in (self._directory / digest, self._get_partial_path(digest)):
            path.unlink(missing_ok=True)
