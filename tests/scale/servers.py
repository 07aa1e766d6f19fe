"""Debian's PostgreSQL and HAProxy, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import psycopg

from facewire_lab.testing.harness import find_free_ports
from tests.support.waiting import wait_until

PASSWORD = "s3cret@/word"
_DOCS = Path(__file__).parents[2] / "docs/scaling.md"


class Postgres:
    def __init__(self):
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
        # It refuses to run as root, and its own user cannot enter pytest's directories.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._directory, self._numbers = Path(tempfile.mkdtemp(prefix="facewire-postgres-")), itertools.count()
        if self._user:
            shutil.chown(self._directory, self._user)
        [self.port] = find_free_ports(1)
        logins = "--auth-local=trust", "--auth-host=scram-sha-256"
        self._run("initdb", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync", *logins)
        self.start()
        self.sql(f"CREATE ROLE facewire LOGIN PASSWORD '{PASSWORD}'")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._directory / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._directory, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._directory}"
        self._run("pg_ctl", "start", "-o", options, "-l", self._directory / "log")

    def stop(self):
        """As in a crash: it recovers from its log at the next start."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def sql(self, statement, url="/postgres"):
        place = {"host": str(self._directory), "port": self.port, "dbname": url.rpartition("/")[2]}
        with psycopg.connect(**place, user="admin", autocommit=True) as session:
            cursor = session.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_url(self, options=""):
        name = f"site{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER facewire {options}")
        return f"postgresql://facewire:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.stop()
        shutil.rmtree(self._directory)


class Haproxy:
    """Runs the configuration that the manual gives, with other addresses."""

    def __init__(self, directory, harnesses):
        self.http_port, self.listen_port = find_free_ports(2)
        config = _DOCS.read_text().split("```haproxy\n")[1].split("```")[0]
        config = config.replace("bind :443 ssl crt /etc/haproxy/site.pem", f"bind 127.0.0.1:{self.http_port}")
        config = config.replace("bind :5555", f"bind 127.0.0.1:{self.listen_port}").replace(
            "maxconn 20000", "maxconn 200"
        )
        for name, host, harness in zip("ab", ("10.0.0.11", "10.0.0.12"), harnesses, strict=True):
            config = config.replace(f"{host}:8000", f"127.0.0.1:{harness.http_port}")
            config = config.replace(f"{host}:5555", f"127.0.0.1:{harness.listen_port}")
            certificate, tls_options = harness.data / "tls/certificate.pem", " ssl verify required ca-file "
            replacement = f"{tls_options}{certificate}" if certificate.exists() else ""
            config = config.replace(f"{tls_options}/etc/haproxy/{name}.pem", replacement)
        assert "10.0.0." not in config and "bind :" not in config
        (directory / "haproxy.cfg").write_text(config)
        command = [shutil.which("haproxy") or "/usr/sbin/haproxy", "-db", "-q", "-f", directory / "haproxy.cfg"]
        self._process = subprocess.Popen(command)
        wait_until(self._is_listening)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.http_port)) == 0

    def close(self):
        self._process.terminate()
        self._process.wait()
