"""The built-in detector's hits, false detections and time, beside the thesis's recipe and Viola-Jones."""

import csv
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from facewire_common.cli.output import print_stderr
from facewire_common.datatypes import Floats, Pixels
from facewire_common.errors import ConfigError
from facewire_common.vision.crops import to_grey
from facewire_common.vision.evolved.cascade import MIN_FACE_PX, SCALE_FACTOR, Cascade
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import list_images, read_photo
from facewire_lab.evolve.floating import evaluate_floating_point

Eyes = tuple[complex, complex]
FindBoxes = Callable[[Pixels], Floats]

_MAX_BOX_WIDTH = 4.5
"""In eye distances."""
_HAAR_FILE, _HAAR_SIDE, _HAAR_NEIGHBOURS = "haarcascade_frontalface_alt2.xml", 20, 3
_NO_VIOLA_JONES = (
    "OpenCV {version} has no Viola-Jones detector, so it is left out. To compare with it, put OpenCV 4 in its own "
    "directory with `uv pip install --no-deps --target /tmp/opencv4 'opencv-python-headless==4.11.*'`, "
    "and run this again with PYTHONPATH=/tmp/opencv4."
)


def count_hits(boxes_xyxy: Floats, faces: Sequence[Eyes]) -> int:
    """A hit contains both eyes of a face not yet matched, and is not too wide."""
    unmatched = list(faces)
    for x1, y1, x2, y2 in boxes_xyxy.tolist():
        for eyes in unmatched:
            contains_eyes = all(x1 <= eye.real <= x2 and y1 <= eye.imag <= y2 for eye in eyes)
            if contains_eyes and x2 - x1 <= _MAX_BOX_WIDTH * abs(eyes[0] - eyes[1]):
                unmatched.remove(eyes)
                break
    return len(faces) - len(unmatched)


def read_eyes(directory: Path) -> dict[str, list[Eyes]]:
    """Raises ConfigError."""
    faces = defaultdict(list)
    try:
        with (directory / "eyes.csv").open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                x1, y1, x2, y2 = (float(row[column]) for column in ("x1", "y1", "x2", "y2"))
                faces[row["file"]].append((complex(x1, y1), complex(x2, y2)))
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"{directory} needs an eyes.csv with the columns file, x1, y1, x2, y2 ({error})") from None
    return faces


def _create_viola_jones(min_face_px: int, scale_factor: float) -> FindBoxes:
    classifier = vars(cv2)["CascadeClassifier"](vars(cv2)["data"].haarcascades + _HAAR_FILE)

    def find(grey: Pixels) -> Floats:
        found = classifier.detectMultiScale(grey, scale_factor, _HAAR_NEIGHBOURS, minSize=(min_face_px, min_face_px))
        boxes = np.array(found, np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        return boxes

    return find


def _create_detectors(min_face_px: int, thesis: bool) -> dict[str, FindBoxes]:
    def wrap_cascade(cascade: Cascade) -> FindBoxes:
        return lambda grey: cascade.detect(grey, min_face_px=min_face_px).boxes_xyxy

    detectors = {
        "builtin": wrap_cascade(Cascade()),
        "builtin, floating point": wrap_cascade(Cascade(evaluate=evaluate_floating_point)),
    }
    if thesis:
        from facewire_common.vision.evolved.ensemble import load_shipped_ensemble

        ensemble = load_shipped_ensemble()
        detectors["thesis recipe"] = lambda grey: ensemble.detect(grey, min_face_px=min_face_px).boxes_xyxy
    if not hasattr(cv2, "CascadeClassifier"):
        print_stderr(_NO_VIOLA_JONES.format(version=cv2.__version__))
        return detectors
    if min_face_px < _HAAR_SIDE:
        print_stderr(
            f"Viola-Jones sees no face under {_HAAR_SIDE} pixels; give --min-face {_HAAR_SIDE} to compare times."
        )
    for scale_factor in (1.2, SCALE_FACTOR):
        detectors[f"Viola-Jones, steps of {scale_factor:.2f}"] = _create_viola_jones(min_face_px, scale_factor)
    return detectors


def measure_detectors(
    directory: Path, min_face_px: int = MIN_FACE_PX, *, thesis: bool = False, repeats: int = 3
) -> list[dict[str, object]]:
    """The detectors alternate on each grey image, on one thread; an image's time is the minimum of `repeats`."""
    cv2.setNumThreads(1)
    eyes, paths = read_eyes(directory), list_images(directory)
    if not (faces := sum(len(eyes[path.name]) for path in paths)):
        raise ConfigError(f"{directory / 'eyes.csv'} names none of the images in its directory")
    detectors = _create_detectors(min_face_px, thesis)
    totals = {name: np.zeros(3) for name in detectors}
    for path in paths:
        grey = to_grey(decode_image(read_photo(path)).pixels_bgr)
        for name, find in detectors.items():
            min_seconds = math.inf
            for _ in range(max(repeats, 2 if path is paths[0] else 1)):  # The very first call may compile.
                start = time.thread_time()
                boxes = find(grey)
                min_seconds = min(min_seconds, time.thread_time() - start)
            totals[name] += (count_hits(boxes, eyes[path.name]), len(boxes), min_seconds)
    return [
        {
            "detector": name,
            "faces": faces,
            "hits": int(hits),
            "recall_percent": float(100 * hits / faces),
            "false": int(detection_count - hits),
            "ms_per_picture": float(1000 * seconds / len(paths)),
            "times_builtin": float(seconds / totals["builtin"][2]),
        }
        for name, (hits, detection_count, seconds) in totals.items()
    ]
