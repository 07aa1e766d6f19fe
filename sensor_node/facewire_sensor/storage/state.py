"""The state that a node keeps across restarts. It is saved as JSON, in the same commit as the outbox.

Each section has one owner. Field names are JSON keys, so renaming one needs a step in `migrations`.
"""

import secrets
from dataclasses import dataclass, field

from facewire_common.protocol.messages import Plan


def generate_random_id() -> int:
    return secrets.randbits(52)


@dataclass
class PlanState:
    desired: Plan | None = None
    """The latest plan from the sink."""
    applied: Plan | None = None
    """The latest plan whose blobs are all downloaded."""
    previous_bundle_ids: tuple[str, ...] = ()
    """Bundles of earlier plans that queued sightings may be coded with."""


@dataclass
class ClockState:
    offsets_ms: dict[int, int] = field(default_factory=dict)
    """The sink's clock minus the monotonic clock, by boot id."""
    wall_error_ms: int = 0
    last_contact_ms: int = 0


@dataclass
class BudgetState:
    counting_since_ms: int = 0
    used_bytes: int = 0
    sighting_count: int = 0
    heartbeat_limit_bytes: int = 0
    """A higher limit for heartbeats only, after a budget was set below `used_bytes`."""


@dataclass
class DatagramState:
    packed_settings: bytes = b""
    """The latest settings that arrived in datagrams."""
    radio_usage: dict[int, tuple[float, int]] = field(default_factory=dict)
    """Seconds of airtime and the number of downlinks, by the start of a 10-minute period."""
    next_frame_ms: int = 0
    """The earliest time that the duty cycle allows."""


@dataclass
class PersistentState:
    outbox_id: int = field(default_factory=generate_random_id)
    dropped_count: int = 0
    start_count: int = 0
    replay_positions: dict[int, tuple[str, int]] = field(default_factory=dict)
    """By camera index: the fingerprint of a partly processed finite source, and its last processed frame."""
    camera_names: tuple[str, ...] = ()
    """By the camera index that queued sightings hold."""
    plan: PlanState = field(default_factory=PlanState)
    clock: ClockState = field(default_factory=ClockState)
    budget: BudgetState = field(default_factory=BudgetState)
    datagram: DatagramState = field(default_factory=DatagramState)
