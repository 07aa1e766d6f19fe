"""Image pyramid search: finds faces of every size with a detector that handles about 10 to 300 pixels."""

import math
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from facewire_common.datatypes import Detections, Pixels
from facewire_common.vision.boxes import clip, concatenate_detections, non_max_suppression, select, transform_detections

Detect = Callable[[Pixels], Detections]

# The detector uses memory in proportion to its input, so a large image is searched in tiles. A face wider than the
# overlap may be cut in every tile; the next level of the pyramid finds it whole.
_TILE_SIDE = 640
_OVERLAP = 128
_LEVEL_STEP = 3
# The last level is this long and has a margin, for a face that fills or overflows the image.
_CLOSE_UP_SIDE = 128
_CLOSE_UP_MARGIN = 32
_MAX_LAST_LEVEL = 320
# Downscaling to this length loses only faces under 1% of the image's length, which are too small to recognise.
_MAX_SEARCH_SIDE = 2048


def detect_downscaled(search: Detect, pixels_bgr: Pixels) -> Detections:
    """Downscale a long image by an integer factor, which is fast. Boxes are in the original pixels."""
    height, width = pixels_bgr.shape[:2]
    if (factor := math.ceil(max(height, width) / _MAX_SEARCH_SIDE)) < 2:
        return search(pixels_bgr)
    small = resize(pixels_bgr, 1 / factor)
    return clip(
        transform_detections(search(small), (0, 0), (width / small.shape[1], height / small.shape[0])), width, height
    )


def search_pyramid(detect: Detect, pixels_bgr: Pixels) -> Detections:
    """Best score first, with boxes clipped to the image."""
    height, width = pixels_bgr.shape[:2]
    found = []
    level = pixels_bgr
    while True:
        scale_xy = (width / level.shape[1], height / level.shape[0])
        found += [transform_detections(faces, (0, 0), scale_xy) for faces in _search_tiles(detect, level)]
        if max(level.shape[:2]) <= _MAX_LAST_LEVEL:
            break
        level = resize(level, 1 / _LEVEL_STEP)
    found.append(transform_detections(search_close_up(detect, level), (0, 0), scale_xy))
    return non_max_suppression(clip(concatenate_detections(found), width, height))


def search_close_up(
    detect: Detect, pixels_bgr: Pixels, side: int = _CLOSE_UP_SIDE, margin: int = _CLOSE_UP_MARGIN
) -> Detections:
    """Detect in the image resized to length `side` and padded by `margin`."""
    height, width = pixels_bgr.shape[:2]
    small = resize(pixels_bgr, side / max(height, width))
    padded = np.asarray(cv2.copyMakeBorder(small, margin, margin, margin, margin, cv2.BORDER_CONSTANT), np.uint8)
    faces = transform_detections(detect(padded), (-margin, -margin), (width / small.shape[1], height / small.shape[0]))
    return clip(faces, width, height)


def resize(pixels: Pixels, scale: float) -> Pixels:
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR))


def _search_tiles(detect: Detect, pixels_bgr: Pixels) -> Iterator[Detections]:
    height, width = pixels_bgr.shape[:2]
    for top, bottom in _compute_tile_spans(height):
        for left, right in _compute_tile_spans(width):
            faces = transform_detections(detect(pixels_bgr[top:bottom, left:right]), (left, top))
            # A face near an edge between tiles is cut here, and whole in the neighbour or on the next level.
            gap = _OVERLAP // 16
            low = [left + gap if left else 0, top + gap if top else 0]
            high = [right - gap if right < width else width, bottom - gap if bottom < height else height]
            whole = (faces.boxes_xyxy[:, :2] >= low) & (faces.boxes_xyxy[:, 2:] <= high)
            yield select(faces, whole[:, 0] & whole[:, 1])


def _compute_tile_spans(length: int) -> list[tuple[int, int]]:
    """Equal, overlapping intervals that cover `length`."""
    count = max(1, math.ceil((length - _OVERLAP) / (_TILE_SIDE - _OVERLAP)))
    step = math.ceil((length - _OVERLAP) / count)
    return [(index * step, min(length, (index + 1) * step + _OVERLAP)) for index in range(count)]
