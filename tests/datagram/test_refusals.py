"""Forged, replayed, revoked and mutated datagrams, against a sink in this process."""

import random
import socket
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram.cipher import read_header
from facewire_common.protocol.wire import pack_fields
from facewire_common.transport.datagram import ReceivedDatagram
from facewire_common.transport.udp import UDP_LIMITS
from facewire_common.transport.wakeup import WakeupSocket
from facewire_sensor.daemon import start_uplink
from facewire_sensor.uplink.clock_sync import ClockSynchroniser
from facewire_sensor.uplink.datagram.manager import create_cipher
from facewire_sensor.uplink.manager import ConnectPolicy
from tests.support.waiting import wait_until


def capture_traffic(simulation):
    for count in (1, 1, 4):
        simulation.run_for(10)
        for _ in range(count):
            simulation.queue_sighting()
    simulation.run_for(10)
    assert {read_header(datagram)[1] for datagram in simulation.uplinks} == {True, False}
    return list(simulation.uplinks)


def mutate(generator, original):
    data = bytearray(original)
    while data == original:
        start = generator.randrange(len(data))
        match generator.randrange(4):
            case 0:
                data[start] ^= 1 << generator.randrange(8)
            case 1:
                del data[start : start + generator.randint(1, len(data))]
            case 2:
                data[start:start] = generator.randbytes(generator.randint(1, 40))
            case 3:
                data[start] = generator.randrange(256)
    return bytes(data)


def test_replays_store_nothing_and_get_no_reply_even_after_a_restart(simulate):
    simulation = simulate()
    captured = capture_traffic(simulation)
    last_seen_ms = simulation.node.report.last_seen_ms
    for _ in range(2):
        assert not any(map(simulation.deliver, captured))
        simulation.restart_sink()
    simulation.assert_logged_once()
    assert simulation.node.report.last_seen_ms == last_seen_ms


def test_retransmission_after_a_lost_reply_is_acknowledged(simulate):
    simulation = simulate(idle_step_s=1)
    simulation.run_for(10)
    simulation.loss = 1
    simulation.queue_sighting()
    simulation.uplink.step()
    assert simulation.deliver(simulation.uplinks[-1]) is not None
    simulation.loss = 0
    simulation.restart_sink()
    simulation.run_for(10)
    simulation.assert_logged_once()


def test_revoked_node_stores_nothing_and_gets_no_reply(simulate, services):
    simulation = simulate(idle_step_s=1)
    simulation.run_for(10)
    services.nodes.revoke_node(simulation.node.id, "test")
    reply_count = len(simulation.downlinks)
    simulation.queue_sighting()
    simulation.run_for(30)
    assert (simulation.list_events(), len(simulation.downlinks), simulation.outbox.backlog) == ([], reply_count, 1)
    assert "does not accept this node's key" in str(simulation.uplink.snapshot.error)


def test_mutated_datagrams_store_nothing_and_get_no_reply(simulate, soak):
    simulation, generator = simulate(), random.Random(3)
    captured, now_ms = capture_traffic(simulation), simulation.clock.unix_time_ms()
    for _ in range(1000 if soak else 50):
        mutants = [ReceivedDatagram(mutate(generator, generator.choice(captured)), now_ms) for _ in range(100)]
        assert not any(simulation.ingest.handle_datagrams(mutants))
    simulation.assert_logged_once()


def test_authentic_datagrams_with_mutated_content_cause_no_crash(simulate, soak):
    simulation, generator = simulate(), random.Random(4)
    simulation.source.problem = "a problem"
    cipher = create_cipher(simulation.config)
    reports = [plaintext for plaintext in map(cipher.decrypt_uplink, capture_traffic(simulation)) if plaintext]
    stream = pack_fields(simulation.uplink.sender._confirmed_stream)
    for _ in range(1000 if soak else 10):
        simulation.clock.wait(1)
        mutants = [cipher.encrypt_uplink(mutate(generator, generator.choice(reports)) or b"\0") for _ in range(80)]
        mutants += [cipher.encrypt_uplink(generator.randbytes(generator.randint(1, 40)), stream) for _ in range(20)]
        now_ms = simulation.clock.unix_time_ms()
        replies = simulation.ingest.handle_datagrams([ReceivedDatagram(mutant, now_ms) for mutant in mutants])
        assert all(len(reply or b"") <= len(mutant) for reply, mutant in zip(replies, mutants, strict=True))
    simulation.services.node_registry.save()
    for event in simulation.list_events():
        assert 0 <= event.captured_at <= event.received_at and (event.quality is None or 0 <= event.quality <= 1)


def test_node_ignores_mutated_and_replayed_replies(simulate):
    simulation, generator = simulate(), random.Random(5)
    capture_traffic(simulation)
    simulation.loss = 1
    simulation.queue_sighting()
    simulation.uplink.step()
    reply, sender = simulation.deliver(simulation.uplinks[-1]), simulation.uplink.sender
    for datagram in (*simulation.downlinks, *simulation.uplinks, *(mutate(generator, reply) for _ in range(2000))):
        sender.handle_datagram(datagram, UDP_LIMITS)
    assert simulation.outbox.backlog == 1
    sender.handle_datagram(reply, UDP_LIMITS)
    assert simulation.outbox.backlog == 0


def test_flood_does_not_starve_a_node_whose_first_sink_is_down(simulate, services, soak):
    simulation, generator = simulate(), random.Random(6)
    captured = capture_traffic(simulation)
    flood = [*captured * 100, *(mutate(generator, generator.choice(captured)) for _ in range(2000))]
    generator.shuffle(flood)
    is_done, sent_counts = threading.Event(), [0]

    def send_flood(attacker):
        for index in range(5_000_000):
            if is_done.is_set():
                return
            attacker.sendto(flood[index % len(flood)], services.udp_server.address)
            sent_counts[0] += 1

    with socket.socket(type=socket.SOCK_DGRAM) as attacker, socket.socket(type=socket.SOCK_DGRAM) as dead_sink:
        dead_sink.bind(("127.0.0.1", 0))
        sink = f"udp://127.0.0.1:{dead_sink.getsockname()[1]},{services.udp_server.address}"
        simulation.outbox.save()
        simulation.open_node()
        thread = threading.Thread(target=send_flood, args=[attacker])
        with closing(WakeupSocket()) as wakeup:
            clock = ClockSynchroniser(simulation.outbox.state.clock, 2)
            config = simulation.config.model_copy(update={"sink": sink})
            simulation.context = replace(simulation.context, config=config, wakeup=wakeup, clock=clock)
            thread.start()
            uplink = start_uplink(simulation.context, [], ConnectPolicy.PERSISTENT)
            try:
                wait_until(lambda: simulation.context.plans.can_encode, 60)
                while len(simulation.payloads) < (20 if soak else 10) or (soak and sent_counts[0] < 100_000):
                    simulation.queue_sighting()
                    wakeup.notify()
                    wait_until(lambda: not simulation.outbox.backlog, 60)
                assert thread.is_alive()
            finally:
                is_done.set()
                thread.join()
                uplink.stop(m.NodePhase.STOPPED)
        print(f"\n{len(simulation.payloads) - 6} sightings during {sent_counts[0]:,} bad datagrams")
        simulation.assert_logged_once()
        attacker.setblocking(False)
        with pytest.raises(BlockingIOError):
            attacker.recv(1)
