"""Loopback ports for servers that bind them later, in another process, and again after a restart.

A port from `bind(0)` is unsuitable: while it is unbound, the kernel can give it to any other socket. These ports are
below the ephemeral range of Linux, macOS and Windows, and each process allocates from a block of its own.
"""

import itertools
import random
import socket
import threading
from collections.abc import Iterator

from facewire.errors import FacewireError

_FIRST_PORT, _END_PORT, _BLOCK_SIZE = 20_000, 32_000, 200


def _try_bind(port: int) -> socket.socket | None:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return None


class PortAllocator:
    """Reserves a block on first use, by holding its first port, and cycles through the block's other ports."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reservation: socket.socket | None = None
        self._candidates: Iterator[int] = iter(())

    def _reserve_block(self) -> None:
        block_starts = range(_FIRST_PORT, _END_PORT, _BLOCK_SIZE)
        # In random order, so that the clients of a process that has just exited do not reach this one's servers.
        for start in random.sample(block_starts, len(block_starts)):
            if (reservation := _try_bind(start)) is not None:
                self._reservation, self._candidates = (
                    reservation,
                    itertools.cycle(range(start + 1, start + _BLOCK_SIZE)),
                )
                return
        raise FacewireError(f"cannot reserve a block of loopback ports between {_FIRST_PORT} and {_END_PORT}")

    def allocate_port(self) -> int:
        with self._lock:
            if self._reservation is None:
                self._reserve_block()
            for port in itertools.islice(self._candidates, _BLOCK_SIZE):
                if (probe := _try_bind(port)) is not None:
                    probe.close()
                    return port
        raise FacewireError(f"all {_BLOCK_SIZE} loopback ports of this process's block are in use")

    def close(self) -> None:
        if self._reservation is not None:
            self._reservation.close()
