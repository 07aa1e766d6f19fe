"""Detects motion without decoding: the sizes of predicted frames change when the scene does.

In a low-noise image, motion increases them. Where noise takes most of the bits, or the bit rate is constant, they
change by only about 10%, either way. That is detectable against the same position in an earlier group of pictures.
"""

from collections import deque
from statistics import fmean, median
from typing import NamedTuple

_GROWTH_RATIO = 1.4
_MIN_DEVIATION, _MEDIAN_MULTIPLE = 0.06, 6
_MARGIN_BYTES = 40
"""In a noiseless scene the packets are little more than headers, and their ratios mean nothing."""
_SHORT_WINDOW, _LONG_WINDOW, _BASELINE_WINDOW = 3, 8, 150
_MIN_DEVIATION_COUNT = 8
_MAX_POSITION = 1000
_CONFIRMATION_LAG = 8
"""The motion gate has not necessarily seen the frames of this many newest packets."""


def measure_payload(packet: bytes) -> int:
    """The size without H.264 or HEVC filler data (0xFF bytes, then 0x80), which pads to a constant bit rate."""
    return len(packet[:-1].rstrip(b"\xff")) + 1 if packet.endswith(b"\xff\x80") else len(packet)


class _Sample(NamedTuple):
    position: int
    size: int
    short_mean: float
    long_mean: float
    deviation: float | None
    """Of `short_mean`, relative to the last still packet at this position."""


class PacketSizeMonitor:
    """Compares each measure of a packet with the largest that the still scene has recently produced."""

    def __init__(self) -> None:
        self._recent: deque[int] = deque(maxlen=_LONG_WINDOW)
        self._unconfirmed: deque[_Sample] = deque(maxlen=_BASELINE_WINDOW)
        self._baseline: deque[_Sample] = deque(maxlen=_BASELINE_WINDOW)
        self._still_means: dict[int, float] = {}
        self._max_size = self._max_mean = 0.0
        self._max_deviation = float("inf")

    def is_unusual(self, size: int, position: int) -> bool:
        """Record a packet that is `position` after a key frame. Every size is unusual until there is a baseline."""
        self._recent.append(size)
        short_mean, long_mean = fmean(list(self._recent)[-_SHORT_WINDOW:]), fmean(self._recent)
        expected, deviation = self._still_means.get(position), None
        if expected is not None and len(self._recent) >= _SHORT_WINDOW:
            deviation = max(0, abs(short_mean - expected) - _MARGIN_BYTES) / max(short_mean, expected)
        self._unconfirmed.append(_Sample(position, size, short_mean, long_mean, deviation))
        return size > self._max_size or long_mean > self._max_mean or (deviation or 0) > self._max_deviation

    def confirm_still(self) -> None:
        """Add the recorded packets to the baseline."""
        samples = [self._unconfirmed.popleft() for _ in range(len(self._unconfirmed) - _CONFIRMATION_LAG)]
        if not samples:
            return
        self._baseline.extend(samples)
        self._still_means.update((each.position, each.short_mean) for each in samples if each.position < _MAX_POSITION)
        self._max_size = _GROWTH_RATIO * max(each.size for each in self._baseline) + _MARGIN_BYTES
        self._max_mean = _GROWTH_RATIO * max(each.long_mean for each in self._baseline) + _MARGIN_BYTES
        deviations = [each.deviation for each in self._baseline if each.deviation is not None]
        if len(deviations) >= _MIN_DEVIATION_COUNT:
            # The rate control takes seconds to settle after motion, which inflates the maximum but not the median.
            spread = min(_GROWTH_RATIO * max(deviations), _MEDIAN_MULTIPLE * median(deviations))
            self._max_deviation = max(_MIN_DEVIATION, spread)

    def discard_unconfirmed(self) -> None:
        self._recent.clear()
        self._unconfirmed.clear()
