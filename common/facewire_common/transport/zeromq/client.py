"""The node's ZeroMQ transport: one DEALER socket for each connection.

ZeroMQ's automatic reconnection is off. It stops for good after some faults, never resolves a host name again, and would
use bytes that the budget does not count.
"""

import itertools
import socket
import threading
from functools import cache

import zmq
from zmq.utils.monitor import recv_monitor_message

from facewire_common.address import Address
from facewire_common.clock import monotonic_s
from facewire_common.protocol.messages import MAX_DOWN_BYTES, MAX_UP_BYTES
from facewire_common.transport.base import ConnectionFailedError, ConnectionFailure
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.transport.zeromq.cost import COST_MODEL, wire_bytes
from facewire_common.transport.zeromq.keys import derive_public_key

_CONNECT_TIMEOUT_MS = 8000
_STOP_CHECK_MS = 100
_ZAP_REFUSED = 400
_monitor_ids = itertools.count()


_HANDSHAKE_FAULTS = {
    zmq.Event.HANDSHAKE_FAILED_AUTH: ConnectionFailure.KEY_REFUSED,
    zmq.Event.HANDSHAKE_FAILED_PROTOCOL: ConnectionFailure.NOT_A_SINK,
    zmq.Event.HANDSHAKE_FAILED_NO_DETAIL: ConnectionFailure.HANDSHAKE_CLOSED,
    zmq.Event.DISCONNECTED: ConnectionFailure.HANDSHAKE_CLOSED,
    zmq.Event.CLOSED: ConnectionFailure.UNREACHABLE,
}


@cache
def _get_context() -> "zmq.Context[zmq.Socket[bytes]]":
    context = zmq.Context()
    context.set(zmq.MAX_SOCKETS, 1 << 14)  # A load test holds a whole fleet's connections in one process.
    return context


class Connection:
    """Implements `ClientTransport`."""

    max_message_bytes = MAX_UP_BYTES
    cost_model = COST_MODEL

    def __init__(self, address: Address, sink_public_key: str, secret_key: str) -> None:
        self.address = address
        dealer: zmq.Socket[bytes] = _get_context().socket(zmq.DEALER)
        self._socket = dealer
        dealer.curve_serverkey = sink_public_key.encode()
        dealer.curve_secretkey = secret_key.encode()
        dealer.curve_publickey = derive_public_key(secret_key).encode()
        for option, value in {
            zmq.RECONNECT_IVL: -1,
            zmq.CONNECT_TIMEOUT: _CONNECT_TIMEOUT_MS,
            zmq.HANDSHAKE_IVL: 0,
            zmq.MAXMSGSIZE: wire_bytes(MAX_DOWN_BYTES),
            zmq.RCVHWM: 16,
            zmq.LINGER: 0,
        }.items():
            dealer.set(option, value)
        # The default endpoint is named after a file descriptor, which can be reused before that endpoint is unbound.
        self._monitor = dealer.get_monitor_socket(addr=f"inproc://connection-monitor-{next(_monitor_ids)}")

    def _perform_handshake(self, host: str, timeout_s: float, stop: threading.Event) -> ConnectionFailure | None:
        self._socket.ipv6 = ":" in host
        self._socket.connect(f"tcp://{Address(host, self.address.port)}")
        deadline, connected = monotonic_s() + timeout_s, False
        while monotonic_s() < deadline and not stop.is_set():
            if self._monitor.poll(_STOP_CHECK_MS):
                notification = recv_monitor_message(self._monitor)
                event = notification["event"]
                if event == zmq.Event.HANDSHAKE_FAILED_AUTH and notification["value"] != _ZAP_REFUSED:
                    return ConnectionFailure.HANDSHAKE_CLOSED
                if event == zmq.Event.HANDSHAKE_SUCCEEDED:
                    return None
                if event in _HANDSHAKE_FAULTS:
                    return _HANDSHAKE_FAULTS[zmq.Event(event)]
                connected |= event == zmq.Event.CONNECTED
        return ConnectionFailure.HANDSHAKE_TIMEOUT if connected else ConnectionFailure.UNREACHABLE

    def send(self, data: bytes) -> None:
        if len(data) > MAX_UP_BYTES:
            raise ValueError(f"a message of {len(data)} bytes is over the limit of {MAX_UP_BYTES}")
        try:
            self._socket.send(data, zmq.NOBLOCK)
        except zmq.Again:
            raise ConnectionFailedError(ConnectionFailure.CLOSED, self.address) from None

    def receive(self, timeout_s: float, wakeup: WakeupSocket) -> bytes | None:
        poller = zmq.Poller()
        for source in (self._socket, self._monitor, wakeup.fileno()):
            poller.register(source, zmq.POLLIN)
        ready = dict(poller.poll(max(0, round(timeout_s * 1000))))
        if self._socket in ready:
            return self._socket.recv()
        if self._monitor in ready and recv_monitor_message(self._monitor)["event"] == zmq.Event.DISCONNECTED:
            raise ConnectionFailedError(ConnectionFailure.CLOSED, self.address)
        wakeup.drain()
        return None

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()


def connect(
    address: Address, sink_public_key: str, secret_key: str, timeout_s: float, stop: threading.Event
) -> Connection:
    """Resolve the host name and try each of its addresses. Raises ConnectionFailedError."""
    try:
        entries = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConnectionFailedError(ConnectionFailure.UNKNOWN_HOST, address) from None
    fault: ConnectionFailure | None = None
    for host in dict.fromkeys(str(entry[4][0]) for entry in entries):
        connection = Connection(address, sink_public_key, secret_key)
        fault = connection._perform_handshake(host, timeout_s, stop)
        if fault is None:
            return connection
        connection.close()
        if fault is not ConnectionFailure.UNREACHABLE:
            break
    raise ConnectionFailedError(fault or ConnectionFailure.UNKNOWN_HOST, address)
