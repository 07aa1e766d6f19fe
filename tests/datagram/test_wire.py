"""The datagram formats, and LoRaWAN's arithmetic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.errors import ConfigError
from facewire_common.protocol.datagram import lorawan, wire
from facewire_common.protocol.datagram import messages as d
from facewire_common.protocol.datagram.cipher import DatagramCipher
from facewire_common.protocol.messages import Mode
from facewire_common.protocol.wire import pack_fields
from facewire_common.transport.route import SinkRoute

CIPHER = DatagramCipher(bytes(range(32)), bytes(range(32, 64)))
STREAM = d.Stream(2**52 - 1, b"bundleid", Mode.ATC, 3)
NOW_MS = 1_800_000_000_000


def test_compact_sighting_of_26_bytes_takes_51():
    entry = d.Entry(4095, NOW_MS // d.TICK_MS, 100, bytes(26), 31)
    datagram = wire.pack_compact(CIPHER, d.CompactSighting(STREAM, entry, True))
    assert len(datagram) == 51
    assert (
        datagram.hex()
        == "ca4f2bb734e1b898dd2b301e4ae82bea37beec23cc93746647e4721cca20632bebb66d8ecf54812ae4db086a9e484d1f4f074f"
    )


@given(
    st.integers(0, 4095), st.integers(-(2**29) + 1, 100), st.integers(1, 100), st.binary(min_size=1), st.integers(0, 31)
)
def test_compact_sighting_round_trips_only_in_its_stream(low_sequence, offset_ticks, quality, payload, camera_index):
    entry = d.Entry(low_sequence, NOW_MS // d.TICK_MS + offset_ticks, quality, payload, camera_index)
    assert wire.is_compactable(entry, NOW_MS)
    datagram = wire.pack_compact(CIPHER, message := d.CompactSighting(STREAM, entry, False))
    streams = [(stream, pack_fields(stream)) for stream in (STREAM._replace(bundle_tag=b"another!"), STREAM)]
    assert wire.unpack_compact(CIPHER, datagram, streams, NOW_MS) == message
    assert wire.unpack_compact(CIPHER, datagram, streams[:1], NOW_MS) is None
    assert len(datagram) >= wire.get_reply_size(None)


@given(st.lists(st.booleans(), min_size=1, max_size=d.MAX_QUERY_COUNT), st.binary(max_size=200))
def test_report_is_padded_to_the_size_of_its_reply(logged, chunk):
    report = d.Report(1, 2, True, query=(d.SequenceRange(5, len(logged)),), settings_range=(0, len(chunk)))
    request, reply = wire.pack_report(CIPHER, report), d.Reply(NOW_MS, 255, b"abc", tuple(logged), False, chunk, True)
    datagram = wire.pack_reply(CIPHER, reply, request)
    assert wire.unpack_report(CIPHER, request) == report and len(datagram) <= len(request)
    assert wire.unpack_reply(CIPHER, datagram, request, report) == reply


@given(st.binary(min_size=1, max_size=160), st.sampled_from([11, 51]), st.randoms())
def test_fragments_reassemble_in_any_order(datagram, max_payload_bytes, generator):
    frames, reassembler = lorawan.split_datagram(datagram, max_payload_bytes, 21), lorawan.Reassembler()
    generator.shuffle(frames)
    assert all(len(frame.payload) <= max_payload_bytes for frame in frames)
    *incomplete, complete = [reassembler.add_frame("device", frame, 7) for frame in frames]
    assert complete == (datagram, 7) and not any(incomplete)


@pytest.mark.parametrize(("spreading_factor", "expected_ms"), [(7, 61.696), (8, 113.152), (11, 823.296)])
def test_airtime_matches_published_values(spreading_factor, expected_ms):
    assert lorawan.DataRate(spreading_factor, 51).get_airtime_s(12) * 1000 == pytest.approx(expected_ms)


@pytest.mark.parametrize("text", ["udp://host", "udp://", "lorawan://ttyUSB0", "tcp://host:1"])
def test_bad_sink_address_is_refused(text):
    with pytest.raises(ConfigError, match="is not an address"):
        SinkRoute.parse(text)
