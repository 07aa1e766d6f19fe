"""A scenario is a sequence of measured steps on a new site."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from facewire_common.errors import LinkError
from facewire_common.protocol.messages import MAX_BATCH_SIGHTINGS, Ack, Mode
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.vision.registry import load_models
from facewire_lab.bench.paths.inputs import Inputs
from facewire_lab.bench.paths.meter import Measurement, measure_call, measure_command
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import SimulatedNode

EVENTS_PER_PERSON = 500
JPEG_BATCH_SIZE = 64


class Step(NamedTuple):
    feature: str
    interface: str
    amount: int
    unit: str
    measure: Callable[[], Measurement]


class Scenario(ABC):
    def __init__(self, harness: ProcessHarness, inputs: Inputs, models: str, people: int) -> None:
        self._harness, self._inputs, self._models_argument, self._people = harness, inputs, models, people
        self._models = load_models(models)
        self._gallery = inputs.write_gallery(harness.directory / "gallery", people)

    @abstractmethod
    def iter_steps(self) -> Iterator[Step]:
        """Each must be measured before the next is generated."""

    def _make_command_step(self, feature: str, count: int, unit: str, *arguments: object) -> Step:
        return Step(feature, "CLI", count, unit, partial(measure_command, self._harness, *arguments))

    def _make_call_step(self, feature: str, interface: str, count: int, unit: str, call: Callable[[], object]) -> Step:
        return Step(feature, interface, count, unit, partial(measure_call, self._harness, call))

    def _make_sensor_step(self, feature: str, count: int, unit: str, node: str, source: Path, *options: object) -> Step:
        paths = "--config", self._harness.config(node), "--state", self._harness.directory / node, "--source", source
        return self._make_command_step(f"sensor, {feature}", count, unit, "sensor", *paths, *options)

    def _send_sightings(self, node_name: str, payloads: list[bytes], mode: Mode = Mode.ATC) -> None:
        batch_size = JPEG_BATCH_SIZE if mode is Mode.CTA else MAX_BATCH_SIGHTINGS
        with closing(WakeupSocket()) as wakeup, closing(SimulatedNode(self._harness.config(node_name), wakeup)) as node:
            node.handshake(mode)
            for start in range(0, len(payloads), batch_size):
                if not isinstance(reply := node.request(node.batch(payloads[start : start + batch_size], mode)), Ack):
                    raise LinkError(f"the sink answered a batch with {reply}")
