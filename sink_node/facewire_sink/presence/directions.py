"""Applies the cameras' current directions to sightings."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import Direction
from facewire_sink.store.sighting_blocks import Sightings

Directions = Mapping[tuple[int, str | None], Direction]
"""By node id and camera name. The name is None for the node's own direction."""


def collect_directions(node_registry: NodeRegistry) -> Directions:
    """Revoked and removed nodes are included, since their events remain."""
    return {
        (node.id, name): settings.direction
        for node in list(node_registry.by_id.values())
        for name, settings in [(None, node.settings), *(node.settings.cameras or {}).items()]
        if settings is not None and settings.direction is not None
    }


def has_direction(directions: Directions) -> bool:
    return any(direction != "none" for direction in directions.values())


def classify_sightings(sightings: Sightings, directions: Directions) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return two masks: of the sightings that are entries or exits, and of those that are exits."""
    values = [directions.get(camera) or directions.get((camera[0], None)) for camera in sightings.cameras]
    is_passage = np.array([value in ("in", "out") for value in values], bool)
    is_exit = np.array([value == "out" for value in values], bool)
    return is_passage[sightings.camera_indexes], is_exit[sightings.camera_indexes]
