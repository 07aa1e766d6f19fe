"""Runs the sensor role's registration tasks on this machine, against a sink on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from facewire_common.transport.zeromq.keys import derive_public_key, generate_secret_key
from facewire_lab.testing.harness import ProcessHarness
from tests.deploy.wheels import ROOT
from tests.support.site import NETWORK, get_node

pytestmark = pytest.mark.system


def test_the_playbook_grants_and_withdraws_local_mode(tmp_path):
    task = {"ansible.builtin.import_role": {"name": "facewire_sensor", "tasks_from": "register.yml"}}
    (playbook := tmp_path / "play.yml").write_text(
        json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}])
    )
    environment = {"ANSIBLE_ROLES_PATH": str(ROOT / "deploy/roles"), "ANSIBLE_HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    public_key = derive_public_key(generate_secret_key())

    def register(settings, was_local):
        """Return the mode that the sink has set afterwards."""
        variables = {
            "facewire_api_url": harness.url,
            "facewire_token": harness.token,
            "facewire_tls_authority": "",
            "facewire_sensor_name": "gate",
            "facewire_sensor_settings": settings,
            "facewire_public_key": {"stdout": {"__ansible_unsafe": public_key}},
            "facewire_installed_local": {"rc": int(not was_local)},
        }
        command = [Path(sys.executable).with_name("ansible-playbook"), playbook, "-e", json.dumps(variables)]
        result = subprocess.run(
            command, env=os.environ | environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return get_node(harness, "gate")["settings"]["mode"]

    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", NETWORK)
        assert register({"mode": "local"}, was_local=False) == "local"
        assert register({}, was_local=False) == "local"
        assert register({}, was_local=True) is None
