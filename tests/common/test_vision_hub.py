"""`--models opencv` against a stand-in for Hugging Face. The client reads its settings on import, hence processes."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from facewire_common.vision.registry import SFACE, YUNET
from tests.common.vision_samples import channel_mean_embedder

FILES = {YUNET: b"a detector", SFACE: channel_mean_embedder()}
# The real files are not ours to ship, so the expected hashes are replaced by those of the stand-ins.
RESOLVE = f"""
from facewire_common.vision import registry as c
c.YUNET = c.YUNET._replace(sha256="{hashlib.sha256(FILES[YUNET]).hexdigest()}")
c.SFACE = c.SFACE._replace(sha256="{hashlib.sha256(FILES[SFACE]).hexdigest()}")
spec, blobs = c.resolve_models("opencv")
print(spec.name, [len(blobs[name]) for name in spec.blobs])
"""
RESOLVED = f"opencv {[len(data) for data in FILES.values()]}\n"
DETECT = ["-m", "facewire_common", "detect", "photo.jpg", "--json"]


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        data = {f"/{file.repo}/resolve/main/{file.name}": data for file, data in FILES.items()}.get(self.path, b"")
        self.send_response(self.server.status if data else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def run(port, home, arguments):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("HF_") and "proxy" not in name.lower()
    }
    environment |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(home),
        "HF_HUB_ETAG_TIMEOUT": "1000000",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120)


def assert_offers_the_other_choices(result):
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("facewire: ") == 1
    assert "facewire sink --models builtin" in result.stderr
    assert "facewire sink --models /path/to/directory" in result.stderr
    assert "Traceback" not in result.stderr
    assert "Retrying" not in result.stderr


def test_files_are_downloaded_once_and_again_only_if_damaged(hub, tmp_path):
    assert run(hub.server_port, tmp_path, ["-c", RESOLVE]).stdout == RESOLVED
    hub.requests.clear()
    assert run(hub.server_port, tmp_path, ["-c", RESOLVE]).stdout == RESOLVED
    assert hub.requests == []
    next(tmp_path.rglob(SFACE.name)).write_bytes(b"damaged")
    assert run(hub.server_port, tmp_path, ["-c", RESOLVE]).stdout == RESOLVED
    assert {path.rpartition("/")[2] for path in hub.requests} == {SFACE.name}


def test_a_file_with_another_hash_is_refused(hub, tmp_path):
    result = run(hub.server_port, tmp_path, DETECT)
    assert f"not the expected file (SHA-256 {YUNET.sha256})" in result.stderr
    assert_offers_the_other_choices(result)


@pytest.mark.parametrize("status", [403, 503])
def test_a_refusal_is_not_retried(hub, tmp_path, status):
    hub.status = status
    assert_offers_the_other_choices(run(hub.server_port, tmp_path, DETECT))
    assert len(hub.requests) == 1


@pytest.mark.parametrize("accepts", [False, True], ids=["closed", "silent"])
def test_a_hub_that_does_not_answer_ends_in_one_message(tmp_path, accepts):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if accepts:
            listener.listen()
        assert_offers_the_other_choices(run(listener.getsockname()[1], tmp_path, DETECT))
