"""Blocking requests to the sink: drives a `ClientConnection` over a `ClientTransport`."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from facewire_common.clock import monotonic_s
from facewire_common.errors import LinkError
from facewire_common.protocol import messages as m
from facewire_common.protocol.client import ClientConnection, IncompatibleVersionError
from facewire_common.transport.base import ClientTransport, ConnectionFailedError, ConnectionFailure
from facewire_common.transport.wakeup import WakeupSocket

_REFUSAL_TEXTS = {
    m.RefusalReason.STORAGE: "the sink cannot store sightings, most likely because its disk is full; they stay queued",
    m.RefusalReason.NO_HELLO: "the sink has closed this session; are several sensors using one config file?",
    m.RefusalReason.UNKNOWN_BUNDLE: "the sink does not hold that bundle",
}

Reply = TypeVar("Reply", bound=m.DownlinkMessage)


class RefusedError(LinkError):
    """The sink refused one request. Unlike after other LinkErrors, the connection is still usable."""

    def __init__(self, reason: m.RefusalReason) -> None:
        super().__init__(_REFUSAL_TEXTS.get(reason, f"the sink refused a message as {reason.label}"))
        self.reason = reason


@dataclass(eq=False)
class RequestClient:
    transport: ClientTransport
    wakeup: WakeupSocket
    abort: threading.Event = field(default_factory=threading.Event)
    get_time_s: Callable[[], float] = monotonic_s
    on_billed_bytes: Callable[[int], None] = lambda _: None
    """Called for each message in either direction; for a request, before it is sent."""
    on_push: Callable[[m.PushedMessage], None] = lambda _: None
    connection: ClientConnection = field(default_factory=ClientConnection)

    def request(self, message: m.UplinkMessage, reply_type: type[Reply]) -> Reply:
        """Send `message` and return its reply. Raises LinkError."""
        reply = self._raise_if_refused(self.exchange(message))
        assert isinstance(reply, reply_type)
        return reply

    def exchange(self, message: m.UplinkMessage) -> m.DownlinkMessage:
        """Like `request`, but a Refusal is returned instead of raised."""
        connection = self.connection
        connection.start_request(message)
        while True:
            if connection.has_data_to_send:
                if (delay_s := connection.next_send_s - self.get_time_s()) > 0:
                    self.abort.wait(delay_s)
                data = connection.pop_data_to_send(self.get_time_s())
                self.on_billed_bytes(self.transport.cost_model.estimate_billed_bytes(len(data)))
                self.transport.send(data)
            timeout_s = connection.deadline_s - self.get_time_s()
            if timeout_s <= 0 or self.abort.is_set():
                raise ConnectionFailedError(ConnectionFailure.RESPONSE_TIMEOUT, self.transport.address)
            if (reply := self._receive(timeout_s)) is not None:
                return reply

    def poll(self, timeout_s: float) -> None:
        """Between requests, wait up to `timeout_s` for a pushed message or for `wakeup`. Raises LinkError."""
        self._raise_if_refused(self._receive(timeout_s))

    def _receive(self, timeout_s: float) -> m.DownlinkMessage | None:
        if (data := self.transport.receive(timeout_s, self.wakeup)) is None:
            return None
        self.on_billed_bytes(self.transport.cost_model.estimate_billed_bytes(len(data)))
        message = self.connection.receive_data(data)
        if isinstance(message, m.PushedMessage):
            self.on_push(message)
            return None
        return message

    def _raise_if_refused(self, message: m.DownlinkMessage | None) -> m.DownlinkMessage | None:
        if not isinstance(message, m.Refusal):
            return message
        if message.reason is m.RefusalReason.UNKNOWN_KEY:
            raise ConnectionFailedError(ConnectionFailure.KEY_REFUSED, self.transport.address)
        if message.reason is m.RefusalReason.VERSION:
            raise IncompatibleVersionError(f"the sink no longer speaks protocol version {m.VERSION}; upgrade this node")
        raise RefusedError(message.reason)
