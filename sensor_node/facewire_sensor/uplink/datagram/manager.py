"""The uplink thread for a datagram link. The rest of the sensor uses it as it does `Uplink`."""

import logging
import math
import threading
from collections.abc import Sequence
from functools import partial

from facewire_common.errors import ConfigError, LinkError
from facewire_common.protocol.datagram.cipher import DatagramCipher
from facewire_common.protocol.datagram.messages import Waiting, describe_waiting
from facewire_common.protocol.messages import NodePhase
from facewire_common.transport.datagram import DatagramLink, LinkLimits
from facewire_common.transport.rak3172 import Rak3172
from facewire_common.transport.udp import UdpLink
from facewire_common.transport.zeromq.keys import decode_key
from facewire_sensor.config import SensorConfig
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.datagram.lorawan import LorawanLink
from facewire_sensor.uplink.datagram.sender import DatagramSender
from facewire_sensor.uplink.manager import UplinkSnapshot, UplinkState
from facewire_sensor.uplink.thumbnails import expire_thumbnails

_IDLE_POLL_S = 1.0
_MAINTENANCE_INTERVAL_S = 5
_MIN_RETRY_S, _MAX_RETRY_S = 2, 900
_SHUTDOWN_TIMEOUT_S = 3
_MAX_UNANSWERED_REQUESTS = 3

log = logging.getLogger(__name__)


def create_cipher(config: SensorConfig) -> DatagramCipher:
    try:
        return DatagramCipher(decode_key(config.secret_key), decode_key(config.sink_public_key))
    except ValueError:
        raise ConfigError("sink_public_key is not a sink's key; copy it from `facewire node add`") from None


def create_link(node: NodeContext) -> DatagramLink:
    route = node.config.sink_route
    return UdpLink(route.addresses) if route.link == "udp" else LorawanLink(node, partial(Rak3172, route.device))


def describe_silence(config: SensorConfig) -> str:
    option = "--listen-udp" if config.sink_route.link == "udp" else "--lorawan"
    return (
        f"no reply comes over {config.sink}; the sink is down, its {option} or the network is wrong, or it does not "
        "accept this node's key, which gets no reply either"
    )


class DatagramUplink:
    def __init__(
        self, node: NodeContext, cameras: Sequence[CameraStatistics], link: DatagramLink, abort: threading.Event
    ) -> None:
        self._node, self._link, self._abort = node, link, abort
        self.sender = DatagramSender(node, cameras, link, create_cipher(node.config))
        self.snapshot, self.changed = UplinkSnapshot(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="uplink", daemon=True)
        self._shutdown_phase: NodePhase | None = None
        self._failing_since_s: float | None = None
        self._next_maintenance_s = self._last_sent_s = -math.inf
        self._is_paused = False

    def start(self) -> None:
        self._thread.start()

    def stop(self, phase: NodePhase) -> None:
        """Report `phase` to the sink if the link allows it soon, and end the thread."""
        self._shutdown_phase = phase
        self._abort.set()
        self._node.wakeup.notify()
        self._thread.join(2 * _SHUTDOWN_TIMEOUT_S)

    def flush(self) -> None:
        self.sender.is_flushing = True
        self._node.wakeup.notify()

    def has_sightings_due(self) -> bool:
        """Sightings that have gone over a link with scarce downlinks are not waited for."""
        queue = self.sender.queue
        if self._is_paused:
            return False
        is_in_flight = self.sender.get_timeout_s() < math.inf and bool(queue.unacknowledged)
        return is_in_flight or bool(queue.unsent or self._node.outbox.list_sequences(queue.newest_sequence))

    def _run(self) -> None:
        while self._shutdown_phase is None:
            self.step()
        if self.snapshot.state is UplinkState.CONNECTED:
            self._report_shutdown(self._shutdown_phase)
        self._link.close()

    def _report_shutdown(self, phase: NodePhase) -> None:
        sender, deadline_s = self.sender, self._node.clock.monotonic_s() + _SHUTDOWN_TIMEOUT_S
        sender.phase, has_sent = phase, False
        try:
            while (remaining_s := deadline_s - self._node.clock.monotonic_s()) > 0:
                has_sent |= self._exchange(min(remaining_s, _IDLE_POLL_S))
                if has_sent and not sender.is_health_unanswered and self._link.is_idle():
                    return
        except LinkError as error:
            log.warning("%s", error)

    def step(self) -> None:
        """Send at most one datagram, and wait briefly for replies."""
        node = self._node
        if self.snapshot.state is UplinkState.STARTING:
            self.sender.settings.load_stored_plan()
            self._publish(UplinkState.CONNECTING, None)
        if node.start_count == 0:  # A preview uses the stored plan, and leaves the link to the sensor.
            self._publish(UplinkState.SUSPENDED, None)
            self._abort.wait(_IDLE_POLL_S)
            return
        if node.clock.monotonic_s() >= self._next_maintenance_s:
            self._next_maintenance_s = node.clock.monotonic_s() + _MAINTENANCE_INTERVAL_S
            expire_thumbnails(node)
            node.budget.reset_if_new_period()
            if node.outbox.problem:
                node.outbox.save()
        try:
            self._exchange(_IDLE_POLL_S)
        except LinkError as error:
            self._link.close()
            now_s = node.clock.monotonic_s()
            self._failing_since_s = now_s if self._failing_since_s is None else self._failing_since_s
            self._publish(UplinkState.BACKOFF, error)
            self._abort.wait(min(max((now_s - self._failing_since_s) / 8, _MIN_RETRY_S), _MAX_RETRY_S))
        else:
            self._failing_since_s = None

    def _exchange(self, timeout_s: float) -> bool:
        """True if a datagram was sent."""
        link, sender = self._link, self.sender
        link.open()
        limits = link.get_limits()
        if has_sent := sender.send_next(limits):
            self._last_sent_s = self._node.clock.monotonic_s()
        self._publish_state(limits)
        timeout_s = 0 if has_sent and limits.ack_interval_s else min(timeout_s, sender.get_timeout_s())
        if datagrams := link.receive(timeout_s, self._node.wakeup):
            for datagram in datagrams:
                sender.handle_datagram(datagram, limits)
            self._publish_state(limits)
        return has_sent

    def _publish_state(self, limits: LinkLimits) -> None:
        node, sender, queue = self._node, self.sender, self.sender.queue
        link_waiting = sender.get_waiting(limits) & (Waiting.DATA_RATE | Waiting.AIRTIME)
        self._is_paused = node.budget.is_spent or bool(link_waiting)
        last_transfer_s = max(sender.last_reply_s, self._last_sent_s if limits.ack_interval_s else 0, 0)
        self.snapshot = self.snapshot._replace(last_transfer_s=last_transfer_s)
        if sender.is_flushing and queue.waiting and not (queue.unacknowledged or self.has_sightings_due()):
            self._publish(UplinkState.FAILED, LinkError(describe_waiting(queue.waiting).removesuffix(".")))
        elif link_waiting:
            self._publish(UplinkState.BACKOFF, LinkError(describe_waiting(link_waiting).removesuffix(".")))
        elif sender.unanswered_count > _MAX_UNANSWERED_REQUESTS:
            self._publish(UplinkState.BACKOFF, LinkError(describe_silence(node.config)))
        elif limits.ack_interval_s or sender.settings.applied is not None:
            self._publish(UplinkState.CONNECTED, None)

    def _publish(self, state: UplinkState, error: LinkError | None) -> None:
        if error is not None and str(error) != str(self.snapshot.error):
            log.warning("%s", error)
        elif state is UplinkState.CONNECTED and self.snapshot.state is not state:
            log.info("sending over %s", self._node.config.sink)
        self.snapshot = self.snapshot._replace(state=state, error=error)
        self.changed.set()
