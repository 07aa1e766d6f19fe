"""Closes a connection that sends an oversized multi-part message, which libzmq would buffer without limit.

libzmq applies MAXMSGSIZE to each part, counts only complete messages against RCVHWM, and delivers no part before the
last. CURVE encrypts the flag that joins parts, so a proxy cannot see it. The kernel's byte count is the only evidence.
"""

import logging
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

MAX_UNDELIVERED_BYTES = 1024 * 1024
"""A node waits for each reply, so it never has more than one message of at most 256 KiB undelivered."""

_MIN_SCAN_INTERVAL_S = 0.025
_MAX_CPU_FRACTION = 0.01
# Linux's `struct tcp_info`, up to `tcpi_bytes_received`.
_TCP_INFO = struct.Struct("=128xQ")

log = logging.getLogger(__name__)


class MessageSizeWatchdog:
    """Create it before `router` binds. It needs Linux, and does nothing on another system."""

    def __init__(self, router: "zmq.Socket[bytes]") -> None:
        self.active_descriptors: set[int] = set()
        """The receiver adds the file descriptor of each message that it gets."""
        self._router = router
        self._monitor = router.get_monitor_socket(
            zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_MONITOR_STOPPED
        )
        self._baseline_bytes: dict[int, int] = {}
        self._port = 0
        self._thread = threading.Thread(target=self._run, name="message-size", daemon=True)

    def start(self, port: int) -> None:
        self._port = port
        self._thread.start()

    def _run(self) -> None:
        next_scan_s = 0.0
        while True:
            timeout_ms = max(0, round((next_scan_s - time.monotonic()) * 1000)) if self._baseline_bytes else None
            if self._monitor.poll(timeout_ms):
                event = recv_monitor_message(self._monitor)
                if event["event"] == zmq.Event.MONITOR_STOPPED:
                    return
                if event["event"] == zmq.Event.DISCONNECTED:
                    self._baseline_bytes.pop(event["value"], None)
                elif hasattr(socket, "TCP_INFO"):
                    self._baseline_bytes[event["value"]] = 0
            if time.monotonic() >= next_scan_s:
                start_cpu_s = time.thread_time()
                self._scan()
                interval_s = (time.thread_time() - start_cpu_s) / _MAX_CPU_FRACTION
                next_scan_s = time.monotonic() + max(_MIN_SCAN_INTERVAL_S, interval_s)

    def _scan(self) -> None:
        for descriptor, baseline_bytes in self._baseline_bytes.items():
            with suppress(OSError, struct.error), _borrow_socket(descriptor) as connection:
                received_bytes = _count_received_bytes(connection)
                if descriptor in self.active_descriptors:
                    self.active_descriptors.discard(descriptor)
                    self._baseline_bytes[descriptor] = received_bytes
                elif received_bytes > baseline_bytes + MAX_UNDELIVERED_BYTES:
                    self._shut_down(connection, received_bytes)

    def _shut_down(self, borrowed: socket.socket, received_bytes: int) -> None:
        # libzmq may close the descriptor at any moment, and its number may be reused. So check a duplicate.
        with socket.fromfd(borrowed.fileno(), borrowed.family, borrowed.type) as connection:
            if connection.getsockname()[1] == self._port and _count_received_bytes(connection) >= received_bytes:
                peer_host = connection.getpeername()[0]
                connection.shutdown(socket.SHUT_RDWR)
                log.warning("closed a connection from %s: a message exceeds %d bytes", peer_host, MAX_UNDELIVERED_BYTES)

    def close(self) -> None:
        self._router.disable_monitor()
        if self._thread.is_alive():
            self._thread.join()
        self._monitor.close(linger=0)


def _count_received_bytes(connection: socket.socket) -> int:
    return int(_TCP_INFO.unpack(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))[0])


@contextmanager
def _borrow_socket(descriptor: int) -> Iterator[socket.socket]:
    """Wrap `descriptor` without duplicating it: if SQLite has reused it, closing a duplicate would drop file locks."""
    connection = socket.socket(fileno=descriptor)
    try:
        yield connection
    finally:
        connection.detach()
