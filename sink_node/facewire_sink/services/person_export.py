"""Exports everything that is held on one person, as a ZIP archive."""

import io
import json
import zipfile
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from pydantic_core import to_json

from facewire_common.clock import to_datetime
from facewire_common.errors import NotFoundError
from facewire_sink.events.feed import Feed
from facewire_sink.services.people import PeopleService
from facewire_sink.store import audit, people, person_export
from facewire_sink.store.database import Database
from facewire_sink.store.events import find_events

ExportFile = tuple[str, bytes | Iterable[bytes]]
"""A path in the archive, and its content: whole or in chunks."""
ExportSource = Callable[[int], Iterable[ExportFile]]
"""Given a person's id, yields what one feature holds on them."""

_BATCH_SIZE = 500
_NAME_FIELDS = ("person", "candidate", "truth", "first_person", "expired_person")
_ID_FIELDS = ("person_id", "expired_person_id")


class _ChunkBuffer(io.RawIOBase):
    """Unseekable, so that zipfile writes a stream. No copy of the archive reaches the sink's disk."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


class PersonExportService:
    def __init__(self, database: Database, people: PeopleService, feed: Feed) -> None:
        self._database, self._people, self._feed = database, people, feed
        self._sources: list[ExportSource] = [self._export_gallery, self._export_logs]

    def add_source(self, source: ExportSource) -> None:
        """Every feature that stores something about a person registers here."""
        self._sources.append(source)

    def list_event_ids(self, person_id: int) -> list[int]:
        """Return the events that the export counts as this person's."""
        with self._database.read() as connection:
            return person_export.list_event_ids(connection, person_id)

    def export_person(self, person_id: int, actor: str) -> Iterator[bytes]:
        """Raises PersonNotFoundError before the first chunk."""
        self._people.get_person(person_id)
        with self._database.write() as connection:
            audit.append_entry(connection, actor, "people.export", person_id=person_id)
        return self._generate_archive(person_id)

    def _generate_archive(self, person_id: int) -> Iterator[bytes]:
        buffer = _ChunkBuffer()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for path, content in (file for source in self._sources for file in source(person_id)):
                with archive.open(path, "w", force_zip64=not isinstance(content, bytes)) as member:
                    for chunk in [content] if isinstance(content, bytes) else content:
                        member.write(chunk)
                        yield buffer.drain()
        yield buffer.drain()

    def _export_gallery(self, person_id: int) -> Iterator[ExportFile]:
        photos = self._people.describe_photos(person_id)
        yield "person.json", to_json(self._people.get_person(person_id), indent=2)
        yield "photos.json", to_json(photos, indent=2)
        for photo in photos:
            with suppress(NotFoundError):  # It was enrolled from a sighting, or has just been erased.
                content, image_format = self._people.read_image(photo.id)
                yield f"photos/{photo.id}.{image_format}", content
        with self._database.read() as connection:
            features = person_export.list_features(connection, person_id)
            former_names = people.list_all_names(connection, person_id)[:-1]
        if former_names:
            yield "former_names.json", to_json(former_names, indent=2)
        yield "features.jsonl", (to_json(each._asdict()) + b"\n" for each in features)

    def _export_logs(self, person_id: int) -> Iterator[ExportFile]:
        yield "events.jsonl", self._generate_events(person_id)
        yield "audit.jsonl", self._generate_audit_entries(person_id)

    def _generate_events(self, person_id: int) -> Iterator[bytes]:
        name, event_ids = self._people.get_person(person_id).name, self.list_event_ids(person_id)
        for start in range(0, len(event_ids), _BATCH_SIZE):
            with self._database.read() as connection:
                records = find_events(connection, event_ids[start : start + _BATCH_SIZE])
            lines = []
            for _, record in sorted(records.items()):
                event = self._feed.build_event(record).model_dump(mode="json")
                # The archive is for its subject, so it names nobody else.
                event |= {field: None for field in _NAME_FIELDS if event[field] != name}
                event |= {field: None for field in _ID_FIELDS if event[field] != person_id}
                event["code"] = None if record.code is None else b64encode(record.code).decode()
                lines.append(f"{json.dumps(event, ensure_ascii=False)}\n")
            yield "".join(lines).encode()

    def _generate_audit_entries(self, person_id: int) -> Iterator[bytes]:
        after_id = 0
        while True:
            with self._database.read() as connection:
                entries = audit.list_entries(connection, after_id, _BATCH_SIZE)
            if not entries:
                return
            after_id = entries[-1].id
            for entry in entries:
                details = entry.details
                if person_id in (details.get("person_id"), details.get("into"), *details.get("person_ids", ())):
                    yield (
                        to_json({"at": to_datetime(entry.at_ms), "actor": entry.actor, "action": entry.action}) + b"\n"
                    )
