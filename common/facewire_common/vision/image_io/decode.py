"""Decodes image files into upright 8-bit BGR pixels."""

import functools
import importlib.util
import io
import math
import warnings
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from facewire_common.datatypes import Pixels
from facewire_common.errors import InvalidImageError
from facewire_common.vision.image_io.discovery import check_file_size

MAX_PIXELS = 80_000_000
MAX_SIDE = 30_000

# Pillow supports many more formats, and one of them (EPS) runs an interpreter.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF")
_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_STRIP_ROWS = 256
_SIZE_LIMIT_HINT = f"the limit is {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} pixels a side; make it smaller"

# Our limit is below the size at which Pillow warns, so the warning would only repeat the refusal.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class DecodedImage(NamedTuple):
    pixels_bgr: Pixels
    scale: float
    """Pixels of the original for each of these."""


def decode_image(data: bytes, max_side: int | None = None) -> DecodedImage:
    """The first frame, upright, with any transparency over white. Raises InvalidImageError.

    An image longer than `max_side` is downscaled by an integer factor, to between `max_side / 2` and `max_side`.
    """
    check_file_size(len(data))
    if not data:
        raise InvalidImageError("the file is empty")
    is_heic = data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS
    formats = (*_FORMATS, "HEIF") if is_heic and _register_heic() else _FORMATS
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            width, height = image.size
            if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
                raise InvalidImageError(f"the picture is {width}x{height}: {_SIZE_LIMIT_HINT}")
            pixels = _to_bgr(_load_upright(image, max_side or MAX_SIDE))
    except InvalidImageError:
        raise
    except Image.DecompressionBombError:
        raise InvalidImageError(f"the picture has too many pixels: {_SIZE_LIMIT_HINT}") from None
    except UnidentifiedImageError:
        if is_heic and "HEIF" not in formats:
            raise InvalidImageError("HEIC photos need the heic extra; in a clone, run: pip install '.[heic]'") from None
        raise InvalidImageError("not a photo; use JPEG, PNG, WebP, HEIC, AVIF, GIF, TIFF, BMP or PNM") from None
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged files, and document few of them.
        raise InvalidImageError(f"the picture is damaged or cut short ({str(error).strip()})") from None
    return DecodedImage(pixels, max(width, height) / max(pixels.shape[:2]))


def read_pixel_count(file: BinaryIO) -> int | None:
    """Return the image's size from its header alone, or None if that cannot be read."""
    try:
        with Image.open(file, formats=_FORMATS) as image:
            return image.width * image.height
    except Exception:  # As in decode_image, which reports the cause.
        return None


@functools.cache
def _register_heic() -> bool:
    if importlib.util.find_spec("pillow_heif") is None:
        return False
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return True


def _load_upright(image: Image.Image, max_side: int) -> Image.Image:
    if (factor := math.ceil(max(image.size) / max_side)) > 1:
        # A JPEG is then decoded at a half, quarter or eighth of its size, which saves most of the time and memory.
        image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
    image.load()
    # Read after loading, since some decoders rotate the image themselves and then clear the tag. Unlike
    # ImageOps.exif_transpose, this rotates the downscaled image and does not rewrite EXIF, which may be malformed.
    transposition = _TRANSPOSITIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    image = _to_8_bit(image)
    if (factor := math.ceil(max(image.size) / max_side)) > 1:
        image = image.reduce(factor)
    return image if transposition is None else image.transpose(transposition)


def _to_8_bit(image: Image.Image) -> Image.Image:
    """In mode L or RGB."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion of high-bit-depth grey clips at 255, which gives a white image.
        values = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0)
        values *= 255 / (max(float(values.max()), 1) if image.mode == "F" else 65535)
        return Image.fromarray(np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8))
    if image.has_transparency_data:
        # What lies under transparent pixels is arbitrary, and may be a bystander who was cut out.
        cutout = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(cutout, mask=cutout)
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _to_bgr(image: Image.Image) -> Pixels:
    """Copied in strips, because one `tobytes` would hold two more copies of a large photo."""
    width, height = image.size
    pixels = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, _STRIP_ROWS):
        strip = image if height <= _STRIP_ROWS else image.crop((0, top, width, min(top + _STRIP_ROWS, height)))
        packed = strip.convert("RGB").tobytes("raw", "BGR")
        pixels[top : top + _STRIP_ROWS] = np.frombuffer(packed, np.uint8).reshape(-1, width, 3)
    return pixels
