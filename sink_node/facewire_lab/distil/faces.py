"""The projection's training data: photos of people, and synthetic blends of them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats, Ids, Pixels
from facewire_common.errors import InvalidImageError
from facewire_common.vision.align import PUBFIG83, warp_face
from facewire_common.vision.crops import to_grey
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import get_label, list_images, read_photo
from facewire_common.vision.models import Models
from facewire_common.vision.photos import MAX_STILL_SIDE, find_subject
from facewire_sink.recognition import ExecutionContext

_SIDE = 128
_CENTRE_REGION = np.s_[40:100, 40:88]
_GRID_XY = np.dstack(np.meshgrid(np.arange(_SIDE), np.arange(_SIDE))).astype(np.float32)
_MASK_KNOTS, _MASK_SCALE = 6, 0.8
_WARP_KNOTS, _WARP_PX = 7, 1.5


@dataclass(frozen=True, eq=False)
class Faces:
    labels: Ids
    crops: Pixels
    """As the network takes them."""
    portraits: Pixels
    """Framed alike but larger, for blending."""
    targets: Floats
    """The teacher's embeddings."""

    def select(self, mask: NDArray[np.bool_]) -> "Faces":
        return Faces(self.labels[mask], self.crops[mask], self.portraits[mask], self.targets[mask])


def read_faces(root: Path, student: Models, teacher: Models, context: ExecutionContext) -> Faces:
    """Both models get the face that the student's detector finds. Photos that could not be enrolled are left out."""
    people: dict[str, int] = {}
    photos = [
        (people.setdefault(name, len(people) + 1), path)
        for path in list_images(root)
        if (name := get_label(root, path))
    ]

    def read_face(photo: tuple[int, Path]) -> tuple[int, Pixels, Pixels, Floats] | None:
        try:
            pixels = decode_image(read_photo(photo[1]), MAX_STILL_SIDE).pixels_bgr
            landmarks_xy = find_subject(student, pixels).landmarks_xy[0]
        except InvalidImageError:
            return None
        portrait = to_grey(warp_face(pixels, landmarks_xy, PUBFIG83, _SIDE))
        target = teacher.extract(teacher.align(pixels, landmarks_xy))
        return photo[0], student.align(pixels, landmarks_xy), portrait, target

    faces = [face for face in context.map("Reading photos", read_face, photos) if face is not None]
    return Faces(*(np.array([face[part] for face in faces]) for part in range(4)))


def blend_faces(
    portraits: Pixels, random: np.random.Generator, student: Models, teacher: Models
) -> tuple[Pixels, Floats]:
    """The crop and target of a new face, composited from two and slightly warped.

    The regression is limited by the number of identities more than of photos, and the teacher can label any face.
    """

    def generate_random_field(knots: int, channels: int) -> Floats:
        coarse = random.standard_normal((knots, knots, channels), np.float32)
        return np.asarray(cv2.resize(coarse, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC), np.float32)

    first, second = (
        portraits[random.integers(len(portraits))][:, :: random.choice([1, -1])].astype(np.float32) for _ in range(2)
    )
    second = (second - second[_CENTRE_REGION].mean()) * first[_CENTRE_REGION].std() / max(
        second[_CENTRE_REGION].std(), 1
    ) + first[_CENTRE_REGION].mean()
    mask = np.clip(0.5 + _MASK_SCALE * generate_random_field(_MASK_KNOTS, 1), 0, 1)
    mixed = (first * mask + second * (1 - mask)).clip(0, 255).astype(np.uint8)
    map_x, map_y = np.moveaxis(_GRID_XY + _WARP_PX * generate_random_field(_WARP_KNOTS, 2), 2, 0)
    pixels = np.dstack([cv2.remap(mixed, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)] * 3)
    landmarks_xy = PUBFIG83 * np.float32(_SIDE)
    return student.align(pixels, landmarks_xy), teacher.extract(teacher.align(pixels, landmarks_xy))
