"""Decides what the next datagram carries, and applies the replies.

Where downlinks are cheap, each datagram asks for a reply and is retransmitted after a timeout. Where they are scarce,
only health reports ask, and a sighting is retransmitted only once a reply says that it is missing.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram import messages as d
from facewire_common.protocol.datagram import wire
from facewire_common.protocol.datagram.cipher import DatagramCipher
from facewire_common.protocol.wire import pack_fields
from facewire_common.transport.datagram import DatagramLink, LinkLimits, Priority
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.datagram.health import HealthReporter, iterate_smaller_reports
from facewire_sensor.uplink.datagram.queue import SendQueue
from facewire_sensor.uplink.datagram.settings import SettingsClient

_MAX_OPEN_REQUESTS = 32
_INITIAL_TIMEOUT_S, _MIN_TIMEOUT_S, _MAX_TIMEOUT_S = 1.0, 0.25, 300.0
_FLUSH_RETRY_S = 30
_HEARTBEATS_PER_HEALTH_REPORT = 6
"""While sightings serve as heartbeats."""
_FRESH_MS = 600_000
_UNBLOCK_INTERVAL_S = 6 * 3600
_FIRST_CHUNK_BYTES = 64
_EXCHANGE_BYTES = 140
# From this many sightings, one report takes less airtime than a compact datagram for each.
_MIN_RADIO_BATCH = 3
# A sighting that goes missing this often asks for a reply, which says whether its bundle is unknown.
_MAX_UNEXPLAINED_ATTEMPTS = 4


class _Request(NamedTuple):
    number: int
    datagram: bytes
    report: d.Report | None
    attempt_counts: dict[int, int]
    """For each sighting that the reply will cover, by sequence number."""
    sent_at_ms: int
    latest_arrival_ms: float


class DatagramSender:
    """For the uplink thread. Its methods raise LinkError."""

    has_held = False
    """Sightings whose bundle is unknown stay queued, for ZeroMQ to hold or transcode."""

    def __init__(
        self, node: NodeContext, cameras: Sequence[CameraStatistics], link: DatagramLink, cipher: DatagramCipher
    ) -> None:
        self._node, self._link, self._cipher = node, link, cipher
        self.queue, self.settings, self._reporter = SendQueue(node), SettingsClient(node), HealthReporter(node, cameras)
        self.phase = m.NodePhase.ONLINE
        self.is_flushing = False
        """Ask for acknowledgements as soon as all is sent, and do not pace a backlog."""
        self.unanswered_count = 0
        """Requests since the last reply."""
        self.last_reply_s = self._last_request_s = self._last_health_s = self._first_unanswered_s = -math.inf
        self._requests: deque[_Request] = deque(maxlen=_MAX_OPEN_REQUESTS)
        self._counter = self._answered_health_counter = self._newest_answered_number = 0
        self._timeout_s, self._deadline_s = _INITIAL_TIMEOUT_S, math.inf
        self._confirmed_stream: d.Stream | None = None
        self._has_confirmed_names = self.is_health_unanswered = False
        self._next_unblock_s = 0.0

    def get_waiting(self, limits: LinkLimits) -> d.Waiting:
        waiting = self.settings.waiting | self.queue.waiting
        if limits.frame_bytes < d.MIN_FRAME_BYTES:
            return waiting | d.Waiting.DATA_RATE
        return waiting | d.Waiting.AIRTIME if limits.is_airtime_spent and self.queue.unsent else waiting

    def get_timeout_s(self) -> float:
        """How long until a retransmission is due."""
        return max(0, self._deadline_s - self._node.clock.monotonic_s())

    def send_next(self, limits: LinkLimits) -> bool:
        """Send one datagram, if one is due and the link allows it."""
        node, now_s = self._node, self._node.clock.monotonic_s()
        self.queue.refresh()
        if now_s >= self._next_unblock_s:
            self._next_unblock_s = now_s + _UNBLOCK_INTERVAL_S
            self.queue.unblock_all()
        if self._deadline_s < math.inf:
            if now_s < self._deadline_s:
                return False
            self._deadline_s = math.inf
            self.queue.mark_lost(list(self.queue.unacknowledged))
            self._link.report_timeout()
        node.budget.update_spent(2 * _EXCHANGE_BYTES)
        health = self._reporter.build_health(self.phase, limits, self.get_waiting(limits))
        if self._is_health_due(health, limits) and self._send_health(health, limits):
            return True
        is_blocked = node.budget.is_spent or limits.frame_bytes < d.MIN_FRAME_BYTES
        return not is_blocked and self.phase is m.NodePhase.ONLINE and self._send_sightings(limits)

    def _is_health_due(self, health: d.Health, limits: LinkLimits) -> bool:
        now_s = self._node.clock.monotonic_s()
        if not self._node.budget.is_within_hard_limit(3 * _EXCHANGE_BYTES):
            return now_s - self._last_health_s >= 86_400  # One report a day keeps the node reachable.
        if limits.ack_interval_s:
            is_heartbeat_due = now_s - self._last_health_s >= limits.heartbeat_s
            return is_heartbeat_due or self._reporter.has_news(health) or self._needs_reply(limits)
        return (
            now_s - self.last_reply_s >= limits.heartbeat_s
            or now_s - self._last_health_s >= _HEARTBEATS_PER_HEALTH_REPORT * limits.heartbeat_s
            or self.is_health_unanswered
            or self.settings.fetch_offset is not None
            or self._reporter.has_news(health)
        )

    def _needs_reply(self, limits: LinkLimits) -> bool:
        """Whether to spend one of a scarce link's downlinks now."""
        queue, elapsed_s = self.queue, self._node.clock.monotonic_s() - self._last_request_s
        if self.phase is not m.NodePhase.ONLINE or not self._link.can_request_reply():
            return False
        is_finishing = self.is_flushing and bool(queue.unacknowledged) and not queue.unsent
        is_urgent = is_finishing or self.settings.fetch_offset is not None
        if is_urgent and not self.unanswered_count:
            return True
        if is_finishing:
            return elapsed_s >= _FLUSH_RETRY_S << min(self.unanswered_count - 1, 8)
        if self.unanswered_count == 1 or (is_urgent and self.unanswered_count == 2):
            return elapsed_s >= limits.ack_interval_s / (60 if self.last_reply_s == -math.inf else 6)
        return elapsed_s >= (limits.ack_interval_s if queue.unacknowledged else limits.heartbeat_s)

    def _build_report(self, stream: d.Stream, *, wants_reply: bool) -> d.Report:
        names = self._node.outbox.state.camera_names
        names = () if names == (m.DEFAULT_CAMERA_NAME,) else names
        report = d.Report(self._node.run_id, self._counter + 1, wants_reply, stream)
        return report if self._has_confirmed_names else report._replace(camera_names=names)

    def _send_health(self, health: d.Health, limits: LinkLimits) -> bool:
        status, block = health.hello.status, self.queue.newest_sequence + 1 >> d.SEQUENCE_BITS
        mode = m.Mode.ATC if status.mode is m.Mode.CTA else status.mode
        is_new_stream = self._confirmed_stream is None and self.last_reply_s > -math.inf and status.origin.bundle_tag
        wants_reply = not limits.ack_interval_s or self._needs_reply(limits)
        wants_reply = wants_reply or bool(is_new_stream and self._link.can_request_reply())
        report = self._build_report(d.Stream(*status.origin, mode, block), wants_reply=wants_reply)
        report = report._replace(health=health._replace(answered_counter=self._answered_health_counter))
        if wants_reply:
            report = report._replace(query=self.queue.build_query())
            if (offset := self.settings.fetch_offset) is not None:
                max_length = min(limits.max_reply_bytes - wire.get_reply_size(report), _FIRST_CHUNK_BYTES + 4 * offset)
                report = report._replace(settings_range=(offset, max_length))
        for candidate in iterate_smaller_reports(report):
            if len(datagram := wire.pack_report(self._cipher, candidate)) <= limits.max_datagram_bytes:
                if not self._transmit(datagram, candidate, Priority.CONTROL, limits, wants_reply=wants_reply):
                    return False
                self._reporter.mark_reported(health)
                self._last_health_s, self.is_health_unanswered = self._node.clock.monotonic_s(), wants_reply
                return True
        return False

    def _send_sightings(self, limits: LinkLimits) -> bool:
        queue, now_ms, is_scarce = self.queue, self._node.clock.now_ms(), bool(limits.ack_interval_s)
        candidates = queue.iterate_entries(limits.max_latency_ms or 0)
        stream, newest = next(candidates, (None, None))
        if stream is None or newest is None:
            return False
        attempt_count = queue.attempt_counts[stream.get_sequence(newest.low_sequence)]
        wants_reply = not is_scarce or (attempt_count >= _MAX_UNEXPLAINED_ATTEMPTS and self._link.can_request_reply())
        report, entries = self._build_report(stream, wants_reply=wants_reply), [newest]
        # The array's header grows by two bytes at 16 entries.
        size = len(wire.pack_report(self._cipher, report._replace(entries=(newest,)))) + 2
        for other_stream, entry in candidates:
            size += len(pack_fields(entry))
            if other_stream != stream or size > limits.frame_bytes or len(entries) == d.MAX_ENTRIES:
                break
            entries.append(entry)

        # The sink cannot tell a compact retransmission from a replay, so it would not answer one.
        is_compact = (
            len(entries) < (_MIN_RADIO_BATCH if is_scarce else 2)
            and stream == self._confirmed_stream
            and not (wants_reply and attempt_count)
            and wire.is_compactable(newest, now_ms)
        )
        report = report._replace(entries=tuple(entries[:1] if is_compact else entries))
        if is_compact:
            datagram = wire.pack_compact(self._cipher, d.CompactSighting(stream, newest, wants_reply))
        elif len(datagram := wire.pack_report(self._cipher, report)) > limits.max_datagram_bytes:
            datagram = wire.pack_report(self._cipher, report := report._replace(camera_names=None))
        if len(datagram) > limits.max_datagram_bytes:
            queue.block(stream.get_sequence(newest.low_sequence), d.Waiting.OVERSIZED)
            return False
        age_ms = (now_ms if newest.time_ticks > 0 else 0) - newest.time_ticks * d.TICK_MS
        priority = Priority.FRESH if self.is_flushing or age_ms < _FRESH_MS else Priority.BACKLOG
        sent_keys = report.list_sighting_keys()
        return self._transmit(
            datagram, None if is_compact else report, priority, limits, sent_keys, wants_reply=wants_reply
        )

    def _transmit(
        self,
        datagram: bytes,
        report: d.Report | None,
        priority: Priority,
        limits: LinkLimits,
        sent_keys: Sequence[tuple[int, int]] = (),
        *,
        wants_reply: bool,
    ) -> bool:
        """`sent_keys` holds the run id and sequence number of each sighting in `datagram`."""
        clock, queue, sent_at_ms = self._node.clock, self.queue, self._node.clock.monotonic_ms()
        if not self._link.can_send(len(datagram), priority):
            return False
        # Even a failed attempt may have reached the sink, so its counter is never used again.
        self._counter += 1
        if not self._link.send(datagram, wants_reply=wants_reply):
            return False
        self._node.budget.record_usage(len(datagram) + limits.header_bytes)
        for key in sent_keys:
            queue.mark_sent(*key)
        if wants_reply:
            keys = report.list_sighting_keys() if report else sent_keys
            counts = {each: queue.attempt_counts[each] for run, each in keys if queue.unacknowledged.get(each) == run}
            latest_ms = clock.monotonic_ms() + (math.inf if limits.max_latency_ms is None else limits.max_latency_ms)
            self._requests.append(_Request(self._counter, datagram, report, counts, sent_at_ms, latest_ms))
            self._last_request_s = now_s = clock.monotonic_s()
            self._first_unanswered_s = self._first_unanswered_s if self.unanswered_count else now_s
            self.unanswered_count += 1
            if not limits.ack_interval_s:
                # An eighth of the outage so far, so that a short outage ends soon and a long one costs few bytes.
                backoff_s = min((now_s - self._first_unanswered_s) / 8, _MAX_TIMEOUT_S)
                self._deadline_s = now_s + max(self._timeout_s, backoff_s)
        return True

    def handle_datagram(self, datagram: bytes, limits: LinkLimits) -> None:
        """Anything but the first reply to a recent request is ignored."""
        for request in reversed(self._requests):
            if (reply := wire.unpack_reply(self._cipher, datagram, request.datagram, request.report)) is not None:
                self._requests.remove(request)
                self._node.budget.record_usage(len(datagram) + limits.header_bytes)
                self._synchronise_clock(request, reply)
                self._apply_acknowledgements(request, reply)
                if request.number > self._newest_answered_number:
                    self._apply_newest_reply(request, reply)
                return

    def _synchronise_clock(self, request: _Request, reply: d.Reply) -> None:
        clock, now_ms = self._node.clock, self._node.clock.monotonic_ms()
        was_synchronised = clock.is_synchronised
        # A reply may have waited hours for a receive window, which says nothing about when its request arrived.
        waited_ms = round(max(0, now_ms - request.latest_arrival_ms))
        clock.update_offset(reply.received_at_ms + waited_ms, request.sent_at_ms + waited_ms)
        if not was_synchronised:
            self._node.outbox.save()
        round_trip_s = (now_ms - request.sent_at_ms) / 1000
        self._timeout_s = min(max(2 * round_trip_s, 0.8 * self._timeout_s, _MIN_TIMEOUT_S), _MAX_TIMEOUT_S)
        self.last_reply_s, self.unanswered_count = clock.monotonic_s(), 0
        if request.number == self._counter:
            self._deadline_s = math.inf

    def _apply_acknowledgements(self, request: _Request, reply: d.Reply) -> None:
        queue, report = self.queue, request.report
        if report is None:
            logged = set(request.attempt_counts)
        else:
            keys = zip(report.list_sighting_keys(), reply.logged, strict=True)
            logged = {sequence for (_, sequence), is_logged in keys if is_logged}
            if reply.is_bundle_unknown and report.stream is not None and report.stream.bundle_tag:
                queue.unknown_bundle_tags.add(report.stream.bundle_tag)
        for sequence, attempt_count in request.attempt_counts.items():
            if sequence in logged:
                queue.mark_logged(sequence)
            elif queue.attempt_counts[sequence] == attempt_count:  # Otherwise it has been sent again since.
                queue.mark_lost([sequence])

    def _apply_newest_reply(self, request: _Request, reply: d.Reply) -> None:
        report, previous_settings = request.report, self.settings.applied
        self._newest_answered_number = request.number
        if report is not None:
            self._has_confirmed_names |= report.camera_names is not None
            if report.stream and report.stream.run_id == report.run_id and self._has_confirmed_names:
                self._confirmed_stream = None if reply.is_bundle_unknown else report.stream
            if report.health is not None:
                self._answered_health_counter = report.counter
                self.is_health_unanswered &= request.number != self._counter
        self.settings.handle_reply(reply, report.settings_range[0] if report and report.settings_range else None)
        if previous_settings not in (None, self.settings.applied):
            self.queue.unblock_all()
