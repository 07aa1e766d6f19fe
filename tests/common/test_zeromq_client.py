import pytest

from facewire_common.address import Address
from facewire_common.transport.zeromq.client import Connection
from facewire_common.transport.zeromq.keys import derive_public_key, generate_secret_key


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_garbage_collected_connection_does_not_block_the_next_one():
    secret_key, endpoints = generate_secret_key(), set()
    for _ in range(200):
        connection = Connection(Address("127.0.0.1", 0), derive_public_key(secret_key), secret_key)
        endpoints.add(connection._monitor.last_endpoint)
    assert len(endpoints) == 200
