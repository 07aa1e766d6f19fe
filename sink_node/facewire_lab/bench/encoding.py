"""Encodes images as a network camera would, for benchmarks and tests."""

from collections.abc import Iterable
from pathlib import Path

import av

from facewire_common.datatypes import Pixels


def encode_h264(
    path: Path, images: Iterable[Pixels], fps: int, key_interval_s: float, bit_rate: int | None = None, **x264: object
) -> Path:
    """With no B-frames and a fixed key frame interval, at a constant `bit_rate` or else at constant quality."""
    settings = {"keyint": round(fps * key_interval_s), "scenecut": 0, "bframes": 0, "threads": 1}
    if bit_rate:
        rate_kbps = bit_rate // 1000
        settings |= {"bitrate": rate_kbps, "vbv-maxrate": rate_kbps, "vbv-bufsize": rate_kbps, "filler": 1}
    parameters = ":".join(f"{key}={value}" for key, value in (settings | x264).items())
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "superfast", "x264-params": parameters})
        for index, pixels_bgr in enumerate(images):
            if not index:
                stream.codec_context.height, stream.codec_context.width = pixels_bgr.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels_bgr, "bgr24")))
        container.mux(stream.encode())
    return path
