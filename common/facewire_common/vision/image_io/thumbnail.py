"""Encodes a face crop as a small WebP image, and validates one that a node has sent."""

import io

from PIL import Image

from facewire_common.datatypes import Pixels

MAX_SIDE_PX = 112
TARGET_BYTES = 2000
_QUALITIES = (85, 60, 30, 0)
# The encoder's effort, from 0 to 6. The default of 4 takes about twice the CPU time.
_METHOD = 2


def encode_thumbnail(crop: Pixels) -> bytes:
    """Encode grey (h, w) or BGR (h, w, 3) pixels at the first of `_QUALITIES` that fits in `TARGET_BYTES`."""
    image = Image.fromarray(crop if crop.ndim == 2 else crop[..., ::-1])
    image.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
    for quality in _QUALITIES:
        output = io.BytesIO()
        image.save(output, "WEBP", quality=quality, method=_METHOD)
        if output.tell() <= TARGET_BYTES:
            break
    return output.getvalue()


def is_valid_thumbnail(content: bytes) -> bool:
    """Whether `content` has the header of a WebP image of at most `MAX_SIDE_PX`."""
    try:
        with Image.open(io.BytesIO(content), formats=["WEBP"]) as image:
            return max(image.size) <= MAX_SIDE_PX
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
