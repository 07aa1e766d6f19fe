"""Decodes video packets into frames. While the scene is static, only key frames are decoded. It does no I/O.

The packets after a key frame are held. If the next key frame shows the same scene, they are discarded. If it differs,
or their sizes suggest motion, or no key frame comes in time, they are decoded, so the frames only arrive late.
While it changes, the frames between those that the consumer needs are decoded only if other frames refer to them.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, replace

import av

from facewire_common.datatypes import Frame
from facewire_sensor.capture.codec import DecodedPicture, VideoCodec
from facewire_sensor.capture.config import CameraConfig
from facewire_sensor.capture.geometry import Geometry
from facewire_sensor.capture.packet_sizes import PacketSizeMonitor, measure_payload
from facewire_sensor.capture.source import SceneMonitor

MAX_HOLD_S = 2.0
_HOLD_TOLERANCE_S = 0.05
"""For time stamp jitter, and for 60 frames at 29.97 a second."""
_MAX_KEY_INTERVAL_S = 4.1
"""In a longer group of pictures there is little to save, and too few groups to learn the packet sizes from."""
_MAX_HELD_BYTES, _MAX_HELD_PACKETS = 8_000_000, 600
_MIN_INSPECTION_PERIOD_S = 0.39
"""Key frames that come sooner are held too. In MJPEG every frame is one."""
_AWAKE_S = 0.5
"""Decoding continues this long after an unusual size, so that the motion gate can judge it."""
_MAX_REORDERED_PACKETS = 64
_TIMESTAMP_TOLERANCE_S = 0.002


class _Timeline:
    """Increasing time from time stamps, which raw streams lack and joined files restart."""

    def __init__(self, interval_s: float, now_s: float) -> None:
        self.now_s, self._interval_s = now_s, interval_s
        self._timestamp_s: float | None = None
        self._has_started = False

    def advance(self, timestamp_s: float | None, frame_count: int = 1) -> float:
        if timestamp_s is not None and self._timestamp_s is not None and timestamp_s > self._timestamp_s:
            self.now_s += timestamp_s - self._timestamp_s
        elif self._has_started:
            self.now_s += frame_count * self._interval_s
        self._timestamp_s, self._has_started = timestamp_s, True
        return self.now_s


@dataclass(frozen=True)
class TimedPacket:
    packet: av.Packet[av.VideoStream]
    received_at_ns: int
    presentation_s: float | None
    decoding_s: float | None
    is_optional: bool = False
    """Whether the consumer can do without its frame."""

    @classmethod
    def from_demuxer(cls, packet: av.Packet[av.VideoStream], received_at_ns: int) -> TimedPacket:
        unit_s = float(packet.time_base) if packet.time_base else 0.0
        presentation_s, decoding_s = (None if ticks is None else ticks * unit_s for ticks in (packet.pts, packet.dts))
        return cls(packet, received_at_ns, presentation_s, decoding_s)


def _is_first_in_period(presentation_s: float | None, interval_s: float, period_s: float) -> bool:
    if presentation_s is None or not period_s:
        return True
    time_s = presentation_s + _TIMESTAMP_TOLERANCE_S
    return time_s // period_s != (time_s - interval_s) // period_s


class GatedDecoder:
    """Call `pop_frame` until it returns None before each `push_packet`, so that the scene monitor is up to date."""

    def __init__(self, codec: VideoCodec, config: CameraConfig, first_index: int = 0, start_s: float = 0.0) -> None:
        self.codec, self._config = codec, config
        self.next_index = first_index
        self.failure_count = 0
        """Packets decoded since the last one that gave a frame."""
        self._held: list[TimedPacket] = []
        self._held_bytes = 0
        self._released: deque[TimedPacket] = deque()
        self._frames: deque[Frame] = deque()
        self._in_flight: dict[int, TimedPacket] = {}
        """The packets that the decoder has been given and has not returned a frame for, by their serial numbers."""
        self._serial_number = 0
        self._inspected_key: TimedPacket | None = None
        """The key frame that was last returned instead of held packets. Decoding resumes from it."""
        self._resumes_after_s = -math.inf
        self._is_finished = False
        self._sizes = PacketSizeMonitor()
        self._packet_time, self._scene_time = _Timeline(codec.interval_s, 0), _Timeline(codec.interval_s, start_s)
        self._inspected_at_s = self._awake_until_s = self._key_at_s = 0.0
        self._key_interval_s = 0.0
        self._position = 0
        """Packets since the last key frame."""
        self._rotation = 0

    @property
    def scene_time_s(self) -> float:
        return self._scene_time.now_s

    @property
    def held_since_ns(self) -> int | None:
        return self._held[0].received_at_ns if self._held else None

    def push_packet(self, timed: TimedPacket, monitor: SceneMonitor | None) -> None:
        packet, previous_s = timed.packet, self._packet_time.now_s
        now_s = self._packet_time.advance(timed.decoding_s)
        interval_s = max(now_s - previous_s, self.codec.interval_s)
        if monitor and not _is_first_in_period(timed.presentation_s, interval_s, monitor.frame_period_s):
            timed = replace(timed, is_optional=True)
        self._position = 0 if packet.is_keyframe else self._position + 1
        if packet.is_keyframe:
            self._key_interval_s, self._key_at_s = now_s - self._key_at_s, now_s
        if monitor is None or not monitor.is_idle or packet.is_discard:
            self._sizes.discard_unconfirmed()
            self._hold_packet(timed)
            self.release_held()
            return
        if not self._held:
            self._sizes.confirm_still()
        if not packet.is_keyframe and self._sizes.is_unusual(measure_payload(bytes(packet)), self._position):
            self._awake_until_s = now_s + _AWAKE_S
        deadline_s = self._inspected_at_s + MAX_HOLD_S + _HOLD_TOLERANCE_S
        is_inspection_due = packet.is_keyframe and now_s - self._inspected_at_s >= _MIN_INSPECTION_PERIOD_S
        if is_inspection_due and self._held and self._skip_to_key_frame(timed, monitor):
            self._inspected_at_s = now_s
            return
        self._hold_packet(timed)
        if (
            is_inspection_due
            or now_s < self._awake_until_s
            # Holding saves nothing unless a key frame comes before the deadline.
            or max(now_s + self.codec.interval_s, self._key_at_s + self._key_interval_s) > deadline_s
            or now_s - self._key_at_s > _MAX_KEY_INTERVAL_S
            or self._held_bytes > _MAX_HELD_BYTES
            or len(self._held) > _MAX_HELD_PACKETS
        ):
            self.release_held()

    def release_held(self) -> None:
        self._released.extend(self._held)
        self._held, self._held_bytes, self._inspected_at_s = [], 0, self._packet_time.now_s

    def finish(self) -> None:
        """There are no more packets. `pop_frame` returns all that remains."""
        self.release_held()
        self._is_finished = True

    def pop_frame(self) -> Frame | None:
        """Decodes no further than the frame that it returns."""
        while not self._frames and self._released:
            self._decode_packet(self._released.popleft())
        if not self._frames and self._is_finished:
            self._is_finished = False
            self._queue_frames(self.codec.decode_packet(None))
        return self._frames.popleft() if self._frames else None

    def _hold_packet(self, timed: TimedPacket) -> None:
        self._held.append(timed)
        self._held_bytes += timed.packet.size

    def _skip_to_key_frame(self, key: TimedPacket, monitor: SceneMonitor) -> bool:
        """Replace the held packets by `key`'s frame, unless it shows a change or cannot be decoded alone."""
        decoded = self.codec.decode_key_frame(key.packet)
        if decoded is None:
            return False
        frame = Frame(self._wrap_picture(decoded), 0, key.received_at_ns)
        if monitor.detect_change(frame):
            return False
        count = len(self._held) + (0 if self._inspected_key else self._drain_decoder())
        count += self._pop_skipped_packets(math.inf)
        index, time_s = self.next_index + count, self._scene_time.advance(key.presentation_s, count + 1)
        self._frames.append(replace(frame, index=index, scene_time_s=time_s, skipped_count=count, was_still=True))
        self.next_index, self._inspected_key, self._held, self._held_bytes = index + 1, key, [], 0
        return True

    def _drain_decoder(self) -> int:
        """Queue the buffered frames that are shown before every held packet's, and return the count of the others."""
        first_held_s = min(timed.presentation_s or 0.0 for timed in self._held)
        buffered = [frame for frame in self.codec.decode_packet(None) if frame.pts in self._in_flight]
        earlier = [frame for frame in buffered if (self._in_flight[frame.pts or 0].presentation_s or 0) < first_held_s]
        self._queue_frames(earlier)
        for frame in buffered:
            self._in_flight.pop(frame.pts or 0, None)
        return len(buffered) - len(earlier)

    def _pop_skipped_packets(self, before_s: float) -> int:
        """Frames leave the decoder in presentation order, so an earlier optional packet has been skipped."""
        serial_numbers = [
            number
            for number, timed in self._in_flight.items()
            if timed.is_optional and (timed.presentation_s or 0) < before_s
        ]
        for number in serial_numbers:
            del self._in_flight[number]
        return len(serial_numbers)

    def _decode_packet(self, timed: TimedPacket) -> None:
        if key := self._inspected_key:
            self._inspected_key = None
            self._resumes_after_s = -math.inf if key.presentation_s is None else key.presentation_s
            # Its frame has been returned already, so it gets no serial number.
            key.packet.pts = key.packet.dts = None
            self._queue_frames(self.codec.decode_packet(key.packet))
        is_leading = timed.presentation_s is not None and timed.presentation_s < self._resumes_after_s
        if is_leading and not timed.packet.is_keyframe:
            # A leading frame of an open GOP depends on the packets that were discarded.
            self.next_index += 1
            return
        self._resumes_after_s = -math.inf
        # The decoder copies `pts` to the packet's frame, however it reorders them.
        self._serial_number += 1
        timed.packet.pts, timed.packet.dts = self._serial_number, None
        self._in_flight[self._serial_number] = timed
        self._in_flight.pop(self._serial_number - _MAX_REORDERED_PACKETS, None)
        self.failure_count += 1
        self._queue_frames(self.codec.decode_packet(timed.packet, timed.is_optional))

    def _queue_frames(self, decoded_frames: list[av.VideoFrame]) -> None:
        for decoded in decoded_frames:
            if decoded.pts is None or decoded.pts not in self._in_flight:
                continue
            timed = self._in_flight.pop(decoded.pts)
            skipped_count = self._pop_skipped_packets(timed.presentation_s or 0)
            # FFmpeg's angle is anticlockwise. The container's flag reaches the main decoder alone.
            self._rotation = round(-decoded.rotation / 90) % 4 * 90
            time_s = self._scene_time.advance(timed.presentation_s)
            picture, index = self._wrap_picture(decoded), self.next_index + skipped_count
            self._frames.append(Frame(picture, index, timed.received_at_ns, time_s, skipped_count=skipped_count))
            self.next_index, self.failure_count = index + 1, 0

    def _wrap_picture(self, decoded: av.VideoFrame) -> DecodedPicture:
        flags = self.codec.pixel_aspect, self._rotation
        return DecodedPicture(decoded, Geometry.compute(decoded.width, decoded.height, self._config, *flags))
