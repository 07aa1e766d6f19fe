"""A batch of sightings as the matcher and the event writer take it, whichever transport delivered it."""

from collections.abc import Sequence
from typing import NamedTuple

from facewire_common.protocol.messages import Mode, Sighting
from facewire_sink.nodes.registry import Node


class SightingBatch(NamedTuple):
    node: Node
    run_id: int
    bundle_tag: bytes
    mode: Mode
    first_sequence: int
    sightings: Sequence[Sighting]
    time_origin_ms: int
    """The sink's time from which each sighting's `capture_offset_ms` counts."""
    received_at_ms: int
    wire_bytes: int
    camera_names: Sequence[str] = ()
    """As in `Hello`."""
    has_thumbnails: bool = False
    """Whether the node keeps an image of each sighting."""

    @property
    def last_sequence(self) -> int:
        return self.first_sequence + len(self.sightings) - 1
