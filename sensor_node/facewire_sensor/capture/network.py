"""A network camera as a live source. Its thread only queues packets; the reader decodes those that it needs."""

import threading
from collections import deque
from collections.abc import Callable

from facewire_common.clock import monotonic_ns
from facewire_common.datatypes import Frame
from facewire_sensor.capture.address import StreamAddress
from facewire_sensor.capture.codec import VideoCodec
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.decoder import MAX_HOLD_S, GatedDecoder, TimedPacket
from facewire_sensor.capture.live import READ_TIMEOUT_S, Camera, LiveSource
from facewire_sensor.capture.rtsp import RtspCamera
from facewire_sensor.capture.source import CameraState, FrameSource
from facewire_sensor.capture.tls import create_tls_context

_MAX_QUEUED_BYTES, _MAX_QUEUED_S = 12_000_000, 15.0
_MAX_LAG_S = 0.5
"""An older frame is dropped if newer packets are waiting."""
_CATCH_UP_LAG_S, _CATCH_UP_RATE = 4.0, 0.5
"""Held packets are late by design. The lag allowed after them starts here, and falls by this much each second."""
_MAX_FAILURE_COUNT = 600

_Item = tuple[VideoCodec, TimedPacket]


def open_network_camera(address: StreamAddress, config: CameraConfig, stop: threading.Event) -> FrameSource:
    """Raises ConfigError if the TLS settings cannot be used."""
    tls_context = create_tls_context(address, config)
    if address.url.startswith("rtsp"):
        return NetworkSource(address.name, lambda: RtspCamera(address, config, tls_context), config, stop)
    from facewire_sensor.capture.http import HttpCamera

    return NetworkSource(address.name, lambda: HttpCamera(address, config, tls_context), config, stop)


class NetworkSource(LiveSource[_Item]):
    def __init__(
        self, name: str, connect: Callable[[], Camera[_Item]], config: CameraConfig, stop: threading.Event
    ) -> None:
        self._queue: deque[tuple[int, VideoCodec, TimedPacket]] = deque()
        """Each packet with its index, and the codec of its connection."""
        self._queued_bytes = 0
        self._decoder: GatedDecoder | None = None
        self._next_packet_index = 0
        self._is_draining = False
        self._held_at_ns = 0
        super().__init__(name, connect, config, stop)

    def _get_status(self) -> tuple[CameraState, str | None]:
        status, decoder = super()._get_status(), self._decoder
        if status[0] == "ok" and decoder and decoder.failure_count > _MAX_FAILURE_COUNT:
            return "frozen", f"{self.name} sends {decoder.codec.name} data that cannot be decoded; try another codec"
        return status

    def _store_item(self, item: _Item) -> bool:
        codec, timed = item
        self._queue.append((self._frame_count, codec, timed))
        self._queued_bytes += timed.packet.size
        queued_s = (timed.received_at_ns - self._queue[0][2].received_at_ns) / 1e9
        if self._queued_bytes > _MAX_QUEUED_BYTES or queued_s > _MAX_QUEUED_S:
            # The reader is too slow even to decode, so the oldest group of pictures is dropped.
            self._pop_packet()
            while self._queue and not self._queue[0][2].packet.is_keyframe:
                self._pop_packet()
        return True

    def _pop_packet(self) -> tuple[int, VideoCodec, TimedPacket]:
        entry = self._queue.popleft()
        self._queued_bytes -= entry[2].packet.size
        return entry

    def read(self) -> Frame | None:
        deadline_ns = monotonic_ns() + READ_TIMEOUT_S * 1e9
        while not self._should_stop():
            frame = self._decoder.pop_frame() if self._decoder else None
            if frame is None:
                if not self._feed_decoder() or (monotonic_ns() > deadline_ns and self._is_holding()):
                    return None
            # A reader that can never catch up still gets a frame after each timeout.
            elif not self._is_stale(frame) or monotonic_ns() > deadline_ns:
                return frame
        return None

    def _is_holding(self) -> bool:
        """Whether the decoder has nothing to return, because the scene is still or the stream is undecodable."""
        decoder = self._decoder
        return decoder is None or decoder.held_since_ns is not None or decoder.failure_count > _MAX_FAILURE_COUNT

    def _is_stale(self, frame: Frame) -> bool:
        now_ns = monotonic_ns()
        max_lag_s = max(_MAX_LAG_S, _CATCH_UP_LAG_S - _CATCH_UP_RATE * (now_ns - self._held_at_ns) / 1e9)
        return bool(self._queue) and not frame.was_still and now_ns - frame.captured_at_ns > max_lag_s * 1e9

    def _feed_decoder(self) -> bool:
        """False if the wait for a packet timed out."""
        self._wait_for_item(lambda: self._queue)
        decoder = self._decoder
        if decoder and decoder.held_since_ns is not None:
            self._held_at_ns = monotonic_ns()
            if not self._queue and self._held_at_ns - decoder.held_since_ns > (MAX_HOLD_S - READ_TIMEOUT_S) * 1e9:
                decoder.release_held()
                return True
        with self._changed:
            if not self._queue:
                return False
            index, codec, timed = self._queue[0]
            is_continuous = decoder is not None and codec is decoder.codec and index == self._next_packet_index
            if decoder and not is_continuous and not self._is_draining:
                decoder.finish()
                self._is_draining = True
                return True
            self._pop_packet()
        if decoder is None or not is_continuous:
            start_s = max(timed.received_at_ns / 1e9, decoder.scene_time_s + codec.interval_s if decoder else 0)
            decoder = self._decoder = GatedDecoder(codec, self._config, index, start_s)
        self._next_packet_index, self._is_draining = index + 1, False
        decoder.push_packet(timed, self.scene_monitor)
        return True
