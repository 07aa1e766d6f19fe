from contextlib import ExitStack
from uuid import uuid4

import pytest

from facewire_common.address import Address
from facewire_sink.container import SinkOptions, open_services
from tests.common.vision_samples import EMBEDDER_TABLE, channel_mean_embedder
from tests.datagram.simulation import SimulatedModem, Simulation

LOOPBACK = Address("127.0.0.1", 0)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    (directory / "embedder.onnx").write_bytes(channel_mean_embedder(copies=16))
    calibration = "impostor_cosine = [[0.01, 0.3], [0.001, 0.4]]"
    (directory / "models.toml").write_text(f'[detector]\nkind = "evolved"\n{EMBEDDER_TABLE}{calibration}\n')
    return directory


@pytest.fixture(scope="session")
def open_sink(tmp_path_factory, models):
    def open_sink(**options):
        directory = tmp_path_factory.mktemp("site")
        return open_services(
            SinkOptions(directory, LOOPBACK, str(models), listen_udp=LOOPBACK, **options), lambda *_: None
        )

    return open_sink


@pytest.fixture(scope="module")
def services(open_sink):
    with open_sink() as services:
        yield services


@pytest.fixture
def simulate(services, models, tmp_path):
    """Starts a node, over UDP or, with `radio` as the arguments of SimulatedModem, over LoRaWAN."""
    with ExitStack() as stack:

        def start(radio=(), site=services, **options):
            (directory := tmp_path / uuid4().hex).mkdir()
            simulation = Simulation(site, directory, models, **options)
            simulation.modem = SimulatedModem(simulation, *radio) if radio else None
            simulation.start_node()
            stack.callback(lambda: simulation.outbox.close())
            return simulation

        yield start
