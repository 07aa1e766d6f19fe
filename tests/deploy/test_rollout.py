"""The real playbook, over SSH, against a sink and two sensors. The tests share one site, and run in order."""

import os
import socket
from types import SimpleNamespace

import httpx
import pytest

from tests.common.vision_samples import orl
from tests.deploy import wheels
from tests.deploy.images import PEOPLE, build_host_image, write_stills, write_video
from tests.deploy.machines import Network
from tests.deploy.playbook_runner import PlaybookRunner, count_changes
from tests.deploy.tunnel import open_tunnel
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

SENSOR, SINK = "facewire-sensor.service", "facewire-sink.service"
GATE = """Zoë's "gate" & 100% $HOME \\n"""
STILLS = """/srv/media/a "b" 'c' %n $HOME ${USER} `d` \\ #e"""
SKIP_PREPARING = {"facewire_sensor/warmup.py": "\nprepare = print\n"}
# Compiling is tested by the first rollout, and is slow. numba names each directory of kernels after its source's path.
REUSE_KERNELS = {
    "facewire_sensor/warmup.py": """
def prepare(choice):
    import hashlib, pathlib, shutil, sys
    new, old = pathlib.Path(sys.prefix), pathlib.Path("/opt/facewire/sensor/current").resolve()
    for package in {path.parent.relative_to(new) for path in new.glob("lib/*/*/facewire_*/**/*.py")}:
        source, target = (
            root / f"kernels/{package.name}_{hashlib.sha1(bytes(root / package)).hexdigest()}" for root in (old, new)
        )
        if source.exists():
            shutil.copytree(source, target, dirs_exist_ok=True)
"""
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rollout")
    image, key = build_host_image(directory)
    write_stills(image / STILLS[1:], [0])
    write_stills(image / "srv/media/later", [1])
    write_video(image / "srv/media/yard.avi")

    with Network(directory, image) as network:
        sink, gate, yard = map(network.boot, ("sink", "gate", "yard"))
        sensors = {
            gate: {"facewire_sensor_name": GATE, "facewire_sensor_source": STILLS},
            yard: {
                "facewire_sensor_source": "/srv/media/yard.avi",
                "facewire_sensor_settings": {"tracking": {"min_score": 0.5}, "outbox_mb": 10},
            },
        }
        operator = PlaybookRunner(directory, key, sink.address, {"sinks": {sink: {}}, "sensors": sensors})
        output = operator.run_playbook("site.yml", "-vvv", facewire_batches=2)
        wheel = max((wheels.ROOT / "dist").glob("*.whl"), key=os.path.getmtime)
        yield SimpleNamespace(**locals())


def get_release(machine, part="sensor"):
    return machine.path(f"/opt/facewire/{part}/current").readlink().name


def sightings(site, node):
    return site.operator.json("events", "--node", node)


def test_sightings_arrive(site):
    wait_until(lambda: len(sightings(site, GATE)) == PEOPLE)
    wait_until(lambda: sightings(site, "yard"))
    assert site.operator.get_node_states() == {GATE: "online", "yard": "online"}
    assert all(event["mode"] == "atc" and event["payload_bytes"] < 50 for event in site.operator.json("events"))


def test_the_link_carried_no_models_and_the_services_compiled_nothing(site):
    assert all(node["bytes_down"] < 20_000 for node in site.operator.json("node", "list"))
    for machine in (site.gate, site.yard):
        release = machine.path(f"/opt/facewire/sensor/releases/{get_release(machine)}")
        prepared_at = (release / "prepared").stat().st_mtime
        kernels = list(release.glob("kernels/*/*.nbc"))
        assert kernels and [kernel.name for kernel in kernels if kernel.stat().st_mtime > prepared_at] == []


def test_a_sensor_has_the_systems_numpy_and_none_of_the_sinks_packages(site):
    program = "import importlib.util as u; print(u.find_spec('numpy').origin, u.find_spec('fastapi'))"
    found = site.gate.run("/opt/facewire/sensor/current/bin/python", "-c", program)
    assert found == "/usr/lib/python3/dist-packages/numpy/__init__.py None"


def test_bench_runs_on_a_sensors_install(site):
    facewire = (
        "env",
        "NUMBA_CACHE_DIR=/opt/facewire/sensor/current/kernels",
        "/opt/facewire/sensor/current/bin/facewire",
    )
    bench = "runuser", "-u", "facewire-sensor", "--", *facewire, "bench"
    assert "frames_per_s" in site.yard.run(*bench, "video", "/srv/media/yard.avi", "--models", "builtin")
    assert "embed" in site.yard.run(*bench, "--models", "builtin")


def test_no_secret_is_shown_or_left_readable(site):
    keys = [machine.path("/etc/facewire/sensor/node.key").read_text().strip() for machine in (site.gate, site.yard)]
    tls_key = site.sink.path("/etc/facewire/sink/api.key").read_text().splitlines()[3]
    journals = "".join(machine.run("journalctl") for machine in (site.sink, site.gate, site.yard))
    assert len(set(keys)) == 2
    for secret in (*keys, tls_key, site.operator.token):
        assert (site.output.count(secret), journals.count(secret)) == (0, 0)
    for machine in (site.sink, site.gate):
        assert machine.run("find", "/etc/facewire", "-type", "f", "-perm", "/o=r") == ""


def test_the_api_speaks_only_tls(site):
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://{site.sink.address}:8000/healthz", trust_env=False)
    socket.create_connection((site.sink.address, 8000)).close()


def test_the_units_are_valid_and_hardened(site):
    for machine, unit in ((site.gate, SENSOR), (site.sink, SINK)):
        assert machine.run("sh", "-c", f"systemd-analyze verify --recursive-errors=no {unit} 2>&1") == ""
        assert "OK" in machine.run("systemd-analyze", "security", "--threshold=25", unit).splitlines()[-1]
        assert int(machine.show(unit, "WatchdogTimestampMonotonic")) > 0


def test_a_second_run_changes_nothing(site):
    before = site.gate.show(SENSOR, "MainPID"), site.sink.show(SINK, "MainPID")
    assert count_changes(site.operator.run_playbook("site.yml", facewire_batches=2)) == {
        "sink": 0,
        "gate": 0,
        "yard": 0,
    }
    assert (site.gate.show(SENSOR, "MainPID"), site.sink.show(SINK, "MainPID")) == before


def test_the_watchdog_restarts_a_hung_sensor(site):
    gate, hurry = site.gate, f"/run/systemd/system/{SENSOR}.d"
    gate.run("sh", "-c", f"mkdir {hurry} && printf '[Service]\\nWatchdogSec=5\\nRestartSec=0' > {hurry}/hurry.conf")
    gate.run("systemctl", "daemon-reload")
    gate.run("systemctl", "restart", SENSOR)
    wait_until(lambda: gate.show(SENSOR, "StatusText") == "working")
    hung = gate.show(SENSOR, "MainPID")
    gate.run("systemctl", "kill", "--signal=STOP", SENSOR)
    gate.run("rm", "-r", hurry)
    gate.run("systemctl", "daemon-reload")
    wait_until(lambda: gate.show(SENSOR, "MainPID") not in ("0", hung) and gate.show(SENSOR, "StatusText") == "working")
    assert "Failed with result 'watchdog'" in gate.run("journalctl", "--unit", SENSOR)
    assert len(sightings(site, GATE)) == PEOPLE, "a restart does not play the directory again"


def test_a_broken_upgrade_rolls_back_and_goes_no_further(site):
    bug = {"facewire_sensor/daemon.py": "\nraise SystemExit('a planted bug')\n"}
    broken = wheels.build_altered_wheel(site.wheel, site.directory, "90.0", bug | SKIP_PREPARING)
    release, config = get_release(site.gate), site.gate.path("/etc/facewire/sensor/node.toml").read_text()
    untouched = site.yard.show(SENSOR, "MainPID")
    change = {"facewire_wheel": broken, "facewire_sensor_settings": {"outbox_mb": 1}}
    # First in line is a node that does not answer.
    (site.directory / "away.ini").write_text(f"[sensors]\naway ansible_host={site.gate.address} ansible_port=23\n")
    output = site.operator.run_playbook(
        "site.yml", "-i", site.directory / "away.ini", "--limit", "sensors", fails=True, **change
    )
    assert "[away]: UNREACHABLE" in output
    assert f"Rolled back to {release}, which is working" in output and "a planted bug" in output
    assert (get_release(site.gate), site.gate.path("/etc/facewire/sensor/node.toml").read_text()) == (release, config)
    assert site.operator.get_node_states()[GATE] == "online"
    assert site.yard.show(SENSOR, "MainPID") == untouched


@pytest.mark.soak
def test_a_broken_sink_rolls_back_before_any_sensor_is_touched(site):
    bug = {"facewire_sink/server.py": "\nraise SystemExit('a planted bug')\n"}
    broken = wheels.build_altered_wheel(site.wheel, site.directory, "91.0", bug | SKIP_PREPARING)
    output = site.operator.run_playbook("site.yml", fails=True, facewire_wheel=broken)
    assert f"Rolled back to {get_release(site.sink, 'sink')}, which is working" in output
    assert "Set up the sensors" not in output
    assert site.sink.path("/var/lib/facewire-sink/before-upgrade.backup").stat().st_size
    assert len(sightings(site, GATE)) == PEOPLE


@pytest.mark.soak
def test_an_upgrade_over_wireguard_costs_little_more_than_the_wheel(site):
    gate, old = site.gate, get_release(site.gate)
    site.operator.facewire("enroll", write_stills(site.directory / "photos", [1, 2, 3]))
    newer = wheels.build_altered_wheel(site.wheel, site.directory, "92.0", REUSE_KERNELS)
    # No package but Facewire has changed, so none may be needed.
    gate.run("rm", "-r", "/srv/wheels")
    with open_tunnel(site.network, gate) as address:
        before = gate.ip_bytes()
        change = {"facewire_wheel": newer, "facewire_sensor_source": "/srv/media/later", "ansible_host": address}
        site.operator.run_playbook("site.yml", "--limit", "gate", **change)
        cost = gate.ip_bytes() - before
    print(f"The upgrade took {cost:,} bytes, for a wheel of {newer.stat().st_size:,}.")
    assert newer.stat().st_size < cost < 1.2 * newer.stat().st_size + 4e6
    assert gate.run("/opt/facewire/sensor/current/bin/facewire", "--version") == "92.0"
    assert {path.name for path in gate.path("/opt/facewire/sensor/releases").iterdir()} == {old, get_release(gate)}
    wait_until(lambda: len(sightings(site, GATE)) == 2 * PEOPLE)
    assert [event["person"] for event in sightings(site, GATE)[PEOPLE:]] == list(orl())[:PEOPLE]


@pytest.mark.soak
def test_a_revoked_node_comes_back_only_when_asked(site):
    site.operator.facewire("node", "revoke", "yard")
    output = site.operator.run_playbook("site.yml", "--limit", "yard", fails=True, facewire_wheel=site.wheel)
    assert "-e facewire_sensor_rejoin=true" in output and site.operator.get_node_states()["yard"] == "revoked"
    site.operator.run_playbook("site.yml", "--limit", "yard", facewire_wheel=site.wheel, facewire_sensor_rejoin=True)
    assert site.operator.get_node_states()["yard"] == "online"


def test_removal_revokes_and_wipes_one_node(site):
    assert "--limit" in site.operator.run_playbook("remove.yml", fails=True)
    site.operator.run_playbook("remove.yml", "--limit", "yard")
    assert site.operator.get_node_states() == {GATE: "online", "yard": "revoked"}
    assert site.yard.show(SENSOR, "LoadState") == "not-found"
    assert site.yard.run("find", "/etc/facewire", "/opt/facewire", "-mindepth", "1") == ""
    assert not site.yard.path("/var/lib/facewire-sensor").exists()
