"""LoRaWAN's payload limits and time on air, and the splitting of a datagram that exceeds one frame."""

from collections.abc import Hashable
from math import ceil
from typing import NamedTuple

DATAGRAM_PORT = 8
POLL_PORT = 9
"""A frame with no content, which only opens the receive windows."""
MAX_FRAGMENTS = 16
"""A fragment's port is DATAGRAM_PORT plus the number of fragments, so ports 8 to 24 are in use."""
_FRAME_OVERHEAD_BYTES = 13
_MAX_DEVICES = 10_000


class DataRate(NamedTuple):
    spreading_factor: int
    max_payload_bytes: int
    bandwidth_khz: int = 125

    def get_airtime_s(self, payload_bytes: int) -> float:
        """Of an uplink with coding rate 4/5, 8 preamble symbols, an explicit header and a CRC."""
        factor, bit_count = self.spreading_factor, 8 * (payload_bytes + _FRAME_OVERHEAD_BYTES)
        is_low_rate = factor >= 11 and self.bandwidth_khz == 125
        block_count = max(0, ceil((bit_count - 4 * factor + 44) / (4 * (factor - 2 * is_low_rate))))
        return (20.25 + 5 * block_count) * (1 << factor) / self.bandwidth_khz / 1000


class Region(NamedTuple):
    name: str
    data_rates: tuple[DataRate, ...]
    """By the index that the network and the modem use."""
    duty_cycle: float

    def get_data_rate(self, index: int) -> DataRate:
        """An index above the table is taken as its last."""
        return self.data_rates[min(index, len(self.data_rates) - 1)]


_UNRESTRICTED = tuple(map(DataRate, range(12, 6, -1), (51, 51, 51, 115, 222, 222)))
# With the 400 ms dwell time, which a modem does not report, and with which these regions start.
_DWELL_LIMITED = tuple(map(DataRate, range(12, 6, -1), (0, 0, 11, 53, 125, 222)))
EU868 = Region("EU868", (*_UNRESTRICTED, DataRate(7, 222, 250)), 0.01)
US915 = Region("US915", (*_DWELL_LIMITED[2:], DataRate(8, 222, 500)), 1)
AU915 = Region("AU915", (*_DWELL_LIMITED, DataRate(8, 222, 500)), 1)
AS923 = Region("AS923", (*_DWELL_LIMITED, DataRate(7, 222, 250)), 0.01)


class Frame(NamedTuple):
    port: int
    payload: bytes


def split_datagram(datagram: bytes, max_payload_bytes: int, datagram_id: int) -> list[Frame]:
    """Each fragment starts with 4 bits of `datagram_id` and 4 of its index."""
    if len(datagram) <= max_payload_bytes:
        return [Frame(DATAGRAM_PORT, datagram)]
    size = max_payload_bytes - 1
    parts = [datagram[start : start + size] for start in range(0, len(datagram), size)]
    return [
        Frame(DATAGRAM_PORT + len(parts), bytes([datagram_id % 16 << 4 | index]) + part)
        for index, part in enumerate(parts)
    ]


class Reassembler:
    """Keeps one incomplete datagram for each device. A wrongly joined datagram fails authentication."""

    def __init__(self) -> None:
        self._incomplete: dict[Hashable, tuple[tuple[int, int], dict[int, tuple[bytes, int]]]] = {}

    def add_frame(self, device: Hashable, frame: Frame, now_ms: int) -> tuple[bytes, int] | None:
        """A datagram that is now complete, and when its first frame arrived."""
        count = frame.port - DATAGRAM_PORT
        if not frame.payload or not (count == 0 or 2 <= count <= MAX_FRAGMENTS):
            return None
        if count == 0:
            return frame.payload, now_ms
        datagram_id, index = divmod(frame.payload[0], 16)
        key, parts = self._incomplete.pop(device, (None, {}))
        if key != (datagram_id, count) or (index in parts and parts[index][0] != frame.payload[1:]):
            parts = {}
        parts.setdefault(index, (frame.payload[1:], now_ms))
        if parts.keys() >= set(range(count)):
            return b"".join(parts[each][0] for each in range(count)), parts[0][1]
        self._incomplete[device] = (datagram_id, count), parts
        if len(self._incomplete) > _MAX_DEVICES:
            del self._incomplete[next(iter(self._incomplete))]
        return None
