"""A real uplink and camera worker, run on a fake clock against a sink in memory."""

from collections import deque
from types import SimpleNamespace

import numpy as np

from facewire_common.bundle import make_bundle
from facewire_common.errors import MalformedMessageError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import pack, unpack_up
from facewire_common.transport.base import ConnectionFailedError
from facewire_common.transport.zeromq.cost import COST_MODEL
from facewire_common.transport.zeromq.keys import generate_secret_key
from facewire_sensor.config import SensorConfig
from facewire_sensor.plan.manager import PlanManager
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.storage.blob_cache import BlobCache
from facewire_sensor.storage.outbox import Outbox
from facewire_sensor.storage.record import Record
from facewire_sensor.uplink.budget import BudgetTracker
from facewire_sensor.uplink.clock_sync import ClockSynchroniser
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.manager import ConnectPolicy, Uplink

START_MS = 1_800_000_000_000


class FakeClock:
    """It also stands in for a `threading.Event` that is never set, so that waiting advances the time."""

    time_s = 0.0

    def wait(self, timeout_s):
        self.time_s += timeout_s

    def is_set(self):
        return False

    def monotonic_ns(self):
        return round(self.time_s * 1e9)

    def unix_time_ms(self):
        return START_MS + round(self.time_s * 1000)


class InMemorySink:
    """A `ClientTransport` whose other end answers at once."""

    address, max_message_bytes, cost_model = "memory:1", m.MAX_UP_BYTES, COST_MODEL

    def __init__(self, clock, spec, model_blobs):
        self._clock, self._spec, self.blobs, self._replies = clock, spec, dict(model_blobs), deque()
        self.plan = m.Plan(None, 30, (), None, None, None, None, 0)
        self.capabilities, self.connect_fault, self.is_silent = m.ALL_CAPABILITIES, None, False
        self.connect_times_s, self.statuses, self.sightings, self.known_tags = [], [], [], set()
        self._high_water_marks = {}

    def push_plan(self, **changes):
        self.plan = self.plan._replace(**changes)
        self._replies.append(self.plan)

    def use_codec(self, codec, *, forget_others=False):
        bundle, blobs = make_bundle(self._spec, codec)
        self.blobs |= {**blobs, bundle.id: bundle.manifest}
        self.known_tags = {m.get_bundle_tag(bundle.id), *(() if forget_others else self.known_tags)}
        self.push_plan(bundles=(bytes.fromhex(bundle.id),))

    def connect(self):
        self.connect_times_s.append(self._clock.time_s)
        if self.connect_fault:
            raise ConnectionFailedError(self.connect_fault, self.address)
        self._replies.clear()
        return self

    def send(self, data):
        if not self.is_silent:
            try:
                message = unpack_up(data)
                if pack(message, self.capabilities) != data:
                    raise MalformedMessageError("release 0.1 refuses extra fields")
                self._replies.append(self._answer(message))
            except MalformedMessageError:
                self._replies.append(m.Refusal(m.RefusalReason.MALFORMED))

    def _answer(self, message):
        if isinstance(message, m.Fetch):
            blob = bytes(self.blobs[message.blob.hex()])
            return m.Chunk(len(blob), blob[message.offset : message.offset + message.length])
        if isinstance(message, m.Batch):
            run_id, bundle_tag = self._origin = message.origin or self._origin
            if bundle_tag not in self.known_tags:
                return m.Refusal(m.RefusalReason.UNKNOWN_BUNDLE)
            for sequence, sighting in enumerate(message.sightings, message.first_sequence):
                if sequence > self._high_water_marks.get(run_id, 0):
                    self._high_water_marks[run_id] = sequence
                    self.sightings.append(sighting)
            return m.Ack(sequence)
        status = message.status if isinstance(message, m.Hello) else message
        self._origin = status.origin
        self.statuses.append(status)
        now_ms = self._clock.unix_time_ms()
        return m.Pong(now_ms) if status is message else m.Welcome(now_ms, self.plan, self.capabilities)

    def receive(self, timeout_s, wakeup):
        if self._replies:
            return pack(self._replies.popleft())
        self._clock.wait(timeout_s)
        return None

    def close(self):
        pass


class FakeNode:
    """Has two cameras, whose `sources` a test can make fail."""

    def __init__(self, directory, clock, sink, policy=ConnectPolicy.PERSISTENT):
        key = generate_secret_key()
        config = SensorConfig(name="gate", sink=sink.address, sink_public_key=key, secret_key=key)
        self._clock, self.outbox = clock, Outbox(directory / "outbox.db", 10**6)
        synchroniser = ClockSynchroniser(self.outbox.state.clock, 1, clock.monotonic_ns, clock.unix_time_ms)
        budget = BudgetTracker(self.outbox, synchroniser, COST_MODEL)
        plans = PlanManager(config, BlobCache(directory / "blobs"), self.outbox)
        self.context = NodeContext(config, self.outbox, synchroniser, budget, plans, SimpleNamespace(notify=lambda: 0))
        self.sources = [SimpleNamespace(finite=False, state="ok", problem=None) for _ in range(2)]
        self.uplink = Uplink(
            self.context,
            [CameraStatistics(source, index, f"camera{index + 1}") for index, source in enumerate(self.sources)],
            sink.connect,
            clock,
            policy,
        )

    def run_for(self, duration_s):
        deadline_s = self._clock.time_s + duration_s
        while self._clock.time_s < deadline_s:
            self.uplink.step()

    def queue_sighting(self, frame, **fields):
        """Returns the features that were encoded."""
        encoder = self.context.plans.processing_config.encoders[0]
        features = np.random.default_rng(frame).standard_normal(encoder.codec.dimensions, np.float32)
        features /= np.linalg.norm(features)
        timestamp = self.context.clock.make_timestamp(self._clock.monotonic_ns())
        origin, payload = (self.context.run_id, encoder.bundle_tag), encoder.codec.encode(features)
        self.outbox.append([Record(origin, encoder.mode, timestamp, frame, (0, 0, 9, 9), payload, **fields)])
        return features
