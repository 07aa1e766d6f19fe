"""The node's side of one connection, as a state machine without I/O: the caller supplies bytes and the time."""

import math

from facewire_common.errors import LinkError, MalformedMessageError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import UnsupportedVersionError, pack, unpack_down

TIMEOUT_S = 30
"""Long enough for TCP to recover from heavy loss, which costs fewer bytes than a new handshake."""

_MIN_BYTES_PER_S = 1000
_MIN_REQUEST_INTERVAL_S = 1.5 / m.MAX_MESSAGES_PER_S
_REPLY_TYPES: dict[type, type] = {
    m.Hello: m.Welcome,
    m.Batch: m.Ack,
    m.Fetch: m.Chunk,
    m.ThumbnailReview: m.KeptThumbnails,
}


class IncompatibleVersionError(LinkError):
    """The sink speaks another protocol version, so retrying cannot succeed."""


class ClientConnection:
    """Allows one outstanding request, matches it with its reply, and negotiates capabilities."""

    def __init__(self) -> None:
        self.capabilities = m.ALL_CAPABILITIES & ~m.Capability.THUMBNAILS.value
        """Those offered, and after Welcome those that the sink shares. Add THUMBNAILS before Hello to consent."""
        self.pending_request: m.UplinkMessage | None = None
        self.next_send_s = -math.inf
        """Sending earlier would exceed the sink's rate limit."""
        self.deadline_s = math.inf
        """When the pending request times out."""
        self._is_sent = False

    def start_request(self, message: m.UplinkMessage) -> None:
        self.pending_request, self._is_sent = message, False

    @property
    def has_data_to_send(self) -> bool:
        return self.pending_request is not None and not self._is_sent

    def pop_data_to_send(self, now_s: float) -> bytes:
        """Serialise the pending request and start its timeout. Call only if `has_data_to_send`."""
        request = self.pending_request
        assert request is not None
        if isinstance(request, m.Hello):
            request = request._replace(capabilities=self.capabilities)
        data = pack(request, self.capabilities)
        transfer_bytes = len(data) + (request.length if isinstance(request, m.Fetch) else 0)
        self._is_sent, self.next_send_s = True, now_s + _MIN_REQUEST_INTERVAL_S
        self.deadline_s = now_s + TIMEOUT_S + transfer_bytes / _MIN_BYTES_PER_S
        return data

    def receive_data(self, data: bytes) -> m.DownlinkMessage | None:
        """Return a reply, a Refusal or a pushed message; or None if the request must be sent again.

        Raises LinkError if the sink breaks the protocol.
        """
        try:
            message = unpack_down(data)
        except UnsupportedVersionError as error:
            raise IncompatibleVersionError(f"the sink is another release: {error}") from None
        except MalformedMessageError as error:
            raise LinkError(f"the sink sent a malformed message: {error}") from None
        if isinstance(message, m.PushedMessage):
            return message
        request = self.pending_request
        if not isinstance(message, m.Refusal):
            _check_reply(request, message)
        elif isinstance(request, m.Hello) and self.capabilities and message.reason is m.RefusalReason.MALFORMED:
            # A sink of release 0.1 refuses the capabilities field, but keeps the connection open.
            self.capabilities, self._is_sent = 0, False
            return None
        if isinstance(message, m.Welcome):
            self.capabilities &= message.capabilities
        self.pending_request, self.deadline_s = None, math.inf
        return message


def _check_reply(request: m.UplinkMessage | None, reply: m.DownlinkMessage) -> None:
    if request is None:
        raise LinkError(f"the sink sent {type(reply).__name__} with no request outstanding")
    if type(reply) is not _REPLY_TYPES.get(type(request), m.Pong):
        raise LinkError(f"the sink answered {type(request).__name__} with {type(reply).__name__}")
    if isinstance(request, m.Batch) and isinstance(reply, m.Ack):
        last_sequence = request.first_sequence + len(request.sightings) - 1
        if reply.sequence != last_sequence:
            raise LinkError(f"unexpected Ack.sequence {reply.sequence}; expected {last_sequence}")
