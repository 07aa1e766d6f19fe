"""A real datagram uplink and a real sink, joined by a faulty link on a simulated clock."""

import heapq
import math
import random
from collections import Counter, deque
from types import SimpleNamespace

import numpy as np
from sqlalchemy import select

from facewire_common.protocol.datagram import lorawan
from facewire_common.transport.datagram import ReceivedDatagram
from facewire_common.transport.udp import UDP_LIMITS
from facewire_common.transport.zeromq.cost import COST_MODEL
from facewire_common.transport.zeromq.keys import derive_public_key, generate_secret_key
from facewire_sensor.config import SensorConfig
from facewire_sensor.plan.manager import PlanManager
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.storage.blob_cache import BlobCache
from facewire_sensor.storage.outbox import Outbox
from facewire_sensor.storage.record import Record
from facewire_sensor.uplink.budget import BudgetTracker
from facewire_sensor.uplink.clock_sync import ClockSynchroniser
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.datagram.lorawan import LorawanLink
from facewire_sensor.uplink.datagram.manager import DatagramUplink
from facewire_sink.ingest.datagram.service import DatagramIngest
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.store.schema import events
from tests.sensor.fake_link import FakeClock

DAY_S = 86_400
FACE_PAYLOAD = bytes(range(1, 27))


class Simulation:
    """One node of the site that `services` holds. `idle_step_s` is how far an idle wait moves the clock."""

    def __init__(self, services, directory, models, *, loss=0.0, repeats=0.0, jitter_s=0.0, idle_step_s=60, **config):
        self.services, self.directory, self.clock, self.random = services, directory, FakeClock(), random.Random(1)
        self.loss, self.repeats, self.jitter_s, self.idle_step_s = loss, repeats, jitter_s, idle_step_s
        key, sink_key = generate_secret_key(), derive_public_key(services.site.secret_key)
        self.node = services.node_registry.add(directory.name, derive_public_key(key), NodeSettings(), "test")
        services.planner.replan()
        self.config = SensorConfig(
            name=self.node.name, sink="udp://127.0.0.1:9", sink_public_key=sink_key, secret_key=key,
            models=str(models), **config,
        )  # fmt: skip
        self.uplinks, self.downlinks, self.capture_times_ms, self.payloads = [], [], [], []
        self.in_transit, self.deadline_s, self.outbox, self.modem = [], 0.0, None, None
        self.restart_sink()

    def restart_sink(self):
        """Only the database survives."""
        site = self.services
        self.ingest = DatagramIngest(
            site.database, site.node_registry, site.planner, site.datagrams._recorder, site.site.secret_key,
            lambda: self.clock.time_s + 1,
        )  # fmt: skip

    def deliver(self, datagram, received_at_ms=None):
        [reply] = self.ingest.handle_datagrams(
            [ReceivedDatagram(datagram, received_at_ms or self.clock.unix_time_ms())]
        )
        assert reply is None or len(reply) <= len(datagram)
        return reply

    def open_node(self, boot_id=1):
        """Any earlier process is killed: its outbox is not saved. The node's wall clock is 20 years slow."""
        if self.outbox is not None:
            self.outbox._connection.close()
        self.outbox = outbox = Outbox(self.directory / "outbox.db", 10**7)
        clock = ClockSynchroniser(
            outbox.state.clock,
            boot_id,
            self.clock.monotonic_ns,
            lambda: self.clock.unix_time_ms() - 7300 * DAY_S * 1000,
        )
        plans = PlanManager(self.config, BlobCache(self.directory / "blobs"), outbox)
        self.context = NodeContext(
            self.config, outbox, clock, BudgetTracker(outbox, clock, COST_MODEL), plans,
            SimpleNamespace(notify=lambda: None), start_count=outbox.record_start(),
        )  # fmt: skip
        self.source = SimpleNamespace(finite=False, state="ok", problem=None)

    def start_node(self, boot_id=1):
        self.open_node(boot_id)
        link = SimulatedUdpLink(self) if self.modem is None else LorawanLink(self.context, lambda: self.modem)
        self.uplink = DatagramUplink(self.context, [CameraStatistics(self.source)], link, self.clock)
        self.deadline_s = self.clock.time_s
        self.uplink.step()

    def wait(self, timeout_s, until_s=math.inf):
        step_s = self.idle_step_s if timeout_s >= 1 else timeout_s
        self.clock.time_s = max(self.clock.time_s + 0.001, min(self.clock.time_s + step_s, self.deadline_s, until_s))

    def run_for(self, duration_s):
        self.deadline_s = self.clock.time_s + duration_s
        while self.clock.time_s < self.deadline_s:
            self.uplink.step()

    def queue_sighting(self, payload=None, **fields):
        """Without `payload`, it has the code of a random face, which its event will store."""
        encoder = self.context.plans.processing_config.encoders[0]
        if payload is None:
            features = np.random.default_rng(len(self.payloads)).standard_normal(encoder.codec.dimensions, np.float32)
            payload = encoder.codec.encode(features / np.linalg.norm(features))
        timestamp = self.context.clock.make_timestamp(self.clock.monotonic_ns())
        record = Record((self.context.run_id, encoder.bundle_tag), encoder.mode, timestamp, 0, (0, 0, 90, 90), payload)
        self.outbox.append([record._replace(**{"quality_percent": 80} | fields)])
        self.payloads.append(payload)
        self.capture_times_ms.append(self.clock.unix_time_ms())

    def list_events(self):
        with self.services.database.read() as connection:
            return connection.execute(select(events).where(events.c.node_id == self.node.id).order_by("id")).all()

    def assert_logged_once(self):
        assert Counter(event.code for event in self.list_events()) == Counter(self.payloads)
        assert (self.outbox.backlog, self.outbox.state.dropped_count) == (0, 0)

    def draw_delays_s(self):
        """One for each copy of a packet that arrives."""
        count = (self.random.random() >= self.loss) * (1 + (self.random.random() < self.repeats))
        return [0.05 + self.random.random() * self.jitter_s for _ in range(count)]


def draw_visit_gaps_s(days, visits_per_day):
    """The time before each visit. They fall at random in the 12 hours from 07:00."""
    generator = random.Random(2)
    times_s = [(day * 24 + generator.uniform(7, 19)) * 3600 for day in range(days) for _ in range(visits_per_day)]
    return np.diff([0, *sorted(times_s)])


class SimulatedUdpLink:
    def __init__(self, simulation):
        self._simulation = simulation

    open = close = report_timeout = lambda self: None
    can_send = can_request_reply = is_idle = lambda self, *_: True

    def get_limits(self):
        return UDP_LIMITS

    def _enqueue(self, datagram, is_uplink):
        simulation = self._simulation
        (simulation.uplinks if is_uplink else simulation.downlinks).append(datagram)
        for delay_s in simulation.draw_delays_s():
            heapq.heappush(simulation.in_transit, (simulation.clock.time_s + delay_s, is_uplink, datagram))

    def send(self, datagram, wants_reply):
        self._enqueue(datagram, True)
        return True

    def receive(self, timeout_s, wakeup):
        simulation, in_transit, received = self._simulation, self._simulation.in_transit, []
        simulation.wait(timeout_s, in_transit[0][0] if in_transit else math.inf)
        while in_transit and in_transit[0][0] <= simulation.clock.time_s:
            _, is_uplink, datagram = heapq.heappop(in_transit)
            if not is_uplink:
                received.append(datagram)
            elif (reply := simulation.deliver(datagram)) is not None:
                self._enqueue(reply, False)
        return received


class SimulatedModem:
    """With its network, in which every reply misses its request's receive windows. It asserts the region's limits."""

    def __init__(self, simulation, data_rate_index, region=lorawan.EU868):
        self._simulation, self.data_rate_index, self._region = simulation, data_rate_index, region
        self._reassembler, self._queued, self._received = lorawan.Reassembler(), deque(), []
        self._free_at_s = 0.0
        self.airtimes_s, self.downlink_times_s = [], []

    join = close = lambda self: None

    def read_region(self):
        return self._region

    def read_data_rate_index(self):
        return self.data_rate_index

    def send(self, frame):
        simulation, clock, rate = (
            self._simulation,
            self._simulation.clock,
            self._region.data_rates[self.data_rate_index],
        )
        assert len(frame.payload) <= rate.max_payload_bytes
        assert clock.time_s >= self._free_at_s - 0.002
        airtime_s = rate.get_airtime_s(len(frame.payload))
        self._free_at_s = clock.time_s + airtime_s / self._region.duty_cycle
        self.airtimes_s.append((clock.time_s, airtime_s))
        simulation.uplinks.append(frame.payload)
        clock.wait(airtime_s)
        if simulation.draw_delays_s():
            if self._queued:
                self.downlink_times_s.append(clock.time_s)
                self._received += [self._queued.popleft()] * len(simulation.draw_delays_s())
            datagram = self._reassembler.add_frame("device", frame, clock.unix_time_ms())
            if datagram and (reply := simulation.deliver(*datagram)):
                assert len(reply) <= 51
                self._queued.append(reply)

    def receive(self, timeout_s, wakeup):
        received, self._received = self._received, []
        self._simulation.wait(0 if received else timeout_s)
        return received

    def get_busiest_day(self):
        """The most airtime, and the most downlinks, in any 24 hours."""
        airtimes_s, downlinks_s = np.array(self.airtimes_s), np.array(self.downlink_times_s)
        windows = (
            airtimes_s[(start <= airtimes_s[:, 0]) & (airtimes_s[:, 0] < start + DAY_S)] for start, _ in airtimes_s
        )
        counts = (((start <= downlinks_s) & (downlinks_s < start + DAY_S)).sum() for start in downlinks_s)
        return max(window[:, 1].sum() for window in windows), max(counts)
