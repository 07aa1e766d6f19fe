"""Serialises messages: the msgpack array [version, kind, *fields], then the CRC-32 of those bytes.

Trailing fields are omitted when they have their defaults, and ignored when unknown. A batch's sightings follow its
other fields directly, so a batch is extended through `Origin` or `Sighting`.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

import msgpack
from pydantic import TypeAdapter

from facewire_common.errors import MalformedMessageError
from facewire_common.protocol import messages as m

_UPLINK_TYPES: dict[int, type[m.UplinkMessage]] = {
    1: m.Hello,
    2: m.Batch,
    3: m.Status,
    4: m.Fetch,
    5: m.Snapshot,
    6: m.Probe,
    13: m.Thumbnail,
    14: m.ThumbnailReview,
}
_DOWNLINK_TYPES: dict[int, type[m.DownlinkMessage]] = {
    0: m.Refusal, 7: m.Welcome, 8: m.Ack, 9: m.Pong, 10: m.Chunk, 11: m.Plan, 12: m.SnapshotRequest,
    15: m.ThumbnailRequest, 16: m.KeptThumbnails,
}  # fmt: skip
_KINDS = {message: kind for table in (_UPLINK_TYPES, _DOWNLINK_TYPES) for kind, message in table.items()}
# What a peer without Capability.EXTRA_FIELDS accepts. In every other message, that is the fields without a default.
_BASE_SIGHTING_FIELDS, _BASE_SKIP_REASONS, _BASE_STAGES = 10, 3, 5
_MessageT = TypeVar("_MessageT")


class UnsupportedVersionError(MalformedMessageError):
    """The peer speaks another version of the protocol."""


def pack_with_crc(fields: tuple[object, ...]) -> bytes:
    """Pack and append a checksum. CURVE authenticates the link; this detects corruption on disk or in memory."""
    body = msgpack.packb(fields)
    return body + zlib.crc32(body).to_bytes(4, "big")


def unpack_with_crc(data: bytes) -> tuple[Any, ...]:
    """Raises MalformedMessageError."""
    body = memoryview(data)[:-4]
    if len(data) < 5 or zlib.crc32(body) != int.from_bytes(data[-4:], "big"):
        raise MalformedMessageError("the checksum is wrong: the message was cut short or altered")
    try:
        fields = msgpack.unpackb(body, use_list=False, max_array_len=2 * m.MAX_BATCH_SIGHTINGS, max_map_len=0)
    except ValueError:
        raise MalformedMessageError("the message is not valid msgpack") from None
    if not isinstance(fields, tuple):
        raise MalformedMessageError("the message is not an array")
    return fields


def _trim_for_peer(value: Any, accepts_extra_fields: bool) -> Any:
    """Drop the trailing fields that have their defaults, and those that the peer would refuse, at every depth."""
    if not isinstance(value, tuple):
        return value
    if not accepts_extra_fields and isinstance(value, m.Status):
        value = value._replace(skipped=value.skipped[:_BASE_SKIP_REASONS], cpu_ms=value.cpu_ms[:_BASE_STAGES])
        if value.picture is m.ImageQuality.NO_USABLE_FACE:
            value = value._replace(picture=m.ImageQuality.OK)
    length = len(value)
    if defaults := getattr(value, "_field_defaults", None):
        names = cast(NamedTuple, value)._fields
        if not accepts_extra_fields:
            length = _BASE_SIGHTING_FIELDS if isinstance(value, m.Sighting) else length - len(defaults)
        while length and names[length - 1] in defaults and value[length - 1] == defaults[names[length - 1]]:
            length -= 1
    return [_trim_for_peer(item, accepts_extra_fields) if isinstance(item, tuple) else item for item in value[:length]]


def pack(message: m.UplinkMessage | m.DownlinkMessage, peer_capabilities: int = m.ALL_CAPABILITIES) -> bytes:
    """Serialise `message` without the fields that a peer with `peer_capabilities` would refuse."""
    fields = _trim_for_peer(message, bool(peer_capabilities & m.Capability.EXTRA_FIELDS.value))
    if isinstance(message, m.Batch):
        fields += fields.pop()
    return pack_with_crc((m.VERSION, _KINDS[type(message)], *fields))


def _drop_unknown_fields(value: Any, annotation: Any) -> Any:
    """Cut each array in `value` that `annotation` types as a NamedTuple to the fields that this release knows."""
    if not isinstance(value, tuple):
        return value
    if hasattr(annotation, "_fields"):
        return tuple(map(_drop_unknown_fields, value, _get_field_types(annotation)))
    arguments = get_args(annotation)
    if get_origin(annotation) is not tuple:
        return _drop_unknown_fields(value, arguments[0]) if arguments else value  # `X | None`
    return tuple(_drop_unknown_fields(item, arguments[0]) for item in value)


@cache
def _get_field_types(message_type: type) -> tuple[Any, ...]:
    return tuple(get_type_hints(message_type).values())


@cache
def _get_adapter(message_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(message_type)


def _unpack(data: bytes, kinds: dict[int, Any]) -> object:
    fields = unpack_with_crc(data)
    if len(fields) < 2 or type(fields[0]) is not int or type(fields[1]) is not int:
        raise MalformedMessageError("the message has no version and kind")
    version, kind = fields[:2]
    if version != m.VERSION:
        raise UnsupportedVersionError(
            f"it speaks protocol version {version} and this release speaks {m.VERSION}; "
            f"upgrade {'it' if version < m.VERSION else 'this end'}"
        )
    if kind not in kinds:
        raise MalformedMessageError(f"no message of kind {kind} travels in this direction")
    if kinds[kind] is m.Batch:
        head = 1 + len(m.Batch._fields)
        fields = (*fields[:head], fields[head:])
    return _validate(fields[2:], kinds[kind])


def _validate(fields: Any, message_type: type[_MessageT]) -> _MessageT:
    validate: Callable[[Any], _MessageT] = _get_adapter(cast(type, message_type)).validator.validate_python
    # Most messages have no unknown field, and so avoid the traversal.
    with suppress(ValueError):
        return validate(fields)
    try:
        return validate(_drop_unknown_fields(fields, message_type))
    except ValueError:
        raise MalformedMessageError(f"a field of {message_type.__name__} is missing or out of range") from None


def pack_fields(message: tuple[object, ...]) -> bytes:
    """Only the msgpack array of a message's fields, for a caller that supplies its own framing."""
    return msgpack.packb(_trim_for_peer(message, accepts_extra_fields=True))


def unpack_fields(data: bytes, message_type: type[_MessageT]) -> _MessageT:
    """The inverse of `pack_fields`. Bytes after the array are ignored. Raises MalformedMessageError."""
    try:
        fields = msgpack.unpackb(data, use_list=False, max_map_len=0)
    except msgpack.ExtraData as error:
        fields = cast(Any, error).unpacked
    except ValueError:
        raise MalformedMessageError("the message is not valid msgpack") from None
    return _validate(fields, message_type)


def unpack_up(data: bytes) -> m.UplinkMessage:
    """Read a node's message. Raises MalformedMessageError."""
    return cast(m.UplinkMessage, _unpack(data, _UPLINK_TYPES))


def unpack_down(data: bytes) -> m.DownlinkMessage:
    """Read the sink's message. Raises MalformedMessageError."""
    return cast(m.DownlinkMessage, _unpack(data, _DOWNLINK_TYPES))
