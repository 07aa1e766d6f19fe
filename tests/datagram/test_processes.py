"""A real sink and real sensors, as processes on loopback."""

import random
import shutil
from collections import Counter
from contextlib import closing

import pytest

from facewire_lab.demo.photos import split, write_orl
from facewire_lab.testing.harness import ProcessHarness, find_free_ports
from facewire_lab.walks.scoring import load_walk
from tests.datagram.fake_radio import ChirpStackFormat, FakeRadio
from tests.datagram.lossy_proxy import LossyProxy
from tests.integrations.mosquitto import Mosquitto
from tests.support.site import count_faces, get_node, list_events, repeat_photos
from tests.support.waiting import wait_until


def test_prepared_node_needs_no_zeromq_and_gives_the_same_names(tmp_path):
    write_orl(tmp_path / "orl")
    split(tmp_path / "orl", tmp_path / "gallery", tmp_path / "probes")
    people = sorted(path.name for path in (tmp_path / "gallery").iterdir())
    for name in people[4:]:
        for directory in ("gallery", "probes"):
            shutil.rmtree(tmp_path / directory / name, ignore_errors=True)
    with ProcessHarness(tmp_path / "harness") as harness:
        address = f"127.0.0.1:{find_free_ports(1)[0]}"
        harness.start_sink("--models", "builtin", "--listen-udp", address)
        harness.run("enroll", tmp_path / "gallery", "--faces")
        sensors = {}
        for name, options in (("tcp", ()), ("udp", ("--sink", f"udp://{address}"))):
            harness.add_node(name)
            sensors[name] = harness.start_sensor(name, tmp_path / "probes", "--faces", "--labelled", *options)
        for name, sensor in sensors.items():
            harness.finish(name, sensor)

        expected, actual = (
            Counter((event["truth"], event["person"], event["quality"]) for event in list_events(harness, name))
            for name in sensors
        )
        assert actual == expected and sum(expected.values()) == len(list(tmp_path.glob("probes/*/*")))
        node = get_node(harness, "udp")
        assert (node["health"]["link"], node["health"]["problem"], node["state"]) == ("udp", None, "asleep")
        state = harness.directory / "udp"
        checks = harness.json(
            "doctor", "--config", harness.config("udp"), "--state", state, "--sink", f"udp://{address}"
        )
        assert "accepts this node's key" in checks[0]["detail"]


@pytest.mark.system
@pytest.mark.soak
def test_walk_gives_the_same_names_over_every_link(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(shared / "hub"))
    walk, address = load_walk(shared / "data/walks/portal", "all"), f"127.0.0.1:{find_free_ports(1)[0]}"
    for name, directory in walk.gallery.items():
        shutil.copytree(directory, tmp_path / "gallery" / name, copy_function=shutil.copyfile)
    with (
        closing(Mosquitto(tmp_path / "broker")) as broker,
        closing(FakeRadio(broker, ChirpStackFormat())) as radio,
        ProcessHarness(tmp_path / "harness") as harness,
    ):
        harness.start_sink("--listen-udp", address, "--lorawan", radio.url)
        harness.run("enroll", tmp_path / "gallery", check=False)
        harness.call("POST", "/codec/refresh")
        sinks = {
            "tcp": f"127.0.0.1:{harness.listen_port}",
            "udp": f"udp://{address}",
            "radio": f"lorawan://{radio.device}",
        }
        for name in sinks:
            harness.add_node(name)
        with harness.config("radio").open("a") as file:  # The fake modem enforces the duty cycle, on its faster clock.
            file.write("[lorawan]\nairtime_s_per_day = 864\nduty_cycle = 1\n")
        sensors = {name: harness.start_sensor(name, walk.video, "--sink", sink) for name, sink in sinks.items()}
        for name, sensor in sensors.items():
            harness.finish(name, sensor)
        events = {name: list_events(harness, name) for name in sinks}
    tcp, udp, lorawan = (Counter((each["person"], each["quality"]) for each in events[name]) for name in sinks)
    sizes = Counter(event["payload_bytes"] for event in events["radio"])
    print(f"\n{tcp.total()} events, {sum(bool(each['person']) for each in events['tcp'])} named; payloads {sizes}")
    print(f"{Counter(port for port, _ in radio.uplinks)} frames by port, {radio.downlink_count} downlinks")
    assert tcp == udp == lorawan and any(person for person, _ in tcp)
    assert not radio.violations and max(len(payload) for _, payload in radio.uplinks) <= 51


@pytest.mark.soak
def test_killed_processes_log_each_sighting_once(tmp_path):
    write_orl(tmp_path / "orl")
    probes, generator = repeat_photos(tmp_path / "orl", tmp_path / "probes", 1200), random.Random(7)
    with ProcessHarness(tmp_path / "harness") as harness:
        port = find_free_ports(1)[0]
        sink_options = "--models", "builtin", "--listen-udp", f"127.0.0.1:{port}"
        harness.start_sink(*sink_options)
        harness.add_node("gate")
        with closing(LossyProxy(port)) as proxy:
            sensor_options = "--faces", "--sink", f"udp://{proxy.address}"
            sensor = harness.start_sensor("gate", probes, *sensor_options)
            for kill_index in range(6):
                expected_count = count_faces(harness, "gate") + generator.randint(5, 40)
                wait_until(lambda expected_count=expected_count: count_faces(harness, "gate") >= expected_count, 180)
                victim = harness.sink if kill_index % 3 == 1 else sensor
                assert victim.poll() is None
                victim.kill()
                victim.wait()
                if victim is sensor:
                    sensor = harness.start_sensor("gate", probes, *sensor_options)
                else:
                    harness.start_sink(*sink_options)
            harness.finish("gate", sensor)
        assert count_faces(harness, "gate") == 1200
