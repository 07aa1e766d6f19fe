"""The interfaces that a datagram link implements, on the node and on the sink."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from facewire_common.protocol.datagram.messages import RadioStatus
from facewire_common.transport.wakeup import WakeupSocket


class Priority(Enum):
    CONTROL = auto()
    """Health, settings and requests for acknowledgements."""
    FRESH = auto()
    BACKLOG = auto()


class LinkLimits(NamedTuple):
    """What a link can do at present."""

    frame_bytes: int
    """The size of one packet. A larger datagram is fragmented."""
    max_datagram_bytes: int
    max_reply_bytes: int
    heartbeat_s: int
    ack_interval_s: int = 0
    """0 if each datagram is acknowledged. Otherwise the node asks for acknowledgements this often."""
    header_bytes: int = 0
    """What a carrier bills for each datagram, beyond its size."""
    max_latency_ms: int | None = None
    """From the return of `send` to the sink, if that is bounded."""
    radio: RadioStatus | None = None
    is_airtime_spent: bool = False


class DatagramLink(Protocol):
    """A node's link, for one thread. Methods raise LinkError; after that, call `close`, and `open` again."""

    def open(self) -> None:
        """Does nothing if it is open."""

    def get_limits(self) -> LinkLimits: ...

    def can_send(self, byte_count: int, priority: Priority) -> bool: ...

    def can_request_reply(self) -> bool: ...

    def send(self, datagram: bytes, *, wants_reply: bool) -> bool:
        """False if nothing was transmitted."""

    def receive(self, timeout_s: float, wakeup: WakeupSocket) -> list[bytes]:
        """Wait up to `timeout_s` for a datagram or for `wakeup`."""

    def is_idle(self) -> bool:
        """Whether the whole of the last datagram has been transmitted."""

    def report_timeout(self) -> None:
        """A request has had no reply, so the link should try another route if it has one."""

    def close(self) -> None: ...


class ReceivedDatagram(NamedTuple):
    data: bytes
    received_at_ms: int


DatagramHandler = Callable[[Sequence[ReceivedDatagram]], list[bytes | None]]
"""On the sink: returns the reply to each datagram, if it has one. Thread-safe."""
