import json
import socket
import sys
from contextlib import closing

import pytest
from PIL import Image

from facewire_common.transport.base import ConnectionFailedError
from facewire_sensor.storage.outbox import Outbox
from tests.support.site import count_faces, get_node, list_events, repeat_photos
from tests.support.waiting import wait_until

UNREACHABLE_SINK = "--sink", "127.0.0.1:1", "--give-up", "0.5"


def get_mean_payload_bytes(events):
    return sum(event["payload_bytes"] for event in events) / len(events)


def replay(site, name, source, *options):
    """Replay `source`, and return the new events."""
    before = count_faces(site, name)
    site.replay(name, source, "--faces", *options)
    return list_events(site, name)[before:]


def test_settings_from_the_sink_survive_restarts_of_both_ends(own_site, orl):
    site, photos = own_site, orl.probes / "s1"
    site.add_node("gate", "cta")
    at_30 = replay(site, "gate", photos)
    site.run("node", "set", "gate", "--jpeg-quality", "80")
    assert get_mean_payload_bytes(replay(site, "gate", photos)) > 1.5 * get_mean_payload_bytes(at_30)
    site.run("node", "set", "gate", "--mode", "atc")
    default = replay(site, "gate", photos)
    site.run("node", "set", "gate", "--step", site.call("GET", "/codec")["step"] / 8)
    fine = replay(site, "gate", photos)
    assert {event["mode"] for event in default + fine} == {"atc"} and get_mean_payload_bytes(
        fine
    ) > get_mean_payload_bytes(default) + 5
    site.sink.terminate()
    assert site.sink.wait() == 0
    site.start_sensor("gate", photos, "--faces", *UNREACHABLE_SINK).wait()
    site.start_sink()
    later = replay(site, "gate", photos) + replay(site, "gate", photos)
    assert [event["payload_bytes"] for event in later] == [event["payload_bytes"] for event in fine] * 2
    site.run("node", "set", "gate", "--unset", "step")
    assert get_mean_payload_bytes(replay(site, "gate", photos)) == get_mean_payload_bytes(default)


@pytest.mark.parametrize(
    ("option", "expected_text"),
    [
        (("--budget", "5 MB"), "5MB/month"),
        (("--region", "0.5,0,0.2,1"), "less than"),
        (("--region", "0,0,640,480"), "region"),
        (("--mode", "fast"), "atc"),
        (("--step", "1e-12"), "step"),
        (("--unset", "colour"), "colour"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(site, option, expected_text):
    site.add_node(name := " ".join(option).strip("-"))
    result = site.run("node", "set", name, *option, check=False)
    assert result.returncode == 1 and expected_text in result.stderr and "Traceback" not in result.stderr


def test_an_atc_node_sends_no_pixels_whatever_the_sink_asks(site, orl):
    site.add_node("private")
    site.run("node", "set", "private", "--mode", "cta")
    assert {event["mode"] for event in replay(site, "private", orl.probes / "s1")} == {"atc"}
    assert "allows no pixels" in site.run("node", "list").stdout
    assert "allow_pixels" in site.run("node", "snapshot", "private", check=False).stderr


def test_a_snapshot_comes_from_a_node_that_allows_it(site, orl, tmp_path):
    site.add_node("aimed")
    with site.config("aimed").open("a") as config:
        config.write("allow_pixels = true\n")
    sensor = site.start_sensor("aimed", repeat_photos(orl.probes, tmp_path / "long", 20_000), "--faces")
    wait_until(lambda: count_faces(site, "aimed"))
    site.run("node", "snapshot", "aimed", "--out", tmp_path / "view.jpg")
    sensor.terminate()
    assert sensor.wait() == 0 and get_node(site, "aimed")["state"] == "stopped"
    with Image.open(tmp_path / "view.jpg") as view:
        assert view.size == (160, 160)


def test_a_missing_camera_is_reported_and_a_sleeping_node_raises_no_alarm(site):
    site.add_node("sleeper")
    site.replay("sleeper", "57", "--faces", "--awake", "2")
    node = get_node(site, "sleeper")
    assert (node["state"], node["health"]["camera"]) == ("asleep", "missing")
    assert "USB camera 57" in node["health"]["problem"]


def test_a_local_node_names_people_while_the_sink_is_unreachable_and_reports_later(site, orl, tmp_path):
    site.add_node("alone", "local")
    seen = tmp_path / "seen.jsonl"
    command = [sys.executable, "-S", "-c", "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())", str(seen)]
    first = replay(site, "alone", orl.probes / "s1")
    with site.config("alone").open("a") as config:
        config.write(f"[local]\ncommand = {json.dumps(command)}\n")
    assert site.start_sensor("alone", orl.probes, "--faces", "--labelled", *UNREACHABLE_SINK).wait() == 1
    named = [json.loads(line)["person"] for line in seen.read_text().splitlines()]
    assert count_faces(site, "alone") == len(first)
    events = replay(site, "alone", orl.probes, "--labelled")
    assert len(events) == orl.count and {(e["mode"], e["ranked_by"]) for e in events} == {("local", "node")}
    assert named == [event["truth"] for event in events if event["person"]] and len(named) > 10


def test_a_budget_is_never_overspent_and_what_it_cannot_carry_is_queued(site, orl, tmp_path, proxy_to):
    proxy, directory = proxy_to(site), repeat_photos(orl.probes, tmp_path / "many", 300)
    site.add_node("metered", "cta", budget="60kB/month")
    options = "--faces", "--sink", proxy.address
    assert site.start_sensor("metered", directory, *options).wait() == 1
    assert "budget is spent" in site.log("metered")
    health, sent = get_node(site, "metered")["health"], list_events(site, "metered")
    assert health["budget_spent"] and health["heartbeat_s"] > 3600 and health["jpeg_quality"] < 30
    assert health["backlog"] == 300 - len(sent) and len(sent) > 30
    for _ in range(2):
        site.start_sensor("metered", "57", *options, "--awake", "0.2").wait()
    with closing(Outbox(site.directory / "metered" / "outbox.db", 10**8)) as outbox:
        assert sum(proxy.bytes.values()) < outbox.state.budget.used_bytes <= 60_000
    site.run("node", "set", "metered", "--budget", "5MB/month")
    site.replay("metered", directory, *options)
    assert [event["frame"] for event in list_events(site, "metered")] == list(range(300))


def test_a_budget_set_below_what_is_used_can_be_raised_again(site, orl):
    site.add_node("squeezed")
    first = replay(site, "squeezed", orl.probes / "s1")
    site.run("node", "set", "squeezed", "--budget", "20kB/month")
    assert site.start_sensor("squeezed", orl.probes / "s1", "--faces").wait() == 1
    assert get_node(site, "squeezed")["health"]["budget_spent"]
    site.run("node", "set", "squeezed", "--unset", "budget")
    assert len(replay(site, "squeezed", orl.probes / "s1")) == len(first)


def test_a_fit_that_a_budget_cannot_carry_is_refused(own_site):
    before = own_site.call("GET", "/codec")["bundle"]
    own_site.add_node("thin", budget="100kB/month")
    result = own_site.run("codec", "fit", "--components", "20", check=False)
    assert result.returncode == 1 and "thin" in result.stderr and "100kB/month" in result.stderr
    assert own_site.call("GET", "/codec")["bundle"] == before


def test_a_key_made_on_the_node_never_leaves_it(site, orl, tmp_path):
    public_key = site.run("keygen", "--out", tmp_path / "node.key").stdout.strip()
    site.run("node", "add", "homemade", f"--public-key={public_key}", "--out", tmp_path / "node.toml")
    assert (tmp_path / "node.key").read_text().strip() not in (tmp_path / "node.toml").read_text()
    site.run("sensor", "--config", tmp_path / "node.toml", "--source", orl.probes / "s1", "--faces")
    assert count_faces(site, "homemade") > 0
    assert "another node" in site.run("node", "add", "other", "--out", tmp_path / "node.toml", check=False).stderr


def test_the_host_name_is_resolved_for_each_connection(site, simulate, monkeypatch):
    site.add_node("roaming")
    config = site.config("roaming")
    config.write_text(config.read_text().replace("127.0.0.1", "sink.example"))
    answers, real = ["127.0.0.1", "127.0.0.2"], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *args, **kwargs: real(answers.pop(), *args, **kwargs))
    with pytest.raises(ConnectionFailedError, match="nothing answers"):
        simulate(config)
    assert simulate(config).handshake()
