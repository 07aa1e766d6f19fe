"""Every sighting is logged once, at the right time, whatever the link does."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram import lorawan
from facewire_common.transport.wakeup import WakeupSocket
from facewire_sensor.daemon import start_uplink
from facewire_sensor.storage.thumbnails import ThumbnailStore
from facewire_sensor.uplink.manager import ConnectPolicy, UplinkState
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.store.erasure import ERASURE_COUNT
from tests.datagram.simulation import DAY_S, FACE_PAYLOAD
from tests.support.waiting import wait_until

PRIVATE_NETWORK = {"airtime_s_per_day": 864, "downlinks_per_day": 500}


def run_with_kills(simulation, count, gap_s):
    simulation.run_for(gap_s)
    for _ in range(count):
        for _ in range(simulation.random.choice((1, 1, 1, 5))):
            simulation.queue_sighting()
        simulation.run_for(simulation.random.random() * gap_s)
        if simulation.random.random() < 0.1:
            simulation.start_node()
        if simulation.random.random() < 0.1:
            simulation.restart_sink()
    for _ in range(200):
        if simulation.outbox.backlog:
            simulation.run_for(gap_s)
    simulation.assert_logged_once()
    assert not simulation.node.report.has_duplicate_key


def test_udp_logs_once_under_loss_repeats_reordering_and_kills(simulate, soak):
    run_with_kills(simulate(loss=0.3, repeats=0.2, jitter_s=3, idle_step_s=2), 500 if soak else 40, gap_s=4)


def test_lorawan_logs_once_under_loss_repeats_and_kills(simulate, soak):
    simulation = simulate([3], loss=0.3, repeats=0.2, idle_step_s=50, lorawan=PRIVATE_NETWORK)
    run_with_kills(simulation, 200 if soak else 25, gap_s=400)


@pytest.mark.system
def test_postgres_logs_once_and_a_second_sink_ignores_replays(simulate, open_sink, postgres):
    url = postgres.new_url()
    with open_sink(database_url=url) as first, open_sink(database_url=url) as second:
        simulation = simulate(site=first, loss=0.3, repeats=0.2, jitter_s=3, idle_step_s=2)
        run_with_kills(simulation, 20, gap_s=4)
        simulation.loss = 0
        simulation.queue_sighting()
        simulation.run_for(60)
        list(map(simulation.deliver, simulation.uplinks))  # Those that were lost are not replays yet.
        simulation.services = second
        simulation.restart_sink()
        assert not any(map(simulation.deliver, simulation.uplinks))
        simulation.queue_sighting(FACE_PAYLOAD)
        simulation.run_for(60)
        assert (len(simulation.uplinks[-1]), len(simulation.list_events())) == (51, len(simulation.payloads))


@pytest.mark.parametrize("radio", [(), [5]])
def test_times_are_right_without_a_clock_and_new_sightings_go_first(simulate, radio):
    simulation = simulate(radio, loss=1, idle_step_s=5, lorawan=PRIVATE_NETWORK)
    for _ in range(40):
        simulation.queue_sighting()
        simulation.run_for(20)
    simulation.loss = 0
    simulation.start_node()
    simulation.queue_sighting()
    simulation.run_for(1200)
    simulation.queue_sighting()
    simulation.run_for(600)
    simulation.assert_logged_once()
    events, expected_ms = (
        simulation.list_events(),
        dict(zip(simulation.payloads, simulation.capture_times_ms, strict=True)),
    )
    assert [event.code for event in events[:41]] == simulation.payloads[40::-1]
    assert all(abs(event.captured_at - expected_ms[event.code]) < 1500 and not event.time_estimated for event in events)


def send_over_zeromq(simulation, *, is_saved):
    simulation.open_node()
    config = simulation.config.model_copy(update={"sink": str(simulation.services.listen)})
    with closing(WakeupSocket()) as wakeup, pytest.MonkeyPatch.context() as patch:
        if not is_saved:
            patch.setattr(simulation.outbox, "save", lambda **_: True)
        simulation.clock.time_s += 1
        uplink = start_uplink(replace(simulation.context, config=config, wakeup=wakeup), [], ConnectPolicy.INTERACTIVE)
        wait_until(lambda: not simulation.outbox.backlog and simulation.context.plans.is_reconciled, 60)
        uplink.stop(m.NodePhase.STOPPED)


def test_switching_links_with_unacknowledged_sightings_logs_each_once(simulate):
    simulation = simulate([5], idle_step_s=15)
    simulation.run_for(120)
    for index in range(6):
        simulation.loss = index % 2
        simulation.queue_sighting()
        simulation.run_for(30)
    assert (len(simulation.list_events()), simulation.outbox.backlog) == (3, 6)
    send_over_zeromq(simulation, is_saved=False)
    assert len(simulation.list_events()) == 6

    simulation.modem, simulation.loss = None, 0
    simulation.open_node()
    assert simulation.outbox.backlog == 6
    simulation.start_node()
    simulation.run_for(60)
    simulation.assert_logged_once()


def test_sighting_keeps_its_camera_and_quality(simulate):
    simulation = simulate()
    simulation.outbox.state.camera_names = ("gate", "yard")
    simulation.outbox.save()
    simulation.start_node()
    simulation.run_for(10)
    simulation.queue_sighting(camera_index=1, quality_percent=63)
    simulation.run_for(10)
    [event] = simulation.list_events()
    assert (event.camera, event.quality, event.wire_bytes) == ("yard", pytest.approx(0.63), event.payload_bytes + 25)


def test_data_rate_too_slow_for_a_face_queues_and_says_so(simulate):
    simulation = simulate([0, lorawan.US915], idle_step_s=5)
    simulation.queue_sighting()
    simulation.run_for(600)
    assert not simulation.list_events()
    assert "too slow for a face" in simulation.node.report.health.problem
    assert "too slow for a face" in str(simulation.uplink.snapshot.error)
    simulation.modem.data_rate_index, simulation.idle_step_s = 1, 300
    simulation.run_for(DAY_S)
    simulation.assert_logged_once()
    assert (simulation.node.report.health.problem, simulation.node.report.health.radio.spreading_factor) == (None, 9)


@pytest.mark.parametrize("radio", [(), [0]])
def test_settings_cross_and_what_cannot_is_shown_as_waiting(simulate, services, radio):
    simulation = simulate(radio, idle_step_s=300, allow_pixels=True, lorawan=PRIVATE_NETWORK)
    simulation.run_for(3600)
    settings = NodeSettings(mode="cta", max_fps=2.5, region=(0.1, 0.2, 0.8, 0.9), step=0.9, budget="5MB/month")
    services.nodes.change_node(simulation.node.id, settings, "test")
    simulation.run_for(6 * 3600)
    simulation.queue_sighting()
    simulation.run_for(2 * 3600)
    plan, health = simulation.context.plans.state.applied, simulation.node.report.health
    assert (plan.max_fps, plan.region, plan.budget.limit_bytes) == (2.5, settings.region, 5_000_000)
    assert health.mode == "atc" and "JPEGs cannot cross" in health.problem and "new codec cannot" in health.problem
    simulation.assert_logged_once()


def test_queued_jpeg_and_unknown_bundle_wait_and_block_nothing(simulate):
    simulation = simulate()
    simulation.queue_sighting()
    simulation.queue_sighting(bytes(2000), mode=m.Mode.CTA)
    simulation.queue_sighting(origin=(7, b"unknown!"))
    simulation.uplink.flush()
    simulation.run_for(60)
    assert [event.code for event in simulation.list_events()] == simulation.payloads[:1]
    assert (simulation.outbox.backlog, simulation.uplink.snapshot.state) == (2, UplinkState.FAILED)
    assert "JPEGs or too large" in simulation.node.report.health.problem
    assert "does not know the codec" in simulation.node.report.health.problem


def test_erasure_deletes_thumbnails_and_the_local_gallery_and_is_confirmed(simulate, open_sink):
    with open_sink() as site:
        simulation = simulate(site=site)
        site.nodes.change_node(simulation.node.id, NodeSettings(mode="local"), "test")
        simulation.queue_sighting()
        send_over_zeromq(simulation, is_saved=True)
        simulation.start_node()
        simulation.run_for(60)
        plans = simulation.context.plans
        assert plans.processing_config.local_gallery is not None and simulation.node.report.health.problem is None
        gallery_digest = plans.state.applied.local_gallery.hex()
        with closing(ThumbnailStore(simulation.directory / "thumbnails.db", 10**6, 0)) as store:
            object.__setattr__(simulation.context, "thumbnails", store)
            store.add(1, 1, {0: (1, b"picture")}, simulation.context.clock.now_ms())
            with site.database.write() as connection:
                ERASURE_COUNT.write(connection, 1)
            site.planner.replan()
            assert simulation.node.report.is_erasure_pending(1) and store.find(1, 1)
            simulation.run_for(3700)
            assert store.find(1, 1) is None
        assert plans.processing_config.local_gallery is None and not plans.blobs.has(gallery_digest)
        assert not simulation.node.report.is_erasure_pending(1)
        assert "gallery for local mode cannot cross" in simulation.node.report.health.problem


def test_camera_fault_is_reported_at_once(simulate):
    simulation = simulate()
    simulation.run_for(60)
    simulation.source.state, simulation.source.problem = "missing", "the camera is unplugged"
    simulation.run_for(5)
    assert (simulation.node.report.health.camera, simulation.node.report.health.link) == ("missing", "udp")


def test_cloned_card_is_detected_and_loses_nothing(simulate):
    simulation = simulate()
    simulation.run_for(60)
    simulation.outbox.save(truncate_wal=True)
    clone_directory = shutil.copytree(simulation.directory, simulation.directory.with_suffix(".clone"))
    for directory in (simulation.directory, clone_directory):
        assert not simulation.node.report.has_duplicate_key
        simulation.directory = directory
        simulation.start_node()
        simulation.queue_sighting()
        simulation.run_for(60)
    assert simulation.node.report.has_duplicate_key
    simulation.assert_logged_once()
