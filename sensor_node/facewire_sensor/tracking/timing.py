"""Scene time, taken from frame time stamps, so that a replay behaves as the live camera would have."""

import math

_MAX_STEP_S = 0.9
_MAX_OUTAGE_S = 60.0


class SceneClock:
    """Monotonic. A stall of up to `_MAX_OUTAGE_S` counts as one step, since nobody was seen to leave during it."""

    def __init__(self) -> None:
        self.interval_s = 0.0
        """Between the last two frames."""
        self._now_s = 0.0
        self._scene_time_s: float | None = None

    def advance(self, scene_time_s: float, *, was_still: bool = False) -> float:
        """`was_still` means that the source skipped the frames since the last call, which is no stall."""
        if self._scene_time_s is not None and was_still:
            self._now_s += max(scene_time_s - self._scene_time_s, 1e-3)
        elif self._scene_time_s is not None:
            gap_s = scene_time_s - self._scene_time_s
            self.interval_s = min(gap_s, _MAX_STEP_S) if gap_s > 0 else max(self.interval_s, 1e-3)
            self._now_s += gap_s if gap_s > _MAX_OUTAGE_S else self.interval_s
        self._scene_time_s = scene_time_s
        return self._now_s


class RateLimiter:
    """Selects frames at a fixed mean rate, although time stamps do not fall on multiples of the period."""

    def __init__(self) -> None:
        self._last_due_s = -math.inf

    def is_due(self, now_s: float, period_s: float) -> bool:
        # The allowance is for time stamps that were rounded to a millisecond.
        periods = (now_s - self._last_due_s + 0.002) / period_s
        if 0 <= periods < 1:
            return False
        self._last_due_s = self._last_due_s + period_s if 1 <= periods < 2 else now_s
        return True
