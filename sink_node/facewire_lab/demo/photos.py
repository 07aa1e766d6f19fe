"""The demo's two directories: half of each person's photos to enrol, and the rest to replay."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from facewire_common.datatypes import Pixels
from facewire_common.errors import ConfigError
from facewire_common.vision.image_io.discovery import get_label, list_images
from facewire_lab.orl import read_orl

# ORL's heads fill their images. This margin frames them as PubFig83 does, which is what Bondi's network expects.
_ORL_MARGIN = ((24, 24), (34, 34))
_FRAME_SHAPE = (240, 320)
_STRANGERS = 5


def in_frame(photo: Pixels, rng: np.random.Generator) -> Pixels:
    """A grey frame with the photo somewhere in it, before a wall as dark as the photo's own backdrop."""
    (height, width), (rows, columns) = photo.shape, _FRAME_SHAPE
    background = np.median(photo[:8, [0, -1]]) + np.linspace(-8, 8, columns) + np.linspace(-4, 4, rows)[:, np.newaxis]
    frame = background.clip(0, 255).astype(np.uint8)
    top, left = rng.integers(20, (rows - height - 20, columns - width - 20))
    frame[top : top + height, left : left + width] = photo
    return frame


def write_orl(directory: Path, *, crops: bool = True) -> list[str]:
    """As whole frames, or as face crops. Returns the people to leave out of the gallery."""
    people, rng = read_orl(), np.random.default_rng(0)
    for name, photos in people.items():
        (directory / name).mkdir(parents=True)
        for index, photo in enumerate(photos):
            image = np.pad(photo, _ORL_MARGIN, mode="edge") if crops else in_frame(photo, rng)
            Image.fromarray(image).save(directory / name / f"{index}.png", compress_level=1)
    return list(people)[-_STRANGERS:]


def split(photos: Path, gallery: Path, probes: Path, strangers: Collection[str] = ()) -> None:
    """Symlink every other photo into each directory, and all of a stranger's into `probes`."""
    people: dict[str, list[Path]] = defaultdict(list)
    for path in list_images(photos):
        if (name := get_label(photos, path)) is not None:
            people[name].append(path)
    if sum(len(paths) > 1 for paths in people.values()) < 2:
        raise ConfigError(
            f"{photos} should hold a subdirectory for each of two or more people, with two or more photos in each"
        )
    for name, paths in people.items():
        for index, path in enumerate(paths):
            link = (probes if index % 2 or name in strangers else gallery) / name / f"{index:06}-{path.name[-200:]}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
