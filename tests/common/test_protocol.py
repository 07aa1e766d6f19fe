import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.address import Address
from facewire_common.errors import ConfigError, MalformedMessageError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import UnsupportedVersionError, pack, pack_with_crc, unpack_down, unpack_up
from facewire_common.transport.zeromq.cost import wire_bytes

pixels = st.integers(0, 2**20 - 1)
sightings = st.builds(
    m.Sighting,
    st.integers(-(2**44), 2**44),
    st.integers(0, 2**52),
    pixels,
    pixels,
    pixels,
    pixels,
    st.binary(max_size=40),
    st.none() | st.text(min_size=1, max_size=20),
    st.none() | st.builds(m.LocalMatch, pixels, st.floats(-1, 1), st.booleans()),
    st.booleans(),
    st.none() | st.integers(1, 100),
    st.integers(0, 255),
)
origins = st.none() | st.builds(m.Origin, st.integers(0, 2**52), st.binary(max_size=8))
batches = st.builds(
    m.Batch, origins, st.sampled_from(m.Mode), pixels, st.lists(sightings, min_size=1, max_size=5).map(tuple)
)


def test_the_bytes_of_a_sighting_and_its_acknowledgement_are_pinned():
    batch = m.Batch(None, m.Mode.ATC, 7, (m.Sighting(1000, 3, 10, 20, 30, 40, b"face"),))
    assert pack(batch)[:-4].hex() == "960102c00007" + "97cd03e8030a141e28c40466616365"
    assert pack(m.Ack(7)).hex() == "93010807d9cee4ca"


@given(batches)
def test_a_batch_survives_the_wire(batch):
    assert unpack_up(pack(batch)) == batch


@given(batches, st.data())
def test_any_cut_or_altered_message_is_refused(batch, data):
    packed = pack(batch)
    at, change = data.draw(st.integers(0, len(packed) - 1)), data.draw(st.integers(1, 255))
    for damaged in (packed[:at], packed[:at] + bytes([packed[at] ^ change]) + packed[at + 1 :]):
        with pytest.raises(MalformedMessageError):
            unpack_up(damaged)


def test_a_message_is_read_only_in_its_own_direction_and_version():
    with pytest.raises(MalformedMessageError, match="direction"):
        unpack_up(pack(m.Ack(1)))
    with pytest.raises(UnsupportedVersionError, match="version 2"):
        unpack_down(pack_with_crc((2, 8, 1)))


def test_a_late_sighting_from_a_large_frame_keeps_to_the_byte_limits():
    month_ms, payload = 30 * 86_400_000, random.Random(0).randbytes(26)
    sighting = m.Sighting(month_ms, 80_000_000, 1500, 700, 300, 380, payload)
    assert wire_bytes(len(pack(m.Batch(None, m.Mode.ATC, 10**6, (sighting,))))) <= 100
    assert wire_bytes(len(pack(m.Ack(10**6)))) <= 50
    assert wire_bytes(len(pack(m.Batch(m.Origin(2**51, bytes(8)), m.Mode.ATC, 1, (sighting,) * 20)))) / 20 <= 60


@pytest.mark.parametrize("text", ["sink.example:5555", "192.0.2.7:1", "[2001:db8::1]:65535"])
def test_addresses_round_trip(text):
    assert str(Address.parse(f" {text} ")) == text


@pytest.mark.parametrize("text", ["", "sink", ":5555", "sink:70000", "tcp://sink:1", "::1:5555", "a;b:1"])
def test_a_bad_address_is_explained(text):
    with pytest.raises(ConfigError, match="HOST:PORT"):
        Address.parse(text)
