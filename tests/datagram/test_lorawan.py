"""The modem's driver and the sink's MQTT bridge, with a fake modem and network server and a real broker."""

from contextlib import closing
from dataclasses import replace

import pytest

from facewire_common.errors import ConfigError, LinkError
from facewire_common.protocol.messages import NodePhase
from facewire_common.transport.wakeup import WakeupSocket
from facewire_sensor.config import LorawanConfig as NodeLimits
from facewire_sensor.daemon import start_uplink
from facewire_sensor.uplink.clock_sync import ClockSynchroniser
from facewire_sensor.uplink.datagram import lorawan
from facewire_sensor.uplink.datagram.probe import check_lorawan
from facewire_sensor.uplink.manager import ConnectPolicy
from facewire_sink.integrations.lorawan.network_servers import LorawanConfig
from tests.datagram.fake_radio import ChirpStackFormat, FakeRadio, ThingsStackFormat
from tests.integrations.mosquitto import Mosquitto
from tests.support.waiting import wait_until


@pytest.mark.system
@pytest.mark.parametrize("server_format", [ChirpStackFormat(), ThingsStackFormat()], ids=["chirpstack", "tts"])
def test_sightings_cross_at_the_slowest_rate(simulate, open_sink, tmp_path, monkeypatch, server_format):
    monkeypatch.setattr(lorawan, "_RECEIVE_WINDOWS_MS", 500)
    with (
        closing(Mosquitto(tmp_path / "broker")) as broker,
        closing(FakeRadio(broker, server_format)) as radio,
        open_sink(lorawan=LorawanConfig.parse(radio.url)) as site,
        closing(WakeupSocket()) as wakeup,
    ):
        simulation = simulate(site=site, loss=1)
        for _ in range(3):
            simulation.queue_sighting()
        simulation.open_node()
        # The fake modem enforces the duty cycle, on its faster clock.
        limits = NodeLimits(airtime_s_per_day=864, downlinks_per_day=20_000, duty_cycle=1)
        config = simulation.config.model_copy(update={"sink": f"lorawan://{radio.device}", "lorawan": limits})
        assert "joined in EU868, at SF12" in check_lorawan(config)
        clock = ClockSynchroniser(simulation.outbox.state.clock, 2)
        node = replace(simulation.context, config=config, wakeup=wakeup, clock=clock)
        uplink = start_uplink(node, [], ConnectPolicy.INTERACTIVE)
        try:
            uplink.flush()
            wait_until(lambda: not simulation.outbox.backlog, 120)
            with pytest.raises(LinkError, match="no running sensor has it"):
                check_lorawan(config)
        finally:
            uplink.stop(NodePhase.STOPPED)
        simulation.assert_logged_once()
        assert radio.restricted_count and not radio.violations
        assert simulation.node.report.health.link == "lorawan"


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://host",
        "chirpstack+mqtt://user:hunter2@host",
        "tts+http://app:hunter2@host",
        "tts+mqtt://a:hunter2@[",
        "tts+mqtt://app:hunter2@host:port",
        "chirpstack+mqtt://host/a+b",
    ],
)
def test_bad_url_is_explained_without_its_password(url):
    with pytest.raises(ConfigError, match="--lorawan") as error:
        LorawanConfig.parse(url)
    assert "hunter2" not in str(error.value)
