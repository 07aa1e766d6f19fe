"""The checks of `facewire doctor`: link, disk, outbox and camera."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from facewire_common.clock import unix_time_ms
from facewire_common.errors import CameraError, FacewireError, StorageError
from facewire_common.protocol.messages import Pong, Probe
from facewire_common.transport.request_client import RequestClient
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.transport.zeromq.client import connect
from facewire_sensor.camera_setup import CameraSetup
from facewire_sensor.capture import probe
from facewire_sensor.config import SensorConfig
from facewire_sensor.storage.integrity import verify_outbox
from facewire_sensor.storage.outbox import FILE_NAME
from facewire_sensor.tracking.quality import judge_picture
from facewire_sensor.uplink.datagram.probe import check_lorawan, check_udp
from facewire_sensor.uplink.sender import describe_held_sightings

_TIMEOUT_S = 10
_MIN_FREE_BYTES = 20_000_000


class CheckResult(NamedTuple):
    check: str
    ok: bool
    detail: str


def _check_link(config: SensorConfig) -> str:
    route = config.sink_route
    if route.link != "zeromq":
        return check_udp(config, _TIMEOUT_S) if route.link == "udp" else check_lorawan(config)
    connection = connect(route.addresses[0], config.sink_public_key, config.secret_key, _TIMEOUT_S, threading.Event())
    with closing(connection), closing(WakeupSocket()) as wakeup:
        requested_at_ms = unix_time_ms()
        pong = RequestClient(connection, wakeup).request(Probe(), Pong)
    error_s = (requested_at_ms - pong.time_ms) / 1000
    clock = f"; this clock is off by {error_s:+,.0f} s, which Facewire corrects for" if abs(error_s) > 5 else ""
    round_trip_ms = unix_time_ms() - requested_at_ms
    return f"the sink at {config.sink} accepts this node's key and answers in {round_trip_ms} ms{clock}"


def _check_camera(camera: CameraSetup) -> str:
    pixels = probe(camera.source, camera.capture).pixels_bgr
    if (picture := judge_picture(pixels)) != "ok":
        raise CameraError(
            f"the camera works, but its picture is too {picture}; look at it with `sensor --preview FILE`"
        )
    return f"it gives pictures of {pixels.shape[1]}x{pixels.shape[0]}"


def _check_disk(state_directory: Path) -> str:
    nearest = next(
        directory
        for directory in (state_directory.absolute(), *state_directory.absolute().parents)
        if directory.exists()
    )
    free_bytes = shutil.disk_usage(nearest).free
    if not os.access(nearest, os.W_OK):
        raise StorageError(f"this user cannot write in {nearest}; give another --state")
    if free_bytes < _MIN_FREE_BYTES:
        raise StorageError(f"only {free_bytes / 1e6:.0f} MB are free in {nearest}; free some disk space")
    return f"{free_bytes / 1e6:,.0f} MB are free for the outbox in {state_directory}"


def _check_outbox(state_directory: Path) -> str:
    path = state_directory / FILE_NAME
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return f"there is none yet in {state_directory}"
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}; run this as the sensor's user") from None
    queued_count, held_count = verify_outbox(path)
    if held_count:
        raise StorageError(describe_held_sightings(held_count))
    return f"it is intact, with {queued_count} sightings queued"


def run_checks(config: SensorConfig, cameras: Sequence[CameraSetup], state_directory: Path) -> Iterator[CheckResult]:
    checks: dict[str, Callable[[], str]] = {
        "sink": lambda: _check_link(config),
        "disk": lambda: _check_disk(state_directory),
        "outbox": lambda: _check_outbox(state_directory),
    }
    for camera in cameras:
        checks[f"camera {camera.name}" if len(cameras) > 1 else "camera"] = partial(_check_camera, camera)
    for name, check in checks.items():
        try:
            yield CheckResult(name, True, check())
        except FacewireError as error:
            yield CheckResult(name, False, str(error))
