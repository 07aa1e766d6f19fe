"""Containers that boot systemd and answer SSH. They share one image, and a network with no way out."""

import os
import secrets
import shlex
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.waiting import wait_until

PACKAGES = ("systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "python3-venv", "python3-numpy")
USER = "pi"
_UNITS = "bytes", "packets"
_ETHERNET_HEADER_BYTES = 14


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{shlex.join(map(str, command))}\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def bootstrap(root, suite, packages, *options):
    """A Debian root file system, fetched through this machine's proxy for apt, if it has one."""
    proxies = run("apt-config", "dump", "Acquire::http", "Acquire::https").splitlines()
    settings = [f"--aptopt={line}" for line in [*proxies, 'Acquire::Check-Valid-Until "false";']]
    run("mmdebstrap", *settings, f"--include={','.join(packages)}", *options, suite, root)


def build_image(root, key, suite, packages):
    """Like a freshly flashed card: a user who may sudo, and an SSH key that lets them in."""
    bootstrap(root, suite, packages, "--variant=apt", "--dpkgopt=force-unsafe-io")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    run("chroot", root, "/usr/sbin/useradd", "--create-home", "--password", "*", USER)
    (root / f"home/{USER}/.ssh").mkdir()
    (root / f"home/{USER}/.ssh/authorized_keys").write_text(run("ssh-keygen", "-y", "-f", key))
    (root / "etc/sudoers.d/user").write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")
    (root / "etc/resolv.conf").write_text("")


def _find_own_cgroups():
    """This process's place in each hierarchy that systemd keeps services in."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    places = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    return [
        Path(point + places["" if kind == "cgroup2" else "name=systemd"])
        for _, point, kind, options, *_ in mounts
        if point.startswith("/sys/fs/cgroup") and (kind == "cgroup2" or "name=systemd" in options)
    ]


def _remove_cgroup(cgroup):
    def is_gone():
        for directory, _, _ in os.walk(cgroup, topdown=False):
            with suppress(OSError):
                Path(directory).rmdir()
        return not cgroup.exists()

    wait_until(is_gone)


class Machine:
    def __init__(self, name, address, root, leader, port):
        self.name, self.address, self.root, self.leader, self._port = name, address, root, leader, port

    def run(self, *command):
        return run("nsenter", f"--target={self.leader}", "--all", "env", "-i", "PATH=/usr/sbin:/usr/bin", *command)

    def show(self, unit, name):
        return self.run("systemctl", "show", "--value", f"--property={name}", unit)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def ip_bytes(self):
        """All that has crossed its link, both ways."""
        counts = Path("/sys/class/net", self._port, "statistics")
        total = {unit: sum(int((counts / f"{way}_{unit}").read_text()) for way in ("rx", "tx")) for unit in _UNITS}
        return total["bytes"] - _ETHERNET_HEADER_BYTES * total["packets"]


class Network(ExitStack):
    """Leaving it stops every machine, and takes away its mounts, interfaces and cgroups."""

    def __init__(self, directory, image):
        super().__init__()
        self._directory, self._image, self._count = directory, image, 1
        self.name = f"fw{secrets.token_hex(2)}"
        # From the range set aside for benchmarks, which no real network uses.
        self.subnet = f"198.18.{secrets.randbelow(256)}"
        self.address = f"{self.subnet}.1"
        run("ip", "link", "add", self.name, "up", "type", "bridge")
        self.callback(run, "ip", "link", "delete", self.name)
        run("ip", "address", "add", f"{self.address}/24", "dev", self.name)

    def boot(self, name, *options):
        self._count += 1
        tag, address, directory = f"{self.name}-{self._count}", f"{self.subnet}.{self._count}", self._directory / name
        root, upper, work = directory / "root", directory / "upper", directory / "work"
        for each in (root, upper, work):
            each.mkdir(parents=True)
        run("mount", "-t", "overlay", "-o", f"lowerdir={self._image},upperdir={upper},workdir={work}", "overlay", root)
        self.callback(run, "umount", "--lazy", root)
        (root / "etc/hostname").write_text(f"{name}\n")
        (root / "etc/hosts").write_text(f"127.0.0.1 localhost {name}\n")

        # Each systemd needs a cgroup of its own, or it would take the others' services for its own.
        cgroups = [parent / tag for parent in _find_own_cgroups()]
        for cgroup in cgroups:
            cgroup.mkdir()
            self.callback(_remove_cgroup, cgroup)
        enter = "".join(f"echo $$ > {shlex.quote(str(cgroup))}/cgroup.procs && " for cgroup in cgroups)
        nspawn = "systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--private-network", "--console=pipe"
        command = ["sh", "-c", f'{enter}exec "$@"', "sh", *nspawn, f"--machine={tag}", f"--directory={root}", *options]
        with (directory / "console.log").open("wb") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        leader = wait_until(lambda: _wait_for_systemd(process, directory / "console.log"))
        self.callback(os.kill, leader, 9)

        machine = Machine(name, address, root, leader, tag)
        run("ip", "link", "add", tag, "up", "master", self.name, "type", "veth", "peer", "eth0", "netns", leader)
        self.callback(run, "ip", "link", "delete", tag)
        inside = "nsenter", f"--target={leader}", "--net", "ip"
        run(*inside, "address", "add", f"{address}/24", "dev", "eth0")
        run(*inside, "link", "set", "eth0", "up")
        wait_until(lambda: Path(f"/proc/{leader}/root/run/systemd/private").exists())
        machine.run("systemctl", "start", "ssh.service")
        return machine


def _wait_for_systemd(nspawn, log):
    assert nspawn.poll() is None, log.read_text()
    for child in Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split():
        with suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                return int(child)
    return None
