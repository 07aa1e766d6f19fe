"""The uplink thread: connects to the sink when the budget allows, runs a session, and retries after failures."""

import logging
import random
import threading
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from facewire_common.errors import LinkError
from facewire_common.protocol.client import IncompatibleVersionError
from facewire_common.protocol.messages import NodePhase
from facewire_common.transport.base import ClientTransport, ConnectionFailedError, ConnectionFailure
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.uplink.budget import HEARTBEAT_S, MAX_HEARTBEAT_S, get_budget_period
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.sender import SightingSender
from facewire_sensor.uplink.session import Session
from facewire_sensor.uplink.thumbnails import expire_thumbnails

_MIN_RETRY_S = 0.25
_MIN_FAILED_RETRY_S = 5
_MAX_RETRY_S = 60
_STABLE_CONNECTION_S = 60
_WRONG_KEY_AFTER_S = 20
_SHUTDOWN_TIMEOUT_S = 3
_SUSPENDED_POLL_S = 0.25
_DISK_RETRY_S = 2
_THUMBNAIL_EXPIRY_INTERVAL_S = 5
_DAY_MS = 86_400_000

log = logging.getLogger(__name__)


class UplinkState(Enum):
    STARTING = auto()
    """Loading the plan that was in use before the restart."""
    CONNECTING = auto()
    CONNECTED = auto()
    SUSPENDED = auto()
    """Not connecting, to save the budget."""
    BACKOFF = auto()
    """Retrying after an error."""
    FAILED = auto()
    """Retrying slowly after an error that needs an operator, such as a revoked key."""


class ConnectPolicy(Enum):
    PERSISTENT = auto()
    """Stay connected while the budget lasts."""
    ON_DEMAND = auto()
    """On a budget, connect only when a heartbeat or a batch is due."""
    INTERACTIVE = auto()
    """Connect even if the budget is spent: a user is waiting, and may just have raised it."""


class UplinkSnapshot(NamedTuple):
    state: UplinkState = UplinkState.STARTING
    error: LinkError | None = None
    """Why the last connection failed."""
    last_transfer_s: float = 0.0
    """When a batch or a chunk was last transferred."""


class Uplink:
    """Other threads read `snapshot`, which is replaced whole, and may wait on `changed`."""

    def __init__(
        self,
        node: NodeContext,
        cameras: Sequence[CameraStatistics],
        connect: Callable[[], ClientTransport],
        abort: threading.Event,
        policy: ConnectPolicy,
    ) -> None:
        self._node, self._cameras, self._connect, self._abort, self._policy = node, cameras, connect, abort, policy
        self._thread = threading.Thread(target=self._run, name="uplink", daemon=True)
        self._session: Session | None = None
        self._shutdown_phase: NodePhase | None = None
        self._failing_since_s: float | None = None
        self._attempted_at_s = self._next_disk_retry_s = self._next_expiry_s = node.clock.monotonic_s()
        self.sender = SightingSender(node)
        self.snapshot = UplinkSnapshot()
        self.changed = threading.Event()

    def start(self) -> None:
        self._thread.start()

    def stop(self, phase: NodePhase) -> None:
        """Report `phase` to the sink if connected, and end the thread."""
        self._shutdown_phase = phase
        self._node.wakeup.notify()
        if self._session is not None:
            self._thread.join(_SHUTDOWN_TIMEOUT_S)
        self._abort.set()
        self._node.wakeup.notify()
        self._thread.join(_SHUTDOWN_TIMEOUT_S)

    def flush(self) -> None:
        """From now on, send sightings without the budget's delay."""
        self.sender.ignores_delay = True
        self._node.wakeup.notify()

    def has_sightings_due(self) -> bool:
        return not self._node.budget.is_spent and self.sender.is_batch_due()

    def _run(self) -> None:
        while self._shutdown_phase is None or self._session is not None:
            self.step()

    def step(self) -> None:
        """Make one transition of the state machine. It blocks only on the transport and on `abort`."""
        if self.snapshot.state is UplinkState.STARTING:
            self._node.plans.load_applied_plan()
            self._publish(UplinkState.CONNECTING, None)
        self._run_maintenance()
        try:
            if self._session is None:
                self._open_session_if_due()
            elif self._shutdown_phase is not None:
                self._session.send_final_status(self._shutdown_phase)
                self._close_session()
            else:
                if self._session.step():
                    self.snapshot = self.snapshot._replace(last_transfer_s=self._node.clock.monotonic_s())
                # Published after a step, so that `budget.is_spent` already reflects the sink's latest plan.
                self._publish(UplinkState.CONNECTED, None)
                self._session.poll()
        except LinkError as error:
            self._close_session()
            if self._shutdown_phase is None:
                self._back_off(error)

    def _publish(self, state: UplinkState, error: LinkError | None) -> None:
        self.snapshot = self.snapshot._replace(state=state, error=error)
        self.changed.set()

    def _run_maintenance(self) -> None:
        node = self._node
        if node.outbox.problem and node.clock.monotonic_s() >= self._next_disk_retry_s:
            self._next_disk_retry_s = node.clock.monotonic_s() + _DISK_RETRY_S
            node.outbox.save()
        node.budget.reset_if_new_period()
        if node.clock.monotonic_s() >= self._next_expiry_s:
            self._next_expiry_s = node.clock.monotonic_s() + _THUMBNAIL_EXPIRY_INTERVAL_S
            expire_thumbnails(node)

    def _open_session_if_due(self) -> None:
        node, cost_model = self._node, self._node.budget.cost_model
        connection_bytes = cost_model.connection_billed_bytes + 2 * node.budget.heartbeat_bytes
        node.budget.update_spent(connection_bytes)
        if not self._should_connect(connection_bytes):
            self._publish(UplinkState.SUSPENDED, self.snapshot.error)
            self._abort.wait(_SUSPENDED_POLL_S)
            return
        if self.snapshot.state is UplinkState.SUSPENDED:
            self._publish(UplinkState.CONNECTING, self.snapshot.error)
        self._attempted_at_s = node.clock.monotonic_s()
        billed_bytes = cost_model.connection_billed_bytes
        try:
            transport = self._connect()
        except ConnectionFailedError as error:
            if error.fault in (ConnectionFailure.UNREACHABLE, ConnectionFailure.UNKNOWN_HOST):
                billed_bytes = cost_model.unanswered_connect_billed_bytes
            raise
        finally:
            node.budget.record_usage(billed_bytes)
        self._session = Session(node, self._cameras, self.sender, transport, self._abort)
        self._session.open()
        self._publish(UplinkState.CONNECTING, None)
        log.info("connected to the sink at %s", node.config.sink)

    def _should_connect(self, connection_bytes: int) -> bool:
        tracker, clock = self._node.budget, self._node.clock
        if (budget := tracker.budget) is None:
            return True
        now_ms = clock.now_ms()
        silence_ms = abs(now_ms - clock.state.last_contact_ms)
        if not tracker.is_within_hard_limit(connection_bytes):
            # One connection a day keeps the node reachable. After a reboot, only the sink can confirm a new period.
            period_start_ms = get_budget_period(budget, now_ms)[0]
            may_be_new_period = not clock.is_synchronised and period_start_ms > tracker.state.counting_since_ms
            may_retry = self.snapshot.error is None or clock.monotonic_s() - self._attempted_at_s > MAX_HEARTBEAT_S
            return (may_be_new_period or silence_ms > _DAY_MS) and may_retry
        if self._policy is ConnectPolicy.INTERACTIVE or (
            self._policy is ConnectPolicy.PERSISTENT and not tracker.is_spent
        ):
            return True
        return silence_ms >= self._node.select_policy().heartbeat_s * 1000 or self.has_sightings_due()

    def _close_session(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.transport.close()
            is_stable = self._node.clock.monotonic_s() - self._attempted_at_s > _STABLE_CONNECTION_S
            if session.has_delivered or is_stable:
                self._failing_since_s = None

    def _back_off(self, error: LinkError) -> None:
        """Wait an eighth of the outage so far, so that a short outage ends soon and a long one costs few bytes."""
        node, now_s = self._node, self._node.clock.monotonic_s()
        if self._failing_since_s is None:
            self._failing_since_s = now_s
        outage_s = now_s - self._failing_since_s
        fault = error.fault if isinstance(error, ConnectionFailedError) else None
        has_never_worked = node.plans.state.desired is None and outage_s > _WRONG_KEY_AFTER_S
        is_permanent = (
            isinstance(error, IncompatibleVersionError)
            or fault is ConnectionFailure.KEY_REFUSED
            or (has_never_worked and fault in (ConnectionFailure.HANDSHAKE_CLOSED, ConnectionFailure.NOT_A_SINK))
        )
        if fault is ConnectionFailure.KEY_REFUSED:
            node.plans.discard_local_gallery()
            # No later erasure can reach a revoked node.
            if node.thumbnails is not None:
                node.thumbnails.clear()
        self._publish(UplinkState.FAILED if is_permanent else UplinkState.BACKOFF, error)
        log.warning("%s", error)
        heartbeat_s = node.select_policy().heartbeat_s
        min_delay_s = _MIN_FAILED_RETRY_S if is_permanent else _MIN_RETRY_S
        max_delay_s = heartbeat_s if is_permanent or heartbeat_s > HEARTBEAT_S else _MAX_RETRY_S
        # The jitter keeps a fleet from reconnecting all at once when its sink restarts.
        self._abort.wait(min(max(outage_s / 8, min_delay_s), max_delay_s) * random.uniform(0.8, 1.2))
