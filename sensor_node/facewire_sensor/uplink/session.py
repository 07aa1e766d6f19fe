"""The node's work on one connection, in order of priority: sightings, thumbnails, downloads, snapshots and status."""

import threading
from collections.abc import Sequence

from facewire_common.protocol import messages as m
from facewire_common.transport.base import ClientTransport
from facewire_common.transport.request_client import RequestClient
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.downloader import Downloader
from facewire_sensor.uplink.sender import SightingSender
from facewire_sensor.uplink.status import StatusReporter
from facewire_sensor.uplink.thumbnails import ThumbnailResponder

_IDLE_POLL_S = 0.5
_MAX_SNAPSHOT_SIDE = 1280
_SNAPSHOT_JPEG_QUALITIES = (60, 25, 5)
_SNAPSHOT_FRAMING_BYTES = 64


class Session:
    """Call `open`, then `step` and `poll` in turn, then `send_final_status`. Each raises LinkError."""

    def __init__(
        self,
        node: NodeContext,
        cameras: Sequence[CameraStatistics],
        sender: SightingSender,
        transport: ClientTransport,
        abort: threading.Event,
    ) -> None:
        self._node, self._cameras, self._sender, self.transport = node, cameras, sender, transport
        self._client = RequestClient(
            transport, node.wakeup, abort, node.clock.monotonic_s, node.budget.record_usage, self._handle_push
        )
        self._downloader, self._reporter = Downloader(node, self._client), StatusReporter(node, cameras)
        self._snapshot_camera_indexes: set[int] = set()
        self._is_busy = False
        self._thumbnails = ThumbnailResponder(node, self._client)
        self.has_delivered = False

    def open(self) -> None:
        node, status = self._node, self._reporter.last_status
        hello = m.Hello(node.outbox.state.outbox_id, node.config.default_mode, node.config.allows_pixels, status)
        names = node.outbox.state.camera_names
        hello = hello._replace(
            start_count=node.start_count, camera_names=() if names == (m.DEFAULT_CAMERA_NAME,) else names
        )
        requested_at_ms, was_synchronised = node.clock.monotonic_ms(), node.clock.is_synchronised
        welcome = self._client.request(hello, m.Welcome)
        node.clock.update_offset(welcome.time_ms, requested_at_ms)
        self._sender.start_connection(welcome.time_ms, status.origin)
        self._handle_push(welcome.plan)
        if not was_synchronised:
            node.outbox.save()

    def step(self) -> bool:
        """Make at most one request of each kind. True if a batch or a chunk was transferred."""
        has_sent = self._sender.send_batch(self._client)
        has_sent |= self._thumbnails.step(can_review=not has_sent)
        has_downloaded = self._downloader.download_chunk()
        self._sender.recover_held()
        if self._snapshot_camera_indexes:
            camera_index = self._snapshot_camera_indexes.pop()
            self._request_pong(m.Snapshot(self._encode_snapshot(camera_index), camera_index))
        if (status := self._reporter.pop_due_status()) is not None:
            self._sender.last_origin = status.origin
            self._request_pong(status)
        self.has_delivered |= has_sent
        self._is_busy = has_sent or has_downloaded or status is not None
        return has_sent or has_downloaded

    def poll(self) -> None:
        """Handle a pushed message, and wait for one if the last step had nothing to do."""
        self._client.poll(0 if self._is_busy else _IDLE_POLL_S)

    def send_final_status(self, phase: m.NodePhase) -> None:
        self._thumbnails.finish()
        self._request_pong(self._reporter.build_status(phase))

    def _handle_push(self, message: m.PushedMessage) -> None:
        if isinstance(message, m.ThumbnailRequest):
            self._thumbnails.queue_request(message)
            return
        if isinstance(message, m.SnapshotRequest):
            self._snapshot_camera_indexes.add(message.camera_index)
            return
        if (previous := self._node.plans.state.desired) is not None:
            self._sender.handle_plan_change(previous, message)
        self._thumbnails.handle_plan(message)
        self._node.budget.apply_budget(message.budget)
        self._node.plans.set_desired_plan(message)
        self._downloader.resume()

    def _request_pong(self, message: m.Status | m.Snapshot) -> None:
        requested_at_ms = self._node.clock.monotonic_ms()
        self._node.clock.update_offset(self._client.request(message, m.Pong).time_ms, requested_at_ms)

    def _encode_snapshot(self, camera_index: int) -> bytes:
        """The camera's newest frame. Empty if there is none, or it is forbidden or too large."""
        frames = (
            camera.newest_frame
            for camera in self._cameras
            if camera.index == camera_index and camera.state is m.CameraState.OK
        )
        if not self._node.config.allows_pixels or (frame := next(filter(None, frames), None)) is None:
            return b""
        stride = -(-max(frame.pixels_bgr.shape[:2]) // _MAX_SNAPSHOT_SIDE)
        max_bytes = min(
            self.transport.max_message_bytes - _SNAPSHOT_FRAMING_BYTES, self._node.budget.remaining_bytes / 2
        )
        jpegs = (encode_jpeg(frame.pixels_bgr[::stride, ::stride], quality) for quality in _SNAPSHOT_JPEG_QUALITIES)
        return next((jpeg for jpeg in jpegs if len(jpeg) <= max_bytes), b"")
