"""Removes everything but the pixels from an image file: EXIF, XMP, IPTC, comments, thumbnails and trailing data."""

import io
import re
from contextlib import suppress

import numpy as np
from PIL import Image

from facewire_common.datatypes import Pixels
from facewire_common.errors import InvalidImageError
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.jpeg import encode_jpeg

_MAX_PNG_BYTES = 1_000_000
_JPEG_QUALITY = 95

_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN = 0xDA
# Frame headers, Huffman and quantisation tables, the restart interval and scans (ITU-T T.81, table B.1).
_IMAGE_DATA_MARKERS = frozenset({*range(0xC0, 0xD0), 0xDA, 0xDB, 0xDD})
# Within a scan, 0xFF followed by 0x00 or a restart code is image data.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


def strip_metadata(data: bytes, max_side: int | None = None) -> bytes:
    """Return a file without metadata that decodes to the same upright image. Raises InvalidImageError.

    A JPEG keeps its compressed data, unless its pixels depend on a removed segment such as the EXIF orientation.
    Any other image is encoded again: losslessly, unless that would take more than 1 MB.
    """
    pixels = decode_image(data, max_side).pixels_bgr
    if data.startswith(_START_OF_IMAGE):
        stripped = _keep_jpeg_image_data(data)
        with suppress(InvalidImageError):
            if np.array_equal(decode_image(stripped, max_side).pixels_bgr, pixels):
                return stripped
    png = _encode_png(pixels)
    return png if len(png) <= _MAX_PNG_BYTES else encode_jpeg(pixels, _JPEG_QUALITY)


def _keep_jpeg_image_data(data: bytes) -> bytes:
    segments, offset = [_START_OF_IMAGE], len(_START_OF_IMAGE)
    while (marker := _MARKER.search(data, offset)) and marker[0] != _END_OF_IMAGE:
        offset = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if marker[0][1] == _START_OF_SCAN:
            next_marker = _MARKER.search(data, offset)
            offset = next_marker.start() if next_marker else len(data)
        if marker[0][1] in _IMAGE_DATA_MARKERS:
            segments.append(data[marker.start() : offset])
    return b"".join([*segments, _END_OF_IMAGE])


def _encode_png(pixels_bgr: Pixels) -> bytes:
    is_grey = (pixels_bgr == pixels_bgr[..., :1]).all()
    output = io.BytesIO()
    Image.fromarray(pixels_bgr[..., 0] if is_grey else pixels_bgr[..., ::-1]).save(output, "PNG")
    return output.getvalue()
