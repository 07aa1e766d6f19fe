"""Exponential delays between retries."""


class Backoff:
    """Delays that double from `initial_s` up to `max_s`."""

    def __init__(self, initial_s: float, max_s: float) -> None:
        self._initial_s, self._max_s = initial_s, max_s
        self._delay_s = initial_s

    def next_delay_s(self) -> float:
        """Record a failure, and return how long to wait before the next attempt."""
        delay_s, self._delay_s = self._delay_s, min(2 * self._delay_s, self._max_s)
        return delay_s

    def reset(self) -> None:
        """Record a success, so that the next delay is `initial_s`."""
        self._delay_s = self._initial_s
