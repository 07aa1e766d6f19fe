import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.wheels import ROOT, UV
from tests.integrations.support import photo

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def run_installed(tmp_path_factory, site):
    """Runs a program of a Python 3.15 environment that holds the wheel and no extra."""
    found = subprocess.run([UV, "python", "find", "--system", "3.15"], capture_output=True, text=True, cwd="/")
    if found.returncode:
        pytest.skip("Python 3.15 is not installed")
    directory = tmp_path_factory.mktemp("base")
    python = directory / "venv/bin/python"
    subprocess.run([UV, "build", "-q", "--wheel", "--python", sys.executable, "-o", directory, ROOT], check=True)
    subprocess.run([UV, "venv", "-q", "--python", found.stdout.strip(), directory / "venv"], check=True)
    subprocess.run([UV, "pip", "install", "-q", "--python", python, *directory.glob("*.whl")], check=True)
    (directory / "ana.png").write_bytes(photo(0))
    (directory / "visitor.jpg").write_bytes(photo(0))
    environment = {name: value for name, value in site.environment.items() if name != "PYTHONPATH"}

    def run(program, *arguments):
        command = [python.with_name(program), *arguments]
        return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=120)

    return run


def test_client_commands_and_the_documented_example_run(run_installed):
    assert "No module named 'numpy'" in run_installed("python", "-c", "import numpy").stderr
    for command in (
        "--help",
        "enroll ana.png --name Ana",
        "identify ana.png",
        "node add gate --out gate.toml",
        "stats",
    ):
        result = run_installed("facewire", *command.split())
        assert result.returncode == 0, result.stderr
    example = re.search(r"```python\n(import facewire\n.*?)```", Path(ROOT, "docs/api.md").read_text(), re.DOTALL)[1]
    result = run_installed("python", "-c", example)
    assert (result.stderr, result.stdout.split()[0]) == ("", "Ana")


@pytest.mark.parametrize(
    ("command", "extra"), [("sink --data site", "sink"), ("detect ana.png", "sensor"), ("demo", "demo")]
)
def test_a_command_names_the_extra_that_it_needs(run_installed, command, extra):
    result = run_installed("facewire", *command.split())
    assert result.stderr.startswith(f"facewire: this command needs the {extra} extra")
    assert f"uv tool install --python 3.14 'facewire[{extra}] @ file://" in result.stderr
