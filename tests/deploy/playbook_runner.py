"""Writes an inventory, runs the playbooks, and calls the deployed sink."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from facewire_lab.testing.harness import FACEWIRE
from tests.deploy.machines import USER, run
from tests.deploy.wheels import ROOT

_SSH = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectTimeout=5 -F /dev/null"


class PlaybookRunner:
    def __init__(self, directory, key, address, groups):
        """`groups` gives each group's machines, each with its variables."""
        self.directory, self.url = directory, f"https://{address}:8000"
        self.certificate = directory / f"secrets/{address}.crt"
        self._inventory = directory / "inventory.json"
        inventory = {
            group: {"hosts": {machine.name: {"ansible_host": machine.address, **own} for machine, own in hosts.items()}}
            for group, hosts in groups.items()
        }
        common = {
            "ansible_user": USER,
            "ansible_ssh_private_key_file": str(key),
            "ansible_ssh_common_args": _SSH,
            "ansible_python_interpreter": "/usr/bin/python3",
            "facewire_address": address,
            "facewire_models": "builtin",
            "facewire_health_settle_s": 1,
        }
        self._inventory.write_text(json.dumps({"all": {"vars": common}, **inventory}))

    def run_playbook(self, playbook, *options, fails=False, **variables):
        """Return the output of Ansible."""
        command = [Path(sys.executable).with_name("ansible-playbook"), *options, "-i", self._inventory]
        result = subprocess.run(
            [*command, "--extra-vars", json.dumps(variables, default=str), ROOT / "deploy" / playbook],
            env=os.environ | {"ANSIBLE_NOCOLOR": "1", "ANSIBLE_HOME": str(self.directory), "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        (self.directory / "last.log").write_text(result.stdout)
        assert bool(result.returncode) == fails, result.stdout[-8000:]
        return result.stdout

    @property
    def token(self):
        return (self.directory / "secrets/token").read_text().strip()

    def facewire(self, *arguments):
        access = {"FACEWIRE_URL": self.url, "FACEWIRE_TOKEN": self.token, "FACEWIRE_CA": str(self.certificate)}
        return run(*FACEWIRE, *arguments, env=os.environ | access)

    def json(self, *arguments):
        return [json.loads(line) for line in self.facewire(*arguments, "--json").splitlines()]

    def get_node_states(self):
        return {node["name"]: node["state"] for node in self.json("node", "list")}


def count_changes(output):
    """By host, from the recap."""
    return {host: int(count) for host, count in re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", output, re.MULTILINE)}
