"""The datagram message types, with the range of each field. To extend a `Report`, append a field with a default."""

from enum import IntFlag
from typing import Annotated, NamedTuple

from pydantic import Field

from facewire_common.protocol import messages as m

MAX_DATAGRAM_BYTES = 1200
MIN_FRAME_BYTES = 51
"""The smallest packet that a link must carry for sightings to be sent."""
MAX_ENTRIES = 48
MAX_QUERY_RANGES = 8
MAX_QUERY_COUNT = 128
TICK_MS = 10
SEQUENCE_BITS = 12


class Stream(NamedTuple):
    """What consecutive sightings have in common. A compact datagram authenticates it without carrying it."""

    run_id: m.Count
    bundle_tag: Annotated[bytes, Field(strict=True, max_length=m.TAG_BYTES)]
    mode: m.Mode
    block: m.UInt31
    """A sequence number without its low SEQUENCE_BITS."""

    def get_sequence(self, index: int) -> int:
        return self.block << SEQUENCE_BITS | index


class Entry(NamedTuple):
    """One sighting of a stream."""

    low_sequence: Annotated[int, Field(strict=True, ge=0, lt=1 << SEQUENCE_BITS)]
    time_ticks: Annotated[int, Field(strict=True, gt=-(2**40), lt=2**40)]
    """If positive, the capture time on the sink's clock. Otherwise, relative to the datagram's arrival."""
    quality_percent: m.Quality | None
    payload: Annotated[bytes, Field(strict=True, max_length=MAX_DATAGRAM_BYTES)]
    camera_index: m.CameraIndex = 0
    time_estimated: m.Flag = False
    local_match: m.LocalMatch | None = None
    label: Annotated[str, Field(strict=True, max_length=m.MAX_NAME_LENGTH)] | None = None
    height: m.Coordinate = 0
    """Of the face, in pixels. Sent only instead of `quality_percent`."""


class SequenceRange(NamedTuple):
    first_sequence: Annotated[int, Field(strict=True, ge=0, lt=2**43)]
    length: Annotated[int, Field(strict=True, ge=1, le=MAX_QUERY_COUNT)]
    run_id: m.Count | None = None
    """None is the report's own run."""


class Waiting(IntFlag):
    """What cannot cross the link. It is sent instead of a problem's text, which would cost airtime."""

    BUNDLE = 1
    GALLERY = 2
    CTA = 4
    OVERSIZED = 8
    UNKNOWN_BUNDLE = 16
    DATA_RATE = 32
    AIRTIME = 64


_USE_ZEROMQ = "run the sensor once with `--sink HOST:PORT`, over ZeroMQ"
_WAITING_REASONS = {
    Waiting.BUNDLE: f"New models or a new codec cannot cross this link, so the node keeps its own; {_USE_ZEROMQ}.",
    Waiting.GALLERY: f"The current gallery for local mode cannot cross this link; {_USE_ZEROMQ}.",
    Waiting.CTA: "JPEGs cannot cross this link, so the node runs in atc mode.",
    Waiting.OVERSIZED: f"Some queued sightings are JPEGs or too large for this link; {_USE_ZEROMQ}.",
    Waiting.UNKNOWN_BUNDLE: f"The sink does not know the codec of some queued sightings; {_USE_ZEROMQ}.",
    Waiting.DATA_RATE: "The data rate is too slow for a face, so sightings are queued; improve the signal.",
    Waiting.AIRTIME: "The day's airtime is spent, so sightings are queued; see airtime_s_per_day.",
}


def describe_waiting(flags: int) -> str:
    return " ".join(reason for flag, reason in _WAITING_REASONS.items() if flags & flag)


class RadioStatus(NamedTuple):
    spreading_factor: Annotated[int, Field(strict=True, ge=5, le=12)]
    airtime_ms: m.UInt31
    """In the last 24 hours, as is `downlink_count`."""
    downlink_count: m.UInt31


class Health(NamedTuple):
    hello: m.Hello
    """Its status has an empty origin, for which the report's stream stands, and it has no camera names."""
    answered_counter: m.UInt31 = 0
    """The counter of this run's last health report that got a reply. It proves when the run was alive."""
    radio: RadioStatus | None = None
    waiting: m.UInt31 = 0


class Report(NamedTuple):
    """The full form of an uplink, which needs no state on the sink."""

    run_id: m.Count
    """The sending process. With `counter`, it makes each transmission unique."""
    counter: m.UInt31
    wants_reply: m.Flag
    stream: Stream | None = None
    entries: Annotated[tuple[Entry, ...], Field(max_length=MAX_ENTRIES)] = ()
    health: Health | None = None
    query: Annotated[tuple[SequenceRange, ...], Field(max_length=MAX_QUERY_RANGES)] = ()
    """Sightings sent earlier, for the reply to acknowledge."""
    camera_names: Annotated[tuple[m.CameraName, ...], Field(max_length=m.MAX_CAMERA_INDEXES)] | None = None
    """Sent until a reply confirms them."""
    settings_range: tuple[m.UInt31, m.UInt31] | None = None
    """The offset and the largest length of the part of the packed settings that the reply should carry."""

    def list_sighting_keys(self) -> list[tuple[int, int]]:
        """The run id and sequence number for each bit of the reply's bitmap."""
        stream = self.stream
        keys = [(stream.run_id, stream.get_sequence(entry.low_sequence)) for entry in self.entries] if stream else []
        for first, length, run_id in self.query:
            keys += [(self.run_id if run_id is None else run_id, first + index) for index in range(length)]
        return keys


class CompactSighting(NamedTuple):
    """The short form of an uplink: one sighting of a stream that the sink has confirmed."""

    stream: Stream
    entry: Entry
    wants_reply: bool


class Reply(NamedTuple):
    received_at_ms: int
    """When the request arrived, on the sink's clock."""
    erasures_low_byte: int
    settings_digest: bytes
    logged: tuple[bool, ...] = ()
    """For `Report.list_sighting_keys`. A reply to a compact sighting is itself the acknowledgement."""
    is_bundle_unknown: bool = False
    settings_chunk: bytes = b""
    is_last_chunk: bool = False
