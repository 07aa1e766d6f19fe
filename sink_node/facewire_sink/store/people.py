"""Queries for people, their photos and the features of those photos."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, delete, exists, func, insert, select, true, update

from facewire_common.clock import unix_time_ms
from facewire_common.datatypes import ExtractorProfile, Floats, GalleryFaces
from facewire_common.vision.quality import LOW_QUALITY, Embedding
from facewire_sink.store import bulk, changes
from facewire_sink.store.schema import features, people, photos

_VECTOR_DTYPE = np.dtype("<f2")


class PersonAttributes(NamedTuple):
    external_id: str | None = None
    groups: tuple[str, ...] = ()
    expires_on: date | None = None
    """The last day on which the person is valid, in the site's time zone."""


class PersonRecord(NamedTuple):
    id: int
    name: str
    created_at_ms: int
    photo_count: int
    attributes: PersonAttributes


class PhotoRecord(NamedTuple):
    id: int
    person_id: int
    content: bytes | None
    landmarks: Floats | None


class PhotoSummary(NamedTuple):
    id: int
    file_name: str | None
    quality: float | None
    has_image: bool
    event_id: int | None


class PhotoOwner(NamedTuple):
    """A photo's id, with the id and name of its person."""

    id: int
    person_id: int
    name: str


_PHOTO_OWNERS = select(photos.c.id, photos.c.person_id, people.c.name).join_from(
    photos, people, photos.c.person_id == people.c.id
)


def read_names(connection: Connection) -> dict[int, str]:
    return {row.id: row.name for row in connection.execute(select(people.c.id, people.c.name))}


def _to_attributes(row: Row[Any]) -> PersonAttributes:
    expires_on = date.fromisoformat(row.expires_on) if row.expires_on else None
    return PersonAttributes(row.external_id, tuple(row.groups or ()), expires_on)


def read_attributes(connection: Connection) -> dict[int, PersonAttributes]:
    """Omits the people who have no attribute set."""
    is_set = people.c.external_id.is_not(None) | people.c.groups.is_not(None) | people.c.expires_on.is_not(None)
    return {row.id: _to_attributes(row) for row in connection.execute(select(people).where(is_set))}


def set_attributes(connection: Connection, person_id: int, attributes: PersonAttributes) -> None:
    changes.record_change(connection, changes.PEOPLE, [person_id])
    values = {
        "external_id": attributes.external_id,
        "groups": list(attributes.groups) or None,
        "expires_on": attributes.expires_on.isoformat() if attributes.expires_on else None,
    }
    connection.execute(update(people).where(people.c.id == person_id).values(values))


def list_people(connection: Connection, after: int, limit: int, name: str | None = None) -> list[PersonRecord]:
    if name is not None and "\0" in name:  # No name contains NUL, and PostgreSQL rejects it even in a comparison.
        return []
    count = select(func.count()).where(photos.c.person_id == people.c.id).scalar_subquery()
    query = select(people, count.label("photos")).where(people.c.id > after).order_by(people.c.id).limit(limit)
    rows = connection.execute(query if name is None else query.where(people.c.name == name))
    return [PersonRecord(row.id, row.name, row.created_at, row.photos, _to_attributes(row)) for row in rows]


def list_ids_with_photos(connection: Connection) -> list[int]:
    return list(connection.scalars(select(photos.c.person_id).distinct().order_by(photos.c.person_id)))


def add(connection: Connection, name: str) -> int:
    values = {"name": name, "created_at": unix_time_ms()}
    person_id = int(connection.execute(insert(people).returning(people.c.id), values).scalar_one())
    changes.record_change(connection, changes.PEOPLE, [person_id])
    return person_id


def list_all_names(connection: Connection, person_id: int) -> list[str]:
    """Return the names from before renames and merges, and last the current one. Empty for an unknown id."""
    row = connection.execute(select(*people.c["former_names", "name"]).where(people.c.id == person_id)).first()
    return [] if row is None else [*(row.former_names or ()), row.name]


def _write_names(connection: Connection, person_id: int, names: Sequence[str]) -> None:
    """The last of `names` becomes the current name, and the others the former names."""
    former_names = [name for name in dict.fromkeys(names) if name != names[-1]]
    values = {"name": names[-1], "former_names": former_names or None}
    connection.execute(update(people).where(people.c.id == person_id).values(values))


def rename(connection: Connection, person_id: int, name: str) -> None:
    changes.record_change(connection, changes.PEOPLE, [person_id])
    _write_names(connection, person_id, [*list_all_names(connection, person_id), name])


def merge(connection: Connection, source_id: int, target_id: int) -> None:
    changes.record_change(connection, changes.FACES, [target_id])
    connection.execute(update(photos).where(photos.c.person_id == source_id).values(person_id=target_id))
    _write_names(connection, target_id, list_all_names(connection, source_id) + list_all_names(connection, target_id))
    remove(connection, source_id)


def remove(connection: Connection, person_id: int) -> None:
    for topic in (changes.PEOPLE, changes.FACES):
        changes.record_change(connection, topic, [person_id])
    is_owned = photos.c.person_id == person_id
    connection.execute(delete(features).where(features.c.photo_id.in_(select(photos.c.id).where(is_owned))))
    connection.execute(delete(photos).where(is_owned))
    connection.execute(delete(people).where(people.c.id == person_id))


def find_photos_by_digest(connection: Connection, digests: Sequence[str]) -> dict[str, PhotoOwner]:
    query = _PHOTO_OWNERS.add_columns(photos.c.digest).where(photos.c.digest.in_(digests))
    return {row.digest: PhotoOwner._make(row[:-1]) for row in connection.execute(query)}


def find_photo_owner(connection: Connection, photo_id: int) -> PhotoOwner | None:
    row = connection.execute(_PHOTO_OWNERS.where(photos.c.id == photo_id)).first()
    return None if row is None else PhotoOwner._make(row)


def add_photo(
    connection: Connection,
    person_id: int,
    digest: str,
    content: bytes | None,
    landmarks: Floats | None,
    event_id: int | None = None,
    file_name: str | None = None,
) -> int:
    changes.record_change(connection, changes.FACES, [person_id])
    points = None if landmarks is None else landmarks.tolist()
    values = {"person_id": person_id, "digest": digest, "content": content, "landmarks": points, "event_id": event_id}
    statement = insert(photos).returning(photos.c.id)
    return int(connection.execute(statement, values | {"file_name": file_name}).scalar_one())


def add_features(
    connection: Connection, photo_id: int, extractor_id: str, vector: Floats, quality: float | None = None
) -> None:
    values = {"photo_id": photo_id, "extractor_id": extractor_id, "vector": vector.astype(_VECTOR_DTYPE).tobytes()}
    connection.execute(insert(features), values | {"quality": quality})


def set_quality(connection: Connection, photo_id: int, extractor_id: str | None, quality: float) -> None:
    """With `extractor_id` None, set it for every extractor."""
    statement = update(features).where(features.c.photo_id == photo_id).values(quality=quality)
    connection.execute(statement if extractor_id is None else statement.where(features.c.extractor_id == extractor_id))


def set_content(connection: Connection, photo_id: int, content: bytes) -> None:
    connection.execute(update(photos).where(photos.c.id == photo_id).values(content=content))


def read_features(
    connection: Connection, extractor_id: str, person_ids: Collection[int] | None = None
) -> Iterator[GalleryFaces]:
    """Yield batches of faces: those of `person_ids`, or by default everybody's."""
    columns = photos.c.person_id, features.c.vector, features.c.quality, photos.c.content.is_(None)
    query = select(*columns).join_from(photos, features)
    query = query.where(features.c.extractor_id == extractor_id).order_by(photos.c.id)
    for condition in [true()] if person_ids is None else map(photos.c.person_id.in_, bulk.split_batches(person_ids)):
        for rows in connection.execute(query.where(condition)).partitions(500):
            owner_ids, vectors, qualities, from_sighting = zip(*rows, strict=True)
            yield GalleryFaces(
                np.array(owner_ids, np.int64),
                np.array([np.frombuffer(vector, _VECTOR_DTYPE) for vector in vectors], np.float32),
                np.array(qualities, np.float32),
                np.array(from_sighting, np.bool_),
            )


def read_reference_features(connection: Connection, profile: ExtractorProfile, person_id: int | None) -> Floats:
    """Return the (n, d) features that show who a person is. Poor faces count only if there are no others."""
    batches = list(read_features(connection, profile.extractor_id, [person_id])) if person_id else []
    if not batches:
        return np.empty((0, profile.dimensions), np.float32)
    vectors = np.concatenate([batch.features for batch in batches])
    is_poor = np.concatenate([batch.qualities for batch in batches]) < LOW_QUALITY
    return vectors if is_poor.all() else vectors[~is_poor]


def list_image_photo_ids(connection: Connection, unmeasured_for: str | None = None) -> list[int]:
    """Return the photos that have an image; with an extractor id, only those whose features lack a quality."""
    query = select(photos.c.id).where(photos.c.content.is_not(None)).order_by(photos.c.id)
    if unmeasured_for is not None:
        query = query.join(features).where(features.c.extractor_id == unmeasured_for, features.c.quality.is_(None))
    return list(connection.scalars(query))


def get_photo(connection: Connection, photo_id: int) -> PhotoRecord:
    row = connection.execute(select(photos).where(photos.c.id == photo_id)).one()
    landmarks = None if row.landmarks is None else np.array(row.landmarks, np.float32)
    return PhotoRecord(row.id, row.person_id, row.content, landmarks)


def list_photos_without_features(connection: Connection, extractor_id: str) -> list[int]:
    extracted = exists().where(features.c.photo_id == photos.c.id, features.c.extractor_id == extractor_id)
    return list(connection.scalars(select(photos.c.id).where(~extracted).order_by(photos.c.id)))


def _filter_by_person(person_id: int | None) -> ColumnElement[bool]:
    return true() if person_id is None else photos.c.person_id == person_id


def count_photos(connection: Connection, person_id: int | None) -> int:
    """With `person_id` None, count everybody's."""
    return connection.execute(select(func.count()).select_from(photos).where(_filter_by_person(person_id))).scalar_one()


def list_photos(connection: Connection, person_id: int | None, offset: int, limit: int) -> list[PhotoOwner]:
    query = _PHOTO_OWNERS.where(_filter_by_person(person_id)).order_by(photos.c.id).offset(offset).limit(limit)
    return list(map(PhotoOwner._make, connection.execute(query)))


def list_photo_summaries(connection: Connection, person_id: int, extractor_id: str) -> list[PhotoSummary]:
    has_features = (features.c.photo_id == photos.c.id) & (features.c.extractor_id == extractor_id)
    columns = photos.c.id, photos.c.file_name, features.c.quality, photos.c.content.is_not(None), photos.c.event_id
    query = select(*columns).outerjoin_from(photos, features, has_features).where(photos.c.person_id == person_id)
    return list(map(PhotoSummary._make, connection.execute(query.order_by(photos.c.id))))


def find_photo_content(connection: Connection, photo_id: int) -> bytes | None:
    content: bytes | None = connection.scalar(select(photos.c.content).where(photos.c.id == photo_id))
    return content


def find_photo_embedding(connection: Connection, photo_id: int, extractor_id: str) -> Embedding | None:
    """A face whose quality has not been measured is given the lowest that is usable."""
    query = select(features).where(features.c.photo_id == photo_id, features.c.extractor_id == extractor_id)
    if (row := connection.execute(query).first()) is None:
        return None
    vector = np.frombuffer(row.vector, _VECTOR_DTYPE).astype(np.float32)
    return Embedding(vector, LOW_QUALITY if row.quality is None else row.quality)


def remove_photo(connection: Connection, photo_id: int) -> None:
    owner_ids = connection.scalars(select(photos.c.person_id).where(photos.c.id == photo_id)).all()
    changes.record_change(connection, changes.FACES, owner_ids)
    connection.execute(delete(features).where(features.c.photo_id == photo_id))
    connection.execute(delete(photos).where(photos.c.id == photo_id))
