"""FFmpeg's decoders and colour conversion, through PyAV."""

from __future__ import annotations

import threading
from typing import cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from facewire_common.datatypes import Pixels
from facewire_sensor.capture.geometry import Geometry

_DEFAULT_FPS = 25.0
_MAX_PIXELS = 8192 * 8192
# The formats whose first plane is 8-bit luma alone.
_LUMA_FORMATS = {"gray", "nv12", "nv21", *(f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (411, 420, 422, 444))}
# A reformatter caches its tables, but is not thread-safe.
_reformatters = threading.local()


def _convert_frame(frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
    reformatter: VideoReformatter = vars(_reformatters).setdefault(pixel_format, VideoReformatter())
    return reformatter.reformat(frame, format=pixel_format, threads=1)


class DecodedPicture:
    def __init__(self, frame: av.VideoFrame, geometry: Geometry) -> None:
        self._frame, self._geometry, self.shape = frame, geometry, geometry.shape

    def to_luma(self) -> Pixels:
        frame = self._frame if self._frame.format.name in _LUMA_FORMATS else _convert_frame(self._frame, "gray")
        plane = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
        return self._geometry.apply(rows[: frame.height, : frame.width])

    def to_bgr(self) -> Pixels:
        pixels = cast(Pixels, _convert_frame(self._frame, "bgr24").to_ndarray())
        return np.ascontiguousarray(self._geometry.apply(pixels))


class VideoCodec:
    """One stream's parameters and two decoders. It outlives its container."""

    def __init__(self, context: av.VideoCodecContext, fps: float = 0, container_aspect: float = 0) -> None:
        self.interval_s = 1 / (fps if 0 < fps <= 1000 else _DEFAULT_FPS)
        self.name = context.codec.canonical_name
        self.context = context
        # Key frames are inspected by a second decoder, so that the first can still decode the packets before them.
        self._key_context = cast(av.VideoCodecContext, av.CodecContext.create(context.codec, "r"))
        self._key_context.extradata = context.extradata
        self._key_context.width, self._key_context.height = context.width, context.height
        for each in context, self._key_context:
            each.thread_count, each.options = 1, {"max_pixels": str(_MAX_PIXELS)}
        # The container's flag overrides the bitstream's. The bitstream's can change in mid-stream.
        self._container_aspect = 0 if container_aspect == _get_pixel_aspect(context) else container_aspect

    @classmethod
    def from_stream(cls, stream: av.VideoStream) -> VideoCodec:
        fps = stream.guessed_rate or stream.average_rate
        aspect = stream.sample_aspect_ratio
        return cls(stream.codec_context, float(fps) if fps else 0, float(aspect) if aspect else 0)

    @property
    def pixel_aspect(self) -> float:
        return self._container_aspect or _get_pixel_aspect(self.context) or 1.0

    def decode_packet(self, packet: av.Packet[av.VideoStream] | None, is_optional: bool = False) -> list[av.VideoFrame]:
        """A damaged packet gives no frame. None drains the decoder, which must then resume at a key frame.

        An optional H.264 packet is skipped unless other frames refer to it. In H.265, higher temporal layers may refer
        to a frame that is flagged as non-reference.
        """
        self.context.skip_frame = "NONREF" if is_optional and self.name == "h264" else "DEFAULT"
        return _decode_packet(self.context, packet)

    def decode_key_frame(self, packet: av.Packet[av.VideoStream]) -> av.VideoFrame | None:
        """Leaves the state of `decode_packet` as it is."""
        frames = _decode_packet(self._key_context, packet) + _decode_packet(self._key_context, None)
        return frames[0] if frames and not frames[0].is_corrupt else None


def _get_pixel_aspect(context: av.VideoCodecContext) -> float:
    return float(context.sample_aspect_ratio) if context.sample_aspect_ratio else 0


def _decode_packet(context: av.VideoCodecContext, packet: av.Packet[av.VideoStream] | None) -> list[av.VideoFrame]:
    try:
        return context.decode(packet)
    except av.FFmpegError:
        return []
    finally:
        if packet is None:
            context.flush_buffers()


def find_video_stream(container: av.container.InputContainer) -> av.VideoStream | None:
    """The first one that has a decoder and is not cover art."""
    cover_art = av.stream.Disposition.attached_pic
    streams = (each for each in container.streams.video if each.codec_context and not each.disposition & cover_art)
    return next(streams, None)
