"""Enrolment, identification, sensors, the event log, backup and the lab."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from facewire_common.datatypes import Pixels
from facewire_common.pretrained import get_default_codec
from facewire_common.protocol.messages import Mode
from facewire_common.vision.image_io.discovery import list_images
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_common.vision.photos import find_faces
from facewire_lab.bench.paths.inputs import Inputs, count_clip_frames, read_photos
from facewire_lab.bench.paths.scenario import EVENTS_PER_PERSON, JPEG_BATCH_SIZE, Scenario, Step
from facewire_lab.testing.harness import ProcessHarness

_JPEG_QUALITY = 30


class RecognitionScenario(Scenario):
    def __init__(self, harness: ProcessHarness, inputs: Inputs, models: str, people: int) -> None:
        super().__init__(harness, inputs, models, people)
        self._photos = read_photos(list_images(self._gallery))
        self._phone_photo_count = max(1, people // 10)
        self._phone_directory = inputs.write_phone_photos(harness.directory / "phone", self._phone_photo_count)
        self._crops: list[Pixels] = []

    def iter_steps(self) -> Iterator[Step]:
        yield self._make_call_step(
            "start, new site", "CLI", 1, "sink", partial(self._harness.start_sink, "--models", self._models_argument)
        )
        yield self._make_command_step("--help", 1, "call", "--help")
        yield from self._iter_photo_steps()
        yield from self._iter_sensor_steps()
        yield from self._iter_ingest_steps()
        yield from self._iter_log_steps()
        yield from self._iter_change_steps()

    def _iter_photo_steps(self) -> Iterator[Step]:
        count, models = len(self._photos), ("--models", self._models_argument)
        yield self._make_command_step("enroll", count, "photos", "enroll", self._gallery)
        yield self._make_command_step("enroll again", count, "photos", "enroll", self._gallery)
        yield self._make_command_step(
            "enroll, 12 MP", self._phone_photo_count, "photos", "enroll", self._phone_directory
        )
        yield self._make_command_step("people list", self._people, "people", "people", "list")
        yield self._make_command_step("identify", count, "photos", "identify", self._gallery)
        yield self._make_call_step("identify", "REST", count, "photos", self._identify)
        yield self._make_call_step("the models alone", "Python", count, "photos", self._extract)
        yield self._make_command_step(
            "identify, 12 MP", self._phone_photo_count, "photos", "identify", self._phone_directory
        )
        yield self._make_command_step("detect", count, "photos", "detect", self._gallery, *models)
        yield self._make_command_step(
            "detect, 12 MP", self._phone_photo_count, "photos", "detect", self._phone_directory, *models
        )

    def _identify(self) -> None:
        for photo in self._photos:
            self._harness.call("POST", "/identify", files={"file": photo})

    def _extract(self) -> None:
        for photo in self._photos:
            for face in find_faces(self._models, photo, is_crop=False):
                if face.crop is not None:
                    self._models.extract(face.crop)
                    self._crops.append(face.crop)

    def _iter_sensor_steps(self) -> Iterator[Step]:
        harness, visits = self._harness, self._people // 5

        def make_sensor_step(feature: str, count: int, unit: str, source: Path, mode: str = "atc") -> Step:
            return self._make_sensor_step(feature, count, unit, mode, source)

        for mode in ("atc", "cta", "local"):
            harness.add_node(mode, mode)
            harness.replay(mode, self._inputs.people[0][0])  # Fetches the bundle.
        yield make_sensor_step("one photo", 1, "photo", self._inputs.people[1][0])
        for mode in ("atc", "cta", "local"):
            yield make_sensor_step(f"stills, {mode}", len(self._photos), "photos", self._gallery, mode)
        yield make_sensor_step("stills, 12 MP", self._phone_photo_count, "photos", self._phone_directory)
        for size in ((640, 480), (1920, 1080)):
            clip = self._inputs.write_clip(harness.directory / f"{size[1]}.mp4", size, visits)
            yield make_sensor_step(f"{size[1]}p video", count_clip_frames(visits), "frames", clip)

    def _iter_ingest_steps(self) -> Iterator[Step]:
        crops = self._crops[:JPEG_BATCH_SIZE]
        yield self._make_ingest_step(Mode.CTA, [encode_jpeg(crop, _JPEG_QUALITY) for crop in crops], self._people * 10)
        if (codec := get_default_codec(self._models.spec)) is not None:
            codes = [codec.encode(self._models.extract(crop)) for crop in crops]
            yield self._make_ingest_step(Mode.ATC, codes, self._people * EVENTS_PER_PERSON)

    def _make_ingest_step(self, mode: Mode, payloads: list[bytes], count: int) -> Step:
        send = partial(self._send_sightings, mode.name.lower(), list(islice(cycle(payloads), count)), mode)
        return self._make_call_step(f"{mode.name} ingest", "ZeroMQ", count, "faces", send)

    def _iter_log_steps(self) -> Iterator[Step]:
        harness = self._harness
        count, backup = harness.call("GET", "/stats")["faces"], harness.directory / "site.backup"
        yield self._make_command_step("events", count, "events", "events")
        yield self._make_command_step("events --json", count, "events", "events", "--json")
        yield self._make_command_step("events --csv", count, "events", "events", "--csv")
        yield self._make_call_step("events.csv", "REST", count, "events", partial(harness.api.get, "/events.csv"))
        yield self._make_command_step("stats", count, "events", "stats")
        yield self._make_command_step("strangers list", count, "events", "strangers", "list")
        yield self._make_command_step("backup", count, "events", "backup", backup)
        yield self._make_command_step(
            "restore", count, "events", "restore", backup, "--data", harness.directory / "restored"
        )

    def _iter_change_steps(self) -> Iterator[Step]:
        harness, count = self._harness, len(self._photos)
        yield self._make_command_step("people remove", self._people, "people", "people", "remove", "person 0")
        yield self._make_call_step("start", "CLI", count, "photos", self._restart)
        other_models = "fg11-ht-l2-s1" if self._models_argument == "builtin" else "builtin"
        yield self._make_call_step(
            "change models", "CLI", count, "photos", partial(self._restart, "--models", other_models)
        )
        yield self._make_command_step("codec fit", count, "photos", "codec", "fit")
        yield self._make_command_step("people remove, with a refit", count, "photos", "people", "remove", "person 1")
        options = "--models", self._models_argument, "--splits", 1
        yield self._make_command_step("lab evaluate", count, "photos", "lab", "evaluate", self._gallery, *options)
        output_directory = harness.directory / "report"
        yield self._make_command_step(
            "lab compare", count, "photos", "lab", "compare", self._gallery, *options, "--out", output_directory
        )

    def _restart(self, *arguments: object) -> None:
        self._harness.sink.terminate()
        self._harness.sink.wait()
        self._harness.start_sink(*arguments)
