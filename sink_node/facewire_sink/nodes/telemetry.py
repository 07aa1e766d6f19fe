"""The health that a node has reported, and the counters that the sink keeps for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from pydantic import BaseModel, Field, model_validator

from facewire_common.clock import unix_time_ms
from facewire_common.protocol.datagram import messages as datagram
from facewire_common.protocol.messages import (
    SKIP_REASONS,
    STAGES,
    Capability,
    Hello,
    Mode,
    Status,
    get_camera_name,
    label_counts,
)
from facewire_sink.nodes.duplicates import Runs, merge_runs


class CameraHealth(BaseModel):
    name: str
    state: str = Field(description="ok, opening, missing or frozen")
    picture: str = Field(description="ok, dark, blurred or no_usable_face")
    fps: float
    problem: str | None


class RadioHealth(BaseModel):
    spreading_factor: int
    airtime_s: float = Field(description="Of uplinks, in the last 24 hours.")
    downlinks: int = Field(description="Requested in the last 24 hours.")


class Health(BaseModel):
    """From the node's last heartbeat."""

    phase: str = Field(description="online, asleep or stopped")
    mode: str = Field(description="The mode in use, which a budget can change.")
    jpeg_quality: int | None
    bundle: str = Field(description="The start of the id of the bundle in use.")
    camera: str = Field(description="The worst `state` of its cameras.")
    picture: str = Field(description="The worst `picture` of its cameras.")
    fps: float
    backlog: int = Field(description="Sightings waiting in the outbox.")
    skipped: dict[str, int] = Field(description="Faces skipped since the sensor started, by reason.")
    cpu_s: dict[str, float] = Field(description="CPU time since the sensor started, by stage.")
    temperature_c: int | None
    budget_used_bytes: int = Field(description="This period, both directions, with estimated IP overhead.")
    budget_spent: bool
    heartbeat_s: int
    delay_s: int = Field(description="How long sightings may wait to be sent together, to save the budget.")
    problem: str | None
    cameras: list[CameraHealth] = []
    link: Literal["zeromq", "udp", "lorawan"] = "zeromq"
    radio: RadioHealth | None = Field(None, description="Null unless `link` is lorawan.")

    @model_validator(mode="after")
    def _add_only_camera(self) -> "Health":
        """A node with one camera does not list it."""
        if not self.cameras:
            problem = self.problem if self.camera != "ok" or self.picture == "no_usable_face" else None
            name = get_camera_name((), 0)
            self.cameras = [
                CameraHealth(name=name, state=self.camera, picture=self.picture, fps=self.fps, problem=problem)
            ]
        return self

    @classmethod
    def from_status(cls, status: Status, camera_names: Sequence[str] = ()) -> "Health":
        cameras = [
            CameraHealth(
                name=get_camera_name(camera_names, camera.camera_index),
                state=camera.state.label,
                picture=camera.picture.label,
                fps=camera.frames_per_100_s / 100,
                problem=camera.problem,
            )
            for camera in status.cameras
        ]
        health = cls(
            cameras=cameras,
            phase=status.phase.label,
            mode=status.mode.label,
            jpeg_quality=status.jpeg_quality,
            bundle=status.origin.bundle_tag.hex(),
            camera=status.camera.label,
            picture=status.picture.label,
            fps=status.frames_per_100_s / 100,
            backlog=status.backlog,
            skipped=label_counts(SKIP_REASONS, status.skipped),
            cpu_s={stage: ms / 1000 for stage, ms in label_counts(STAGES, status.cpu_ms).items()},
            temperature_c=status.temperature_c,
            budget_used_bytes=status.budget_used,
            budget_spent=status.budget_spent,
            heartbeat_s=status.heartbeat_s,
            delay_s=status.delay_s,
            problem=status.problem,
        )
        if not cameras:
            health.cameras[0].name = get_camera_name(camera_names, 0)
        return health

    def add_link_details(self, reported: datagram.Health) -> None:
        self.link = "udp" if reported.radio is None else "lorawan"
        self.problem = " ".join(filter(None, (self.problem, datagram.describe_waiting(reported.waiting)))) or None
        if reported.radio is not None:
            factor, airtime_ms, downlinks = reported.radio
            self.radio = RadioHealth(spreading_factor=factor, airtime_s=airtime_ms / 1000, downlinks=downlinks)


_COUNTERS = ("bytes_up", "bytes_down", "refused")
_MERGED_FIELDS = (*_COUNTERS, "runs", "duplicate_erasures")


@dataclass
class NodeTelemetry:
    """Stored as JSON in `nodes.report`, so renaming a field needs a migration."""

    generation: int = 0
    """How many times the name has been added again. Telemetry of an earlier generation is discarded."""
    initial_mode: str | None = None
    """The mode that the sink wrote into the node's config."""
    is_removed: bool = False
    """The node is revoked and unlisted. Its row remains, because its events refer to it."""
    last_seen_ms: int | None = None
    bytes_up: int = 0
    bytes_down: int = 0
    refused: int = 0
    dropped: int = 0
    outbox_id: int = 0
    outbox_dropped: int = 0
    allows_pixels: bool | None = None
    allows_thumbnails: bool | None = None
    requests_local_mode: bool = False
    erasures: int = 0
    drained_at_ms: int = 0
    """When the node last had an empty outbox and was using a bundle of its plan."""
    health: Health | None = None
    runs: Runs = field(default_factory=dict)
    duplicate_erasures: int | None = None
    """None unless several sensors have used the key; then, the erasure count that all of them had confirmed."""
    reported_at_ms: int | None = None
    """When `health` arrived."""
    camera_names: tuple[str, ...] = ()
    """As in the last `Hello`."""

    @property
    def has_duplicate_key(self) -> bool:
        return self.duplicate_erasures is not None

    def is_erasure_pending(self, erasure_count: int) -> bool:
        """With a duplicate key, confirmations are ignored: one sensor cannot confirm for the others."""
        if self.has_duplicate_key:
            return self.duplicate_erasures != erasure_count
        return bool(self.health and self.health.bundle) and self.erasures != erasure_count

    def flag_duplicate_key(self, *confirmed_erasures: int) -> None:
        previous = () if self.duplicate_erasures is None else (self.duplicate_erasures,)
        self.duplicate_erasures = min((*previous, *confirmed_erasures))

    def get_counters(self) -> tuple[int, ...]:
        return tuple(getattr(self, name) for name in _COUNTERS)

    def start_next_generation(self) -> "NodeTelemetry":
        # The same outbox may return, and its earlier drops must not be counted as new.
        return NodeTelemetry(self.generation + 1, outbox_id=self.outbox_id, outbox_dropped=self.outbox_dropped)

    def merge(self, stored: "NodeTelemetry", saved_counters: tuple[int, ...]) -> None:
        """Add what other sinks have recorded. The health comes from the sink that heard from the node last."""
        for name, current, saved in zip(_COUNTERS, stored.get_counters(), saved_counters, strict=True):
            setattr(self, name, getattr(self, name) + current - saved)
        if stored.duplicate_erasures is not None:
            self.flag_duplicate_key(stored.duplicate_erasures)
        # Use the time nearest to now, not the latest, so that a time stamp far in the future does not persist.
        now_ms = unix_time_ms()
        if abs(now_ms - (stored.last_seen_ms or 0)) < abs(now_ms - (self.last_seen_ms or 0)):
            self.runs = merge_runs(self.runs, stored.runs)
            for name in {each.name for each in fields(self)}.difference(_MERGED_FIELDS):
                setattr(self, name, getattr(stored, name))
        else:
            self.runs = merge_runs(stored.runs, self.runs)

    def apply_hello(self, hello: Hello) -> None:
        self.allows_pixels, self.requests_local_mode = hello.allows_pixels, hello.default_mode is Mode.LOCAL
        self.camera_names = hello.camera_names
        self.allows_thumbnails = bool(hello.capabilities & Capability.THUMBNAILS)
        if hello.outbox_id != self.outbox_id:
            self.outbox_id, self.outbox_dropped = hello.outbox_id, 0

    def update(self, status: Status, datagram_health: datagram.Health | None = None) -> None:
        self.dropped += max(0, status.dropped - self.outbox_dropped)
        self.outbox_dropped = status.dropped
        self.erasures = status.erasures
        health = Health.from_status(status, self.camera_names)
        if datagram_health is not None:
            health.add_link_details(datagram_health)
        self.health, self.reported_at_ms = health, unix_time_ms()
