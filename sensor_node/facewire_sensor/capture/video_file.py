"""A video file as a finite source. It is decoded as a stream would be."""

import logging
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import av

from facewire_common.clock import monotonic_ns
from facewire_common.datatypes import Frame
from facewire_common.errors import CameraError
from facewire_sensor.capture.codec import VideoCodec, find_video_stream
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.decoder import GatedDecoder, TimedPacket
from facewire_sensor.capture.source import FrameSource
from facewire_sensor.capture.stills import compute_fingerprint

log = logging.getLogger(__name__)


class VideoFile(FrameSource):
    finite = True

    def __init__(self, path: Path, config: CameraConfig, start_s: float = 0.0) -> None:
        self.name = str(path)
        self._path, self._start_s, self._is_demuxed = path, start_s, False
        unreadable = f"{path} is not a video that FFmpeg can read"
        with ExitStack() as stack:
            try:
                # FFmpeg gets the descriptor, so that it interprets nothing in the name. No other protocol is allowed,
                # so a playlist cannot make it open other files or URLs.
                options = {"fd": str(stack.enter_context(path.open("rb")).fileno()), "protocol_whitelist": "fd"}
                container = stack.enter_context(av.open("fd:", container_options=options))
            except av.FFmpegError as error:
                raise CameraError(f"{unreadable} ({error.strerror}); try H.264 in MP4") from None
            except OSError as error:
                raise CameraError(f"cannot read {path}: {error.strerror}") from None
            if (stream := find_video_stream(container)) is None:
                raise CameraError(f"{unreadable} (no video stream has a decoder); try H.264 in MP4")
            self._decoder = GatedDecoder(VideoCodec.from_stream(stream), config, start_s=start_s)
            self._packets = container.demux(stream)
            duration_s = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0.0
            self._declared_s = duration_s
            if container.format.name == "avi":
                # Its duration is estimated from the file's size, but its header counts the frames.
                self._declared_s = stream.frames * float(stream.time_base or 0)
            self._first_frame = self._decode_frame()
            if self._first_frame is None:
                raise CameraError(f"{unreadable} (it has no frames); try H.264 in MP4")
            self._resources = stack.pop_all()

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint([self._path])

    def read(self) -> Frame | None:
        frame, self._first_frame = self._first_frame or self._decode_frame(), None
        if frame is None and not self.ended:
            self.ended, played_s = True, self._decoder.scene_time_s - self._start_s
            if self._declared_s - played_s > 1 + 2 * self._decoder.codec.interval_s:
                log.warning(
                    "%s ends after %.1f of its %.1f s; it may be damaged", self.name, played_s, self._declared_s
                )
        return frame

    def _decode_frame(self) -> Frame | None:
        while (frame := self._decoder.pop_frame()) is None and not self._is_demuxed:
            try:
                packet = next(self._packets)
            except (StopIteration, av.FFmpegError):
                self._is_demuxed = True
                self._decoder.finish()
            else:
                if packet.size:
                    self._decoder.push_packet(TimedPacket.from_demuxer(packet, monotonic_ns()), self.scene_monitor)
        return frame

    def close(self) -> None:
        self._resources.close()
