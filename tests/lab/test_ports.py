import socket
from contextlib import closing

from facewire_lab.testing.ports import PortAllocator

LINUX_FIRST_EPHEMERAL_PORT = 32_768


def test_two_allocators_share_no_port_and_avoid_the_ephemeral_range():
    with closing(PortAllocator()) as first, closing(PortAllocator()) as second:
        first_ports, second_ports = ([each.allocate_port() for _ in range(100)] for each in (first, second))
    assert len({*first_ports, *second_ports}) == 200
    assert max(first_ports + second_ports) < LINUX_FIRST_EPHEMERAL_PORT


def test_a_port_that_is_in_use_is_skipped():
    with closing(PortAllocator()) as allocator, socket.create_server(("127.0.0.1", port := allocator.allocate_port())):
        assert port not in [allocator.allocate_port() for _ in range(500)]
