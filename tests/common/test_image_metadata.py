"""Removing metadata from image files."""

import io

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.metadata import strip_metadata
from tests.common.vision_samples import encode

SECRET = b"51.5007N 0.1246W"
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)


def build_exif(orientation=1):
    exif = Image.Exif()
    exif[274], exif[270] = orientation, SECRET.decode()
    return exif


def add_jpeg_segment(data, marker, payload):
    return data[:2] + bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload + data[2:]


def build_files():
    text = PngImagePlugin.PngInfo()
    text.add_text("Location", SECRET.decode())
    jpeg, thumbnail = encode(PIXELS, "JPEG"), encode(PIXELS[:8, :8], "JPEG", comment=SECRET)
    return {
        "exif": encode(PIXELS, "JPEG", exif=build_exif()),
        "rotated": encode(PIXELS, "JPEG", exif=build_exif(6)),
        "progressive": encode(PIXELS, "JPEG", xmp=SECRET, comment=SECRET, icc_profile=SECRET, progressive=True),
        "restart markers": encode(PIXELS, "JPEG", comment=SECRET, restart_marker_blocks=1),
        "cmyk": encode(Image.fromarray(PIXELS).convert("CMYK"), "JPEG", exif=build_exif()),
        "iptc": add_jpeg_segment(jpeg, 0xED, b"Photoshop 3.0\0" + SECRET),
        "thumbnail": add_jpeg_segment(jpeg, 0xE0, b"JFXX\0\x10" + thumbnail),
        "trailer": jpeg + thumbnail,
        "png": encode(PIXELS, pnginfo=text, exif=build_exif(3)) + SECRET,
        "webp": encode(PIXELS, "WEBP", exif=build_exif(), xmp=SECRET),
        "tiff": encode(PIXELS, "TIFF", description=SECRET.decode()),
        "gif": encode(PIXELS, "GIF", comment=SECRET),
    }


@pytest.mark.parametrize("kind", build_files())
def test_only_the_upright_pixels_remain(kind):
    original = build_files()[kind]
    stripped = strip_metadata(original)
    assert SECRET in original
    assert SECRET not in stripped
    assert not Image.open(io.BytesIO(stripped)).getexif()
    assert np.array_equal(decode_image(stripped).pixels_bgr, decode_image(original).pixels_bgr)
    assert strip_metadata(stripped) == stripped


@pytest.mark.parametrize("kind", ["exif", "progressive", "restart markers", "thumbnail", "trailer"])
def test_an_upright_jpeg_is_not_encoded_again(kind):
    original = build_files()[kind]
    assert strip_metadata(original)[-200:] in original
