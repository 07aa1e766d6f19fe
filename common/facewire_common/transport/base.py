"""The interfaces that a transport implements, so that session logic depends on no particular socket."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, Protocol

from facewire_common.address import Address
from facewire_common.errors import LinkError
from facewire_common.transport.wakeup import WakeupSocket


class CostModel(NamedTuple):
    """What a transport adds to the bytes of its messages."""

    count_wire_bytes: Callable[[int], int]
    """From a message's size to its size with framing and encryption."""
    estimate_billed_bytes: Callable[[int], int]
    """From a message's size to what a carrier bills, with packet headers and acknowledgements."""
    handshake_up_bytes: int
    handshake_down_bytes: int
    connection_billed_bytes: int
    """For opening and closing one connection."""
    unanswered_connect_billed_bytes: int


class ConnectionFailure(Enum):
    UNKNOWN_HOST = "the name in {} cannot be looked up; check the spelling and this machine's DNS"
    UNREACHABLE = "nothing answers at {}; the sink is down, or the address, its --listen or a firewall is wrong"
    KEY_REFUSED = (
        "the sink at {} refuses this node's key: the node was revoked or never added; "
        "make a new config with `facewire node add`"
    )
    HANDSHAKE_CLOSED = (
        "the peer at {} closed the connection during the handshake; most likely sink_public_key is the wrong key for "
        "this sink, or the sink behind a proxy is down"
    )
    NOT_A_SINK = "the peer at {} does not speak the node protocol; use the sink's --listen port, not its --http port"
    HANDSHAKE_TIMEOUT = "the handshake with {} timed out; the link is very poor, or that is not a --listen port"
    RESPONSE_TIMEOUT = "the sink at {} has stopped answering"
    CLOSED = "the connection to {} was closed"


class ConnectionFailedError(LinkError):
    def __init__(self, fault: ConnectionFailure, address: Address) -> None:
        super().__init__(fault.value.format(address))
        self.fault = fault


class ClientTransport(Protocol):
    """A node's open connection to the sink, for one thread. After a ConnectionFailedError, close it and reconnect."""

    address: Address
    max_message_bytes: int
    cost_model: CostModel

    def send(self, data: bytes) -> None: ...

    def receive(self, timeout_s: float, wakeup: WakeupSocket) -> bytes | None:
        """The next message, or None after `timeout_s` or once `wakeup` is notified."""

    def close(self) -> None: ...


class ReceivedMessage(NamedTuple):
    routing_id: bytes
    """Where to send the reply. The peer can choose it, so it does not identify the peer."""
    public_key: str
    data: bytes


class ServerTransport(Protocol):
    """The sink's listening socket, for one thread. Other threads may only notify `wakeup`."""

    address: Address
    max_message_bytes: int
    cost_model: CostModel
    wakeup: WakeupSocket

    def receive(self, timeout_s: float, limit: int) -> list[ReceivedMessage]:
        """Wait up to `timeout_s` for a message or for `wakeup`, then return up to `limit` queued messages."""

    def send(self, routing_id: bytes, data: bytes) -> bool:
        """Never blocks. False if the peer has disconnected or stopped reading."""

    def close(self) -> None: ...
