"""A sink and its sensors as real processes on loopback, for the demo, the benchmarks and the tests."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx

from facewire import Client
from facewire.errors import FacewireError, build_error
from facewire_lab.testing.ports import PortAllocator

FACEWIRE = (sys.executable, "-m", "facewire_common")
_START_TIMEOUT_S = 180
_port_allocator = PortAllocator()


def find_free_ports(count: int) -> list[int]:
    return [_port_allocator.allocate_port() for _ in range(count)]


class ProcessHarness:
    """Everything that it writes is under `directory`, and everything that it starts ends with it."""

    def __init__(self, directory: Path, database: str | None = None, token: str | None = None) -> None:
        """Harnesses that are given the same PostgreSQL URL and token are sinks of one site."""
        self.directory, self.data = directory, directory / "site"
        directory.mkdir(exist_ok=True)
        self.http_port, self.listen_port = find_free_ports(2)
        self.url, self.token = f"http://127.0.0.1:{self.http_port}", token or secrets.token_hex(24)
        self.environment = os.environ | {
            "FACEWIRE_URL": self.url,
            "FACEWIRE_TOKEN": self.token,
            "FACEWIRE_DATABASE": database or "",  # Never the one in the user's environment, which is a real site.
            "XDG_STATE_HOME": str(directory / "state"),
        }
        self.client = Client(self.url, self.token, timeout_s=600)
        self.api = self.client.http
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()
        for process in reversed(self._processes):
            process.terminate()
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def start(self, log_name: str, *arguments: object, prefix: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        with (self.directory / f"{log_name}.log").open("ab") as log:
            command = [*prefix, *FACEWIRE, *map(str, arguments)]
            process = subprocess.Popen(command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._processes.append(process)
        return process

    def log(self, log_name: str) -> str:
        return (self.directory / f"{log_name}.log").read_text(errors="replace")

    def start_sink(self, *arguments: object, prefix: Sequence[str] = ()) -> None:
        """Return once /healthz answers. `arguments` may include another `--listen`."""
        addresses = ["--http", f"127.0.0.1:{self.http_port}"]
        if "--listen" not in arguments:
            addresses += "--listen", f"127.0.0.1:{self.listen_port}"
        self.sink = self.start("sink", "sink", "--data", self.data, *addresses, *arguments, prefix=prefix)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self.sink.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                self.api.get(f"{self.url}/healthz").raise_for_status()
                return
            time.sleep(0.05)
        raise FacewireError(f"the sink did not start:\n{self.log('sink')}")

    def run(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run one command. If `check` is set, a failure raises FacewireError with the command's output."""
        command = [*FACEWIRE, *map(str, arguments)]
        result = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        if check and result.returncode:
            raise FacewireError(f"`facewire {arguments[0]}` failed:\n{result.stdout}{result.stderr}")
        return result

    def json(self, *arguments: object) -> list[Any]:
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def call(self, method: str, path: str, **request: Any) -> Any:
        response = self.api.request(method, path, **request)
        if response.is_error:
            raise build_error(response)
        return response.json() if response.content else None

    def is_newest_event_numbered(self) -> bool:
        """Whether the newest event, which must be a stranger's, has its stranger number."""
        return next(self.client.list_events(order="newest", page_size=1)).stranger is not None

    def config(self, node: str) -> Path:
        return self.directory / f"{node}.toml"

    def add_node(self, name: str, mode: str = "atc", **settings: object) -> int:
        added = self.call("POST", "/nodes", json={"name": name, "mode": mode, "settings": settings})
        self.config(name).write_text(added["config"], encoding="utf-8")
        return int(added["id"])

    def start_sensor(
        self, node: str, source: object, *options: object, prefix: Sequence[str] = ()
    ) -> subprocess.Popen[bytes]:
        arguments = "--config", self.config(node), "--source", source, "--state", self.directory / node, *options
        return self.start(node, "sensor", *arguments, prefix=prefix)

    def finish(self, node: str, sensor: subprocess.Popen[bytes]) -> None:
        if sensor.wait():
            raise FacewireError(f"the sensor {node} failed:\n{self.log(node)}")

    def replay(self, node: str, source: object, *options: object) -> None:
        self.finish(node, self.start_sensor(node, source, *options))
