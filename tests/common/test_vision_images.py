import contextlib
import struct
import subprocess
import sys
import unicodedata
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from facewire_common.errors import ConfigError, InvalidImageError, MalformedMessageError
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import MAX_FILE_BYTES, get_label, list_images, read_photo
from facewire_common.vision.image_io.jpeg import decode_jpeg, encode_jpeg
from tests.common.vision_samples import encode, orl

RGB = np.kron([[[200, 30, 30], [30, 200, 30], [30, 30, 200]], [[0] * 3, [128] * 3, [255] * 3]], np.ones((32, 32, 1)))
CHART = Image.fromarray(RGB.astype(np.uint8))


def encode_heic(image, **options):
    pillow_heif.register_heif_opener()
    return encode(image, "HEIF", **options)


def assert_shows(data, image):
    pixels = decode_image(data).pixels_bgr
    assert pixels.shape == (image.height, image.width, 3)
    assert np.abs(pixels[..., ::-1].astype(int) - np.asarray(image.convert("RGB"))).mean() < 6


@pytest.mark.parametrize(
    "case",
    "JPEG:RGB JPEG:L JPEG:CMYK PNG:RGBA PNG:LA PNG:P PNG:1 GIF:P WEBP:RGB AVIF:RGB BMP:RGB TIFF:CMYK PPM:RGB".split(),  # noqa: SIM905
)
def test_every_format_gives_the_same_picture(case):
    kind, mode = case.split(":")
    image = CHART.convert(mode)
    assert_shows(encode(image, kind), image)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled_not_clipped(kind):
    grey = np.asarray(CHART.convert("L"))
    assert (decode_image(encode(grey.astype(np.uint16) * 257, kind)).pixels_bgr[..., 0] == grey).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(kind, orientation):
    image = CHART.copy()
    exif = image.getexif()
    exif[274] = orientation
    data = encode_heic(CHART, exif=exif.tobytes()) if kind == "HEIF" else encode(CHART, kind, exif=exif.tobytes())
    assert_shows(data, ImageOps.exif_transpose(image))


def test_what_is_under_transparent_pixels_stays_hidden():
    image = CHART.convert("RGBA")
    image.putalpha(0)
    assert (decode_image(encode(image)).pixels_bgr == 255).all()


def test_heic_without_the_extra_names_it(tmp_path):
    (tmp_path / "photo").write_bytes(encode_heic(CHART))
    script = (
        "import sys; sys.modules['pillow_heif'] = None\n"
        "from facewire_common.vision.image_io.decode import decode_image; decode_image(open('photo', 'rb').read())"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "InvalidImageError: HEIC photos need the heic extra" in result.stderr


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_reduced_picture_reports_its_scale(kind):
    pixels, scale = decode_image(encode(CHART.resize((1500, 1000)), kind), max_side=400)
    assert (pixels.shape, scale) == ((250, 375, 3), 4)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(9000, 9000), (12_000, 12_000), (60_000, 60_000), (1, 1_000_000)])
def test_too_many_pixels_are_refused_from_the_header_alone(size):
    small = encode(CHART)
    header = b"IHDR" + struct.pack(">II", *size) + small[24:29]
    with pytest.raises(InvalidImageError, match="limit is 80 megapixels"):
        decode_image(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InvalidImageError, match="limit of 100 MB"):
        read_photo(tmp_path / "huge.jpg")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"hello", "not a photo"),
        (encode(CHART, "EPS"), "not a photo"),
        (encode(CHART, "JPEG")[:-60], "cut short"),
    ],
    ids=["empty", "text", "eps", "cut"],
)
def test_other_files_are_refused_with_the_reason(data, reason):
    with pytest.raises(InvalidImageError, match=reason):
        decode_image(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP"]), st.integers(0, 150), st.integers(0, 255))
def test_a_damaged_file_gives_pixels_or_invalid_image_error(kind, position, value):
    data = bytearray(encode(CHART, kind))
    data[position % len(data)] = value
    with contextlib.suppress(InvalidImageError):
        assert decode_image(bytes(data), 200).pixels_bgr.shape[2] == 3


def test_optimised_jpeg_is_smaller_with_the_same_pixels():
    face = orl()["s1"][0][10:102]
    small, standard = encode_jpeg(face, 30), encode_jpeg(face, 30, optimise=False)
    assert len(small) < len(standard) - 100
    assert (decode_jpeg(small, 92, grey=True) == decode_jpeg(standard, 92, grey=True)).all()


def test_jpeg_keeps_the_channel_order():
    blue = np.full((32, 32, 3), (250, 0, 0), np.uint8)
    assert np.abs(decode_jpeg(encode_jpeg(blue, 90), 32, grey=False).astype(int) - blue).max() < 5


def test_a_payload_that_is_not_the_agreed_jpeg_is_refused():
    face = orl()["s1"][0][10:102]
    good = encode_jpeg(face, 30)
    others = [encode(face), encode(face, "JPEG", progressive=True), encode_jpeg(face[1:, 1:], 30)]
    for data in [*others, encode_jpeg(np.dstack([face] * 3), 30), *(good[:cut] for cut in range(len(good) - 2))]:
        with pytest.raises(MalformedMessageError):
            decode_jpeg(data, 92, grey=True)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@example(94, b"\xff" * 4)
@given(st.integers(0, 260), st.binary(min_size=1, max_size=4))
def test_an_altered_payload_gives_a_crop_or_malformed_message_error(position, junk):
    good = encode_jpeg(orl()["s1"][0][10:102], 30)
    with contextlib.suppress(MalformedMessageError):
        assert decode_jpeg(good[:position] + junk + good[position + len(junk) :], 92, grey=True).shape == (92, 92)


@pytest.mark.parametrize(("quality", "kbits"), [(10, 6.90), (30, 11.03), (50, 13.94), (70, 17.64), (90, 28.83)])
def test_jpeg_sizes_match_the_thesis(shared, quality, kbits):
    faces = [np.asarray(Image.open(path)) for path in list_images(shared / "data/pubfig83")[::17]]
    sizes = [len(encode_jpeg(face, quality, optimise=False)) for face in faces]
    assert np.mean(sizes) * 8 / 1000 == pytest.approx(kbits, rel=0.03)


def make_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_listing_is_sorted_and_omits_system_files(tmp_path):
    photos = ["a.png", "ann/2019/x.HEIC", "ann/B.JPG", "bob.jpg/1.webp"]
    strays = [".DS_Store", "ann/._B.JPG", "ann/Thumbs.db", ".git/a.png", "ann/@eaDir/B.JPG/t.jpg", "__MACOSX/a.jpg"]
    make_files(tmp_path, photos + strays)
    assert list_images(tmp_path) == [tmp_path / name for name in photos]


def test_links_are_followed_without_loops_or_repeats(tmp_path):
    make_files(tmp_path, ["root/bob/1.jpg", "elsewhere/2.jpg", "neighbour/3.jpg"])
    root = tmp_path / "root"
    links = {"alias": "bob", "bob/up": "..", "bob/out": "../..", "cat": "../elsewhere", "self.jpg": "self.jpg"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert list_images(root) == [root / "bob/1.jpg", root / "cat/2.jpg"]


def test_a_missing_directory_is_named(tmp_path):
    with pytest.raises(ConfigError, match="nowhere"):
        list_images(tmp_path / "nowhere")


def test_the_label_is_the_first_subdirectory_composed(tmp_path):
    assert get_label(tmp_path, tmp_path / unicodedata.normalize("NFD", "Zoë/2019/1.jpg")) == "Zoë"
    assert get_label(tmp_path, tmp_path / "1.jpg") is None
