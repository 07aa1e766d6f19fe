"""Each format that cameras and recorders produce gives upright frames, with true indices and increasing times."""

from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

from tests.sensor.scenes import opened, read_all

X264 = {"preset": "ultrafast", "x264-params": "keyint=10:scenecut=0:bframes=2"}


def draw_picture(index, size):
    """Stripes give `index` in binary, and the top left corner is red."""
    pixels = np.full((size[1], size[0], 3), 100, np.uint8)
    pixels[48:80, :128] = np.repeat(40 + 160 * np.unpackbits(np.uint8(index)), 16)[:, None]
    pixels[:16, :16] = 0, 0, 255
    return pixels


def read_index(frame):
    return np.packbits(frame.pixels_bgr[64, 8:128:16, 1] > 120)[0]


def encode(path, codec="libx264", options=X264, *, count=30, size=(128, 96), ticks=None, rotation=0, **attributes):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 10, options)
        stream.codec_context.width, stream.codec_context.height = size
        for name, value in attributes.items():
            setattr(stream.codec_context, name, value)
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(count):
            frame = av.VideoFrame.from_ndarray(draw_picture(index, size), "bgr24")
            frame.pts, frame.time_base = ticks[index] if ticks else index, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_as_still(path, **settings):
    with opened(path, **settings) as source:
        source.scene_monitor = SimpleNamespace(is_idle=True, frame_period_s=0, detect_change=lambda _: False)
        return list(iter(source.read, None))


FORMATS = {
    "b_frames.mp4": {},
    "b_frames.mkv": {},
    "raw.h264": {},
    "interlaced.ts": {"options": {"x264-params": "keyint=10:scenecut=0:tff=1"}},
    "hevc_10_bit.mp4": {
        "codec": "libx265",
        "options": {"preset": "ultrafast", "x265-params": "keyint=10:open-gop=0:log-level=none"},
        "pix_fmt": "yuv420p10le",
    },
    "av1.mp4": {"codec": "libsvtav1", "options": {"preset": "11", "g": "10", "svtav1-params": "lp=1"}},
    "mjpeg.avi": {"codec": "mjpeg", "options": {}, "pix_fmt": "yuvj422p"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_format_gives_true_indices_with_and_without_skipping(tmp_path, name):
    path = encode(tmp_path / name, count=65, **FORMATS[name])
    frames, sparse_frames = read_all(path), read_as_still(path)
    assert [frame.index for frame in frames] == list(range(65))
    assert len(sparse_frames) < 60
    for frame in frames + sparse_frames:
        assert read_index(frame) == frame.index
        assert frame.scene_time_s == pytest.approx(frame.index / 10)
        assert frame.pixels_bgr[4, 4].tolist() == pytest.approx([0, 0, 255], abs=25)
        assert frame.motion_pixels.shape == (96, 128)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("pyramid", ["none", "normal"])
def test_unneeded_non_reference_frames_are_not_decoded(tmp_path, name, pyramid):
    options = {"x264-params": f"keyint=20:scenecut=0:bframes=3:b-adapt=0:b-pyramid={pyramid}"}
    path = encode(tmp_path / name, options=options, count=130)
    expected, frames = read_all(path), []
    with opened(path) as source:
        source.scene_monitor = monitor = SimpleNamespace(is_idle=False, frame_period_s=0.3, detect_change=lambda _: 0)
        for frame in iter(source.read, None):
            frames.append(frame)
            monitor.is_idle = 50 <= frame.index < 100
    assert any(frame.was_still for frame in frames)
    assert sum(1 + frame.skipped_count for frame in frames) == 130
    assert all(np.array_equal(frame.pixels_bgr, expected[frame.index].pixels_bgr) for frame in frames)
    assert all(frame.was_still or frame.skipped_count <= 2 for frame in frames)
    assert sum(frame.index < 50 for frame in frames) < 40


def test_open_gop_keeps_true_indices_after_skipping(tmp_path):
    options = {"x264-params": "keyint=10:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
    path = encode(tmp_path / "a.mp4", options=options, count=65)
    sparse_frames = read_as_still(path)
    assert len(sparse_frames) < 60
    for frame in sparse_frames:
        # A key frame is returned before its leading frames arrive, so they are not counted yet.
        assert 0 <= read_index(frame) - frame.index <= (3 if frame.skipped_count else 0)


@pytest.mark.parametrize(
    ("rotation", "shape", "corner"), [(90, (128, 96), (-1, 0)), (180, (96, 128), (-1, -1)), (-90, (128, 96), (0, -1))]
)
def test_rotation_flag_is_applied(tmp_path, rotation, shape, corner):
    for frame in read_as_still(encode(tmp_path / "a.mp4", count=45, rotation=rotation)):
        assert frame.motion_pixels.shape == frame.pixels_bgr.shape[:2] == shape
        assert frame.pixels_bgr[corner][2] > 230 > frame.pixels_bgr[corner][0]


@pytest.mark.parametrize(
    ("flag", "settings", "shape"),
    [
        (Fraction(2), {}, (96, 256)),
        (Fraction(1, 2), {}, (192, 128)),
        (Fraction(2), {"resolution": (128, 128)}, (48, 128)),
        (Fraction(2), {"aspect_ratio": "2:1"}, (96, 192)),
        (Fraction(1), {"aspect_ratio": "2:1", "rotation": 90}, (192, 96)),
    ],
)
def test_squeezed_picture_is_stretched(tmp_path, flag, settings, shape):
    frame = read_all(encode(tmp_path / "a.mp4", count=2, sample_aspect_ratio=flag), **settings)[0]
    assert frame.motion_pixels.shape == frame.pixels_bgr.shape[:2] == shape


@pytest.mark.parametrize("suffix", ["h264", "ts"])
def test_resolution_and_pixel_format_may_change(tmp_path, suffix):
    parts = [{}, {"size": (202, 150)}, {"pix_fmt": "yuv444p"}, {"pix_fmt": "yuv420p10le"}]
    path = tmp_path / f"joined.{suffix}"
    path.write_bytes(b"".join(encode(tmp_path / f"a.{suffix}", count=10, **part).read_bytes() for part in parts))
    frames = read_all(path)
    assert [frame.pixels_bgr.shape[1] for frame in frames] == [128] * 10 + [202] * 10 + [128] * 20
    assert [read_index(frame) for frame in frames] == list(range(10)) * 4
    assert [frame.scene_time_s for frame in frames] == pytest.approx([index / 10 for index in range(40)])


def test_variable_frame_rate_keeps_its_times(tmp_path):
    ticks = [0, 1, 2, 7, 8, 30, 31, 33, 34, 50]
    frames = read_all(encode(tmp_path / "a.mkv", count=10, ticks=ticks))
    assert [frame.scene_time_s for frame in frames] == pytest.approx([tick / 10 for tick in ticks])


@pytest.mark.parametrize("seed", range(5))
def test_decoding_recovers_from_lost_packets(tmp_path, seed):
    path = encode(tmp_path / "a.ts", count=60)
    packets = np.frombuffer(path.read_bytes(), np.uint8).reshape(-1, 188)
    lost = np.random.default_rng(seed).integers(len(packets) // 5, len(packets) // 2, 8)
    path.write_bytes(np.delete(packets, lost, axis=0).tobytes())
    frames = read_all(path)
    assert [read_index(frame) for frame in frames[-10:]] == list(range(50, 60))
    assert (np.diff([frame.scene_time_s for frame in frames]) > 0).all()
