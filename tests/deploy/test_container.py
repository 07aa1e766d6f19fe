"""The sink's image, built with buildah on a Debian base, recognises a face and keeps its site across a restart."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from tests.deploy.machines import bootstrap, run
from tests.deploy.wheels import ROOT, resolve
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
USER_ID = 10001


class Container:
    """Runs commands in the image, read-only and with its user and environment, on a network of only loopback.

    It uses bubblewrap, because a sink under `buildah run` lost its volume's files when another command ended.
    """

    def __init__(self, buildah, image, mounts, namespace):
        self.config = json.loads(run(*buildah, "inspect", "--type=image", image))["Docker"]["config"]
        root = run(*buildah, "mount", run(*buildah, "from", "--pull-never", image))
        self._prefix = (
            *("nsenter", f"--net=/run/netns/{namespace}", "bwrap", "--ro-bind", root, "/"),
            *("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp", *mounts),
            *("--chdir", self.config["WorkingDir"], "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"),
            *("setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups", "--no-new-privs"),
            *("env", "--ignore-environment", "HF_HUB_CACHE=/mnt", *self.config["Env"]),
        )

    def run_facewire(self, *arguments):
        return run(*self._prefix, *self.config["Entrypoint"], *arguments)

    def is_healthy(self):
        command = *self._prefix, *self.config["Healthcheck"]["Test"][1:]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    @contextmanager
    def start(self, arguments):
        command = *self._prefix, *self.config["Entrypoint"], *arguments
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                wait_until(lambda: process.poll() is not None or self.is_healthy(), 300, interval_s=1)
                assert process.poll() is None
                yield
            finally:
                subprocess.run(["pkill", "--uid", str(USER_ID), "--full", "bin/facewire sink"], check=False)
                try:
                    process.wait(30)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def container(tmp_path, shared):
    buildah = "buildah", f"--root={tmp_path}/storage", f"--runroot={tmp_path}/run", "--storage-driver=overlay"
    base_directory, volume, namespace = tmp_path / "base", tmp_path / "volume", f"facewire-{os.getpid()}"
    bootstrap(
        base_directory,
        "bookworm",
        ["python3-venv", "passwd", "libstdc++6"],
        "--variant=essential",
        "--dpkgopt=force-unsafe-io",
    )
    # The build reaches the package index as this machine does.
    shutil.copy(CA_BUNDLE, base_directory / CA_BUNDLE[1:])
    base = run(*buildah, "from", "scratch")
    run(*buildah, "add", base, base_directory, "/")
    run(*buildah, "config", *(f"--env={name}={CA_BUNDLE}" for name in ("SSL_CERT_FILE", "PIP_CERT")), base)
    run(*buildah, "config", "--env=PATH=/usr/sbin:/usr/bin", base)
    run(*buildah, "commit", "--rm", "--format=docker", base, "localhost/base")
    options = "--isolation=chroot", "--format=docker", "--pull-never", "--build-arg=BASE_IMAGE=localhost/base"
    files = f"--file={ROOT}/deploy/Dockerfile", f"--ignorefile={ROOT}/deploy/Dockerfile.dockerignore"
    run(*buildah, "build", *options, *files, "--tag=localhost/sink", ROOT)

    volume.mkdir()
    os.chown(volume, USER_ID, USER_ID)
    run("ip", "netns", "add", namespace)
    try:
        run("ip", "-netns", namespace, "link", "set", "lo", "up")
        photos = shared / "data/walks/corridor/gallery"
        mounts = "--bind", volume, "/data", "--ro-bind", shared / "hub", "/mnt", "--ro-bind", photos, "/media"
        yield Container(buildah, "localhost/sink", mounts, namespace)
    finally:
        run("ip", "netns", "delete", namespace)
        run(*buildah, "rm", "--all")
        shutil.rmtree(tmp_path / "storage", ignore_errors=True)


@pytest.mark.soak
def test_the_container_recognises_a_face_and_keeps_its_site(container, tmp_path, shared):
    photo = min((shared / "data/walks/corridor/gallery").glob("*/*"))
    identify = "identify", f"/media/{photo.parent.name}/{photo.name}", "--json"
    assert list(container.config["Volumes"]) == ["/data"]
    assert container.config["User"] == f"{USER_ID}:{USER_ID}"
    assert not container.is_healthy()

    with container.start(container.config["Cmd"]):
        container.run_facewire("enroll", "/media")
        assert json.loads(container.run_facewire(*identify))["faces"][0]["person"] == photo.parent.name
    assert (tmp_path / "volume/facewire/facewire.db").stat().st_uid == USER_ID

    compose_command = yaml.safe_load((ROOT / "deploy/compose.yml").read_text())["services"]["sink"]["command"]
    with container.start([*compose_command[:-1], "--advertise=gate.example.org:5555"]):
        assert json.loads(container.run_facewire(*identify))["faces"][0]["person"] == photo.parent.name


def test_the_image_resolves_to_arm64_wheels():
    pins = resolve("postgres", None, "3.14", "aarch64")
    assert {"fastapi", "onnxruntime", "psycopg-binary"} <= {pin.partition("==")[0] for pin in pins}
