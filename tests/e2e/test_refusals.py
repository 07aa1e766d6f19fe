import random
import resource
import threading

import pytest
import zmq

from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack, pack_with_crc, unpack_with_crc
from facewire_common.transport.base import ConnectionFailedError, ConnectionFailure
from facewire_common.transport.zeromq.keys import derive_public_key, generate_secret_key
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_lab.orl import read_orl
from facewire_lab.testing.simulated_node import build_idle_status
from facewire_sensor.config import load_config
from tests.support.site import count_faces, get_node, list_events
from tests.support.waiting import wait_until

PAYLOAD = bytes(range(90, 104))


def get_refusal_counts(site):
    return site.call("GET", "/stats")["refused"]


def connect_node(site, simulate, name):
    site.add_node(name)
    node = simulate(site.config(name))
    node.handshake()
    return node


def write_config_with(site, name, key, value):
    lines = [line for line in site.config(name).read_text().splitlines() if not line.startswith(f"{key} ")]
    path = site.directory / f"{name} {key}.toml"
    path.write_text("\n".join([*lines, f'{key} = "{value}"']))
    return path


def test_resent_sightings_are_logged_once(site, simulate):
    node = connect_node(site, simulate, "repeats")
    batch = node.batch([PAYLOAD] * 3)
    assert node.request(batch._replace(sightings=batch.sightings[:2])) == m.Ack(2)
    assert node.request(batch) == node.request(batch) == m.Ack(3)
    assert [event["frame"] for event in list_events(site, "repeats")] == [1, 2, 3]


def test_damaged_packets_and_unknown_bundles_are_refused_and_counted(site, simulate):
    node, before = connect_node(site, simulate, "damaged"), get_refusal_counts(site)
    batch = node.batch([PAYLOAD])
    good = pack(batch)
    for bad in (good[:-1], good[:10], good[:20] + b"\xff" + good[21:], good + b"\0", b""):
        assert node.request(bad) == m.Refusal(m.RefusalReason.MALFORMED)
    assert node.request(batch._replace(origin=m.Origin(1, b"12345678"))) == m.Refusal(m.RefusalReason.UNKNOWN_BUNDLE)
    assert node.request(pack_with_crc((m.VERSION + 1, 2))) == m.Refusal(m.RefusalReason.VERSION)
    after = get_refusal_counts(site)
    assert [after[key] - before[key] for key in ("malformed", "unknown_bundle", "version")] == [5, 1, 1]
    assert count_faces(site, "damaged") == 0
    assert node.request(good) == m.Ack(1)


def test_a_node_can_fetch_only_what_it_was_offered(site, simulate):
    site.add_node("nosy local", "local")
    local_gallery = simulate(site.config("nosy local")).handshake(m.Mode.LOCAL).local_gallery
    assert connect_node(site, simulate, "nosy").request(m.Fetch(local_gallery, 0, 100)) == m.Refusal(
        m.RefusalReason.UNKNOWN_BUNDLE
    )


def test_an_unknown_key_is_refused_and_counted(site, simulate, orl):
    site.add_node("copied")
    config, before = (
        write_config_with(site, "copied", "secret_key", generate_secret_key()),
        get_refusal_counts(site)["unknown_key"],
    )
    with pytest.raises(ConnectionFailedError) as caught:
        simulate(config)
    assert caught.value.fault is ConnectionFailure.KEY_REFUSED
    assert get_refusal_counts(site)["unknown_key"] == before + 1
    result = site.run("sensor", "--config", config, "--source", orl.probes, "--faces", check=False)
    assert result.returncode == 1 and "refuses this node's key" in result.stderr


def test_a_revoked_node_is_cut_off_at_once(site, simulate):
    node = connect_node(site, simulate, "fired")
    assert node.request(node.batch([PAYLOAD])) == m.Ack(1)
    site.run("node", "revoke", "fired")
    assert node.receive() == node.request(node.batch([PAYLOAD])) == m.Refusal(m.RefusalReason.UNKNOWN_KEY)
    assert (count_faces(site, "fired"), get_node(site, "fired")["state"]) == (1, "revoked")
    site.run("node", "add", "fired", "--out", site.config("fired"))
    assert simulate(site.config("fired")).handshake()
    assert node.request(m.Probe()) == m.Refusal(m.RefusalReason.UNKNOWN_KEY)


@pytest.fixture
def raw_socket(site):
    context = zmq.Context()

    def connect(name, routing_id=None):
        config, dealer = load_config(site.config(name)), context.socket(zmq.DEALER)
        dealer.curve_serverkey, dealer.curve_secretkey = config.sink_public_key.encode(), config.secret_key.encode()
        dealer.curve_publickey = derive_public_key(config.secret_key).encode()
        dealer.rcvtimeo = dealer.sndtimeo = 20_000
        if routing_id:
            dealer.routing_id = routing_id
        dealer.connect(f"tcp://{config.sink}")
        return dealer

    yield connect
    context.destroy(linger=0)


def test_no_node_can_impersonate_another(site, simulate, raw_socket):
    victim = connect_node(site, simulate, "victim")
    site.add_node("impostor")
    dealer = raw_socket("impostor", routing_id=b"victim")
    batch = victim.batch([PAYLOAD])
    for message in (m.Hello(victim.origin.run_id, m.Mode.ATC, False, build_idle_status(victim.origin)), batch):
        dealer.send(pack(message))
        dealer.recv()
    assert (count_faces(site, "victim"), count_faces(site, "impostor")) == (0, 1)
    assert victim.request(batch) == m.Ack(1) and count_faces(site, "victim") == 1


def test_extra_parts_and_oversized_messages_are_refused(site, raw_socket):
    site.add_node("odd")
    dealer = raw_socket("odd")
    dealer.send_multipart([pack(m.Probe()), b"more"])
    assert dealer.recv() == pack(m.Refusal(m.RefusalReason.MALFORMED))
    monitor = dealer.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    dealer.send(bytes(m.MAX_UP_BYTES + 100))
    assert monitor.poll(20_000)


def test_a_flooding_node_does_not_starve_the_rest(site, simulate, raw_socket):
    site.add_node("flood")
    dealer, well_behaved = raw_socket("flood"), connect_node(site, simulate, "well_behaved")
    flood = threading.Thread(target=lambda: [dealer.send(pack(m.Probe())) for _ in range(50_000)])
    flood.start()
    wait_until(lambda: get_node(site, "flood")["refused"])
    assert all(isinstance(well_behaved.request(well_behaved.batch([PAYLOAD])), m.Ack) for _ in range(20))
    flood.join()
    assert get_refusal_counts(site)["too_fast"] > 0 and count_faces(site, "well_behaved") == 20


def test_doctor_distinguishes_the_faults(site, orl):
    site.add_node("patient")
    good = site.config("patient")

    def run_doctor(config, *options):
        result = site.run("doctor", "--config", config, "--state", site.directory, *options, check=False)
        return result.returncode, result.stdout

    assert run_doctor(good, "--source", orl.probes)[0] == 0
    for config, options, expected_text in (
        (good, ("--sink", "127.0.0.1:1"), "nothing answers"),
        (good, ("--sink", f"127.0.0.1:{site.http_port}"), "--listen"),
        (good, ("--source", "57"), "USB camera 57"),
        (write_config_with(site, "patient", "secret_key", generate_secret_key()), (), "refuses this node's key"),
        (
            write_config_with(site, "patient", "sink_public_key", derive_public_key(generate_secret_key())),
            (),
            "wrong key for this sink",
        ),
    ):
        code, text = run_doctor(config, *options)
        assert code == 1 and expected_text in text and text.count("PROBLEM") == 1
    assert get_node(site, "patient")["state"] == "new"


INVALID_VALUES = (
    None,
    True,
    -1,
    2**31,
    2**53 - 1,
    2**64 - 1,
    1.5,
    float("nan"),
    "",
    "x" * 400,
    b"",
    b"\xff" * 40,
    (),
    ((),),
)


def mutate_value(rng, value):
    if isinstance(value, tuple) and value and rng.random() < 0.93:
        index = rng.randrange(len(value))
        return (
            *value[:index],
            *([mutate_value(rng, value[index])] * rng.choice((1, 1, 1, 1, 0, 2))),
            *value[index + 1 :],
        )
    if isinstance(value, bytes) and rng.random() < 0.7:
        return mutate_bytes(rng, value)
    return rng.choice(INVALID_VALUES)


def mutate_bytes(rng, data):
    index = rng.randrange(len(data) or 1)
    flipped = bytes([data[index] ^ rng.randrange(1, 256)]) if data else b"?"
    return data[:index] + rng.choice((b"", flipped + data[index + 1 :], rng.randbytes(3) + data[index:]))


@pytest.mark.timeout(900)
def test_mutated_messages_cause_no_crash_hang_or_garbage(own_site, simulate, orl, soak):
    """Damaged bytes must store nothing. Damaged fields under a good checksum may store only what is well formed."""
    site, rng = own_site, random.Random(1)
    resource.prlimit(site.sink.pid, resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    nodes = [connect_node(site, simulate, f"fuzz {number}") for number in range(20)]
    plan = nodes[0].handshake()
    jpeg = encode_jpeg(read_orl()["s1"][0][:100].repeat(2, axis=1)[:, :100], 30)

    def build_message(node):
        status = build_idle_status(node.origin)
        local = node.batch([PAYLOAD], m.Mode.LOCAL)
        local = local._replace(
            sightings=(local.sightings[0]._replace(label="s1", local_match=m.LocalMatch(1, 0.5, True)),)
        )
        batches = node.batch([PAYLOAD] * 2), node.batch([jpeg], m.Mode.CTA), local
        others = m.Hello(1, m.Mode.ATC, False, status), status, m.Fetch(plan.bundles[0], 0, 99), m.Snapshot(jpeg)
        return pack(rng.choice(batches + others))

    rounds = 2500 if soak else 150
    for mutate in (
        lambda data: mutate_bytes(rng, data),
        lambda data: pack_with_crc(mutate_value(rng, unpack_with_crc(data))),
    ):
        assert site.call("GET", "/stats")["faces"] == 0
        for _ in range(rounds):
            for node in nodes:
                node.connection.send(mutate(build_message(node)))
            for node in nodes:
                if node.receive() == m.Refusal(m.RefusalReason.NO_HELLO):
                    node.handshake()
    events = site.json("events")
    names = {None, *(person["name"] for person in site.json("people", "list"))}
    assert events and all({event["person"], event["candidate"], event["truth"]} <= names for event in events)
    assert len(site.json("node", "list")) == 20 and site.json("stats")[0]["faces"] == len(events)
    assert "Traceback" not in site.log("sink")
