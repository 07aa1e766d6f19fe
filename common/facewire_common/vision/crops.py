"""Resizes and validates images that are declared to be face crops, for models that have no detector."""

import numpy as np
from PIL import Image

from facewire_common.datatypes import Pixels

_MAX_ASPECT = 3
_THUMBNAIL_SIDE = 20
_RAMP = np.arange(_THUMBNAIL_SIDE) - (_THUMBNAIL_SIDE - 1) / 2
_RAMP /= np.linalg.norm(_RAMP) * np.sqrt(_THUMBNAIL_SIDE)
# In grey levels, after removing any linear gradient. The flattest face of PubFig83 has 16.
_MIN_CONTRAST = 1.0
# Between neighbours in the thumbnail. Noise has about 0, and the most textured face of PubFig83 has 0.52.
_MIN_CORRELATION = 0.45


def to_grey(pixels_bgr: Pixels) -> Pixels:
    """Luma, as JPEG defines it. A grey image keeps its exact values."""
    return np.array(_convert_to_grey_image(pixels_bgr))


def fit_crop(pixels_bgr: Pixels, size: int) -> Pixels | None:
    """The whole image as grey (size, size), or None if it is blank, noise, tiny or very elongated."""
    short, long = sorted(pixels_bgr.shape[:2])
    if short < _THUMBNAIL_SIDE or long > _MAX_ASPECT * short:
        return None
    image = _convert_to_grey_image(pixels_bgr)
    if image.size != (size, size):
        image = image.resize((size, size), Image.Resampling.BICUBIC)
    return np.array(image) if _has_structure(image) else None


def _convert_to_grey_image(pixels_bgr: Pixels) -> Image.Image:
    height, width = pixels_bgr.shape[:2]
    return Image.frombytes("RGB", (width, height), pixels_bgr.tobytes(), "raw", "BGR").convert("L")


def _has_structure(image: Image.Image) -> bool:
    """Networks normalise contrast, so the noise in a blank image would give features of normal magnitude."""
    values = np.array(image.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BOX), np.float64)
    values -= values.mean() + _RAMP * (values.sum(axis=0) @ _RAMP) + _RAMP[:, None] * (values.sum(axis=1) @ _RAMP)
    variance = np.vdot(values, values) / values.size
    down, across = values[1:] - values[:-1], values[:, 1:] - values[:, :-1]
    roughness = (np.vdot(down, down) + np.vdot(across, across)) / (4 * down.size)
    return bool(variance >= _MIN_CONTRAST**2 and roughness <= (1 - _MIN_CORRELATION) * variance)
