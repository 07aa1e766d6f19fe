"""Converts between datagram messages and their encrypted bytes. docs/radio.md gives the layouts."""

from collections.abc import Iterable

from facewire_common.errors import MalformedMessageError
from facewire_common.protocol.datagram import messages as d
from facewire_common.protocol.datagram.cipher import HEADER_BYTES, TAG_BYTES, DatagramCipher
from facewire_common.protocol.messages import Mode
from facewire_common.protocol.wire import pack_fields, unpack_fields

SETTINGS_DIGEST_BYTES = 3
_COMPACT_FIELD_BYTES = 7
_TIME_BITS, _CAMERA_BITS, _QUALITY_BITS = 31, 5, 7
_REPLY_FIELD_BYTES = 7 + SETTINGS_DIGEST_BYTES
# The sink takes the time nearest to its own that has the same low bits, which is right within 124 days.
_MAX_COMPACT_AGE_TICKS = 1 << _TIME_BITS - 2


def get_reply_size(report: d.Report | None) -> int:
    """Without a settings chunk. None stands for a compact sighting."""
    return TAG_BYTES + _REPLY_FIELD_BYTES + (-(-len(report.list_sighting_keys()) // 8) if report else 0)


def is_compactable(entry: d.Entry, now_ms: int) -> bool:
    # An empty payload would make the datagram smaller than its reply.
    return (
        entry == d.Entry(*entry[:5])
        and bool(entry.payload and entry.quality_percent)
        and entry.camera_index < 1 << _CAMERA_BITS
        and abs(now_ms // d.TICK_MS - entry.time_ticks) < _MAX_COMPACT_AGE_TICKS
    )


def pack_compact(cipher: DatagramCipher, message: d.CompactSighting) -> bytes:
    """25 bytes and the payload. The entry must satisfy `is_compactable`."""
    entry = message.entry
    bits = message.wants_reply << d.SEQUENCE_BITS | entry.low_sequence
    bits = (bits << _CAMERA_BITS | entry.camera_index) << _QUALITY_BITS | (entry.quality_percent or 0)
    bits = bits << _TIME_BITS | entry.time_ticks % (1 << _TIME_BITS)
    plaintext = bits.to_bytes(_COMPACT_FIELD_BYTES, "big") + entry.payload
    return cipher.encrypt_uplink(plaintext, pack_fields(message.stream))


def unpack_compact(
    cipher: DatagramCipher, datagram: bytes, streams: Iterable[tuple[d.Stream, bytes]], now_ms: int
) -> d.CompactSighting | None:
    """`streams` pairs each candidate with its `pack_fields`. None if it is not authentic for any of them.

    Raises MalformedMessageError if it is authentic and invalid.
    """
    for stream, packed_stream in streams:
        if (plaintext := cipher.decrypt_uplink(datagram, packed_stream)) is None:
            continue
        bits, low_ticks = divmod(int.from_bytes(plaintext[:_COMPACT_FIELD_BYTES], "big"), 1 << _TIME_BITS)
        bits, quality_percent = divmod(bits, 1 << _QUALITY_BITS)
        bits, camera_index = divmod(bits, 1 << _CAMERA_BITS)
        wants_reply, low_sequence = divmod(bits, 1 << d.SEQUENCE_BITS)
        if len(plaintext) <= _COMPACT_FIELD_BYTES or not 1 <= quality_percent <= 100:
            raise MalformedMessageError("a compact sighting has no payload, or its quality is out of range")
        earliest_ticks = now_ms // d.TICK_MS - (1 << _TIME_BITS - 1)
        time_ticks = earliest_ticks + (low_ticks - earliest_ticks) % (1 << _TIME_BITS)
        entry = d.Entry(low_sequence, time_ticks, quality_percent, plaintext[_COMPACT_FIELD_BYTES:], camera_index)
        return d.CompactSighting(stream, entry, bool(wants_reply))
    return None


def pack_report(cipher: DatagramCipher, report: d.Report) -> bytes:
    """Padded with zeros to the size of the reply that it asks for."""
    chunk_bytes = report.settings_range[1] if report.settings_range else 0
    reply_bytes = get_reply_size(report) + chunk_bytes if report.wants_reply else 0
    return cipher.encrypt_uplink(pack_fields(report).ljust(reply_bytes - HEADER_BYTES - TAG_BYTES, b"\0"))


def unpack_report(cipher: DatagramCipher, datagram: bytes) -> d.Report | None:
    """None if it is not authentic. Raises MalformedMessageError if it is authentic and invalid."""
    if (plaintext := cipher.decrypt_uplink(datagram)) is None:
        return None
    report = unpack_fields(plaintext, d.Report)
    if (report.entries or report.health) and (report.stream is None or report.stream.mode is Mode.CTA):
        raise MalformedMessageError("a report has sightings or health, but no stream of features")
    return report


def pack_reply(cipher: DatagramCipher, reply: d.Reply, request: bytes) -> bytes:
    bitmap = sum(is_logged << index for index, is_logged in enumerate(reply.logged))
    parts = (
        bytes((reply.is_bundle_unknown | reply.is_last_chunk << 1, reply.erasures_low_byte)),
        (reply.received_at_ms // d.TICK_MS).to_bytes(5, "big"),
        reply.settings_digest,
        bitmap.to_bytes(-(-len(reply.logged) // 8), "little"),
        reply.settings_chunk,
    )
    return cipher.encrypt_reply(b"".join(parts), request)


def unpack_reply(cipher: DatagramCipher, datagram: bytes, request: bytes, report: d.Report | None) -> d.Reply | None:
    """None unless it is the sink's reply to `request`, which holds `report` or else a compact sighting."""
    plaintext, chunk_offset = cipher.decrypt_reply(datagram, request), get_reply_size(report) - TAG_BYTES
    if plaintext is None or len(plaintext) < chunk_offset:
        return None
    bitmap = int.from_bytes(plaintext[_REPLY_FIELD_BYTES:chunk_offset], "little")
    return d.Reply(
        received_at_ms=int.from_bytes(plaintext[2:7], "big") * d.TICK_MS,
        erasures_low_byte=plaintext[1],
        settings_digest=plaintext[7:_REPLY_FIELD_BYTES],
        logged=tuple(bool(bitmap >> index & 1) for index in range(len(report.list_sighting_keys()) if report else 0)),
        is_bundle_unknown=bool(plaintext[0] & 1),
        settings_chunk=plaintext[chunk_offset:],
        is_last_chunk=bool(plaintext[0] & 2),
    )
