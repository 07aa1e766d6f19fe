"""Sends readiness, status and watchdog notifications to systemd. Outside a service it does nothing."""

import os
import socket
from contextlib import suppress

from facewire_common.clock import monotonic_s

WORKING = "working"
"""The status that a rollout waits for. Any other says what is wrong."""
_PINGS_PER_TIMEOUT = 4


class SystemdNotifier:
    """For the thread that does the daemon's work, so that systemd restarts the daemon if that thread hangs."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._interval_s = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6 / _PINGS_PER_TIMEOUT
        self._due_s = 0.0
        self._status = ""

    def ready(self, status: str) -> None:
        self._send("READY=1")
        self.report(status)

    def report(self, status: str) -> None:
        """The line that `systemctl status` shows."""
        if status != self._status:
            self._status = status
            self._send(f"STATUS={' '.join(status.split())}")

    def feed_watchdog(self) -> None:
        """Cheap enough to call on every iteration of a loop."""
        if self._interval_s and (now_s := monotonic_s()) >= self._due_s:
            self._due_s = now_s + self._interval_s
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            # A failed notification must not interrupt the daemon; systemd applies its own timeout.
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(errors="replace"), self._address)
