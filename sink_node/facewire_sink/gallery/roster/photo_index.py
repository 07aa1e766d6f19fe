"""Finds the file that a roster's cell refers to, among those that the client has."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PureWindowsPath

from facewire_sink.gallery.directory import normalise_name


def _split_path(path: str) -> tuple[str, ...]:
    """PureWindowsPath accepts both separators."""
    return PureWindowsPath(normalise_name(path).casefold()).parts or ("",)


class PhotoIndex:
    def __init__(self, paths: Iterable[str]) -> None:
        self._directories_by_name: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        self._paths_by_parts: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path in paths:
            parts = _split_path(path)
            self._paths_by_parts[parts].append(path)
            for name in (parts[-1], parts[-1].rpartition(".")[0]):
                self._directories_by_name[name][path] = parts[:-1]

    def find_candidates(self, reference: str) -> list[str]:
        """Ignores case, a missing suffix, and leading directories that only one of the two paths has."""
        parts = _split_path(reference)
        if parts in self._paths_by_parts:
            return self._paths_by_parts[parts]
        return [
            path
            for path, directories in self._directories_by_name.get(parts[-1], {}).items()
            if all(one == other for one, other in zip(reversed(directories), reversed(parts[:-1]), strict=False))
        ]
