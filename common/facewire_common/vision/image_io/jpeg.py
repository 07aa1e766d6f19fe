"""Encodes and decodes face crops as JPEG, the payload of Compress-Then-Analyze."""

import io
import re

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from facewire_common.datatypes import Pixels
from facewire_common.errors import ConfigError, MalformedMessageError

MAX_CTA_LOOKS = 4
"""One compressed look of a walking person is too noisy to name reliably, so the sink fuses several."""


def encode_jpeg(crop: Pixels, quality: int, *, optimise: bool = True) -> bytes:
    """A baseline JPEG of grey (h, w) or BGR (h, w, 3) pixels.

    `optimise` fits the Huffman tables to the image, which gives the same pixels in fewer bytes. Without it the tables
    are the standard ones, as in Bondi's thesis.
    """
    if not 1 <= quality <= 100:
        raise ConfigError(f"the JPEG quality is {quality}; use 1 to 100")
    output = io.BytesIO()
    Image.fromarray(crop if crop.ndim == 2 else crop[..., ::-1]).save(
        output, "JPEG", quality=quality, optimize=optimise
    )
    return output.getvalue()


def decode_jpeg(data: bytes, size: int, grey: bool) -> Pixels:
    """Grey (size, size) or BGR (size, size, 3). Raises MalformedMessageError for any other header."""
    try:
        with JpegImageFile(io.BytesIO(data)) as image:
            # A progressive file can hold thousands of scans, each a pass over the whole image.
            if image.size != (size, size) or image.mode != ("L" if grey else "RGB") or "progressive" in image.info:
                raise MalformedMessageError(
                    f"the face is not a baseline {'grey' if grey else 'colour'} {size}x{size} JPEG"
                )
            packed = image.tobytes("raw", "L" if grey else "BGR")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise MalformedMessageError("the face's JPEG is damaged or cut short") from None
    return np.frombuffer(packed, np.uint8).reshape((size, size) if grey else (size, size, 3)).copy()


def split_jpegs(payload: bytes) -> list[bytes]:
    """The first MAX_CTA_LOOKS files of a CTA payload, which is one JPEG for each look, end to end."""
    return re.split(rb"(?<=\xff\xd9)(?=\xff\xd8)", payload, maxsplit=MAX_CTA_LOOKS)[:MAX_CTA_LOOKS]
