import sys
import time
from contextlib import closing

import pytest
import zmq

from facewire_common.address import Address
from facewire_common.protocol.messages import MAX_UP_BYTES
from facewire_common.transport.zeromq.keys import derive_public_key, generate_secret_key
from facewire_common.transport.zeromq.server import ZeroMqServer

SECRET_KEY = generate_secret_key()


@pytest.fixture
def server():
    with closing(ZeroMqServer(Address("127.0.0.1", 0), SECRET_KEY, lambda _: True)) as server:
        yield server


@pytest.fixture
def connect(server):
    context = zmq.Context()

    def connect_dealer():
        dealer = context.socket(zmq.DEALER)
        dealer.curve_serverkey = derive_public_key(SECRET_KEY).encode()
        dealer.curve_publickey, dealer.curve_secretkey = zmq.curve_keypair()
        dealer.reconnect_ivl = -1
        monitor = dealer.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        dealer.connect(f"tcp://{server.address}")
        return dealer, monitor

    yield connect_dealer
    context.destroy(linger=0)


def receive_one(server):
    (message,) = server.receive(20, 1)
    return message.data


@pytest.mark.skipif(sys.platform != "linux", reason="the limit relies on TCP_INFO")
@pytest.mark.parametrize(("part_bytes", "part_count"), [(200_000, 1000), (0, 500_000)])
def test_a_huge_multipart_message_closes_only_its_connection(server, connect, part_bytes, part_count):
    (sender, monitor), (bystander, bystander_monitor) = connect(), connect()
    part = zmq.Frame(bytes(part_bytes))
    for _ in range(part_count):
        sender.send(part, zmq.SNDMORE)
    sender.send(b"")
    assert monitor.poll(20_000)
    bystander.send(b"small")
    assert receive_one(server) == b"small" and not bystander_monitor.poll(0)


def test_messages_of_the_largest_size_never_close_a_connection(server, connect):
    dealer, monitor = connect()
    for index in range(40):
        dealer.send(bytes(MAX_UP_BYTES))
        time.sleep(0.06 if index % 10 == 0 else 0)
        assert len(receive_one(server)) == MAX_UP_BYTES
    assert not monitor.poll(100)
