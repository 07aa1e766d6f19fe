"""Returns an event's face quality, or estimates it from the box height if none was logged."""

from facewire_common.vision.quality import MIN_ENROLMENT_QUALITY, estimate_quality_from_height
from facewire_sink.store.events import EventRecord

# Without a measurement the face may also be blurred or dark, so its height counts for less.
_UNMEASURED_HEIGHT_FACTOR = 2 / 3


def get_sighting_quality(event: EventRecord) -> float:
    if event.quality is not None:
        return round(event.quality, 2)
    return estimate_unmeasured_quality(event.y2 - event.y1)


def estimate_unmeasured_quality(height_px: int) -> float:
    """Return a cautious quality for a face of which only the box is known."""
    return min(MIN_ENROLMENT_QUALITY, estimate_quality_from_height(height_px * _UNMEASURED_HEIGHT_FACTOR))
