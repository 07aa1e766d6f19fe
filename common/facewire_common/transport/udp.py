"""Datagrams over UDP. The sink replies at once to the sender's address, which is all that carrier NAT allows."""

import selectors
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from facewire_common.address import Address
from facewire_common.clock import unix_time_ms
from facewire_common.errors import ConfigError, LinkError
from facewire_common.protocol.datagram.messages import MAX_DATAGRAM_BYTES
from facewire_common.transport.base import ConnectionFailedError, ConnectionFailure
from facewire_common.transport.datagram import DatagramHandler, LinkLimits, Priority, ReceivedDatagram
from facewire_common.transport.wakeup import WakeupSocket

UDP_LIMITS = LinkLimits(MAX_DATAGRAM_BYTES, MAX_DATAGRAM_BYTES, MAX_DATAGRAM_BYTES, heartbeat_s=3600, header_bytes=28)
_IPV6_HEADER_BYTES = 48
_DATAGRAMS_PER_ITERATION = 256
_RECEIVE_BUFFER_BYTES = 4 << 20


def _receive_datagrams(udp_socket: socket.socket, wakeup: WakeupSocket, timeout_s: float) -> list[tuple[bytes, Any]]:
    with selectors.PollSelector() as selector:
        selector.register(udp_socket, selectors.EVENT_READ)
        selector.register(wakeup, selectors.EVENT_READ)
        selector.select(timeout_s)
    wakeup.drain()
    received: list[tuple[bytes, Any]] = []
    # The queue is empty, or an ICMP error is pending. A truncated datagram fails authentication.
    with suppress(OSError):
        while len(received) < _DATAGRAMS_PER_ITERATION:
            received.append(udp_socket.recvfrom(MAX_DATAGRAM_BYTES))
    return received


class UdpLink:
    """A `DatagramLink` to one of a site's sinks. After a timeout it tries the next, and resolves its name again."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses, self._attempt_count = addresses, 0
        self._socket: socket.socket | None = None
        self._target: Any = None

    def open(self) -> None:
        if self._target is not None:
            return
        round_count, index = divmod(self._attempt_count, len(self._addresses))
        try:
            candidates = socket.getaddrinfo(*self._addresses[index], type=socket.SOCK_DGRAM)
            family, kind, protocol, _, target = candidates[round_count % len(candidates)]
            # The socket is kept, since a slow link's reply may arrive after its timeout.
            if self._socket is None or self._socket.family != family:
                self.close()
                self._socket = socket.socket(family, kind, protocol)
                self._socket.setblocking(False)
        except (OSError, UnicodeError):
            self._attempt_count += 1
            raise ConnectionFailedError(ConnectionFailure.UNKNOWN_HOST, self._addresses[index]) from None
        self._target = target

    def get_limits(self) -> LinkLimits:
        is_ipv6 = self._socket is not None and self._socket.family == socket.AF_INET6
        return UDP_LIMITS._replace(header_bytes=_IPV6_HEADER_BYTES) if is_ipv6 else UDP_LIMITS

    def can_send(self, byte_count: int, priority: Priority) -> bool:
        return True

    def can_request_reply(self) -> bool:
        return True

    def send(self, datagram: bytes, *, wants_reply: bool) -> bool:
        self.open()
        assert self._socket is not None
        try:
            self._socket.sendto(datagram, self._target)
        except OSError as error:
            address = self._addresses[self._attempt_count % len(self._addresses)]
            self.report_timeout()
            raise LinkError(f"cannot send to udp://{address}: {error.strerror}") from None
        return True

    def receive(self, timeout_s: float, wakeup: WakeupSocket) -> list[bytes]:
        assert self._socket is not None
        return [data for data, _ in _receive_datagrams(self._socket, wakeup, timeout_s)]

    def is_idle(self) -> bool:
        return True

    def report_timeout(self) -> None:
        self._attempt_count, self._target = self._attempt_count + 1, None

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = self._target = None


class UdpServer:
    """`run` takes a thread of its own, so that a flood delays no other transport."""

    def __init__(self, address: Address, handle_datagrams: DatagramHandler) -> None:
        """Raises ConfigError."""
        self._handle_datagrams, self._is_running = handle_datagrams, True
        try:
            family, kind, protocol, _, local_address = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)[0]
            self._socket = socket.socket(family, kind, protocol)
            self._socket.bind(local_address)
        except OSError as error:
            raise ConfigError(f"cannot listen on udp://{address}: {error.strerror}; change --listen-udp") from None
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        self._wakeup = WakeupSocket()
        self.address = Address(address.host, self._socket.getsockname()[1])

    def run(self) -> None:
        while self._is_running:
            received, now_ms = _receive_datagrams(self._socket, self._wakeup, 1), unix_time_ms()
            replies = self._handle_datagrams([ReceivedDatagram(data, now_ms) for data, _ in received])
            for (_, source), reply in zip(received, replies, strict=True):
                if reply is not None:
                    with suppress(OSError):  # The node retransmits.
                        self._socket.sendto(reply, source)

    def stop(self) -> None:
        self._is_running = False
        self._wakeup.notify()

    def close(self) -> None:
        self._socket.close()
        self._wakeup.close()
