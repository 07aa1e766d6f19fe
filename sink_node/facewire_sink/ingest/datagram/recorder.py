"""Logs the sightings of authentic datagrams, each exactly once, and recognises replayed datagrams."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram import messages as d
from facewire_sink.bundles.registry import BundleRecord, BundleRegistry
from facewire_sink.ingest.batch import SightingBatch
from facewire_sink.ingest.datagram.authenticator import Peer, Request
from facewire_sink.ingest.event_writer import EventWriter
from facewire_sink.ingest.matching import BatchMatcher, PendingBatch
from facewire_sink.store import datagrams, nodes
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.datagrams import NumberKind, WindowKey, Windows

_STREAMS_PER_NODE = 4


class Receipt(NamedTuple):
    """The outcome of a request that was not a replay."""

    logged: tuple[bool, ...]
    is_bundle_unknown: bool


def _list_sighting_keys(request: Request) -> list[WindowKey]:
    message = request.message
    if isinstance(message, d.Report):
        keys = message.list_sighting_keys()
    else:
        keys = [(message.stream.run_id, message.stream.get_sequence(message.entry.low_sequence))]
    return [WindowKey(request.peer.node.id, run_id, NumberKind.SEQUENCE, sequence) for run_id, sequence in keys]


def _get_identity_key(request: Request) -> WindowKey:
    """Return the key that detects a replay. It is unique, since a sighting is retransmitted only in a report."""
    if isinstance(message := request.message, d.Report):
        return WindowKey(request.peer.node.id, message.run_id, NumberKind.COUNTER, message.counter)
    return _list_sighting_keys(request)[0]


def _build_batches(request: Request, record: BundleRecord | None) -> Iterator[PendingBatch]:
    """One for each sighting, since their sequence numbers need not be consecutive."""
    peer, (data, received_at_ms), message = request
    entries = message.entries if isinstance(message, d.Report) else (message.entry,)
    if not entries or record is None or (stream := message.stream) is None:
        return
    camera_names = message.camera_names if isinstance(message, d.Report) else None
    overhead_bytes, remainder = divmod(len(data) - sum(len(entry.payload) for entry in entries), len(entries))
    for index, entry in enumerate(entries):
        offset_ms = entry.time_ticks * d.TICK_MS - (received_at_ms if entry.time_ticks > 0 else 0)
        sighting = m.Sighting(
            offset_ms, 0, 0, 0, entry.height, entry.height, entry.payload, entry.label, entry.local_match,
            entry.time_estimated, entry.quality_percent, entry.camera_index,
        )  # fmt: skip
        batch = SightingBatch(
            node=peer.node,
            run_id=stream.run_id,
            bundle_tag=stream.bundle_tag,
            mode=stream.mode,
            first_sequence=stream.get_sequence(entry.low_sequence),
            sightings=(sighting,),
            time_origin_ms=received_at_ms,
            received_at_ms=received_at_ms,
            wire_bytes=len(entry.payload) + overhead_bytes + (index < remainder),
            camera_names=peer.node.report.camera_names if camera_names is None else camera_names,
            has_thumbnails=bool(peer.node.report.allows_thumbnails),
        )
        yield PendingBatch(batch, record)


class DatagramRecorder:
    def __init__(
        self, database: Database, bundle_registry: BundleRegistry, matcher: BatchMatcher, event_writer: EventWriter
    ) -> None:
        self._database, self._bundle_registry = database, bundle_registry
        self._matcher, self._event_writer = matcher, event_writer

    def record_requests(self, requests: Sequence[Request]) -> dict[int, Receipt | None]:
        """Make one commit. By index: None for a replay, and no item if the node must retransmit.

        Raises FacewireError, and then nothing is committed.
        """
        self._database.apply_remote_changes()
        records = list(map(self._find_bundle, requests))
        batches = [list(each) for each in map(_build_batches, requests, records)]
        # Loading a bundle takes a lock that comes before `write_lock`.
        for request_batches in batches:
            if request_batches and not self._matcher.is_ready(request_batches[0]):
                self._matcher.load(request_batches[0])

        # Erasure and revocation commit under the same lock, so neither comes between matching and logging.
        with self._database.write_lock:
            keys = [key for request in requests for key in (_get_identity_key(request), *_list_sighting_keys(request))]
            with self._database.read() as connection:
                windows = Windows(connection, {(key.run_id, key.number, key.number) for key in keys})
                high_water_marks = nodes.read_last_sequences(connection, {key[:2] for key in keys})
            receipts: dict[int, Receipt | None] = {}
            new_batches: list[PendingBatch] = []
            for index, request in enumerate(requests):
                if request.peer.node.revoked or not all(map(self._matcher.is_ready, batches[index])):
                    continue
                is_report = isinstance(request.message, d.Report)
                if not (is_report or batches[index]):
                    continue
                if not windows.add(_get_identity_key(request)):
                    receipts[index] = None
                    continue
                sighting_keys = _list_sighting_keys(request)
                for key, pending in zip(sighting_keys, batches[index], strict=False):
                    # A sighting at or below the high-water mark arrived over ZeroMQ.
                    if (windows.add(key) or not is_report) and key.number > high_water_marks[key[:2]]:
                        new_batches.append(pending)
                logged = tuple(key in windows or key.number <= high_water_marks[key[:2]] for key in sighting_keys)
                is_bundle_unknown = request.message.stream is not None and records[index] is None
                receipts[index] = Receipt(logged if is_report else (), is_bundle_unknown)
            if any(receipts.values()):
                self._matcher.match(new_batches)
                with self._database.write() as connection:
                    self._event_writer.append_sightings(connection, [(pending, [0]) for pending in new_batches])
                    windows.save(connection)
                    for index, (peer, _, message) in enumerate(requests):
                        if not (isinstance(message, d.Report) and receipts.get(index) and records[index]):
                            continue
                        if message.stream and message.stream.run_id == message.run_id:
                            self._register_stream(connection, peer, message.stream)
        return receipts

    def _find_bundle(self, request: Request) -> BundleRecord | None:
        stream = request.message.stream
        return stream and self._bundle_registry.records_by_tag.get(stream.bundle_tag)

    def _register_stream(self, connection: Connection, peer: Peer, stream: d.Stream) -> None:
        stored = datagrams.read_streams(connection, peer.node.id)
        streams = list(dict.fromkeys((stream, *stored)))[:_STREAMS_PER_NODE]
        if streams != stored:
            datagrams.write_streams(connection, peer.node.id, streams)
        self._database.on_commit(partial(peer.set_streams, streams))
