"""A datagram link over a LoRaWAN modem. It keeps to the region's duty cycle and to daily limits, across restarts."""

from collections import deque
from collections.abc import Callable
from math import ceil

from facewire_common.clock import DAY_MS
from facewire_common.protocol.datagram import lorawan
from facewire_common.protocol.datagram.messages import MAX_DATAGRAM_BYTES, MIN_FRAME_BYTES, RadioStatus
from facewire_common.transport.datagram import LinkLimits, Priority
from facewire_common.transport.rak3172 import Rak3172
from facewire_common.transport.wakeup import WakeupSocket
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.datagram.radio_usage import RadioUsage

_MAX_RESTORED_PAUSE_MS = 600_000
_HOUR_MS = 3_600_000
_DAY_S = DAY_MS // 1000
_SPARE_DOWNLINKS = 2
"""Of each day's, for starting, settings and retries."""
_HEALTH_BYTES = 100
_MAX_HEALTH_FRACTION = 0.3
_MAX_BACKLOG_FRACTION_PER_HOUR = 1 / 12
"""Of the day's airtime. It keeps a backlog from spending what new sightings need."""
_RECEIVE_WINDOWS_MS = 7000
_MAX_LATENCY_MS = 1000
_POLL_FRAME = lorawan.Frame(lorawan.POLL_PORT, b"\0")


class LorawanLink:
    def __init__(self, node: NodeContext, open_modem: Callable[[], Rak3172]) -> None:
        self._node, self._open_modem = node, open_modem
        self._config, self._state = node.config.lorawan, node.outbox.state.datagram
        self._usage = RadioUsage(node)
        self._modem: Rak3172 | None = None
        self.region, self.data_rate = lorawan.EU868, lorawan.EU868.data_rates[0]
        self._fragments: deque[lorawan.Frame] = deque()
        self._datagram_count = node.run_id
        self._wants_reply, self._last_request_bytes = False, 0
        self._poll_at_ms: int | None = None
        """A reply often misses its request's receive windows, and then needs another uplink."""
        self._last_frame_ms = node.clock.monotonic_ms()
        # The stored time may come from a clock that has been corrected since.
        remaining_ms = self._state.next_frame_ms - node.clock.now_ms()
        self._next_frame_ms = node.clock.monotonic_ms() + min(remaining_ms, _MAX_RESTORED_PAUSE_MS)

    def open(self) -> None:
        if self._modem is None:
            self._modem = self._open_modem()
            self.region = self._modem.read_region()
            self._modem.join()
            self._read_data_rate(self._modem)

    def _read_data_rate(self, modem: Rak3172) -> None:
        """The network may change it with any downlink."""
        self.data_rate = self.region.get_data_rate(modem.read_data_rate_index())

    def _get_duty_cycle(self) -> float:
        return self._config.duty_cycle or self.region.duty_cycle

    def _get_airtime_s(self, byte_count: int) -> float:
        frames = lorawan.split_datagram(bytes(byte_count), max(2, self.data_rate.max_payload_bytes), 0)
        return sum(self.data_rate.get_airtime_s(len(frame.payload)) for frame in frames)

    def _fits_airtime(self, byte_count: int, priority: Priority) -> bool:
        limit_s, airtime_s = self._config.airtime_s_per_day, self._get_airtime_s(byte_count)
        if priority is not Priority.CONTROL:  # Room is left to report that the airtime is spent.
            airtime_s += min(self._get_airtime_s(_HEALTH_BYTES), _MAX_HEALTH_FRACTION * limit_s)
        if (
            priority is Priority.BACKLOG
            and self._usage.get_totals(_HOUR_MS)[0] >= _MAX_BACKLOG_FRACTION_PER_HOUR * limit_s
        ):
            return False
        return self._usage.get_totals()[0] + airtime_s <= limit_s

    def get_limits(self) -> LinkLimits:
        config, frame_bytes = self._config, self.data_rate.max_payload_bytes
        airtime_s, downlink_count = self._usage.get_totals()
        # Requests for acknowledgements grow with the gaps in them, and must leave time for the retransmissions.
        request_s = self._get_airtime_s(max(_HEALTH_BYTES, self._last_request_bytes)) + self._get_airtime_s(1)
        available_s = min(config.airtime_s_per_day, _DAY_S * self._get_duty_cycle())
        reports_per_day = min(
            max(1, config.downlinks_per_day - _SPARE_DOWNLINKS),
            _MAX_HEALTH_FRACTION * available_s / request_s,
        )
        ack_interval_s = ceil(_DAY_S / max(1, reports_per_day))
        return LinkLimits(
            frame_bytes=frame_bytes,
            max_datagram_bytes=min(MAX_DATAGRAM_BYTES, lorawan.MAX_FRAGMENTS * max(0, frame_bytes - 1)),
            max_reply_bytes=MIN_FRAME_BYTES,  # The second receive window may use the slowest rate.
            heartbeat_s=max(ack_interval_s, _HOUR_MS // 1000),
            ack_interval_s=ack_interval_s,
            max_latency_ms=_MAX_LATENCY_MS,
            radio=RadioStatus(self.data_rate.spreading_factor, round(airtime_s * 1000), downlink_count),
            is_airtime_spent=not self._fits_airtime(MIN_FRAME_BYTES, Priority.FRESH),
        )

    def can_send(self, byte_count: int, priority: Priority) -> bool:
        is_awaiting_reply = priority is Priority.CONTROL and self._poll_at_ms is not None
        is_busy = self._fragments or is_awaiting_reply or self._node.clock.monotonic_ms() < self._next_frame_ms
        return not is_busy and self._fits_airtime(byte_count, priority)

    def can_request_reply(self) -> bool:
        return self._usage.get_totals()[1] < self._config.downlinks_per_day

    def send(self, datagram: bytes, *, wants_reply: bool) -> bool:
        """Transmit the first frame. `receive` transmits the others, as the duty cycle allows."""
        self._datagram_count += 1
        frames = lorawan.split_datagram(datagram, self.data_rate.max_payload_bytes, self._datagram_count)
        self._wants_reply = wants_reply
        if is_sent := self._transmit(frames[0], requests_reply=wants_reply):
            self._fragments.extend(frames[1:])
            self._last_request_bytes = len(datagram) if wants_reply else self._last_request_bytes
        return is_sent

    def _transmit(self, frame: lorawan.Frame, *, requests_reply: bool = False) -> bool:
        assert self._modem is not None
        clock, state = self._node.clock, self._state
        if (retry_s := self._modem.send(frame)) is not None:
            self._next_frame_ms = clock.monotonic_ms() + ceil(retry_s * 1000)
        else:
            airtime_s, now_ms = self.data_rate.get_airtime_s(len(frame.payload)), clock.now_ms()
            pause_ms = ceil(1000 * airtime_s * (1 / self._get_duty_cycle() - 1))
            self._last_frame_ms = clock.monotonic_ms()
            self._next_frame_ms, state.next_frame_ms = self._last_frame_ms + pause_ms, now_ms + pause_ms
            self._poll_at_ms = self._last_frame_ms + _RECEIVE_WINDOWS_MS if self._wants_reply else None
            self._usage.record_uplink(airtime_s, requests_reply=requests_reply)
        self._read_data_rate(self._modem)
        return retry_s is None

    def _transmit_pending_frame(self) -> None:
        now_ms, max_payload_bytes = self._node.clock.monotonic_ms(), self.data_rate.max_payload_bytes
        if now_ms < self._next_frame_ms:
            return
        if self._fragments:
            if len(self._fragments[0].payload) > max_payload_bytes:
                self._fragments.clear()
            elif self._transmit(self._fragments[0]):
                self._fragments.popleft()
            return
        # The network raises the data rate only if it hears uplinks.
        needs_faster_rate = max_payload_bytes < MIN_FRAME_BYTES and now_ms - self._last_frame_ms >= _HOUR_MS
        if needs_faster_rate or (self._poll_at_ms is not None and now_ms >= self._poll_at_ms):
            self._wants_reply = False
            if not self._fits_airtime(len(_POLL_FRAME.payload), Priority.CONTROL):
                self._poll_at_ms = None
            else:
                self._transmit(_POLL_FRAME)

    def receive(self, timeout_s: float, wakeup: WakeupSocket) -> list[bytes]:
        assert self._modem is not None
        self._transmit_pending_frame()
        if (pause_ms := self._next_frame_ms - self._node.clock.monotonic_ms()) > 0 or self._fragments:
            timeout_s = min(timeout_s, max(0, pause_ms) / 1000)
        if downlinks := self._modem.receive(timeout_s, wakeup):
            self._poll_at_ms = None
            self._usage.record_downlink()
        return downlinks

    def is_idle(self) -> bool:
        return not self._fragments

    def report_timeout(self) -> None:
        pass

    def close(self) -> None:
        modem, self._modem = self._modem, None
        self._fragments.clear()
        if modem is not None:
            modem.close()
