"""A gate's daily work: records, several cameras, datagrams, rules, search, presence and the Python client."""

import csv
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from facewire_common.errors import FacewireError
from facewire_common.pretrained import get_default_codec
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.photos import align_subject
from facewire_lab.bench.paths.inputs import count_clip_frames
from facewire_lab.bench.paths.scenario import EVENTS_PER_PERSON, Scenario, Step
from facewire_lab.testing.harness import find_free_ports
from facewire_lab.testing.simulated_node import generate_random_faces, get_embedder_profile

_GROUP_COUNT, _VISITS_PER_STRANGER = 10, 5
_STRANGER_FRACTION = 0.1
_TIMEOUT_S = 300


class OperationsScenario(Scenario):
    def iter_steps(self) -> Iterator[Step]:
        get_embedder_profile(self._models_argument)  # Raises ConfigError unless the models are learned.
        udp_address = f"127.0.0.1:{find_free_ports(1)[0]}"
        self._harness.start_sink("--models", self._models_argument, "--listen-udp", udp_address)
        yield from self._iter_import_steps()
        yield from self._iter_camera_steps(udp_address)
        yield from self._iter_ingest_steps()
        yield from self._iter_alert_steps()
        yield from self._iter_search_steps()
        yield from self._iter_report_steps()

    def _make_client_step(self, feature: str, count: int, unit: str, call: Callable[[], object]) -> Step:
        return self._make_call_step(feature, "Python", count, unit, call)

    def _count_events(self) -> int:
        return self._harness.client.get_stats().faces

    def _wait_until(self, condition: Callable[[], bool], description: str) -> None:
        deadline_s = time.monotonic() + _TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline_s:
                raise FacewireError(f"timed out after {_TIMEOUT_S} s waiting for {description}")
            time.sleep(0.05)

    def _iter_import_steps(self) -> Iterator[Step]:
        spreadsheet, count = self._gallery / "people.csv", self._people
        with spreadsheet.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["Name", "Employee ID", "Department", "Photo"])
            for index in range(count):
                photos = (
                    str(path.relative_to(self._gallery)) for path in list_images(self._gallery / f"person {index}")
                )
                writer.writerow([f"person {index}", index, f"group {index % _GROUP_COUNT}", ";".join(photos)])
        # Public data sets hold a few mislabelled photos, which would fail the command.
        command = "people", "import", spreadsheet, "--force"
        yield self._make_command_step("people import --dry-run", count, "people", *command, "--dry-run")
        yield self._make_command_step("people import", count, "people", *command)
        yield self._make_command_step("people import again", count, "people", *command)
        yield self._make_command_step("people set", count, "people", "people", "set", "person 0", "--group", "banned")
        yield self._make_client_step("people list", count, "people", lambda: list(self._harness.client.list_people()))

    def _iter_camera_steps(self, udp_address: str) -> Iterator[Step]:
        harness, visit_count = self._harness, self._people // 5
        harness.run("node", "add", "door", "--out", harness.config("door"), "--thumbnails")
        harness.replay("door", self._inputs.people[0][0])  # Fetches the bundle.
        first, second = (
            self._inputs.write_clip(harness.directory / f"{each}.mp4", (640, 480), visit_count) for each in "ab"
        )
        frame_count, photo_count = count_clip_frames(visit_count), len(list_images(self._gallery))
        yield self._make_sensor_step("thumbnails", frame_count, "frames", "door", first)
        yield self._make_sensor_step("two cameras", 2 * frame_count, "frames", "door", first, "--source", second)
        yield self._make_sensor_step(
            "UDP", photo_count, "photos", "door", self._gallery, "--sink", f"udp://{udp_address}"
        )

        expected_count = self._count_events() + photo_count
        sensor = harness.start_sensor("door", self._gallery, "--watch")
        wait = partial(self._wait_until, lambda: self._count_events() >= expected_count, "the watched photos")
        yield self._make_call_step("sensor, --watch", "CLI", photo_count, "photos", wait)
        yield self._make_command_step("thumbnail", 1, "picture", "thumbnail", 1, "--out", harness.directory / "1.jpg")
        event_ids = range(2, 2 + visit_count)
        fetch = partial(harness.client.fetch_thumbnail, timeout_s=30)
        yield self._make_client_step("thumbnail", visit_count, "pictures", lambda: list(map(fetch, event_ids)))
        sensor.terminate()

    def _iter_ingest_steps(self) -> Iterator[Step]:
        harness, rng, count = self._harness, np.random.default_rng(0), self._people * EVENTS_PER_PERSON
        codec = get_default_codec(self._models.spec)
        assert codec is not None
        crops = (
            align_subject(self._models, paths[0].read_bytes(), is_crop=False)
            for paths in self._inputs.people[: self._people]
        )
        enrolled = np.array([self._models.extract(crop) for crop in crops])
        stranger_count = round(count * _STRANGER_FRACTION)
        strangers = generate_random_faces(rng, np.zeros_like(enrolled[:1]), stranger_count // _VISITS_PER_STRANGER)
        faces = [
            *generate_random_faces(rng, enrolled, count - stranger_count),
            *generate_random_faces(rng, 3 * strangers, stranger_count),
        ]
        codes = [codec.encode(faces[index]) for index in rng.permutation(count)]
        for index in range(_GROUP_COUNT):
            harness.client.add_rule(name=f"group {index}", groups=[f"group {index}"])
        yield self._make_command_step("rule add", 1, "rule", "rule", "add", "strangers", "--strangers")

        def send_sightings() -> None:
            for offset, direction in enumerate(("in", "out")):
                harness.add_node(direction, direction=direction)
                self._send_sightings(direction, codes[offset::2])

        yield self._make_call_step("ATC ingest, with rules", "ZeroMQ", count, "faces", send_sightings)
        self._send_sightings("in", [codec.encode(strangers[0])])
        wait = partial(self._wait_until, harness.is_newest_event_numbered, "strangers' numbers")
        yield self._make_call_step("strangers numbered after that", "REST", stranger_count, "faces", wait)

    def _iter_alert_steps(self) -> Iterator[Step]:
        client, event_count = self._harness.client, self._count_events()
        trial = "rule", "add", "trial", "--everybody", "--trial"
        yield self._make_command_step("rule --trial", event_count, "events", *trial)
        yield self._make_client_step(
            "rule --trial", event_count, "events", partial(client.run_trial, name="trial", everybody=True)
        )
        count = next(client.list_alerts(order="newest", page_size=1)).id
        yield self._make_command_step("alerts", count, "alerts", "alerts")
        yield self._make_client_step("alerts", count, "alerts", lambda: list(client.list_alerts()))
        yield self._make_command_step("alerts acknowledge", count, "alerts", "alerts", "acknowledge", "--all")

    def _iter_search_steps(self) -> Iterator[Step]:
        client, count, photo = self._harness.client, self._count_events(), self._inputs.people[0][1]
        yield self._make_command_step("search, first", count, "events", "search", photo)
        yield self._make_command_step("search", count, "events", "search", photo)
        yield self._make_client_step("search", count, "events", partial(client.search_photo, photo))
        yield self._make_command_step("search --person", count, "events", "search", "--person", "person 0")
        yield self._make_command_step("strangers list", count, "events", "strangers", "list")
        yield self._make_client_step("strangers list", count, "events", client.list_strangers)
        stranger = client.list_strangers().items[0].id
        yield self._make_command_step("strangers name", count, "events", "strangers", "name", stranger, "visitor")

    def _iter_report_steps(self) -> Iterator[Step]:
        harness, client, count = self._harness, self._harness.client, self._count_events()
        yield self._make_command_step("presence", count, "events", "presence", "--all")
        yield self._make_client_step("presence", count, "events", client.list_presence)
        yield self._make_command_step("attendance --csv", count, "events", "attendance", "--csv")
        yield self._make_client_step("attendance", count, "events", client.report_attendance)
        yield self._make_client_step("events", count, "events", lambda: sum(1 for _ in client.list_events()))

        def replay_stream() -> None:
            with client.stream_events(after=0) as stream:
                sum(1 for _ in islice(stream, count // 10))

        yield self._make_client_step("stream, resumed", count // 10, "messages", replay_stream)
        yield self._make_client_step("metrics", count, "events", client.get_metrics)
        export = "people", "export", "person 1", "--out", harness.directory / "person.zip"
        yield self._make_command_step("people export", count, "events", *export)
        yield self._make_command_step(
            "people merge", count, "events", "people", "merge", "person 2", "person 3", "--force"
        )
        yield self._make_command_step("people remove", count, "events", "people", "remove", "person 1")
