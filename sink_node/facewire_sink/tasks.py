"""The sink's periodic tasks. Each has its own thread, and most act only on the leader."""

import logging
import threading
from collections.abc import Callable

from facewire_common.clock import DAY_MS, monotonic_s, unix_time_ms
from facewire_common.errors import StorageError
from facewire_sink.alerts.clock_monitor import ClockMonitor
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.ingest.node_requests import TIMEOUT_S
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.services.codec_fitting import CodecFittingService
from facewire_sink.services.erasure import ErasureService
from facewire_sink.site import Site
from facewire_sink.store import alerts, clock, events, log_ids, nodes, snapshots, thumbnails
from facewire_sink.store.database import Database
from facewire_sink.store.log_ids import Cursor

# A node that is offline for longer could have its last batch logged twice, if that batch's acknowledgement was lost.
_RUN_RETENTION_MS = 400 * DAY_MS
_RUN_EXPIRY_INTERVAL_S = 3600
# An event outlives the retention period by up to one checkpoint interval.
_CHECKPOINTS_PER_RETENTION_PERIOD, _MAX_CHECKPOINT_INTERVAL_MS = 100, 600_000
# With `keep_pictures_days` at 0, the sink keeps a fetched thumbnail only so that the requester can collect it.
_TRANSIENT_THUMBNAIL_MS = 600_000
# Every refit is a download for every node, so it waits until the gallery has been unchanged for this long.
_REFIT_DELAY_S = 30

log = logging.getLogger(__name__)


def run_periodically(task: Callable[[], None], interval_s: float, stop: threading.Event) -> None:
    while not stop.wait(interval_s):
        try:
            task()
        except StorageError as error:
            log.error("%s", error)


class RetentionTask:
    """Deletes the events and alerts whose retention period has passed on the retention clock.

    It goes by checkpoints of the logs' ids, and never by a row's own time, which a wrong clock may have set.
    """

    def __init__(
        self,
        database: Database,
        site: Site,
        node_registry: NodeRegistry,
        stop: threading.Event,
        clock_monitor: ClockMonitor | None = None,
    ) -> None:
        self._database, self._site, self._node_registry, self._stop = database, site, node_registry, stop
        self._clock_monitor = clock_monitor or ClockMonitor(database)
        self._checkpoint, self._checkpoint_ms = Cursor(0, 0), 0
        self._runs_due_s = 0.0

    def __call__(self) -> None:
        retention_ms = round(self._site.settings.keep_events_days * DAY_MS)
        steady_ms = self._clock_monitor.update(retention_ms)
        self._node_registry.save()
        if not self._database.coordinator.is_leader:
            return
        picture_retention_ms = round(self._site.settings.picture_retention_s * 1000)
        interval_ms = min(picture_retention_ms // _CHECKPOINTS_PER_RETENTION_PERIOD, _MAX_CHECKPOINT_INTERVAL_MS)
        with self._database.write() as connection:
            end = log_ids.get_end(connection)
            if is_due := end != self._checkpoint and abs(steady_ms - self._checkpoint_ms) >= interval_ms:
                clock.add_checkpoint(connection, steady_ms, end)
            snapshots.delete_expired_requests(connection, unix_time_ms() - 2000 * TIMEOUT_S)
            if monotonic_s() >= self._runs_due_s:
                self._runs_due_s = monotonic_s() + _RUN_EXPIRY_INTERVAL_S
                nodes.delete_expired_runs(connection, clock.get_cutoff_ms(connection, _RUN_RETENTION_MS))
            expired = clock.find_checkpoint(connection, steady_ms - retention_ms)
            expired_thumbnails = clock.find_checkpoint(connection, steady_ms - picture_retention_ms)
        if is_due:
            self._checkpoint, self._checkpoint_ms = end, steady_ms
        self._delete_thumbnails(expired_thumbnails.event_id if expired_thumbnails else 0)
        # One transaction per batch, with a pause in which ingest can write.
        while expired is not None and not self._stop.wait(0.01):
            with self._database.write() as connection:
                if not events.delete_oldest(connection, expired.event_id):
                    alerts.delete_alerts(connection, expired.alert_id)
                    clock.delete_checkpoints(connection, steady_ms - retention_ms)
                    return

    def _delete_thumbnails(self, last_event_id: int) -> None:
        is_transient, has_deleted = not self._site.settings.keep_pictures_days, False
        while not (has_deleted and self._stop.wait(0.01)):
            with self._database.write() as connection:
                if not (
                    thumbnails.delete_oldest(connection, last_event_id)
                    or (is_transient and thumbnails.evict_content(connection, unix_time_ms(), _TRANSIENT_THUMBNAIL_MS))
                ):
                    break
            has_deleted = True
        if has_deleted:
            self._database.purge_deleted_data()


class RefitTask:
    def __init__(
        self, database: Database, fitter: CodecFittingService, erasure: ErasureService, directory: PersonDirectory
    ) -> None:
        self._database, self._fitter, self._erasure, self._directory = database, fitter, erasure, directory
        self._state, self._due_s = (-1, False), float("inf")

    def __call__(self) -> None:
        if self._database.coordinator.is_leader:
            self._erasure.finish_erasing("sink")
            self._refit_if_due()
        self._fitter.prune_retired_fits()

    def _refit_if_due(self) -> None:
        if (state := (self._directory.version, self._fitter.is_stale)) != self._state:
            self._state, self._due_s = state, monotonic_s() + _REFIT_DELAY_S
        elif monotonic_s() >= self._due_s:
            # A refit that exceeded a node's budget is retried, since the budget may have reset.
            self._due_s = monotonic_s() + 3600
            self._fitter.refit_if_stale("sink")
