"""Handles datagrams from any link: authenticates them, has them logged, updates telemetry and builds the replies."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import cast

from facewire_common.clock import monotonic_s
from facewire_common.errors import FacewireError
from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram import messages as d
from facewire_common.protocol.datagram.settings import Settings, get_settings_digest
from facewire_common.protocol.datagram.wire import get_reply_size, pack_reply
from facewire_common.protocol.wire import pack_fields
from facewire_common.transport.datagram import ReceivedDatagram
from facewire_sink.ingest.datagram.authenticator import Authenticator, Peer, Request
from facewire_sink.ingest.datagram.recorder import DatagramRecorder, Receipt
from facewire_sink.nodes.duplicates import Runs, SensorRun, record_run
from facewire_sink.nodes.planner import Planner
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.store.database import Database

REPLAYED = "replayed"
"""The label under which replays are counted among the refusals."""
_MAX_CACHED_DATAGRAMS = 50_000
_MAX_ANSWERED_REPORTS = 8
# Any sink must answer any datagram, so plans are built for this Hello instead of the node's. Its status is not read.
_GENERIC_HELLO = m.Hello(0, m.Mode.ATC, False, cast(m.Status, None), m.ALL_CAPABILITIES)

log = logging.getLogger(__name__)


def _find_duplicate(known_runs: Runs, outlived_runs: Runs, run_id: int, run: SensorRun) -> SensorRun | None:
    """A run of another sensor with the same key. `run` was alive after all of `outlived_runs` were known.

    A datagram can arrive after its process has ended, so its arrival proves nothing about the order of runs.
    """
    outlived_ids = list(outlived_runs)
    later_ids = outlived_ids[outlived_ids.index(run_id) + 1 :] if run_id in outlived_runs else []
    for other_id, other in known_runs.items():
        if other.outbox_id != run.outbox_id:
            if other_id in later_ids:
                return other
        elif other_id != run_id and run.start_count and other.start_count:
            is_later = other_id in outlived_runs and other.start_count > run.start_count
            if is_later or other.start_count == run.start_count:
                return other
    return None


class DatagramIngest:
    def __init__(
        self,
        database: Database,
        node_registry: NodeRegistry,
        planner: Planner,
        recorder: DatagramRecorder,
        secret_key: str,
        get_monotonic_s: Callable[[], float] = monotonic_s,
    ) -> None:
        self._node_registry, self._planner, self._recorder = node_registry, planner, recorder
        self._get_monotonic_s = get_monotonic_s
        self._authenticator = Authenticator(database, node_registry, secret_key, get_monotonic_s)
        self._lock = threading.Lock()
        self._recent_hashes: OrderedDict[int, None] = OrderedDict()
        """Of handled datagrams, so that a flood of replays costs no query and none of their node's rate limit."""

    def handle_datagrams(self, datagrams: Sequence[ReceivedDatagram]) -> list[bytes | None]:
        """A `DatagramHandler`. A reply follows the commit, and is never larger than its request."""
        replies: list[bytes | None] = [None] * len(datagrams)
        with self._lock:
            requests = self._admit_datagrams(datagrams)
            indexes = list(requests)
            try:
                receipts = self._recorder.record_requests(list(requests.values())) if requests else {}
                for request_index, receipt in receipts.items():
                    request = requests[index := indexes[request_index]]
                    self._recent_hashes[hash(request.datagram.data)] = None
                    if receipt is None:
                        self._node_registry.refusals[REPLAYED] += 1
                    else:
                        replies[index] = self._handle_request(request, receipt)
            except FacewireError as error:
                log.error("sightings stay on their nodes until this is fixed: %s", error)
            while len(self._recent_hashes) > _MAX_CACHED_DATAGRAMS:
                self._recent_hashes.popitem(last=False)
        return replies

    def _admit_datagrams(self, datagrams: Sequence[ReceivedDatagram]) -> dict[int, Request]:
        requests, admitted, refusals = {}, set(), self._node_registry.refusals
        for index, datagram in enumerate(datagrams):
            if hash(datagram.data) in self._recent_hashes or datagram.data in admitted:
                refusals[REPLAYED] += 1
            elif (request := self._authenticator.authenticate(datagram)) is not None:
                if request.peer.rate_limit.try_acquire(self._get_monotonic_s()):
                    requests[index] = request
                    admitted.add(datagram.data)
                else:
                    refusals[m.RefusalReason.TOO_FAST.label] += 1
        return requests

    def _handle_request(self, request: Request, receipt: Receipt) -> bytes | None:
        peer, (data, received_at_ms), message = request
        node, report = peer.node, message if isinstance(message, d.Report) else None
        # A report without a stream is `doctor`'s probe, which says nothing about the sensor.
        if message.stream is not None:
            node.report.last_seen_ms = received_at_ms
        node.report.bytes_up += len(data)
        if report and report.camera_names not in (None, node.report.camera_names):
            # Compact sightings rely on the names, so they must be stored before the reply confirms them.
            node.report.camera_names, node.is_dirty = report.camera_names or (), True
            self._node_registry.save()
        if report is not None and report.health is not None:
            self._apply_health(peer, report, report.health, received_at_ms)
        reply = self._build_reply(request, report, receipt) if message.wants_reply else None
        node.report.bytes_down += len(reply or b"")
        node.is_dirty = True
        return reply

    def _apply_health(self, peer: Peer, report: d.Report, health: d.Health, now_ms: int) -> None:
        telemetry, hello = peer.node.report, health.hello
        self._track_run(peer, report, health)
        is_from_earlier_run = any(
            run.outbox_id == hello.outbox_id and (run.start_count or 0) > (hello.start_count or 2**31)
            for run in telemetry.runs.values()
        )
        latest_run_id, latest_counter = peer.latest_health
        if is_from_earlier_run or (report.run_id == latest_run_id and report.counter < latest_counter):
            return
        bundle_tag = report.stream.bundle_tag if report.stream else b""
        status = hello.status._replace(origin=m.Origin(report.run_id, bundle_tag))
        peer.latest_health = report.run_id, report.counter
        telemetry.apply_hello(hello._replace(camera_names=telemetry.camera_names))
        telemetry.update(status, health)
        bundles = self._planner.build_assignment(peer.node, _GENERIC_HELLO).plan.bundles
        if not status.backlog and bundle_tag and any(bundle.startswith(bundle_tag) for bundle in bundles):
            telemetry.drained_at_ms = now_ms

    def _track_run(self, peer: Peer, report: d.Report, health: d.Health) -> None:
        telemetry, hello = peer.node.report, health.hello
        if hello.start_count == 0:
            return
        run = SensorRun(hello.outbox_id, hello.start_count, hello.status.erasures)
        outlived_runs = peer.runs_at_reply.get((report.run_id, health.answered_counter), {})
        other = _find_duplicate(telemetry.runs, outlived_runs, report.run_id, run)
        if other is not None and not telemetry.has_duplicate_key:
            telemetry.flag_duplicate_key(run.erasures, other.erasures)
        telemetry.runs = record_run(telemetry.runs, (), report.run_id, run)
        if report.wants_reply:
            answered = [*peer.runs_at_reply.items(), ((report.run_id, report.counter), telemetry.runs)]
            peer.runs_at_reply = dict(answered[-_MAX_ANSWERED_REPORTS:])

    def _build_reply(self, request: Request, report: d.Report | None, receipt: Receipt) -> bytes | None:
        peer, (data, received_at_ms), _ = request
        if (spare_bytes := len(data) - get_reply_size(report)) < 0:
            return None
        settings = Settings.from_plan(self._planner.build_assignment(peer.node, _GENERIC_HELLO).plan)
        packed = pack_fields(settings)
        reply = d.Reply(received_at_ms, settings.erasures % 256, get_settings_digest(packed), *receipt)
        if report is not None and report.settings_range is not None:
            offset, max_length = report.settings_range
            end = offset + min(max_length, spare_bytes)
            reply = reply._replace(settings_chunk=packed[offset:end], is_last_chunk=end >= len(packed))
        return pack_reply(peer.cipher, reply, data)
