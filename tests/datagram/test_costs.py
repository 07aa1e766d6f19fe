"""Bytes, airtime and downlinks on a simulated clock. The long versions print the figures in docs/radio.md."""

from contextlib import closing

import cv2

from facewire_common.codec import embedding_codec
from facewire_common.protocol.messages import Mode
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_common.vision.registry import resolve_models
from facewire_lab.demo.photos import write_orl
from facewire_sensor.storage.record import Record
from facewire_sensor.uplink.budget import HEARTBEAT_S
from tests.datagram.simulation import DAY_S, FACE_PAYLOAD, draw_visit_gaps_s
from tests.sensor.fake_link import FakeClock, FakeNode, InMemorySink


def run_days(simulation, days, visits_per_day):
    for gap_s in draw_visit_gaps_s(days, visits_per_day):
        simulation.run_for(gap_s)
        simulation.queue_sighting(FACE_PAYLOAD)
    simulation.run_for(days * DAY_S - simulation.clock.time_s)


def measure_zeromq_bytes(directory, models, days, mode, payload):
    """What the node's budget counts for one unbroken connection, after provisioning."""
    directory.mkdir()
    clock, billed_bytes = FakeClock(), []
    sink = InMemorySink(clock, *resolve_models(str(models)))
    sink.use_codec(embedding_codec(48))
    node = FakeNode(directory, clock, sink)
    with closing(node.outbox):
        node.context.budget.record_usage = billed_bytes.append
        node.run_for(5)
        billed_bytes.clear()
        clock.wait = lambda _: setattr(clock, "time_s", clock.time_s + HEARTBEAT_S)
        origin, due_s = (node.context.run_id, *sink.known_tags), 0
        for gap_s in draw_visit_gaps_s(days, 100):
            node.run_for((due_s := due_s + gap_s) - clock.time_s)
            timestamp = node.context.clock.make_timestamp(clock.monotonic_ns())
            node.outbox.append([Record(origin, mode, timestamp, 9000, (300, 200, 390, 290), payload, None, None, 80)])
            node.uplink.step()
        node.run_for(days * DAY_S - clock.time_s)
    assert len(sink.sightings) == 100 * days
    return sum(billed_bytes)


def test_month_over_udp_costs_under_half_a_megabyte(simulate, models, tmp_path, soak):
    days, simulation = 30 if soak else 1, simulate(idle_step_s=900)
    run_days(simulation, days, 100)
    events = simulation.list_events()
    assert len(events) == 100 * days and max(event.received_at - event.captured_at for event in events) < 1000
    udp_bytes = sum(len(datagram) + 28 for datagram in (*simulation.uplinks, *simulation.downlinks))
    assert udp_bytes * 30 / days < 500_000

    write_orl(tmp_path / "orl")
    jpeg = encode_jpeg(cv2.resize(cv2.imread(str(min((tmp_path / "orl").glob("*/*")))), (112, 112)), 30)
    zeromq_bytes = measure_zeromq_bytes(tmp_path / "atc", models, days, Mode.ATC, FACE_PAYLOAD)
    jpeg_bytes = measure_zeromq_bytes(tmp_path / "cta", models, days, Mode.CTA, jpeg)
    print(f"\n{days} days: UDP {udp_bytes:,}, ZeroMQ {zeromq_bytes:,}, JPEGs of {len(jpeg):,} bytes {jpeg_bytes:,}")
    assert udp_bytes < zeromq_bytes < jpeg_bytes


def test_200_visits_a_day_at_sf7_fit_fair_use(simulate, soak):
    days, simulation = 30 if soak else 1, simulate([5], loss=0.1, idle_step_s=120)
    run_days(simulation, days, 200)
    simulation.run_for(DAY_S)
    airtime_s, downlink_count = simulation.modem.get_busiest_day()
    delays_s = sorted((event.received_at - event.captured_at) / 1000 for event in simulation.list_events())
    mean_airtime_s = sum(each for _, each in simulation.modem.airtimes_s) / days
    print(f"\nairtime {mean_airtime_s:.1f} s a day, at most {airtime_s:.1f} s; at most {downlink_count} downlinks")
    print(
        f"{sum(delay_s < 300 for delay_s in delays_s) / len(delays_s):.0%} in 5 min; last {delays_s[-1] / 3600:.1f} h"
    )
    assert airtime_s <= 30 and downlink_count <= 10
    assert (len(delays_s), simulation.outbox.backlog) == (200 * days, 0)


def test_limits_hold_under_overload_and_restarts(simulate):
    simulation = simulate([0], idle_step_s=300)
    for _ in range(24):
        for _ in range(4):
            simulation.queue_sighting(FACE_PAYLOAD)
            simulation.run_for(1800)
        simulation.start_node()
    airtime_s, downlink_count = simulation.modem.get_busiest_day()
    assert airtime_s <= 30 and downlink_count <= 10 and max(map(len, simulation.uplinks)) <= 51
    assert simulation.outbox.backlog + len(simulation.list_events()) >= 96
