"""Tracks which of the outbox's sightings have been sent, and chooses the next: the newest that is unsent."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator

from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram import messages as d
from facewire_sensor.storage.record import Record
from facewire_sensor.uplink.context import NodeContext

_MAX_RANGE_GAP = 16


class SendQueue:
    """Its state is lost at a restart, after which every unacknowledged sighting is sent again."""

    def __init__(self, node: NodeContext) -> None:
        self._node, self._boot_id = node, node.clock.make_timestamp(0).boot_id
        self.newest_sequence = 0
        self.unsent: list[int] = []
        self.unacknowledged: dict[int, int] = {}
        """The run id of each sighting that has been sent, by sequence number."""
        self.attempt_counts = Counter[int]()
        self._blocked: dict[d.Waiting, list[int]] = {}
        self.unknown_bundle_tags: set[bytes] = set()

    @property
    def waiting(self) -> d.Waiting:
        return d.Waiting(sum(self._blocked))

    def refresh(self) -> None:
        if sequences := self._node.outbox.list_sequences(self.newest_sequence):
            self.unsent += sequences
            self.newest_sequence = sequences[-1]

    def iterate_entries(self, latency_ms: int = 0) -> Iterator[tuple[d.Stream, d.Entry]]:
        """The unsent sightings, newest first. Those that cannot be sent are set aside."""
        for index in reversed(range(len(self.unsent))):
            sequence = self.unsent[index]
            if (record := self._node.outbox.find_record(sequence)) is None:
                del self.unsent[index]
                self.attempt_counts.pop(sequence, None)
            elif record.mode is m.Mode.CTA:
                self.block(sequence, d.Waiting.OVERSIZED)
            elif record.origin[1] in self.unknown_bundle_tags:
                self.block(sequence, d.Waiting.UNKNOWN_BUNDLE)
            else:
                block, low_sequence = divmod(sequence, 1 << d.SEQUENCE_BITS)
                yield d.Stream(*record.origin, record.mode, block), self._build_entry(low_sequence, record, latency_ms)

    def _build_entry(self, low_sequence: int, record: Record, latency_ms: int) -> d.Entry:
        clock, timestamp = self._node.clock, record.timestamp
        time_ms, is_estimated = clock.resolve_timestamp(timestamp)
        time_ticks = max(1, time_ms // d.TICK_MS)
        if is_estimated and timestamp.boot_id == self._boot_id:
            age_ms = max(0, clock.monotonic_ms() - timestamp.monotonic_ms) + latency_ms
            time_ticks, is_estimated = -age_ms // d.TICK_MS, False
        local_match = m.LocalMatch(*record.local_match) if record.local_match else None
        height = 0 if record.quality_percent else record.box[3] - record.box[1]
        return d.Entry(
            low_sequence, time_ticks, record.quality_percent, record.payload,
            record.camera_index, is_estimated, local_match, record.label, height,
        )  # fmt: skip

    def _remove_unsent(self, sequence: int) -> None:
        if (index := bisect_left(self.unsent, sequence)) < len(self.unsent) and self.unsent[index] == sequence:
            del self.unsent[index]

    def block(self, sequence: int, reason: d.Waiting) -> None:
        self._remove_unsent(sequence)
        self._blocked.setdefault(reason, []).append(sequence)

    def unblock_all(self) -> None:
        self.unsent = sorted([*self.unsent, *(sequence for each in self._blocked.values() for sequence in each)])
        self._blocked, self.unknown_bundle_tags = {}, set()

    def mark_sent(self, run_id: int, sequence: int) -> None:
        self._remove_unsent(sequence)
        self.unacknowledged[sequence] = run_id
        self.attempt_counts[sequence] += 1

    def mark_lost(self, sequences: Iterable[int]) -> None:
        for sequence in sequences:
            if self.unacknowledged.pop(sequence, None) is not None:
                insort(self.unsent, sequence)

    def mark_logged(self, sequence: int) -> None:
        self._remove_unsent(sequence)
        self.unacknowledged.pop(sequence, None)
        self.attempt_counts.pop(sequence, None)
        self._node.outbox.acknowledge(sequence)

    def build_query(self) -> tuple[d.SequenceRange, ...]:
        """Ranges that cover the newest unacknowledged sightings, as many as one reply can answer."""
        ranges: list[d.SequenceRange] = []
        total_count = 0
        for sequence in sorted(self.unacknowledged, reverse=True):
            run_id = None if self.unacknowledged[sequence] == self._node.run_id else self.unacknowledged[sequence]
            gap = ranges[-1].first_sequence - sequence if ranges and ranges[-1].run_id == run_id else 0
            extends_range = 0 < gap <= _MAX_RANGE_GAP
            total_count += gap if extends_range else 1
            if total_count > d.MAX_QUERY_COUNT or (not extends_range and len(ranges) == d.MAX_QUERY_RANGES):
                break
            ranges.append(d.SequenceRange(sequence, ranges.pop().length + gap if extends_range else 1, run_id))
        return tuple(ranges)
