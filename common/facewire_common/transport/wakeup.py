"""A socket pair with which any thread can interrupt another thread's poll."""

import socket
from contextlib import suppress


class WakeupSocket:
    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def fileno(self) -> int:
        return self._reader.fileno()

    def notify(self) -> None:
        # A full buffer already wakes the reader, and a closed socket has no reader.
        with suppress(OSError):
            self._writer.send(b"\0")

    def drain(self) -> None:
        with suppress(BlockingIOError):
            self._reader.recv(65536)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
