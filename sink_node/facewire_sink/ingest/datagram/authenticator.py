"""Finds the node that sent a datagram, and decrypts it. A forgery costs a few AES operations and no query."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from facewire_common.errors import MalformedMessageError, StorageError
from facewire_common.protocol.datagram import messages as d
from facewire_common.protocol.datagram.cipher import DatagramCipher, read_header
from facewire_common.protocol.datagram.wire import unpack_compact, unpack_report
from facewire_common.protocol.messages import RefusalReason
from facewire_common.protocol.wire import pack_fields
from facewire_common.transport.datagram import ReceivedDatagram
from facewire_common.transport.zeromq.keys import decode_key
from facewire_sink.ingest.rate_limit import TokenBucket
from facewire_sink.nodes.duplicates import Runs
from facewire_sink.nodes.registry import Node, NodeRegistry
from facewire_sink.store import datagrams
from facewire_sink.store.database import Database

_REFRESH_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Peer:
    """What this sink keeps in memory about a node's datagrams. It can lose any of it."""

    node: Node
    cipher: DatagramCipher
    streams: list[tuple[d.Stream, bytes]] = field(default_factory=list)
    next_stream_read_s: float = 0.0
    rate_limit: TokenBucket = field(default_factory=TokenBucket)
    latest_health: tuple[int, int] = (-1, -1)
    """The run id and the counter of the report that gave the node's health."""
    runs_at_reply: dict[tuple[int, int], Runs] = field(default_factory=dict)
    """By the run id and counter of a health report: the node's runs that were known when it was answered."""

    def set_streams(self, streams: list[d.Stream]) -> None:
        self.streams = [(stream, pack_fields(stream)) for stream in streams]


class Request(NamedTuple):
    peer: Peer
    datagram: ReceivedDatagram
    message: d.Report | d.CompactSighting


class Authenticator:
    """Not thread-safe."""

    def __init__(
        self, database: Database, node_registry: NodeRegistry, secret_key: str, get_monotonic_s: Callable[[], float]
    ) -> None:
        self._database, self._node_registry, self._get_monotonic_s = database, node_registry, get_monotonic_s
        self._secret_key = decode_key(secret_key)
        self._peers: dict[Node, Peer] = {}
        self._peers_by_sender_id: dict[int, list[Peer]] = {}
        self._next_refresh_s = 0.0

    def authenticate(self, datagram: ReceivedDatagram) -> Request | None:
        """None, with the refusal counted, unless it is valid and from a node that is not revoked."""
        try:
            request = self._decrypt(datagram) or (self._decrypt(datagram) if self._refresh_peers() else None)
        except MalformedMessageError as error:
            log.warning("refused a node's datagram: %s", error)
            self._node_registry.refusals[RefusalReason.MALFORMED.label] += 1
            return None
        if request is None:
            self._node_registry.refusals[RefusalReason.UNKNOWN_KEY.label] += 1
        return request

    def _decrypt(self, datagram: ReceivedDatagram) -> Request | None:
        sender_id, is_compact = read_header(datagram.data)
        for peer in self._peers_by_sender_id.get(sender_id, ()):
            if not peer.node.revoked:
                message = (
                    self._unpack_compact(peer, datagram) if is_compact else unpack_report(peer.cipher, datagram.data)
                )
                if message is not None:
                    return Request(peer, datagram, message)
        return None

    def _unpack_compact(self, peer: Peer, datagram: ReceivedDatagram) -> d.CompactSighting | None:
        message = unpack_compact(peer.cipher, datagram.data, peer.streams, datagram.received_at_ms)
        # The stream may have been announced to another sink, or before a restart.
        if message is None and self._get_monotonic_s() >= peer.next_stream_read_s:
            peer.next_stream_read_s = self._get_monotonic_s() + _REFRESH_INTERVAL_S
            with suppress(StorageError), self._database.read() as connection:
                peer.set_streams(datagrams.read_streams(connection, peer.node.id))
            return unpack_compact(peer.cipher, datagram.data, peer.streams, datagram.received_at_ms)
        return message

    def _refresh_peers(self) -> bool:
        """Derive the keys of nodes that have been added. False if that was done too recently."""
        if self._get_monotonic_s() < self._next_refresh_s:
            return False
        previous, self._peers, by_sender_id = self._peers, {}, defaultdict(list)
        for node in self._node_registry.list_active():
            with suppress(ValueError):
                peer = previous.get(node) or Peer(node, DatagramCipher(self._secret_key, decode_key(node.public_key)))
                self._peers[node] = peer
                by_sender_id[peer.cipher.sender_id].append(peer)
        self._peers_by_sender_id = by_sender_id
        self._next_refresh_s = self._get_monotonic_s() + _REFRESH_INTERVAL_S
        return True
