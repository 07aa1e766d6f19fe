"""One sensor plays three RTSP streams from mediamtx and one MJPEG stream, each of a different person."""

import itertools
import json
import re
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import socket

import cv2
import numpy as np
import pytest

from facewire_lab.testing.harness import find_free_ports
from tests.sensor.scenes import read_all, write_video
from tests.sensor.test_capture_rtsp import running
from tests.support.site import get_node, list_events
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system
FPS, PERIOD_S = 15, 9
CUT_FRAMES = (0, 33, 59, 89, 123)
"""Where each of the clip's enrolled people begins, and where the last ends."""


def serve_mjpeg(pictures, stack):
    jpegs = [cv2.imencode(".jpg", pixels)[1].tobytes() for pixels in pictures]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            started_s = time.monotonic()
            with suppress(OSError):
                for index, jpeg in enumerate(itertools.cycle(jpegs)):
                    time.sleep(max(0, started_s + index / FPS - time.monotonic()))
                    header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(header + jpeg + b"\r\n")

    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}/stream"


def start_mediamtx(directory, stack):
    def is_listening():
        with socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    (port,) = find_free_ports(1)
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "paths": {"all_others": {}}}
    (directory / "mediamtx.yml").write_text(
        json.dumps(settings | dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False))
    )
    stack.enter_context(running("mediamtx", directory / "mediamtx.yml"))
    wait_until(is_listening)
    return f"rtsp://127.0.0.1:{port}"


@pytest.fixture
def streams(shared, tmp_path):
    """The four URLs, and the processes that publish the first three. Each repeats one visit every PERIOD_S."""
    pictures = [frame.pixels_bgr for frame in read_all(shared / "data/inputs/anamorphic_flagged.mp4")]
    empty = [np.full_like(pictures[0], 110)] * (PERIOD_S * FPS)
    scenes = [(pictures[start:end] + empty)[: len(empty)] for start, end in itertools.pairwise(CUT_FRAMES)]
    with ExitStack() as stack:
        base_url, urls, publishers = start_mediamtx(tmp_path, stack), [], []
        for index, scene in enumerate(scenes[:3]):
            clip, ffmpeg = tmp_path / f"{index}.mp4", ("ffmpeg", "-v", "error")
            coding = f"-pix_fmt yuv420p -c:v libx264 -preset ultrafast -g {FPS}".split()
            subprocess.run([*ffmpeg, "-i", write_video(tmp_path / "scene.avi", scene, FPS), *coding, clip], check=True)
            urls.append(f"{base_url}/{index}")
            output = "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", urls[-1]
            publishers.append(stack.enter_context(running(*ffmpeg, "-re", "-stream_loop", "-1", "-i", clip, *output)))
        yield [*urls, serve_mjpeg(scenes[3], stack)], publishers


def list_named(harness, node, camera):
    return [event for event in list_events(harness, node) if event["camera"] == camera and event["person"]]


def read_memory_mb(process):
    """The resident size now, and its peak."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return [int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1000 for field in ("VmRSS", "VmHWM")]


def test_four_streams_in_one_sensor(harness, shared, streams, soak):
    urls, publishers = streams
    harness.environment["HF_HUB_CACHE"] = str(shared / "hub")
    harness.start_sink("--models", "opencv")
    harness.run("enroll", shared / "data/inputs/gallery")
    names_alone, memory_alone_mb = [], []
    for index, url in enumerate(urls if soak else urls[:1]):
        harness.add_node(node := f"alone{index}")
        sensor = harness.start_sensor(node, url)
        names_alone.append(
            wait_until(lambda node=node: list_named(harness, node, "camera1"), interval_s=0.5)[0]["person"]
        )
        memory_alone_mb.append(read_memory_mb(sensor))
        sensor.terminate()

    harness.add_node("all")
    other_sources = (word for url in urls[1:] for word in ("--source", url))
    # It must keep up with real time while other tests load the same cores.
    sensor = harness.start_sensor("all", urls[0], *other_sources, prefix=["nice", "-n", "-10"])
    cameras = [f"camera{number}" for number in range(1, 5)]
    wait_until(lambda: all(list_named(harness, "all", camera) for camera in cameras), interval_s=0.5)
    publishers[1].kill()
    counts = {camera: len(list_named(harness, "all", camera)) for camera in cameras if camera != "camera2"}
    wait_until(lambda: all(len(list_named(harness, "all", name)) > n for name, n in counts.items()), interval_s=0.5)

    def list_alerted_cameras():
        return [alert["camera"] for alert in harness.call("GET", "/alerts")["items"] if alert["node"] == "all"]

    assert wait_until(list_alerted_cameras, interval_s=0.5) == ["camera2"]
    assert [each["state"] == "ok" for each in get_node(harness, "all")["health"]["cameras"]] == [1, 0, 1, 1]
    names = [{event["person"] for event in list_named(harness, "all", camera)} for camera in cameras]
    assert names[: len(names_alone)] == [{name} for name in names_alone]
    assert list(map(len, names)) == [1] * 4 and len(set.union(*names)) == 4
    for camera in counts:
        times_s = [datetime.fromisoformat(e["captured_at"]).timestamp() for e in list_named(harness, "all", camera)]
        assert max(np.diff(times_s)) < 1.5 * PERIOD_S, f"{camera} lost a visit"
    memory_mb = read_memory_mb(sensor)
    print(f"resident and peak MB: alone {memory_alone_mb}, together {memory_mb}")
    assert all(together < 1.5 * alone for together, alone in zip(memory_mb, memory_alone_mb[0], strict=True))
