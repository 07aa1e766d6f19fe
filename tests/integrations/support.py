import io
import json
import queue
import threading
import time
from contextlib import closing, contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from facewire_common.codec import embedding_codec
from facewire_common.protocol import messages as m
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.orl import read_orl
from facewire_lab.testing.simulated_node import SimulatedNode, build_idle_status
from tests.common.vision_samples import EMBEDDER_TABLE

ODD_NAMES = ["<b>x</b>", "=1+1", "a/b", "A&B", "김민수", "#+"]
_MODELS_TOML = f"""
[detector]
kind = "evolved"
{EMBEDDER_TABLE}
impostor_cosine = [[1e-2, 0.80], [1e-3, 0.85], [1e-4, 0.88], [1e-5, 0.90]]
"""


def write_models(directory):
    """An embedder of edges: it knows the very photos that it was shown, and takes the rest for strangers."""
    edges = np.tile(np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32), (1, 3, 1, 1))
    graph = helper.make_graph(
        [
            helper.make_node("AveragePool", ["face"], ["small"], kernel_shape=[6, 6], strides=[6, 6]),
            helper.make_node("Conv", ["small", "edges"], ["map"]),
            helper.make_node("Flatten", ["map"], ["vector"]),
        ],
        "edges",
        [helper.make_tensor_value_info("face", TensorProto.FLOAT, [1, 3, 112, 112])],
        [helper.make_tensor_value_info("vector", TensorProto.FLOAT, [1, 256])],
        [numpy_helper.from_array(edges, "edges")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    (directory / "embedder.onnx").write_bytes(model.SerializeToString())
    (directory / "models.toml").write_text(_MODELS_TOML)
    return directory


def png(pixels):
    output = io.BytesIO()
    Image.fromarray(pixels).save(output, "PNG")
    return output.getvalue()


@cache
def _orl():
    return list(read_orl().values())


def portrait(person, shot=0):
    return np.pad(_orl()[person][shot], ((24, 24), (34, 34)), mode="edge")


def photo(person, shot=0):
    return png(portrait(person, shot))


def compreface(harness, method, path, key=None, **request):
    headers = {"Authorization": "", "x-api-key": harness.token if key is None else key}
    return harness.api.request(method, path, headers=headers, **request)


def add_person(harness, name):
    compreface(harness, "POST", "/recognition/subjects", json={"subject": name}).raise_for_status()
    return harness.call("GET", "/people", params={"name": name})["items"][0]["id"]


class Camera:
    """A node in local mode, which may say whom it saw and when."""

    def __init__(self, harness, name, **settings):
        added = harness.call("POST", "/nodes", json={"name": name, "mode": "local", "settings": settings})
        self.id, self._config, self._wakeup = added["id"], harness.config(f"node{added['id']}"), WakeupSocket()
        self._config.write_text(added["config"], encoding="utf-8")
        self._node = None
        self.connect()

    def connect(self, **health):
        if self._node is not None:
            self._node.close()
        self._node = SimulatedNode(self._config, self._wakeup)
        self._node.handshake(m.Mode.LOCAL, build_idle_status(self._node.origin)._replace(**health))
        self._welcomed = time.monotonic()

    def see(self, person_id, *, known=True, age_s=0, estimated=False, count=1, quality_percent=None):
        after_ms = int((time.monotonic() - self._welcomed - age_s) * 1000)
        payload = b"" if quality_percent is None else embedding_codec(256).encode(np.ones(256, np.float32))
        batch = self._node.batch([payload] * count, m.Mode.LOCAL)
        changes = {
            "capture_offset_ms": after_ms,
            "local_match": m.LocalMatch(person_id, 0.9, known),
            "time_estimated": estimated,
            "quality_percent": quality_percent,
        }
        sightings = tuple(sighting._replace(**changes) for sighting in batch.sightings)
        assert isinstance(self._node.request(batch._replace(sightings=sightings)), m.Ack)

    def report(self, **health):
        assert isinstance(self._node.request(build_idle_status(self._node.origin)._replace(**health)), m.Pong)

    def close(self):
        self._node.close()
        self._wakeup.close()


@contextmanager
def stream(harness, headers=None, **params):
    """Each block of the event stream, as a dictionary of its fields."""

    def blocks():
        block = {}
        for line in response.iter_lines():
            if line:
                field, _, value = line.partition(": ")
                block[field] = json.loads(value) if field == "data" else value
            else:
                yield block
                block = {}

    with harness.api.stream("GET", "/events/stream", params=params, headers=headers, timeout=30) as response:
        response.raise_for_status()
        with closing(blocks()) as found:
            yield found


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.requests.put(SimpleNamespace(headers=self.headers, body=body, path=self.path, status=status))
        self.server.may_answer.wait()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}/secret-path"
        self.status, self.requests, self.may_answer = 204, queue.Queue(), threading.Event()
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def next(self):
        return self.requests.get(timeout=30)

    def next_accepted(self):
        while (request := self.next()).status >= 300:
            pass
        return json.loads(request.body)

    def handle_error(self, *_):
        """The sink hangs up on a receiver that is too slow."""

    def close(self):
        self.may_answer.set()
        self.shutdown()
        self.server_close()
