"""The on-disk format of a queued sighting."""

from typing import NamedTuple

from pydantic import TypeAdapter

from facewire_common.datatypes import Box
from facewire_common.errors import MalformedMessageError
from facewire_common.protocol.messages import Mode
from facewire_common.protocol.wire import pack_with_crc, unpack_with_crc


class CaptureTimestamp(NamedTuple):
    boot_id: int
    monotonic_ms: int
    estimated_ms: int
    """The sink's time as estimated at capture. It is used if that boot ends without reaching the sink."""
    is_synchronised: bool


class Record(NamedTuple):
    """Stored by position, and independent of the wire's messages. A new field goes last and needs a default."""

    origin: tuple[int, bytes]
    """The run id and the bundle tag."""
    mode: Mode
    timestamp: CaptureTimestamp
    frame: int
    box: Box
    payload: bytes
    label: str | None = None
    local_match: tuple[int, float, bool] | None = None
    """The candidate's id, the score, and whether it was accepted."""
    quality_percent: int | None = None
    camera_index: int = 0


_ADAPTER = TypeAdapter(Record)


def pack_record(record: Record) -> bytes:
    return pack_with_crc(record)


def unpack_record(body: object) -> Record | None:
    """None if `body` is damaged."""
    try:
        return _ADAPTER.validate_python(unpack_with_crc(body)) if isinstance(body, bytes) else None
    except (MalformedMessageError, ValueError):
        return None
