"""The uplink's state machines, on a fake clock with an in-memory transport."""

import json
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from hashlib import sha256
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from facewire_common.codec import embedding_codec
from facewire_common.codec.projection import Projection
from facewire_common.datatypes import Frame
from facewire_common.errors import LinkError
from facewire_common.protocol import messages as m
from facewire_common.protocol.client import TIMEOUT_S, ClientConnection
from facewire_common.protocol.wire import pack
from facewire_common.recognition.classifier import Classifier
from facewire_common.recognition.local_gallery import LocalGallery
from facewire_common.transport.base import ConnectionFailure
from facewire_common.vision.quality import LOW_QUALITY
from facewire_common.vision.registry import resolve_models
from facewire_sensor.camera_setup import CameraSetup
from facewire_sensor.camera_worker import CameraWorker
from facewire_sensor.config import LocalConfig
from facewire_sensor.hook import Hook
from facewire_sensor.pipeline import Pipeline, Visit
from facewire_sensor.uplink.manager import ConnectPolicy, UplinkState
from tests.common.vision_samples import EMBEDDER_TABLE, channel_mean_embedder
from tests.sensor.fake_link import FakeClock, FakeNode, InMemorySink

DIMENSIONS = 48
CODEC = embedding_codec(DIMENSIONS, step=0.3)
OTHER_CODEC = embedding_codec(DIMENSIONS, step=0.4)
# Its projection is not the identity, so features cannot be recovered from its payloads.
PROJECTED_CODEC = replace(
    CODEC,
    projection=Projection(
        np.zeros(DIMENSIONS, np.float32),
        np.eye(DIMENSIONS, dtype=np.int8)[::-1].copy(),
        np.ones(DIMENSIONS, np.float32),
    ),
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    (directory / "embedder.onnx").write_bytes(channel_mean_embedder(copies=DIMENSIONS // 3))
    (directory / "models.toml").write_text(f'[detector]\nkind = "evolved"\n{EMBEDDER_TABLE}')
    return resolve_models(str(directory))


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def sink(clock, models):
    sink = InMemorySink(clock, *models)
    sink.use_codec(CODEC)
    return sink


@pytest.fixture
def start_node(tmp_path, clock, sink):
    """Each call stops the previous node, and starts another with the same state directory."""
    with ExitStack() as stack:

        def start(*arguments):
            stack.close()
            node = FakeNode(tmp_path, clock, sink, *arguments)
            stack.callback(node.outbox.close)
            node.run_for(1)
            return node

        yield start


def get_frames(sink):
    return [sighting.frame for sighting in sink.sightings]


@pytest.mark.parametrize(
    ("request_message", "reply", "cause"),
    [
        (None, m.Pong(1), "no request outstanding"),
        (m.Probe(), m.Ack(1), "answered Probe with Ack"),
        (m.Batch(None, m.Mode.ATC, 7, (m.Sighting(0, 0, 0, 0, 1, 1, b""),)), m.Ack(8), "expected 7"),
    ],
)
def test_a_reply_that_does_not_match_the_request_is_an_error(request_message, reply, cause):
    connection = ClientConnection()
    connection.start_request(request_message)
    with pytest.raises(LinkError, match=cause):
        connection.receive_data(pack(reply))


def test_an_idle_node_sends_one_status_per_heartbeat(start_node, sink):
    node = start_node()
    sink.statuses.clear()
    node.run_for(3 * 150 + 10)
    assert len(sink.statuses) == 3 and node.uplink.snapshot.state is UplinkState.CONNECTED


def test_a_request_that_times_out_is_resent_on_a_new_connection(start_node, sink, clock):
    node = start_node()
    sink.is_silent, started_s = True, clock.time_s
    node.queue_sighting(0)
    node.uplink.step()
    assert node.uplink.snapshot.error.fault is ConnectionFailure.RESPONSE_TIMEOUT
    assert clock.time_s - started_s == pytest.approx(TIMEOUT_S, abs=1)
    sink.is_silent = False
    node.run_for(1)
    assert get_frames(sink) == [0] and len(sink.connect_times_s) == 2 and node.uplink.snapshot.error is None


@pytest.mark.parametrize(
    ("fault", "state", "first_delay_s", "last_delay_s"),
    [
        (ConnectionFailure.UNREACHABLE, UplinkState.BACKOFF, 0.25, 60),
        (ConnectionFailure.KEY_REFUSED, UplinkState.FAILED, 5, 150),
        (ConnectionFailure.HANDSHAKE_CLOSED, UplinkState.FAILED, 0.25, 150),
    ],
)
def test_the_retry_delay_grows_with_the_outage(start_node, sink, fault, state, first_delay_s, last_delay_s):
    sink.connect_fault = fault
    node = start_node()
    node.run_for(3600)
    delays_s = [later - earlier for earlier, later in pairwise(sink.connect_times_s)]
    assert node.uplink.snapshot.state is state
    assert (delays_s[0], delays_s[-1]) == pytest.approx((first_delay_s, last_delay_s), rel=0.21)


def test_a_duty_cycled_node_on_a_budget_connects_only_when_a_batch_is_due(start_node, sink):
    sink.push_plan(budget=m.Budget(10**6, "day", 1))
    start_node()
    node = start_node(ConnectPolicy.ON_DEMAND)
    assert node.uplink.snapshot.state is UplinkState.SUSPENDED and len(sink.connect_times_s) == 1
    node.queue_sighting(0)
    node.run_for(1)
    assert get_frames(sink) == [0]


def test_a_fault_is_reported_even_after_a_flapping_camera_used_up_the_report_tokens(start_node, sink):
    sink.push_plan(budget=m.Budget(100_000, "month", 1))
    node = start_node()
    for state in ["missing", "ok"] * 30 + ["missing"]:
        node.sources[1].state = state
        node.run_for(1)
    assert sink.statuses[-1].camera is m.CameraState.MISSING and len(sink.statuses) < 25
    node.sources[1].state = "ok"
    sink.push_plan(budget=None)
    node.run_for(1)
    assert (sink.statuses[-1].camera, sink.statuses[-1].heartbeat_s) == (m.CameraState.OK, 150)


def test_a_second_camera_fault_is_reported_without_report_tokens(start_node, sink):
    sink.push_plan(budget=m.Budget(100_000, "month", 1))
    node = start_node()
    for index, state in [(1, "missing"), (1, "ok")] * 30 + [(1, "missing"), (0, "missing")]:
        node.sources[index].state = state
        node.run_for(1)
    assert [camera.state for camera in sink.statuses[-1].cameras] == [m.CameraState.MISSING] * 2


@pytest.mark.parametrize("capabilities", [0, m.ALL_CAPABILITIES])
def test_quality_is_sent_only_to_a_sink_that_accepts_it(start_node, sink, capabilities):
    sink.capabilities = capabilities
    node = start_node()
    node.queue_sighting(0, quality_percent=90, camera_index=1)
    node.queue_sighting(1, quality_percent=1)
    node.run_for(1)
    received = [(each.quality_percent, each.camera_index, bool(each.payload)) for each in sink.sightings]
    assert received == ([(90, 1, True), (1, 0, True)] if capabilities else [(None, 0, True), (None, 0, False)])
    assert len(sink.connect_times_s) == 1


def test_a_backlog_with_an_unknown_invertible_codec_is_transcoded(start_node, sink):
    features = start_node().queue_sighting(0, local_match=(1, 0.9, True))
    sink.use_codec(OTHER_CODEC, forget_others=True)
    node = start_node()
    (sighting,) = sink.sightings
    assert OTHER_CODEC.reconstruct(OTHER_CODEC.decode([sighting.payload])[0])[0] @ features > 0.97
    assert sighting.local_match is None and node.outbox.is_drained
    assert (sink.statuses[-1].dropped, sink.statuses[-1].problem) == (0, None)


@pytest.fixture
def node_with_held_sighting(start_node, sink):
    sink.use_codec(PROJECTED_CODEC)
    start_node().queue_sighting(0)
    sink.use_codec(CODEC, forget_others=True)
    return start_node()


def test_an_undecodable_backlog_is_reported_and_sent_once_the_sink_knows_its_codec(node_with_held_sighting, sink):
    node = node_with_held_sighting
    node.queue_sighting(1)
    node.run_for(1)
    assert get_frames(sink) == [1] and "1 sightings cannot be decoded" in sink.statuses[-1].problem
    sink.use_codec(PROJECTED_CODEC)
    node.run_for(2)
    assert get_frames(sink) == [1, 0] and (sink.statuses[-1].dropped, sink.statuses[-1].problem) == (0, None)


@pytest.mark.parametrize("cause", ["erasure", "expiry"])
def test_held_sightings_are_counted_when_they_are_deleted(node_with_held_sighting, sink, clock, cause):
    if cause == "erasure":
        sink.push_plan(erasures=1)
    else:
        clock.wait(8 * 86_400)
    node_with_held_sighting.run_for(2)
    assert (sink.statuses[-1].dropped, sink.statuses[-1].problem) == (1, None)


def test_local_mode_never_names_a_low_quality_face(start_node, sink, tmp_path, monkeypatch):
    features = np.full(DIMENSIONS, DIMENSIONS**-0.5, np.float32)
    classifier = Classifier(np.array([7]), np.zeros_like(features), features[None], np.array([0.5], np.float32))
    gallery = LocalGallery(classifier, {7: "Ana"}).pack()
    sink.blobs[(digest := sha256(gallery)).hexdigest()] = gallery
    sink.push_plan(mode=m.Mode.LOCAL, local_gallery=digest.digest())
    node, pixels = start_node(), np.zeros((112, 112, 3), np.uint8)
    visits = [Visit(0, (0, 0, 9, 9), 0, None, pixels, features, quality) for quality in (0.9, LOW_QUALITY - 0.001)]
    monkeypatch.setattr(Pipeline, "step", lambda *_: visits)
    source = SimpleNamespace(finite=False, read=lambda: Frame(pixels, 0, 0))
    script = "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())"
    with closing(
        Hook(LocalConfig(command=(sys.executable, "-c", script, str(tmp_path / "out")), strangers=True))
    ) as hook:
        CameraWorker(node.context, CameraSetup("camera1", ""), source, hook, input_is_cropped=True).step()
    node.run_for(1)
    good, poor = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert (good["person"], good["quality"], good["low_quality"]) == ("Ana", 0.9, False)
    assert (poor["person"], poor["low_quality"]) == (None, True)
    assert [sighting.local_match.accepted for sighting in sink.sightings] == [True, False]

    sink.push_plan(mode=m.Mode.ATC, local_gallery=None)
    node.run_for(1)
    assert sink.statuses[-1].mode is m.Mode.ATC and not node.context.plans.blobs.has(digest.hexdigest())
