"""Every message between a node and the sink, with the range of each field.

To extend a message, append a field with a default. A new kind of message or enum value needs a new `Capability`.
"""

from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

VERSION = 1

# Room for a 1080p snapshot; a batch of sightings is kept far smaller so that a slow link acknowledges often.
MAX_UP_BYTES = 256 * 1024
MAX_CHUNK_BYTES = 512 * 1024
MAX_DOWN_BYTES = MAX_CHUNK_BYTES + 1024
MAX_BLOB_BYTES = 2 * 1024**3
MAX_BATCH_SIGHTINGS = 512
MAX_PAYLOAD_BYTES = 128 * 1024
MAX_NAME_LENGTH = 200
MAX_PROBLEM_LENGTH = 300
MAX_MESSAGES_PER_S = 1000
TAG_BYTES = 8
MAX_THUMBNAIL_BYTES = 8192
MAX_THUMBNAIL_REQUESTS = 16
MAX_REVIEW_COUNT = 16_384
DEFAULT_THUMBNAIL_RETENTION_S = 7 * 86_400
MAX_CAMERAS = 32
MAX_CAMERA_INDEXES = 256
MAX_CAMERA_NAME_LENGTH = 50
DEFAULT_CAMERA_NAME = "camera1"

# The index of a name is its id on the wire, so only append to these.
STAGES = ("capture", "detect", "track", "extract", "encode")
SKIP_REASONS = ("small", "blurred", "turned")

Count = Annotated[int, Field(strict=True, ge=0, lt=2**53)]
UInt31 = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Coordinate = Annotated[int, Field(strict=True, ge=0, lt=2**20)]
Flag = Annotated[bool, Field(strict=True)]
UnitFraction = Annotated[float, Field(ge=0, le=1)]
Quality = Annotated[int, Field(strict=True, ge=1, le=100)]
Digest = Annotated[bytes, Field(strict=True, min_length=32, max_length=32)]
Problem = Annotated[str, Field(strict=True, max_length=MAX_PROBLEM_LENGTH)]
Counts = Annotated[tuple[Count, ...], Field(max_length=64)]
Region = tuple[UnitFraction, UnitFraction, UnitFraction, UnitFraction]
MaxFps = Annotated[float, Field(gt=0, le=1000)]
CameraIndex = Annotated[int, Field(strict=True, ge=0, lt=MAX_CAMERA_INDEXES)]
CameraName = Annotated[str, Field(strict=True, max_length=MAX_CAMERA_NAME_LENGTH, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


class Capability(IntFlag):
    """What a peer understands. `Hello` lists the node's; `Welcome` lists those that both ends have."""

    EXTRA_FIELDS = 1
    """It ignores trailing fields and count ids that it does not know. Release 0.1 refuses the whole message."""
    QUALITY_THRESHOLDS = 2
    """It reads a local gallery in classifier format 2, whose thresholds depend on quality."""
    PERSON_EXPIRY = 4
    """It reads the expiry times in a local gallery, and stops naming each person at theirs."""
    QUANTISED_EMBEDDER = 8
    """It can run the blob that `Plan.quantised_embedder` names."""
    THUMBNAILS = 16
    """It knows the thumbnail messages. A node lists this only if its own config allows thumbnails."""


ALL_CAPABILITIES = sum(Capability)


def label_counts(names: Sequence[str], counts: Sequence[int]) -> dict[str, int]:
    """Key `Status.skipped` or `Status.cpu_ms` by name. An id from a newer release gets the key `id_N`."""
    return {names[index] if index < len(names) else f"id_{index}": count for index, count in enumerate(counts)}


def get_camera_name(camera_names: Sequence[str], index: int) -> str:
    """The name of the camera with `index`, given `Hello.camera_names`. The defaults are camera1, camera2 and so on."""
    return (camera_names[index] if index < len(camera_names) else "") or f"camera{index + 1}"


class WireEnum(IntEnum):
    """One byte on the wire, and a lower-case word everywhere else."""

    @property
    def label(self) -> str:
        return self.name.lower()


class Mode(WireEnum):
    ATC = 0
    CTA = 1
    LOCAL = 2


class NodePhase(WireEnum):
    ONLINE = 0
    ASLEEP = 1
    STOPPED = 2


class CameraState(WireEnum):
    OK = 0
    OPENING = 1
    MISSING = 2
    FROZEN = 3


class ImageQuality(WireEnum):
    OK = 0
    DARK = 1
    BLURRED = 2
    NO_USABLE_FACE = 3
    """Sent as OK to a peer without Capability.EXTRA_FIELDS."""


class RefusalReason(WireEnum):
    VERSION = 0
    MALFORMED = 1
    UNKNOWN_KEY = 2
    UNKNOWN_BUNDLE = 3
    NO_HELLO = 4
    STORAGE = 5
    TOO_FAST = 6


class Origin(NamedTuple):
    """The random id of the sensor process that captured a sighting, and the prefix of its bundle's id."""

    run_id: Count
    bundle_tag: Annotated[bytes, Field(strict=True, max_length=TAG_BYTES)]


def get_bundle_tag(bundle_id: str) -> bytes:
    return bytes.fromhex(bundle_id)[:TAG_BYTES]


class LocalMatch(NamedTuple):
    """The result of matching on a node in local mode."""

    candidate_id: UInt31
    score: Annotated[float, Field(ge=-1e6, le=1e6)]
    accepted: Flag


class Sighting(NamedTuple):
    capture_offset_ms: Annotated[int, Field(strict=True, gt=-(2**45), lt=2**45)]
    frame: Count
    x: Coordinate
    y: Coordinate
    width: Coordinate
    height: Coordinate
    payload: Annotated[bytes, Field(strict=True, max_length=MAX_PAYLOAD_BYTES)]
    """Coded features or a JPEG. Empty for a crop that shows no face."""
    label: Annotated[str, Field(strict=True, max_length=MAX_NAME_LENGTH)] | None = None
    local_match: LocalMatch | None = None
    time_estimated: Flag = False
    quality_percent: Quality | None = None
    """The face's quality in hundredths, at least 1. None from a node that does not measure it."""
    camera_index: CameraIndex = 0
    """An index into `Hello.camera_names`."""


class Batch(NamedTuple):
    """Sightings with consecutive sequence numbers. Answered by Ack."""

    origin: Origin | None
    """None repeats the last origin named on this connection."""
    mode: Mode
    first_sequence: Annotated[int, Field(strict=True, ge=0, lt=2**52)]
    sightings: Annotated[tuple[Sighting, ...], Field(min_length=1, max_length=MAX_BATCH_SIGHTINGS)]


class CameraStatus(NamedTuple):
    camera_index: CameraIndex
    state: CameraState
    picture: ImageQuality
    frames_per_100_s: UInt31
    problem: Problem | None = None


class Status(NamedTuple):
    """A node's health; it is also the heartbeat. Answered by Pong."""

    origin: Origin
    phase: NodePhase
    mode: Mode
    jpeg_quality: Quality | None
    camera: CameraState
    picture: ImageQuality
    frames_per_100_s: UInt31
    backlog: UInt31
    dropped: UInt31
    skipped: Counts
    """Indexed like SKIP_REASONS."""
    cpu_ms: Counts
    """Indexed like STAGES."""
    temperature_c: Annotated[int, Field(strict=True, ge=-100, le=300)] | None
    budget_used: Count
    budget_spent: Flag
    heartbeat_s: UInt31
    delay_s: UInt31
    erasures: UInt31
    """The count in the last plan that the node has fully applied."""
    problem: Problem | None
    cameras: Annotated[tuple[CameraStatus, ...], Field(max_length=MAX_CAMERAS)] = ()
    """Empty if the only camera has index 0: `camera`, `picture` and `frames_per_100_s` then describe it."""


class Hello(NamedTuple):
    """Opens every connection. Answered by Welcome."""

    outbox_id: Count
    default_mode: Mode
    allows_pixels: Flag
    status: Status
    capabilities: Count = 0
    start_count: UInt31 | None = None
    """How many times a sensor has started with this outbox, which reveals a cloned card. 0 for a preview."""
    camera_names: Annotated[tuple[CameraName, ...], Field(max_length=MAX_CAMERA_INDEXES)] = ()
    """By camera index, including removed cameras that have sightings queued. Empty means the default name."""


class Probe(NamedTuple):
    """Checks the key and the link without opening a session. Answered by Pong."""


class Fetch(NamedTuple):
    """Answered by Chunk, which may be shorter than `length`."""

    blob: Digest
    offset: Count
    length: Annotated[int, Field(strict=True, ge=1, le=MAX_CHUNK_BYTES)]


class Snapshot(NamedTuple):
    """One whole frame, or nothing if the node will not or cannot give one. Answered by Pong."""

    jpeg: Annotated[bytes, Field(strict=True)]
    camera_index: CameraIndex = 0


class Thumbnail(NamedTuple):
    """The image of one sighting, after a ThumbnailRequest. Answered by Pong."""

    run_id: Count
    sequence: Count
    content: Annotated[bytes, Field(strict=True, max_length=MAX_THUMBNAIL_BYTES)]
    """A WebP image. Empty if the node has none."""


class ThumbnailReview(NamedTuple):
    """After an erasure, asks which thumbnails in a range of sightings may be kept. Answered by KeptThumbnails."""

    run_id: Count
    first_sequence: Count
    sequence_count: Annotated[int, Field(strict=True, ge=1, le=MAX_REVIEW_COUNT)]


class Budget(NamedTuple):
    limit_bytes: Annotated[int, Field(strict=True, ge=1, lt=2**53)]
    period: Literal["day", "month"]
    reset_day: Annotated[int, Field(strict=True, ge=1, le=31)]


class CameraPlan(NamedTuple):
    """Overrides the plan's settings and the node's config for one camera, or for all if `name` is empty."""

    name: CameraName
    max_fps: MaxFps | None = None
    region: Region | None = None
    tracking: Annotated[tuple[tuple[str, bool | int | float], ...], Field(max_length=64)] = ()
    """Keys and values of the [tracking] table. A node ignores a key that it does not know."""


class Plan(NamedTuple):
    """A node's configuration. It comes with Welcome, and is pushed when it changes."""

    mode: Mode | None
    """None leaves the choice to the node."""
    jpeg_quality: Quality
    bundles: Annotated[tuple[Digest, ...], Field(min_length=1, max_length=8)]
    """Most accurate first. They differ only in the quantiser's step."""
    local_gallery: Digest | None
    max_fps: MaxFps | None
    region: Region | None
    budget: Budget | None
    erasures: UInt31
    """Changes whenever somebody is erased."""
    cameras: Annotated[tuple[CameraPlan, ...], Field(max_length=MAX_CAMERA_INDEXES + 1)] = ()
    quantised_embedder: Digest | None = None
    """The blob to fetch and run instead of the bundles' ONNX embedder."""
    thumbnail_retention_s: Count = DEFAULT_THUMBNAIL_RETENTION_S


class Welcome(NamedTuple):
    time_ms: Count
    plan: Plan
    capabilities: Count = 0


class Ack(NamedTuple):
    """Everything up to this sequence number is on the sink's disk."""

    sequence: Count


class Pong(NamedTuple):
    time_ms: Count


class Chunk(NamedTuple):
    blob_bytes: Annotated[int, Field(strict=True, ge=0, le=MAX_BLOB_BYTES)]
    data: Annotated[bytes, Field(strict=True, max_length=MAX_CHUNK_BYTES)]


class SnapshotRequest(NamedTuple):
    """Pushed by the sink."""

    camera_index: CameraIndex = 0


class ThumbnailRequest(NamedTuple):
    """Pushed by the sink, which keeps at most MAX_THUMBNAIL_REQUESTS unanswered on a connection."""

    run_id: Count
    sequence: Count


class KeptThumbnails(NamedTuple):
    bitmap: Annotated[bytes, Field(strict=True, max_length=MAX_REVIEW_COUNT)]
    """From `pack_bitmap`. The node deletes the other thumbnails of the range."""


class Refusal(NamedTuple):
    reason: RefusalReason


UplinkMessage = Hello | Batch | Status | Fetch | Snapshot | Probe | Thumbnail | ThumbnailReview
PushedMessage = Plan | SnapshotRequest | ThumbnailRequest
DownlinkMessage = Welcome | Ack | Pong | Chunk | KeptThumbnails | PushedMessage | Refusal


def get_effective_mode(planned: Mode | None, default: Mode, allows_pixels: bool) -> Mode:
    """The plan's mode overrides the node's default, unless it is CTA and the node does not allow pixels."""
    return default if planned is None or (planned is Mode.CTA and not allows_pixels) else planned
