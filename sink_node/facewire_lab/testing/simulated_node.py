"""Simulated nodes that speak the real protocol, and synthetic galleries, for load tests."""

import threading
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from facewire_common.address import Address
from facewire_common.datatypes import ExtractorProfile, Floats
from facewire_common.errors import ConfigError, LinkError
from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import unpack_down
from facewire_common.transport.request_client import RequestClient
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.transport.zeromq.client import connect
from facewire_common.vision.registry import resolve_models
from facewire_sensor.storage.state import generate_random_id
from facewire_sink.store import copying, people
from facewire_sink.store.database import FILE_NAME, Database

_TIMEOUT_S = 30


def build_idle_status(origin: m.Origin) -> m.Status:
    return m.Status(
        origin, m.NodePhase.ONLINE, m.Mode.ATC, None, m.CameraState.OK, m.ImageQuality.OK,
        0, 0, 0, (0, 0, 0), (0, 0, 0, 0, 0),
        None, 0, False, 150, 0, 0, None,
    )  # fmt: skip


class SimulatedNode:
    def __init__(self, config: Path, wakeup: WakeupSocket) -> None:
        values, self._wakeup = tomllib.loads(config.read_text("utf-8")), wakeup
        address, never = Address.parse(values["sink"]), threading.Event()
        self.connection = connect(address, values["sink_public_key"], values["secret_key"], _TIMEOUT_S, never)
        self._client = RequestClient(self.connection, wakeup)
        self.origin, self.sequence = m.Origin(generate_random_id(), b""), 1

    def receive(self, timeout_s: float = _TIMEOUT_S) -> m.DownlinkMessage:
        if (data := self.connection.receive(timeout_s, self._wakeup)) is None:
            raise LinkError("the sink did not answer")
        return unpack_down(data)

    def request(self, message: m.UplinkMessage | bytes) -> m.DownlinkMessage:
        """Return the reply or the Refusal. Bytes bypass the client, so that tests can send malformed messages."""
        if not isinstance(message, bytes):
            return self._client.exchange(message)
        self.connection.send(message)
        while isinstance(reply := self.receive(), m.Plan):
            pass
        return reply

    def handshake(self, mode: m.Mode = m.Mode.ATC, status: m.Status | None = None) -> m.Plan:
        """Send Hello, and adopt the plan's first bundle without downloading it."""
        status = status or build_idle_status(self.origin)
        welcome = self.request(m.Hello(self.origin.run_id, mode, mode is m.Mode.CTA, status))
        if not isinstance(welcome, m.Welcome):
            raise LinkError(f"the sink answered hello with {welcome}")
        self.origin = self.origin._replace(bundle_tag=welcome.plan.bundles[0][: m.TAG_BYTES])
        return welcome.plan

    def batch(self, payloads: Sequence[bytes], mode: m.Mode = m.Mode.ATC) -> m.Batch:
        """Each sighting's frame is its sequence number."""
        first, self.sequence = self.sequence, self.sequence + len(payloads)
        sightings = tuple(m.Sighting(0, frame, 200, 140, 150, 190, data) for frame, data in enumerate(payloads, first))
        return m.Batch(self.origin, mode, first, sightings)

    def close(self) -> None:
        self.connection.close()


def get_embedder_profile(models: str) -> ExtractorProfile:
    profile = resolve_models(models)[0].profile
    if not profile.unit_length:
        raise ConfigError("this benchmark invents embeddings, so it needs learned models; give --models")
    return profile


def generate_random_faces(rng: np.random.Generator, centres: Floats, count: int) -> Floats:
    """Unit vectors, each near one of `centres` in turn, at about the cosine that two photos of one person have."""
    noise = rng.standard_normal((count, centres.shape[1])) * 0.7 / np.sqrt(centres.shape[1])
    vectors = centres[np.arange(count) % len(centres)] + noise
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


@contextmanager
def create_site(data: Path, url: str | None) -> Iterator[Database]:
    """Raises ConfigError rather than put invented people in a real site."""
    data.mkdir()
    with closing(Database(url or data / FILE_NAME)) as database:
        with database.read() as connection:
            if not copying.is_empty(connection):
                raise ConfigError(f"{database.backend.name} holds a site; give the benchmark a new, empty database")
        yield database


def seed_gallery(database: Database, profile: ExtractorProfile, count: int, rng: np.random.Generator) -> Floats:
    """Enrol `count` invented people, three faces each, in a site whose sink is not running. Returns their centres."""
    centres = generate_random_faces(rng, np.zeros((1, profile.dimensions), np.float32), count)
    with database.write() as connection:
        for number, centre in enumerate(centres):
            person_id = people.add(connection, f"Person {number}")
            for shot, face in enumerate(generate_random_faces(rng, centre[None], 3)):
                photo_id = people.add_photo(connection, person_id, f"{number}/{shot}", None, None)
                people.add_features(connection, photo_id, profile.extractor_id, face)
    return centres
