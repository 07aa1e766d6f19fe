"""Limits the rate of messages from one node."""

from facewire_common.protocol.messages import MAX_MESSAGES_PER_S


class TokenBucket:
    """Its capacity is one second of messages."""

    def __init__(self) -> None:
        self._tokens, self._refilled_at_s = float(MAX_MESSAGES_PER_S), 0.0

    def try_acquire(self, now_s: float) -> bool:
        self._tokens = min(MAX_MESSAGES_PER_S, self._tokens + (now_s - self._refilled_at_s) * MAX_MESSAGES_PER_S)
        self._refilled_at_s = now_s
        allowed = self._tokens >= 1
        self._tokens -= allowed
        return allowed
