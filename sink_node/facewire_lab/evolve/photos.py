"""The images that the detector learns from. YuNet labels the faces."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Ids, Pixels, Progress
from facewire_common.errors import ConfigError
from facewire_common.runtime.files import open_private_file
from facewire_common.vision.crops import to_grey
from facewire_common.vision.evolved.windows import Points, Windows, to_points
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import list_images, read_photo
from facewire_common.vision.models import Models
from facewire_common.vision.registry import load_models
from facewire_common.vision.subject_selection import select_primary_face

_MAX_SIDE = 640
_CROP_SIDE, _CROP_MARGIN = 80, 8
_MIN_CANDIDATE_SCORE, _MIN_LABEL_SCORE = 0.3, 0.7
_VALIDATION_STRIDE = 8


@dataclass(frozen=True)
class Sources:
    crops: Path
    """An .npz file whose array `faces` holds grey crops (n, side, side)."""
    portraits: Path
    """A directory with a subdirectory of photos for each person."""
    scenes: Path
    """A directory of images without faces."""
    teacher: str
    """Models whose detector labels the faces."""


@dataclass(frozen=True, eq=False)
class Photos:
    faces: list[Pixels]
    landmarks: Points
    """(faces, 5): the subject of each image."""
    is_portrait: NDArray[np.bool_]
    seen: Windows
    """Everything in the images of faces that may be a face, and so must not be learnt as a non-face."""
    seen_in: Ids
    scenes: list[Pixels]


def read_photos(sources: Sources, labels_file: Path, progress: Progress) -> tuple[Photos, Photos]:
    """Photos to train on and photos to validate with, which share no scene and no portrait's subject.

    The labels are made once and kept in `labels_file`. Raises ConfigError.
    """
    crops, paths = _read_crops(sources.crops), list_images(sources.portraits)
    scenes = [_read_grey(path) for path in list_images(sources.scenes)]
    people = np.unique([str(path.parent) for path in paths], return_inverse=True)[1]
    if min(len(crops), len(set(people)), len(scenes)) < _VALIDATION_STRIDE:
        raise ConfigError(
            f"training needs at least {_VALIDATION_STRIDE} each of crops, people with portraits, and scenes"
        )
    images = [*crops, *map(_read_grey, paths)]
    is_portrait = np.arange(len(images)) >= len(crops)
    if not labels_file.exists():
        _write_labels(labels_file, load_models(sources.teacher), images, is_portrait, progress)
    with np.load(labels_file) as labels:
        landmarks, seen, seen_in = labels["landmarks"], Windows.fit_to_landmarks(labels["seen"]), labels["seen_in"]
    if len(landmarks) != len(images):
        raise ConfigError(f"{labels_file} belongs to other photos; use another --out directory")
    # Neighbouring crops may come from one photo, so they are held out as one run.
    groups = np.concatenate([np.arange(len(crops)) * _VALIDATION_STRIDE // len(crops), people])

    def part(validation: bool) -> Photos:
        kept = ((groups % _VALIDATION_STRIDE == 0) == validation) & np.isfinite(landmarks[:, 0])
        if not kept.any():
            raise ConfigError("the teacher found too few faces in the crops and portraits")
        return Photos(
            [images[index] for index in kept.nonzero()[0]],
            landmarks[kept],
            is_portrait[kept],
            seen[kept[seen_in]],
            (kept.cumsum() - 1)[seen_in[kept[seen_in]]],
            [scene for index, scene in enumerate(scenes) if (index % _VALIDATION_STRIDE == 0) == validation],
        )

    return part(False), part(True)


def _read_crops(path: Path) -> Pixels:
    try:
        with np.load(path) as file:
            crops: Pixels = file["faces"]
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ConfigError(f"{path} is not an .npz file with an array called faces: {error}") from None
    if crops.dtype != np.uint8 or crops.ndim != 3 or crops.shape[1] != crops.shape[2]:
        raise ConfigError(f"the faces in {path} must be uint8 (n, side, side), not {crops.dtype} {crops.shape}")
    return crops


def _read_grey(path: Path) -> Pixels:
    return to_grey(decode_image(read_photo(path), _MAX_SIDE).pixels_bgr)


def _write_labels(
    path: Path, teacher: Models, images: Sequence[Pixels], is_portrait: NDArray[np.bool_], progress: Progress
) -> None:
    landmarks = np.full((len(images), 5), np.nan, np.complex128)
    seen = []
    for index, image in enumerate(images):
        progress("Labelling faces", index, len(images))
        shown, scale, margin = image, 1.0, 0
        if not is_portrait[index]:
            scale, margin = _CROP_SIDE / len(image), _CROP_MARGIN
            larger = cv2.resize(image, (_CROP_SIDE, _CROP_SIDE), interpolation=cv2.INTER_CUBIC)
            shown = np.pad(np.asarray(larger, np.uint8), margin, mode="edge")
        pixels_bgr = np.dstack([shown] * 3)
        faces = teacher.detect(pixels_bgr, _MIN_CANDIDATE_SCORE)
        seen.append((to_points(faces.landmarks_xy) - margin * (1 + 1j)) / scale)
        subject = select_primary_face(faces, shown.shape[1], shown.shape[0])
        if subject is not None and faces.scores[subject] >= _MIN_LABEL_SCORE:
            refined = teacher.refine(pixels_bgr, faces.landmarks_xy[subject])
            landmarks[index] = (to_points(refined) - margin * (1 + 1j)) / scale
    seen_in = np.repeat(np.arange(len(images)), [len(faces) for faces in seen])
    with open_private_file(path) as file:
        np.savez(file, landmarks=landmarks, seen=np.concatenate(seen), seen_in=seen_in)
