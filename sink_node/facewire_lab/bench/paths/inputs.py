"""Galleries, phone photos, crops and clips, all made from one directory of whole photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from facewire_common.datatypes import Pixels
from facewire_common.errors import ConfigError
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import get_label, list_images, read_photo

PHOTOS_PER_PERSON = 3
_PHONE_SIZE = (3024, 4032)
_FPS = 25
_VISIT_FRAMES = 50


@dataclass(frozen=True)
class Inputs:
    people: list[list[Path]]
    """PHOTOS_PER_PERSON photos of each."""

    @classmethod
    def read(cls, root: Path, min_person_count: int) -> "Inputs":
        paths_by_person: dict[str | None, list[Path]] = defaultdict(list)
        for path in list_images(root):
            paths_by_person[get_label(root, path)].append(path)
        people = [
            paths[:PHOTOS_PER_PERSON]
            for name, paths in paths_by_person.items()
            if name and len(paths) >= PHOTOS_PER_PERSON
        ]
        if len(people) < min_person_count:
            raise ConfigError(
                f"{root} has {len(people)} subdirectories with {PHOTOS_PER_PERSON} photos or more, and this needs "
                f"{min_person_count}; give a larger directory, or a smaller --people"
            )
        return cls(people)

    def write_gallery(self, directory: Path, count: int) -> Path:
        for index, paths in enumerate(self.people[:count]):
            (directory / f"person {index}").mkdir(parents=True)
            for photo_index, path in enumerate(paths):
                (directory / f"person {index}" / f"{photo_index}{path.suffix}").symlink_to(path.resolve())
        return directory

    def write_phone_photos(self, directory: Path, count: int) -> Path:
        """12 megapixels each, with a sensor's noise, so that the files are as large as a phone's."""
        noise = np.random.default_rng(0).integers(0, 7, (*_PHONE_SIZE[::-1], 3), np.uint8)
        for index, paths in enumerate(self.people[:count]):
            (directory / f"person {index}").mkdir(parents=True)
            photo = _read_pixels(paths[0])
            margin = photo.shape[1] // 8
            large = cv2.resize(photo[:, margin:-margin], _PHONE_SIZE, interpolation=cv2.INTER_CUBIC)
            (directory / f"person {index}" / "phone.jpg").write_bytes(
                cv2.imencode(".jpg", cv2.add(large, noise))[1].data
            )
        return directory

    def write_clip(self, file: Path, size: tuple[int, int], visits: int) -> Path:
        """One visitor after another crosses a plain wall, for two seconds each."""
        width, height = size
        side = height * 3 // 4
        writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), _FPS, size)
        for paths in self.people[:visits]:
            visitor = cv2.resize(_read_pixels(paths[0]), (side, side))
            for left in np.linspace(0, (width - side) / 2, _VISIT_FRAMES).astype(int):
                frame = np.full((height, width, 3), 120, np.uint8)
                frame[height - side :, left : left + side] = visitor
                writer.write(frame)
        writer.release()
        return file


def count_clip_frames(visits: int) -> int:
    return visits * _VISIT_FRAMES


def read_photos(paths: Sequence[Path]) -> list[bytes]:
    return [read_photo(path) for path in paths]


def _read_pixels(path: Path) -> Pixels:
    return decode_image(read_photo(path)).pixels_bgr
