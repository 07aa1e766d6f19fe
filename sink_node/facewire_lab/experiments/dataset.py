"""Loads a directory of people as aligned crops, with the production alignment."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from facewire_common.datatypes import Ids, Pixels
from facewire_common.errors import ConfigError, InvalidImageError
from facewire_common.vision.image_io.discovery import get_label, list_images, read_photo
from facewire_common.vision.models import Models
from facewire_common.vision.photos import align_subject
from facewire_sink.recognition import ExecutionContext

# The inner products of this many photos take 1.6 GB, and their features under Bondi's network 2 GB.
MAX_PHOTOS = 20_000


@dataclass(frozen=True, eq=False)
class Dataset:
    crops: Pixels
    """(n, size, size), or (n, size, size, 3) in BGR."""
    labels: Ids
    """(n,), from 1."""
    left_out: tuple[tuple[Path, str], ...] = ()
    """Each photo that could not be used, and why."""

    @property
    def people(self) -> int:
        return len(np.unique(self.labels))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.crops).data)
        digest.update(self.labels.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class Directory:
    """Photos with one subdirectory for each person."""

    root: Path
    faces: bool = False
    """Whether the photos are face crops. For models with no detector they always are."""
    per_person: int | None = None
    """Use only this many of each person's photos, drawn by `seed`."""
    seed: int = 0
    loose_are_people: bool = False
    """Whether each photo outside any subdirectory shows a person of its own. If not, those are left out."""

    def load(self, models: Models, context: ExecutionContext) -> Dataset:
        """Raises ConfigError unless there are usable photos of at least two people."""
        people, left_out = self._list()
        photos = [(label, path) for label, paths in enumerate(people, start=1) for path in paths]
        if len(photos) > MAX_PHOTOS:
            raise ConfigError(
                f"{self.root} has {len(photos):,} photos and the lab takes at most {MAX_PHOTOS:,}; "
                "use fewer people, or fewer photos of each with --per-person"
            )
        is_crop = self.faces or not models.spec.has_detector

        def read(photo: tuple[int, Path]) -> Pixels | str:
            try:
                return align_subject(models, read_photo(photo[1]), is_crop=is_crop)
            except InvalidImageError as error:
                return str(error)

        crops, labels = [], []
        first_seen: dict[bytes, Path] = {}
        for (label, path), crop in zip(photos, context.map("Reading photos", read, photos), strict=True):
            if isinstance(crop, str):
                left_out.append((path, crop))
            # A copy could be tested against its own original, which would inflate accuracy.
            elif (original := first_seen.setdefault(hashlib.sha256(crop.tobytes()).digest(), path)) != path:
                left_out.append((path, f"it is a copy of {original}"))
            else:
                crops.append(crop)
                labels.append(label)
        if len(set(labels)) < 2:
            path, reason = left_out[-1]
            raise ConfigError(
                f"{self.root} has usable photos of fewer than two people; {len(left_out)} were left out, "
                f"such as {path}: {reason}"
            )
        return Dataset(np.stack(crops), np.array(labels, np.int64), tuple(left_out))

    def _list(self) -> tuple[list[list[Path]], list[tuple[Path, str]]]:
        by_name: dict[str, list[Path]] = defaultdict(list)
        left_out = []
        for path in list_images(self.root):
            name = get_label(self.root, path) or (path.name if self.loose_are_people else None)
            if name is None:
                left_out.append((path, "it is in no person's subdirectory"))
            else:
                by_name[name].append(path)
        if len(by_name) < 2:
            found = (
                f"photos in only one subdirectory, {next(iter(by_name))}" if by_name else "no subdirectory with photos"
            )
            raise ConfigError(
                f"{self.root} has {found}; give a directory with one subdirectory for each of several people"
            )
        random = np.random.RandomState(self.seed)
        people = [
            [paths[index] for index in sorted(random.permutation(len(paths))[: self.per_person])]
            for paths in by_name.values()
        ]
        return people, left_out
