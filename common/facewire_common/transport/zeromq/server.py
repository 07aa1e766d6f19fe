"""The ServerTransport for ZeroMQ: a ROUTER socket with CURVE."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress

import zmq
from zmq.auth.thread import ThreadAuthenticator

from facewire_common.address import Address
from facewire_common.errors import ConfigError
from facewire_common.protocol.messages import MAX_UP_BYTES
from facewire_common.transport.base import ReceivedMessage
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.transport.zeromq.cost import COST_MODEL
from facewire_common.transport.zeromq.watchdog import MessageSizeWatchdog

_DOMAIN = "facewire"
# A node waits for each answer, so only a flood fills a queue; these bound what it can hold in memory.
_QUEUED_MESSAGES = 16
# Keepalive probes cost nodes bytes, and heartbeats already show liveness. This only frees dead connections.
_KEEPALIVE_IDLE_S = 9 * 3600
_NOBLOCK, _MORE, _SOURCE_DESCRIPTOR = int(zmq.NOBLOCK), int(zmq.SNDMORE), int(zmq.SRCFD)


class _CurveCredentialsProvider:
    def __init__(self, authorise_key: Callable[[str], bool]) -> None:
        self._authorise_key = authorise_key

    def callback(self, _domain: str, key: bytes) -> bool:
        return self._authorise_key(key.decode())


class ZeroMqServer:
    max_message_bytes, cost_model = MAX_UP_BYTES, COST_MODEL

    def __init__(self, address: Address, secret_key: str, authorise_key: Callable[[str], bool]) -> None:
        self.wakeup = WakeupSocket()
        self._context = zmq.Context()
        self._authenticator = ThreadAuthenticator(self._context, log=logging.getLogger("zmq.auth"))
        self._authenticator.start()
        self._authenticator.configure_curve_callback(_DOMAIN, _CurveCredentialsProvider(authorise_key))
        self._socket = router = self._context.socket(zmq.ROUTER)
        router.curve_secretkey = secret_key.encode()
        router.curve_server = True
        router.zap_domain = _DOMAIN.encode()
        for option, value in {
            zmq.ZAP_ENFORCE_DOMAIN: 1,  # with no authenticator running, refuse everyone instead of nobody
            zmq.MAXMSGSIZE: COST_MODEL.count_wire_bytes(MAX_UP_BYTES),
            zmq.RCVHWM: _QUEUED_MESSAGES,
            zmq.SNDHWM: _QUEUED_MESSAGES,
            zmq.ROUTER_MANDATORY: 1,
            zmq.BACKLOG: 4096,
            zmq.HANDSHAKE_IVL: 60_000,
            zmq.TCP_KEEPALIVE: 1,
            zmq.TCP_KEEPALIVE_IDLE: _KEEPALIVE_IDLE_S,
            zmq.LINGER: 0,
        }.items():
            router.set(option, value)
        self._watchdog = MessageSizeWatchdog(router)
        try:
            host = str(socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)[0][4][0])
            router.ipv6 = ":" in host
            router.bind(f"tcp://{Address(host, address.port)}")
        except (OSError, zmq.ZMQError) as error:
            self.close()
            raise ConfigError(f"cannot listen for nodes on {address}: {error.strerror}; change --listen") from None
        self.address = Address(address.host, int(router.get_string(zmq.LAST_ENDPOINT).rpartition(":")[2]))
        self._watchdog.start(self.address.port)
        self._poller = zmq.Poller()
        self._poller.register(router, zmq.POLLIN)
        self._poller.register(self.wakeup.fileno(), zmq.POLLIN)

    def receive(self, timeout_s: float, limit: int) -> list[ReceivedMessage]:
        """ZeroMQ fair-queues the connections. A multi-part message, which no node sends, has empty `data`."""
        if self.wakeup.fileno() in dict(self._poller.poll(round(timeout_s * 1000))):
            self.wakeup.drain()
        messages: list[ReceivedMessage] = []
        with suppress(zmq.Again):
            while len(messages) < limit:
                routing_id = self._socket.recv(_NOBLOCK)
                frame = self._socket.recv(_NOBLOCK, copy=False)
                key, data = str(frame.get("User-Id")), b"" if frame.more else frame.bytes
                self._watchdog.active_descriptors.add(int(frame.get(_SOURCE_DESCRIPTOR)))
                while frame.more:
                    frame = self._socket.recv(_NOBLOCK, copy=False)
                messages.append(ReceivedMessage(routing_id, key, data))
        return messages

    def send(self, routing_id: bytes, data: bytes) -> bool:
        try:
            self._socket.send(routing_id, _NOBLOCK | _MORE)
            self._socket.send(data, _NOBLOCK)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            return False
        return True

    def close(self) -> None:
        self._watchdog.close()
        self._socket.close()
        self._authenticator.stop()
        self._context.term()
        self.wakeup.close()
