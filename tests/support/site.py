import socket
import threading
from contextlib import suppress

NETWORK = "fg11-ht-l2-opt"
"""Models with no detector and no codec until one is fitted."""


def list_events(harness, node):
    events, query = [], {"node": node, "limit": 5000}
    while True:
        page = harness.call("GET", "/events", params=query)
        events += page["items"]
        if page["next"] is None:
            return events
        query["after"] = page["next"]


def count_faces(harness, node):
    return harness.call("GET", "/stats", params={"node": node})["faces"]


def get_node(harness, name):
    return harness.call("GET", "/nodes", params={"name": name})["items"][0]


def repeat_photos(source, target, count):
    """A directory of `count` links to the photos under `source`."""
    photos = sorted(path.resolve() for path in source.rglob("*.*"))
    target.mkdir()
    for number in range(count):
        photo = photos[number % len(photos)]
        (target / f"{number:06}{photo.suffix}").symlink_to(photo)
    return target


class Proxy:
    """Counts the TCP payload between nodes and a sink on loopback, and can cut a connection after so many bytes."""

    def __init__(self, port):
        self._port, self._server = port, socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"
        self.bytes = {"up": 0, "down": 0}
        self.seen_up = bytearray()
        self.cut_after_down = None
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                node = self._server.accept()[0]
                sink = socket.create_connection(("127.0.0.1", self._port))
                for source, target, way in ((node, sink, "up"), (sink, node, "down")):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, target, way), daemon=True).start()

    def _pump(self, source, target, way):
        with source, suppress(OSError):
            while data := source.recv(65536):
                self.bytes[way] += len(data)
                if way == "up":
                    self.seen_up += data
                elif self.cut_after_down and self.bytes[way] > self.cut_after_down:
                    self.cut_after_down = None
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
