"""Supervises the camera threads, waits for the uplink and notifies systemd, for both the live and the replay loop."""

import logging
import math
import threading
from collections.abc import Callable, Sequence

from facewire_common.clock import monotonic_s
from facewire_common.errors import ConfigError, LinkError
from facewire_common.protocol.messages import CameraState
from facewire_common.runtime.systemd import WORKING, SystemdNotifier
from facewire_sensor.camera_thread import CameraThread
from facewire_sensor.camera_worker import CameraWorker
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.datagram.manager import DatagramUplink
from facewire_sensor.uplink.manager import Uplink, UplinkState

PLAN_TIMEOUT_S = 5
"""How long a finite source waits for the sink's plan before it uses the stored one."""
# While the sink accepts sightings, reading pauses at this backlog, so that a replay never overflows the outbox.
_MAX_BACKLOG = 512
_POLL_S = 0.1
_JOIN_TIMEOUT_S = 10

log = logging.getLogger(__name__)


class Supervisor:
    """Used by the main thread."""

    def __init__(
        self,
        node: NodeContext,
        uplink: Uplink | DatagramUplink,
        workers: Sequence[CameraWorker],
        stop: threading.Event,
        sink_timeout_s: float,
    ) -> None:
        self.node, self.uplink, self.workers, self.stop = node, uplink, workers, stop
        self._sink_timeout_s = sink_timeout_s
        self._notifier = SystemdNotifier()
        self._halt, self._thread_finished = threading.Event(), threading.Event()
        self._threads: list[CameraThread] = []
        self._plan_deadline_s = monotonic_s() + PLAN_TIMEOUT_S
        self._has_plan = False

    def notify_ready(self) -> None:
        # Ready even without a sink or a camera: both can appear later, and the status text says which is missing.
        self._notifier.ready(self._get_status_text())

    def notify_systemd(self) -> None:
        # A source never blocks its worker, so a thread that makes no progress needs a restart of the process.
        if all(thread.has_progressed or thread.is_finished for thread in self._threads):
            for thread in self._threads:
                thread.has_progressed = False
            self._notifier.feed_watchdog()
        self._notifier.report(self._get_status_text())

    def run_cameras(self, run_duration_s: float | None, check_uplink: Callable[[], None] = lambda: None) -> None:
        """Run until `stop` is set, the time has passed or all sources have ended. Raises if every camera fails."""
        deadline_s = monotonic_s() + (run_duration_s or math.inf)
        self._threads = [
            CameraThread(worker, self._may_read_file, self._halt, self._thread_finished) for worker in self.workers
        ]
        unfinished = set(self._threads)
        for thread in self._threads:
            thread.start()
        try:
            while unfinished and not self.stop.is_set() and monotonic_s() < deadline_s:
                self.notify_systemd()
                check_uplink()
                self._thread_finished.wait(_POLL_S)
                self._thread_finished.clear()
                for thread in [thread for thread in unfinished if thread.is_finished]:
                    unfinished.remove(thread)
                    if (camera := thread.worker.statistics).failure and len(self.workers) > 1:
                        log.error("%s: %s", camera.name, camera.failure)
        finally:
            self._halt.set()
            for thread in self._threads:
                thread.join(_JOIN_TIMEOUT_S)
        if all(worker.statistics.failure for worker in self.workers):
            self.raise_camera_failure()

    def raise_camera_failure(self) -> None:
        """Raise the error that ended a camera's worker, if there is one."""
        for worker in self.workers:
            if worker.statistics.failure is not None:
                raise worker.statistics.failure

    def can_queue_sightings(self, state: UplinkState) -> bool:
        outbox = self.node.outbox
        is_backlog_full = outbox.backlog >= _MAX_BACKLOG or outbox.backlog_bytes > outbox.limit_bytes / 2
        is_draining = is_backlog_full and state is UplinkState.CONNECTED and self.uplink.has_sightings_due()
        return not (is_draining or state is UplinkState.FAILED)

    def _may_read_file(self) -> bool:
        """For the camera threads."""
        state = self.uplink.snapshot.state
        if not self._has_plan and self._is_plan_ready(state, self._plan_deadline_s):
            self._has_plan = True
        return self._has_plan and self.node.plans.can_encode and self.can_queue_sightings(state)

    def _get_status_text(self) -> str:
        snapshot, plans = self.uplink.snapshot, self.node.plans
        if snapshot.state not in (UplinkState.CONNECTED, UplinkState.SUSPENDED):
            return str(snapshot.error or "connecting to the sink")
        if not plans.can_encode:
            return plans.problem or "loading the models"
        for camera in (worker.statistics for worker in self.workers):
            if camera.state is not CameraState.OK:
                prefix = f"{camera.name}: " if len(self.workers) > 1 else ""
                return prefix + (camera.problem or "opening the camera")
        return self.node.outbox.problem or WORKING

    def wait_until(self, condition: Callable[[UplinkState], bool]) -> None:
        """Return once `condition` holds or `stop` is set. Raises LinkError if the uplink fails or times out."""
        started_s = monotonic_s()
        while not self.stop.is_set():
            self.notify_systemd()
            state, error, last_transfer_s = self.uplink.snapshot
            if condition(state):
                return
            has_timed_out = monotonic_s() - max(started_s, last_transfer_s) > self._sink_timeout_s
            if error is not None and (state is UplinkState.FAILED or has_timed_out):
                queued = f"; {count} sightings stay queued" if (count := self.node.outbox.backlog) else ""
                raise LinkError(f"{error}{queued}")
            self.uplink.changed.wait(0.1)
            self.uplink.changed.clear()

    def _is_plan_ready(self, state: UplinkState, deadline_s: float) -> bool:
        plans = self.node.plans
        if state is UplinkState.CONNECTED:
            return plans.is_reconciled or bool(plans.download_problem and not self.node.outbox.problem)
        if state is UplinkState.CONNECTING:
            return plans.can_encode and monotonic_s() >= deadline_s
        return state is UplinkState.SUSPENDED or (state is not UplinkState.STARTING and plans.can_encode)

    def wait_for_encoder(self, plan_timeout_s: float) -> None:
        """Wait for the sink's plan, or use the stored one if connecting fails or takes over `plan_timeout_s`."""
        deadline_s = monotonic_s() + plan_timeout_s
        self.wait_until(lambda state: self._is_plan_ready(state, deadline_s))
        self.require_encoder()
        self._has_plan = True

    def require_encoder(self) -> None:
        """Raises ConfigError if the node cannot encode faces."""
        if not (self.stop.is_set() or self.node.plans.can_encode):
            raise ConfigError(self.node.plans.problem or "the budget cannot carry the bundle")
