"""Lets `sensor --preview` get its images from a running sensor, which may hold its cameras exclusively.

The socket is in Linux's abstract namespace, so it leaves no file. It answers only the sensor's own user and root.
"""

import hashlib
import logging
import os
import socket
import struct
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgpack
import numpy as np

from facewire_common.datatypes import Pixels
from facewire_common.errors import CameraError
from facewire_common.protocol.messages import CameraState
from facewire_sensor.camera_worker import CameraWorker
from facewire_sensor.config import SensorConfig
from facewire_sensor.preview import draw_preview
from facewire_sensor.uplink.context import NodeContext

_TIMEOUT_S = 30
_MAX_REQUEST_BYTES = 4096
_PEER_CREDENTIALS = struct.Struct("iII")

log = logging.getLogger(__name__)

Previews = dict[str, Pixels | CameraError]
"""By camera name."""


def _get_address(config: SensorConfig) -> str:
    return "\0facewire-preview-" + hashlib.sha256(f"preview {config.secret_key}".encode()).hexdigest()[:32]


def _hash_selector(config: SensorConfig, selector: str) -> bytes:
    """A source may hold a password, so it is not sent."""
    return hashlib.blake2b(os.fsencode(selector), key=config.secret_key.encode()).digest()


def _render_preview(node: NodeContext, worker: CameraWorker) -> tuple[tuple[int, ...], bytes] | str:
    """The image's shape and pixels, or why there is none."""
    camera, processing_config = worker.statistics, node.plans.processing_config
    if camera.state is not CameraState.OK or (frame := camera.newest_frame) is None:
        return camera.problem or "the running sensor has no frame from it yet"
    setup = worker.setup.apply_plan(node.plans.state.desired)
    pixels = draw_preview(frame, processing_config.models if processing_config else None, setup.tracking, setup.region)
    return pixels.shape, pixels.tobytes()


def _answer_request(connection: socket.socket, node: NodeContext, workers: Sequence[CameraWorker]) -> None:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    if _PEER_CREDENTIALS.unpack(credentials)[1] not in (0, os.geteuid()):
        return
    connection.settimeout(_TIMEOUT_S)
    with connection.makefile("rb") as stream:
        request = stream.read(_MAX_REQUEST_BYTES)
    selected = [
        worker
        for worker in workers
        if not request
        or any(_hash_selector(node.config, s) in request for s in (worker.setup.name, worker.setup.source))
    ]
    connection.sendall(msgpack.packb({worker.setup.name: _render_preview(node, worker) for worker in selected}))


@contextmanager
def serve_previews(node: NodeContext, workers: Sequence[CameraWorker]) -> Iterator[None]:
    def accept_requests() -> None:
        with suppress(OSError):  # The listener has been shut down.
            while True:
                with listener.accept()[0] as connection, suppress(OSError):
                    _answer_request(connection, node, workers)

    with socket.socket(socket.AF_UNIX) as listener:
        if sys.platform == "linux":
            try:
                listener.bind(_get_address(node.config))
                listener.listen()
                threading.Thread(target=accept_requests, name="preview", daemon=True).start()
            except OSError as error:
                log.warning("--preview cannot reach this process, since another has its socket: %s", error.strerror)
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def request_previews(config: SensorConfig, selectors: Sequence[str]) -> Previews:
    """Of the running sensor's cameras with these names or sources, or of all. Empty if no sensor answers."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
            connection.settimeout(_TIMEOUT_S)
            connection.connect(_get_address(config))
            connection.sendall(b"".join(_hash_selector(config, selector) for selector in selectors))
            connection.shutdown(socket.SHUT_WR)
            reply = msgpack.unpackb(stream.read())
    except (OSError, ValueError):
        return {}
    return {
        name: CameraError(each) if isinstance(each, str) else np.frombuffer(each[1], np.uint8).reshape(each[0])
        for name, each in reply.items()
    }
