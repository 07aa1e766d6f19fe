"""Release 0.1 (commit 9753d50) and later releases must be able to talk to this one, in both directions."""

import pytest

from facewire_common.errors import MalformedMessageError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack, pack_with_crc, unpack_down, unpack_up, unpack_with_crc

ORIGIN = m.Origin(9, b"tag")
STATUS = m.Status(
    ORIGIN, m.NodePhase.ONLINE, m.Mode.ATC, None, m.CameraState.OK, m.ImageQuality.OK,
    1000, 2, 3, (4, 5, 6), (7, 8, 9, 10, 11), 50, 12, False, 150, 0, 1, None,
)  # fmt: skip
SIGHTING = m.Sighting(1000, 3, 10, 20, 30, 40, b"face")
LOCAL_SIGHTING = SIGHTING._replace(label="Ana", local_match=m.LocalMatch(1, 0.5, True), time_estimated=True)
PLAN = m.Plan(m.Mode.LOCAL, 50, (b"b" * 32,), None, 5.0, (0.0, 0.0, 1.0, 1.0), m.Budget(1000, "day", 1), 2)
HELLO = m.Hello(5, m.Mode.ATC, False, STATUS)
BATCH = m.Batch(ORIGIN, m.Mode.LOCAL, 7, (SIGHTING, LOCAL_SIGHTING))
WELCOME = m.Welcome(1234, PLAN)

NEW_STATUS = STATUS._replace(skipped=(4, 5, 6, 1), cpu_ms=(7, 8, 9, 10, 11, 1))
NEW_HELLO = HELLO._replace(status=NEW_STATUS, capabilities=m.ALL_CAPABILITIES)
NEW_BATCH = BATCH._replace(sightings=tuple(s._replace(quality_percent=80, camera_index=2) for s in BATCH.sightings))
NEW_WELCOME = WELCOME._replace(capabilities=m.ALL_CAPABILITIES)

# Written by release 0.1, whose parser reads each back unchanged.
GOLDEN = [
    (
        unpack_up,
        HELLO,
        NEW_HELLO,
        "9601010500c2dc00129209c4037461670000c00000cd03e8020393040506950708090a0b320cc2cc960001c0e7ccc051",
    ),
    (
        unpack_up,
        STATUS,
        NEW_STATUS,
        "dc001401039209c4037461670000c00000cd03e8020393040506950708090a0b320cc2cc960001c0d9f7578f",
    ),
    (
        unpack_up,
        BATCH,
        NEW_BATCH,
        "9701029209c403746167020797cd03e8030a141e28c404666163659acd03e8030a141e28c40466616365a3416e619301cb3f"
        "e0000000000000c3c33ba45112",
    ),
    (
        unpack_down,
        WELCOME,
        NEW_WELCOME,
        "940107cd04d298023291c4206262626262626262626262626262626262626262626262626262626262626262c0cb40140000"
        "0000000094cb0000000000000000cb0000000000000000cb3ff0000000000000cb3ff000000000000093cd03e8a364617901"
        "02adf10744",
    ),
]


@pytest.mark.parametrize(("unpack", "released", "extended", "golden_hex"), GOLDEN)
def test_a_peer_without_capabilities_exchanges_the_released_bytes(unpack, released, extended, golden_hex):
    assert unpack(bytes.fromhex(golden_hex)) == released
    assert pack(extended, peer_capabilities=0).hex() == golden_hex
    assert unpack(pack(extended)) == extended


def append_unknown_fields(value):
    """`value` as a much later release would send it: every message and nested record has two more fields."""
    if not isinstance(value, tuple):
        return value
    return (*map(append_unknown_fields, value), *((7, ("later", None)) if hasattr(value, "_fields") else ()))


@pytest.mark.parametrize(
    ("unpack", "message"),
    [(unpack_up, NEW_HELLO), (unpack_up, m.Probe()), (unpack_down, NEW_WELCOME), (unpack_down, m.Ack(1))],
)
def test_unknown_trailing_fields_are_ignored_at_every_depth(unpack, message):
    header = unpack_with_crc(pack(message))[:2]
    assert unpack(pack_with_crc((*header, *append_unknown_fields(message)))) == message


def test_unknown_fields_of_a_batch_are_ignored_but_known_ones_are_still_checked():
    origin, sightings = append_unknown_fields(ORIGIN), append_unknown_fields(NEW_BATCH.sightings)
    assert unpack_up(pack_with_crc((1, 2, origin, m.Mode.LOCAL, 7, *sightings))) == NEW_BATCH
    with pytest.raises(MalformedMessageError):
        unpack_up(pack_with_crc((1, 2, origin, m.Mode.LOCAL, -7, *sightings)))


def test_counts_with_unknown_ids_are_kept():
    skipped = unpack_up(pack(NEW_STATUS._replace(skipped=(1, 2, 3, *[0] * 6, 4)))).skipped
    assert m.label_counts(m.SKIP_REASONS, skipped).items() >= {"small": 1, "turned": 3, "id_9": 4}.items()


def test_quality_costs_four_bytes_a_sighting():
    plain = m.Batch(None, m.Mode.ATC, 7, (SIGHTING,))
    assert len(pack(plain._replace(sightings=(SIGHTING._replace(quality_percent=99),)))) - len(pack(plain)) == 4
