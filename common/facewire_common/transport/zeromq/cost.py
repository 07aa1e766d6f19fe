"""Estimates the overhead in bytes that ZeroMQ, CURVE and TCP add to messages and connections."""

from math import ceil

from facewire_common.transport.base import CostModel

HANDSHAKE_UP_BYTES = 567
HANDSHAKE_DOWN_BYTES = 301

_SEGMENT_BYTES = 1400
_HEADER_BYTES = 52  # IPv4 and TCP with timestamps

# Opening and closing TCP take 7 packets; ZeroMQ's greeting and CURVE take 11 with their acknowledgements.
CONNECTION_IP_BYTES = HANDSHAKE_UP_BYTES + HANDSHAKE_DOWN_BYTES + 18 * _HEADER_BYTES
UNANSWERED_DIAL_IP_BYTES = 4 * _HEADER_BYTES


def wire_bytes(message_bytes: int) -> int:
    """TCP payload: the message with CURVE's 33 bytes and ZeroMQ's short or long frame header."""
    return message_bytes + (35 if message_bytes <= 222 else 42)


def ip_bytes(message_bytes: int) -> int:
    """An estimate of what a carrier bills: headers on each segment, and an acknowledgement for every two."""
    segments = ceil(wire_bytes(message_bytes) / _SEGMENT_BYTES)
    return wire_bytes(message_bytes) + ceil(1.5 * segments * _HEADER_BYTES)


COST_MODEL = CostModel(
    wire_bytes, ip_bytes, HANDSHAKE_UP_BYTES, HANDSHAKE_DOWN_BYTES, CONNECTION_IP_BYTES, UNANSWERED_DIAL_IP_BYTES
)
