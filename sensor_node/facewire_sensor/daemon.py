"""Wires a sensor's components together, and runs the main loop for live cameras."""

import hashlib
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from facewire_common.errors import CameraError, ConfigError
from facewire_common.protocol.client import TIMEOUT_S
from facewire_common.protocol.messages import NodePhase, Plan
from facewire_common.runtime.files import lock_directory
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.transport.zeromq.client import connect
from facewire_common.transport.zeromq.cost import COST_MODEL
from facewire_sensor.camera_setup import CameraSetup, assign_camera_indexes
from facewire_sensor.camera_thread import UnopenedSource
from facewire_sensor.camera_worker import CameraWorker
from facewire_sensor.capture import FrameSource, open_source
from facewire_sensor.config import SensorConfig
from facewire_sensor.hook import Hook
from facewire_sensor.plan.manager import PlanManager
from facewire_sensor.preview_socket import serve_previews
from facewire_sensor.replay import run_replay
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.storage.blob_cache import BlobCache
from facewire_sensor.storage.outbox import FILE_NAME, Outbox
from facewire_sensor.storage.thumbnails import FILE_NAME as THUMBNAIL_FILE_NAME
from facewire_sensor.storage.thumbnails import ThumbnailStore, delete_store_files
from facewire_sensor.supervisor import Supervisor
from facewire_sensor.uplink.budget import BudgetTracker
from facewire_sensor.uplink.clock_sync import ClockSynchroniser, get_boot_id
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.datagram.manager import DatagramUplink, create_link
from facewire_sensor.uplink.manager import ConnectPolicy, Uplink, UplinkState

BLOB_DIRECTORY = "blobs"
_DUTY_CYCLE_SINK_TIMEOUT_S = 60


@dataclass(frozen=True)
class Options:
    cameras: Sequence[CameraSetup]
    state_directory: Path
    input_is_cropped: bool = False
    is_labelled: bool = False
    run_duration_s: float | None = None
    sink_timeout_s: float | None = None
    keep_running: bool = False


@contextmanager
def _open_thumbnail_store(directory: Path, config: SensorConfig, plan: Plan | None) -> Iterator[ThumbnailStore | None]:
    """Unless `config` allows thumbnails, delete those from earlier runs, and yield None."""
    path = directory / THUMBNAIL_FILE_NAME
    if config.thumbnails:
        with closing(ThumbnailStore(path, round(config.thumbnail_mb * 1e6), plan.erasures if plan else None)) as store:
            yield store
    else:
        delete_store_files(path)
        yield None


@contextmanager
def open_node(config: SensorConfig, directory: Path) -> Iterator[NodeContext]:
    """Raises ConflictError if another process has `directory`."""
    with (
        lock_directory(directory, f"another sensor is using {directory}; stop it, or give another --state"),
        closing(Outbox(directory / FILE_NAME, round(config.outbox_mb * 1e6))) as outbox,
        _open_thumbnail_store(directory, config, outbox.state.plan.desired) as thumbnails,
        closing(WakeupSocket()) as wakeup,
    ):
        clock = ClockSynchroniser(outbox.state.clock, get_boot_id())
        plans = PlanManager(config, BlobCache(directory / BLOB_DIRECTORY), outbox)
        yield NodeContext(config, outbox, clock, BudgetTracker(outbox, clock, COST_MODEL), plans, wakeup, thumbnails)


def start_uplink(
    node: NodeContext, cameras: Sequence[CameraStatistics], policy: ConnectPolicy
) -> Uplink | DatagramUplink:
    config, route, abort = node.config, node.config.sink_route, threading.Event()
    uplink: Uplink | DatagramUplink
    if route.link == "zeromq":
        keys = config.sink_public_key, config.secret_key
        uplink = Uplink(node, cameras, partial(connect, route.addresses[0], *keys, TIMEOUT_S, abort), abort, policy)
    else:
        uplink = DatagramUplink(node, cameras, create_link(node), abort)
    uplink.start()
    return uplink


def is_uplink_idle(node: NodeContext, state: UplinkState) -> bool:
    return state is UplinkState.SUSPENDED or (state is UplinkState.CONNECTED and node.plans.is_idle)


def _open_sources(options: Options, stop: threading.Event, stack: ExitStack) -> list[FrameSource]:
    """Raises the first camera's error if no source opens."""
    sources: list[FrameSource] = []
    for camera in options.cameras:
        # Named by a hash, since a camera's name need not be a valid file name.
        watch_file = f"watch-{hashlib.sha256(camera.name.encode()).hexdigest()[:16]}.db"
        watch_state = options.state_directory / watch_file if camera.is_watching else None
        try:
            sources.append(stack.enter_context(open_source(camera.source, camera.capture, stop, watch_state)))
        except (CameraError, ConfigError) as error:
            sources.append(UnopenedSource(camera.name, error))
    errors = [source.error for source in sources if isinstance(source, UnopenedSource)]
    if len(errors) == len(sources):
        raise errors[0]
    return sources


def run_sensor(config: SensorConfig, options: Options, stop: threading.Event) -> None:
    """Run until `stop` is set, `run_duration_s` has passed, or all sources are finite and fully acknowledged."""
    with ExitStack() as stack:
        node = stack.enter_context(open_node(config, options.state_directory))
        sources = _open_sources(options, stop, stack)
        hook, outbox = stack.enter_context(closing(Hook(config.local))), node.outbox
        outbox.state.camera_names = names = assign_camera_indexes(
            outbox.state.camera_names,
            [camera.name for camera in options.cameras],
            has_backlog=bool(outbox.backlog or outbox.held_count),
        )
        node = replace(node, start_count=outbox.record_start())
        workers = [
            CameraWorker(
                node,
                camera,
                source,
                hook,
                camera_index=names.index(camera.name),
                input_is_cropped=options.input_is_cropped,
                is_labelled=options.is_labelled,
            )
            for camera, source in zip(options.cameras, sources, strict=True)
        ]
        stack.enter_context(serve_previews(node, workers))
        _supervise(node, workers, options, stop)


def _supervise(node: NodeContext, workers: Sequence[CameraWorker], options: Options, stop: threading.Event) -> None:
    is_replay = all(worker.source.finite and not worker.setup.is_watching for worker in workers)
    live_policy = ConnectPolicy.ON_DEMAND if options.run_duration_s else ConnectPolicy.PERSISTENT
    cameras = [worker.statistics for worker in workers]
    uplink = start_uplink(node, cameras, ConnectPolicy.INTERACTIVE if is_replay else live_policy)
    default_timeout_s = _DUTY_CYCLE_SINK_TIMEOUT_S if options.run_duration_s else math.inf
    phase = NodePhase.STOPPED
    try:
        supervisor = Supervisor(node, uplink, workers, stop, options.sink_timeout_s or default_timeout_s)
        supervisor.notify_ready()
        if is_replay:
            run_replay(supervisor, options.run_duration_s, keep_running=options.keep_running)
        else:
            _run_live(supervisor, options.run_duration_s)
        phase = NodePhase.STOPPED if stop.is_set() else NodePhase.ASLEEP
    finally:
        uplink.stop(phase)


def _run_live(supervisor: Supervisor, run_duration_s: float | None) -> None:
    node, uplink = supervisor.node, supervisor.uplink
    if run_duration_s:
        supervisor.wait_for_encoder(plan_timeout_s=0)
    supervisor.run_cameras(run_duration_s)
    supervisor.wait_until(lambda state: not uplink.has_sightings_due() and is_uplink_idle(node, state))
    if not supervisor.stop.is_set():
        supervisor.raise_camera_failure()
