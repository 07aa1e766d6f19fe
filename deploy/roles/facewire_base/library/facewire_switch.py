"""An Ansible module that activates a release and its config files, and rolls back if the health check fails.

It is one module, not several tasks, so that a node whose link drops part way still rolls itself back.
"""

import grp
import os
import shutil
import signal
import sqlite3
import ssl
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ansible.module_utils.basic import AnsibleModule

_WORKING = "working"
_POLL_INTERVAL_S = 0.5


class File(NamedTuple):
    content: bytes
    mode: int
    group_id: int


class Deployment(NamedTuple):
    release: Path | None
    files: dict[Path, File | None]


def _read_file(path: Path) -> File | None:
    return File(path.read_bytes(), path.stat().st_mode & 0o777, path.stat().st_gid) if path.exists() else None


def _write_file(path: Path, file: File | None) -> None:
    if file is None:
        return path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as stream:
        os.fchown(stream.fileno(), 0, file.group_id)
        os.fchmod(stream.fileno(), file.mode)
        stream.write(file.content)
        stream.flush()
        os.fsync(stream.fileno())
    Path(stream.name).replace(path)
    return None


def _run_command(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout


def _read_outbox_format(path: Path) -> int:
    with closing(sqlite3.connect(path)) as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])


class OutboxCopy:
    """A sensor's outbox from before an upgrade, since the previous release refuses one that has been migrated.

    Use it only while the sensor is stopped.
    """

    def __init__(self, outbox_path: Path) -> None:
        self._path, self._copy_path = outbox_path, outbox_path.with_name("outbox.before-upgrade")
        self._format: int | None = None

    def save(self) -> None:
        # A damaged outbox or a full disk must not prevent the upgrade.
        with suppress(OSError, sqlite3.DatabaseError):
            status = self._path.stat()
            format_version = _read_outbox_format(self._path)  # Closing it also merges its write-ahead log.
            shutil.copy(self._path, self._copy_path)
            os.chown(self._copy_path, status.st_uid, status.st_gid)
            self._format = format_version

    def restore_if_migrated(self) -> None:
        with suppress(sqlite3.DatabaseError):
            if self._format is not None and _read_outbox_format(self._path) != self._format:
                self._copy_path.replace(self._path)

    def close(self) -> None:
        self._copy_path.unlink(missing_ok=True)


class Service:
    def __init__(self, part: str, health_url: str | None, timeout_s: float) -> None:
        self.unit, self._current = f"facewire-{part}.service", Path("/opt/facewire", part, "current")
        self._health_url, self._timeout_s = health_url, timeout_s
        self.outbox_copy = OutboxCopy(Path(f"/var/lib/facewire-{part}/state/outbox.db"))

    def read_deployment(self, paths: list[Path]) -> Deployment:
        return Deployment(
            self._current.readlink() if self._current.exists() else None, {p: _read_file(p) for p in paths}
        )

    def get_properties(self) -> dict[str, str]:
        option = "--property=ActiveState,SubState,StatusText,NRestarts,UnitFileState"
        return dict(line.split("=", 1) for line in _run_command("systemctl", "show", option, self.unit).splitlines())

    def apply(self, deployment: Deployment, while_stopped: Callable[[], None]) -> None:
        assert deployment.release is not None
        _run_command("systemctl", "stop", self.unit)
        while_stopped()
        for path, file in deployment.files.items():
            _write_file(path, file)
        link = self._current.with_name("next")
        link.unlink(missing_ok=True)
        link.symlink_to(deployment.release)
        link.replace(self._current)
        _run_command("systemctl", "enable", self.unit)
        _run_command("systemctl", "daemon-reload")
        _run_command("systemctl", "reset-failed", self.unit)
        os.sync()
        _run_command("systemctl", "start", "--no-block", self.unit)

    def _find_problem(self, state: dict[str, str]) -> str | None:
        if state["ActiveState"] != "active":
            return "it is not ready"
        if state["StatusText"] != _WORKING:
            return state["StatusText"] or "it gives no status"
        if self._health_url is not None:
            # This is loopback and carries no secret, and the certificate is for another name.
            handlers = (
                urllib.request.ProxyHandler({}),
                urllib.request.HTTPSHandler(context=_create_unverified_context()),
            )
            try:
                urllib.request.build_opener(*handlers).open(self._health_url, timeout=10).close()
            except OSError as error:
                return f"{self._health_url} fails: {error}"
        return None

    def wait_until_healthy(self, settle_s: float) -> str | None:
        """Return None once the service has been healthy for `settle_s` without a break, or else the problem."""
        restart_count, deadline_s = self.get_properties()["NRestarts"], time.monotonic() + self._timeout_s
        settle_deadline_s = None
        while True:
            state, now_s = self.get_properties(), time.monotonic()
            if state["SubState"].startswith("auto-restart") or state["NRestarts"] != restart_count:
                return "it stopped by itself"
            if (problem := self._find_problem(state)) is None:
                if now_s >= (settle_deadline_s := settle_deadline_s or now_s + settle_s):
                    return None
            elif now_s > deadline_s:
                return problem
            else:
                settle_deadline_s = None
            time.sleep(_POLL_INTERVAL_S)


def _create_unverified_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def switch_release(service: Service, target: Deployment, restart: bool, settle_s: float) -> dict[str, Any]:
    assert target.release is not None
    previous, state, started_at = (
        service.read_deployment(list(target.files)),
        service.get_properties(),
        int(time.time()),
    )
    changed = restart or previous != target or (state["ActiveState"], state["UnitFileState"]) != ("active", "enabled")
    if changed:
        service.apply(target, service.outbox_copy.save)
    if (problem := service.wait_until_healthy(settle_s if changed else 0)) is None:
        if previous.release != target.release:
            for old in set(target.release.parent.iterdir()) - {target.release, previous.release}:
                shutil.rmtree(old)
        return {"changed": changed}
    log = _run_command("journalctl", "--unit", service.unit, f"--since=@{started_at}", "--lines=20", "--output=cat")
    if previous.release is None or previous == target:
        outcome = "There is nothing to roll back to, so it goes on trying."
    else:
        service.apply(previous, service.outbox_copy.restore_if_migrated)
        rollback_problem = service.wait_until_healthy(0)
        status = f"fails too: {rollback_problem}" if rollback_problem else "is working"
        outcome = f"Rolled back to {previous.release.name}, which {status}."
    message = f"{service.unit} failed its health check: {problem}. {outcome}"
    return {"changed": changed, "failed": True, "msg": message, "journal": log.splitlines()}


def main() -> None:
    module = AnsibleModule(
        {
            "part": {"required": True, "choices": ["sensor", "sink"]},
            "release": {"required": True, "type": "path"},
            "unit": {"required": True},
            # Contents by name. Only a whole option is kept out of the journal; no_log on a part of one is not enough.
            "config": {"required": True, "type": "dict", "no_log": True},
            "restart": {"type": "bool", "default": False},
            "health_url": {},
            "timeout_s": {"required": True, "type": "float"},
            "settle_s": {"required": True, "type": "float"},
        }
    )
    params = module.params
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.umask(0o022)
    service = Service(params["part"], params["health_url"], params["timeout_s"])
    directory, group_id = Path("/etc/facewire", params["part"]), grp.getgrnam(f"facewire-{params['part']}").gr_gid
    files: dict[Path, File | None] = {
        Path("/etc/systemd/system", service.unit): File(params["unit"].encode(), 0o644, 0)
    }
    files |= {directory / name: File(text.encode(), 0o640, group_id) for name, text in params["config"].items()}
    with closing(service.outbox_copy):
        result = switch_release(
            service, Deployment(Path(params["release"]), files), params["restart"], params["settle_s"]
        )
    module.exit_json(**result)


if __name__ == "__main__":
    main()
