import heapq
import random
import select
import socket
import threading
import time


class LossyProxy:
    """Relays UDP between one node and a sink on loopback. Each way it loses 30%, repeats 20% and reorders."""

    def __init__(self, sink_port):
        self._socket, self._sink = socket.socket(type=socket.SOCK_DGRAM), ("127.0.0.1", sink_port)
        self._socket.bind(("127.0.0.1", 0))
        self.address, self._is_running = f"127.0.0.1:{self._socket.getsockname()[1]}", True
        self._thread = threading.Thread(target=self._relay)
        self._thread.start()

    def _relay(self):
        generator, in_transit, node = random.Random(8), [], None
        while self._is_running:
            if select.select([self._socket], [], [], 0.02)[0]:
                data, source = self._socket.recvfrom(2000)
                node, target = (node, node) if source == self._sink else (source, self._sink)
                for _ in range((generator.random() >= 0.3) * (1 + (generator.random() < 0.2)) if target else 0):
                    heapq.heappush(in_transit, (time.monotonic() + generator.random() ** 4 * 0.5, data, target))
            while in_transit and in_transit[0][0] <= time.monotonic():
                self._socket.sendto(*heapq.heappop(in_transit)[1:])

    def close(self):
        self._is_running = False
        self._thread.join()
        self._socket.close()
