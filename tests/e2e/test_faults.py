"""Nothing lost and nothing doubled. A replay resumes where its outbox ends, so the log must hold each frame once."""

import ctypes
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from facewire_lab.testing.harness import ProcessHarness
from tests.e2e.conftest import start_fitted
from tests.support.site import count_faces, get_node, list_events, repeat_photos
from tests.support.waiting import wait_until


def list_frames(site, node):
    return [event["frame"] for event in list_events(site, node)]


def wait_for_progress(site, sensor):
    before = count_faces(site, "gate")
    wait_until(lambda: count_faces(site, "gate") > before or sensor.poll() is not None, 900)


@pytest.mark.timeout(3600)
def test_kill_9_at_random_moments(own_site, orl, tmp_path, soak):
    site, rng, rounds = own_site, random.Random(4), 100 if soak else 4
    count = 400 * rounds
    directory = repeat_photos(orl.probes, tmp_path / "many", count)
    site.add_node("gate")
    sensor = site.start_sensor("gate", directory, "--faces")
    for victim in rng.sample(["sink", "sensor"] * (rounds // 2), rounds):
        wait_for_progress(site, sensor)
        time.sleep(rng.uniform(0, 0.05))
        assert sensor.poll() is None
        if victim == "sink":
            # Paused while the sink starts again, or it would get to the end of the directory.
            site.sink.kill()
            time.sleep(rng.uniform(0, 0.05))
            sensor.send_signal(signal.SIGSTOP)
            site.sink.wait()
            site.start_sink()
            sensor.send_signal(signal.SIGCONT)
        else:
            sensor.kill()
            sensor.wait()
            sensor = site.start_sensor("gate", directory, "--faces")
    site.finish("gate", sensor)
    assert list_frames(site, "gate") == list(range(count))
    assert get_node(site, "gate")["dropped"] == 0


def run_command(command):
    subprocess.run(command.split(), check=True)


@contextmanager
def create_namespace(name):
    run_command(f"ip netns add {name}")
    try:
        run_command(f"ip -n {name} link set lo up")
        yield name
    finally:
        for pid in subprocess.check_output(["ip", "netns", "pids", name]).split():
            if int(pid) != os.getpid():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        run_command(f"ip netns delete {name}")


@contextmanager
def enter_namespace(name):
    """Move this thread, and whatever it starts, into a network namespace."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{name}") as there:  # noqa: PTH123
        assert setns(there.fileno(), 0) == 0
        try:
            yield
        finally:
            setns(home.fileno(), 0)


@pytest.mark.system
@pytest.mark.timeout(1800)
def test_partitions_loss_and_delay(fitted_data, orl, tmp_path, soak):
    with ExitStack() as stack:
        hub, field = (
            stack.enter_context(create_namespace(f"facewire-{side}-{os.getpid()}")) for side in ("hub", "field")
        )
        stack.enter_context(enter_namespace(hub))
        for tap in ("near", "far"):
            run_command(f"ip tuntap add {tap} mode tap")
        # Some kernels lack netem, so a wire in user space delays each direction.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.Popen(f"vde_switch --hub --tap near --sock {tmp_path}/vde".split(), stdin=subprocess.PIPE, **quiet)
        wait_until((tmp_path / "vde" / "ctl").exists)
        wire = subprocess.Popen(
            f"wirefilter -v {tmp_path}/vde:tap://far -d 500".split(), stdin=subprocess.PIPE, **quiet
        )
        stack.callback(wire.kill)
        run_command("ip link set far up")
        wait_until(lambda: b"LOWER_UP" in subprocess.check_output(["ip", "link", "show", "far"]))
        run_command(f"ip link set far netns {field}")
        for name, tap, address in ((hub, "near", "198.18.0.1"), (field, "far", "198.18.0.2")):
            run_command(f"ip -n {name} address add {address}/30 dev {tap}")
            run_command(f"ip -n {name} link set {tap} up")

        def set_packet_loss(percent):
            for name, tap in ((hub, "near"), (field, "far")):
                chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
                chain = f"chain input {{ type filter hook input priority 0; iifname {tap} {chance} drop; }}"
                rules = f"flush ruleset\ntable ip faults {{\n{chain}\n}}\n"
                subprocess.run(["ip", "netns", "exec", name, "nft", "-f", "-"], input=rules.encode(), check=True)

        site = stack.enter_context(ProcessHarness(tmp_path))
        start_fitted(site, fitted_data, "--listen", f"198.18.0.1:{site.listen_port}")
        site.add_node("gate")
        site.replay("gate", orl.probes / "s1", "--faces")
        warm_up_count, count = count_faces(site, "gate"), 3000 if soak else 600
        set_packet_loss(20)
        directory = repeat_photos(orl.probes, tmp_path / "many", count)
        sensor = site.start_sensor("gate", directory, "--faces", prefix=["ip", "netns", "exec", field])
        # The longer partition exceeds the node's timeout, so that it has to reconnect.
        for partition_s in (5, 45, 100) if soak else (3,):
            wait_for_progress(site, sensor)
            set_packet_loss(100)
            time.sleep(partition_s)
            set_packet_loss(20 if soak else 0)
        site.finish("gate", sensor)
        assert list_frames(site, "gate")[warm_up_count:] == list(range(count))


@contextmanager
def mount_small_disk(directory, megabytes):
    directory.mkdir()
    run_command(f"mount -t tmpfs -o size={megabytes}m tmpfs {directory}")
    try:
        yield directory / "filler_path"
    finally:
        run_command(f"umount -l {directory}")


def fill_disk(filler_path):
    with suppress(OSError), filler_path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert shutil.disk_usage(filler_path).free == 0


@pytest.mark.system
def test_a_full_disk_on_the_sink_is_reported_and_recovers(harness, fitted_data, orl):
    with mount_small_disk(harness.data, 64) as filler_path:
        site = start_fitted(harness, fitted_data)
        site.add_node("gate")
        fill_disk(filler_path)
        sensor = site.start_sensor("gate", orl.probes, "--faces")
        wait_until(lambda: "disk is full" in site.log("gate"))
        assert "disk is full" in site.log("sink") and site.api.get("/events").is_success
        assert "free some disk space" in site.run("people", "rename", "s1", "Ana", check=False).stderr
        filler_path.unlink()
        site.finish("gate", sensor)
        assert list_frames(site, "gate") == list(range(orl.count))
        assert "s1" in [person["name"] for person in site.json("people", "list")]


@pytest.mark.system
def test_an_erasure_that_a_full_disk_cuts_short_is_finished_later(harness, fitted_data):
    with mount_small_disk(harness.data, 64) as filler_path:
        site = start_fitted(harness, fitted_data)
        old_bundle_id = site.call("GET", "/codec")["bundle"]
        fill_disk(filler_path)
        os.truncate(filler_path, filler_path.stat().st_size - 1_000_000)
        assert "not finished" in site.run("people", "remove", "s1", check=False).stderr
        filler_path.unlink()
        wait_until(lambda: site.call("GET", "/codec")["bundle"] != old_bundle_id)


@pytest.mark.system
def test_a_full_disk_on_a_node_is_reported_and_loses_nothing(site, orl):
    with mount_small_disk(site.directory / "cramped", 8) as filler_path:
        site.add_node("cramped")
        site.replay("cramped", orl.probes / "s1", "--faces")
        warm_up_count = count_faces(site, "cramped")
        fill_disk(filler_path)
        site.replay("cramped", orl.probes, "--faces")
        assert (
            "disk is full" in site.log("cramped") and "disk is full" in get_node(site, "cramped")["health"]["problem"]
        )
        filler_path.unlink()
        site.replay("cramped", orl.probes, "--faces")
        assert list_frames(site, "cramped")[warm_up_count:] == list(range(orl.count)) * 2
        assert get_node(site, "cramped")["health"]["problem"] is None
