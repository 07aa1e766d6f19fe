"""Lists, adds, edits and merges people."""

from datetime import date, datetime
from functools import partial

from pydantic import BaseModel, Field

from facewire_common.clock import to_datetime, unix_time_ms
from facewire_common.config import StrictModel
from facewire_common.errors import (
    ConflictError,
    IdentityMismatchError,
    NotFoundError,
    PersonExistsError,
    PersonNotFoundError,
)
from facewire_common.vision.quality import Embedding
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.gallery.attributes import IsoDate, clean_attributes, merge_attributes
from facewire_sink.gallery.consistency import select_consistent_faces
from facewire_sink.gallery.directory import MERGED_PEOPLE, PersonDirectory, clean_name, normalise_name
from facewire_sink.nodes.planner import Planner
from facewire_sink.store import audit, bundles, events, people
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.people import PersonAttributes, PersonRecord, PhotoOwner

__all__ = ["PeopleService", "Person", "PersonChanges", "Photo", "PhotoOwner"]


class Person(BaseModel):
    id: int
    name: str
    photos: int
    created_at: datetime
    external_id: str | None = Field(description="Their id in another system, such as a staff number. Unique.")
    groups: list[str]
    expires_on: date | None = Field(description="The last day on which they are named, in the site's time zone.")
    expired: bool


class Photo(BaseModel):
    id: int
    file_name: str | None = Field(description="Null for a sighting, and if the name was not recorded.")
    quality: float | None = Field(description="Of the face, from 0 to 1.")
    has_image: bool = Field(description="False for a face that was enrolled from a sighting.")
    event_id: int | None = Field(description="That sighting.")


class PersonChanges(StrictModel):
    """Fields left out stay as they are. Null clears any but the name."""

    name: str | None = None
    external_id: str | None = None
    groups: list[str] | None = None
    expires_on: IsoDate | None = None


class PeopleService:
    def __init__(
        self, database: Database, directory: PersonDirectory, bundle_registry: BundleRegistry, planner: Planner
    ) -> None:
        self._database, self._directory, self._bundle_registry = database, directory, bundle_registry
        self._planner, self._gallery_index = planner, bundle_registry.gallery_index

    def list_people(self, after_id: int, limit: int, name: str | None) -> list[Person]:
        with self._database.read() as connection:
            records = people.list_people(connection, after_id, limit, name and normalise_name(name))
        return list(map(self._build_person, records))

    def get_person(self, person_id: int) -> Person:
        for person in self.list_people(person_id - 1, 1, None):
            if person.id == person_id:
                return person
        raise PersonNotFoundError(f"nobody has the id {person_id}")

    def _build_person(self, record: PersonRecord) -> Person:
        return Person(
            id=record.id,
            name=record.name,
            photos=record.photo_count,
            created_at=to_datetime(record.created_at_ms),
            external_id=record.attributes.external_id,
            groups=list(record.attributes.groups),
            expires_on=record.attributes.expires_on,
            expired=self._directory.is_expired(record.id, unix_time_ms()),
        )

    def describe_photos(self, person_id: int) -> list[Photo]:
        self._directory.get_name(person_id)
        with self._database.read() as connection:
            summaries = people.list_photo_summaries(connection, person_id, self._gallery_index.profile.extractor_id)
        return [Photo(**each._replace(quality=each.quality and round(each.quality, 4))._asdict()) for each in summaries]

    def read_image(self, photo_id: int) -> tuple[bytes, str]:
        """Return a photo as it is stored, and its format: "jpeg" or "png"."""
        with self._database.read() as connection:
            if (content := people.find_photo_content(connection, photo_id)) is None:
                raise NotFoundError(f"no photo with an image has the id {photo_id}")
        return content, "png" if content.startswith(b"\x89PNG") else "jpeg"

    def count_photos(self, person_id: int | None) -> int:
        with self._database.read() as connection:
            return people.count_photos(connection, person_id)

    def list_photos(self, person_id: int | None, offset: int, limit: int) -> list[PhotoOwner]:
        with self._database.read() as connection:
            return people.list_photos(connection, person_id, offset, limit)

    def find_photo(self, photo_id: int) -> PhotoOwner | None:
        with self._database.read() as connection:
            return people.find_photo_owner(connection, photo_id)

    def find_photo_embedding(self, photo_id: int) -> Embedding | None:
        """Return None if the photo has no features under the site's current models."""
        with self._database.read() as connection:
            return people.find_photo_embedding(connection, photo_id, self._gallery_index.profile.extractor_id)

    def add(self, name: str, actor: str, *, ignore_case: bool = False) -> None:
        """Add a person without photos. Raises PersonExistsError."""
        name = clean_name(name)
        with self._database.write() as connection:
            if (self._directory.find_ignoring_case if ignore_case else self._directory.find)(name) is not None:
                raise PersonExistsError(f"{name!r} is already enrolled")
            person_id = people.add(connection, name)
            audit.append_entry(connection, actor, "people.add", person_id=person_id)
            self._database.on_commit(partial(self._directory.put, person_id, name))

    def rename(self, person_id: int, name: str, actor: str) -> None:
        self.change(person_id, PersonChanges(name=name), actor)

    def change(self, person_id: int, changes: PersonChanges, actor: str) -> None:
        """Apply all of the fields that are set in `changes`, or none."""
        fields = changes.model_dump(exclude_unset=True)
        with self._database.write() as connection:
            self._directory.get_name(person_id)
            if "name" in fields:
                self.write_name(connection, person_id, clean_name(fields.pop("name") or ""), actor)
            if fields:
                attributes = clean_attributes(self._directory.get_attributes(person_id)._replace(**fields))
                self._check_external_id(person_id, attributes.external_id)
                self.write_attributes(connection, person_id, attributes, actor)
        self._planner.replan()

    def _check_external_id(self, person_id: int, external_id: str | None) -> None:
        for other_id, attributes in self._directory.attributes.items() if external_id else ():
            if attributes.external_id == external_id and other_id != person_id:
                raise ConflictError(f"the external id {external_id!r} belongs to {self._directory.get_name(other_id)}")

    def write_name(self, connection: Connection, person_id: int, name: str, actor: str) -> None:
        """Call in a write transaction, and replan after it."""
        if self._directory.find(name) not in (None, person_id):
            raise PersonExistsError(f"{name!r} is already enrolled")
        people.rename(connection, person_id, name)
        audit.append_entry(connection, actor, "people.rename", person_id=person_id)
        self._database.on_commit(partial(self._directory.put, person_id, name))

    def write_attributes(
        self, connection: Connection, person_id: int, attributes: PersonAttributes, actor: str
    ) -> None:
        """Call in a write transaction, and replan after it."""
        values = zip(attributes._fields, attributes, self._directory.get_attributes(person_id), strict=True)
        if fields := [field for field, new_value, old_value in values if new_value != old_value]:
            people.set_attributes(connection, person_id, attributes)
            # The values could identify the person after their erasure.
            audit.append_entry(connection, actor, "people.set", person_id=person_id, fields=fields)
            self._database.on_commit(partial(self._directory.put_attributes, person_id, attributes))

    def merge(self, source_id: int, target_id: int, actor: str, *, force: bool = False) -> None:
        """Move all that the source has to the target. Raises IdentityMismatchError unless `force` is set."""
        if source_id == target_id:
            raise ConflictError("a person cannot be merged with themselves")

        def update_memory() -> None:
            self._directory.remove(source_id, merged_into=target_id)
            self._gallery_index.merge_people(source_id, target_id)
            self._bundle_registry.reload_records()

        with self._database.write() as connection:
            source_name, target_name = map(self._directory.get_name, (source_id, target_id))
            if not (force or self._is_same_person(connection, source_id, target_id)):
                raise IdentityMismatchError(f"the faces of {source_name} do not match those of {target_name}")
            source, target = map(self._directory.get_attributes, (source_id, target_id))
            if not force and len({source.external_id, target.external_id} - {None}) > 1:
                raise IdentityMismatchError(f"{source_name} and {target_name} have different external ids")
            people.merge(connection, source_id, target_id)
            self.write_attributes(connection, target_id, merge_attributes(source, target), actor)
            events.reassign_events(connection, source_id, target_id)
            bundles.reassign(connection, source_id, target_id)
            MERGED_PEOPLE.write(connection, MERGED_PEOPLE.read(connection) | {str(source_id): target_id})
            details = {"force": True} if force else {}
            audit.append_entry(connection, actor, "people.merge", person_id=source_id, into=target_id, **details)
            self._database.on_commit(update_memory)
        self._gallery_index.recogniser.refresh()
        self._planner.replan()

    def _is_same_person(self, connection: Connection, source_id: int, target_id: int) -> bool:
        profile = self._gallery_index.profile
        source, target = (people.read_reference_features(connection, profile, each) for each in (source_id, target_id))
        if not (len(source) and len(target)):
            return True
        return bool(select_consistent_faces(profile, source, target).mean() > 0.5)
