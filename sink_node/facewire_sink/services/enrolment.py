"""Adds faces to the gallery."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import PureWindowsPath
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from facewire_common.datatypes import Floats
from facewire_common.errors import IdentityMismatchError, InvalidArgumentError, InvalidImageError
from facewire_common.vision.models import Models
from facewire_common.vision.photos import extract_enrolment_face
from facewire_sink.gallery.consistency import select_consistent_faces
from facewire_sink.gallery.directory import PersonDirectory, clean_name, normalise_name
from facewire_sink.gallery.index import GalleryIndex
from facewire_sink.gallery.photo_limiter import PhotoLimiter
from facewire_sink.store import audit, people
from facewire_sink.store.database import Connection, Database

# An upload holds thousands of pairs, so the highest cosine in the impostor table would be exceeded by chance.
_LOOKALIKE_MARGIN = 0.05
_MAX_FILE_NAME_LENGTH = 255


class Upload(NamedTuple):
    name: str
    file: str
    content: BinaryIO


class EnrolmentResult(BaseModel):
    """The outcome for one photo or sighting."""

    file: str
    person: str
    status: Literal["enrolled", "duplicate", "refused"]
    reason: str | None = None
    code: str | None = Field(None, description="Of a refusal. `identity_mismatch` can be overridden with `force`.")
    photo_id: int | None = Field(None, description="Null if it was refused.")
    looks_like: str | None = Field(None, description="Somebody else in the gallery whom this photo resembles.")

    def refuse(self, reason: str, code: str) -> None:
        self.status, self.reason, self.code = "refused", reason, code


@dataclass(frozen=True)
class NewFace:
    result: EnrolmentResult
    digest: str
    """Of the uploaded file, before its metadata is removed, or of the event's code."""
    features: Floats
    quality: float
    photo: bytes | None = None
    landmarks_xy: Floats | None = None
    event_id: int | None = None
    file_name: str | None = None


class EnrolmentService:
    def __init__(
        self,
        database: Database,
        directory: PersonDirectory,
        models: Models,
        gallery_index: GalleryIndex,
        workers: Executor,
        photo_limiter: PhotoLimiter,
    ) -> None:
        self._database, self._directory, self._models = database, directory, models
        self._gallery_index, self._workers, self._photo_limiter = gallery_index, workers, photo_limiter

    def enrol_photos(
        self, uploads: Sequence[Upload], actor: str, *, are_crops: bool = False, force: bool = False
    ) -> list[EnrolmentResult]:
        """Return once the accepted photos can be recognised. Raises ModelLoadError if the models have no detector."""
        results = [EnrolmentResult(file=upload.file, person=upload.name, status="enrolled") for upload in uploads]
        self.add_faces(self.extract_faces(uploads, results, are_crops=are_crops), actor, force=force)
        return results

    def extract_faces(
        self, uploads: Sequence[Upload], results: Sequence[EnrolmentResult], *, are_crops: bool
    ) -> list[NewFace]:
        """Return the faces to add, and complete the result of each upload that is refused or already enrolled."""
        digests = [_compute_digest(upload.content) for upload in uploads]
        with self._database.read() as connection:
            stored = people.find_photos_by_digest(connection, digests)
        extract_face = partial(extract_enrolment_face, self._models, is_crop=are_crops)

        def prepare_face(upload: Upload, digest: str, result: EnrolmentResult) -> NewFace | None:
            try:
                result.person = clean_name(upload.name)
                # Operators enrol a whole directory again after adding to it, so duplicates are not decoded.
                if digest in stored and stored[digest].person_id == self._directory.find(result.person):
                    result.status, result.photo_id = "duplicate", stored[digest].id
                    return None
                face = self._photo_limiter.process(upload.content, extract_face)
            except (InvalidImageError, InvalidArgumentError) as error:
                result.refuse(str(error), error.code)
                return None
            file_name = _clean_file_name(upload.file)
            return NewFace(result, digest, face.features, face.quality, face.photo, face.landmarks_xy, None, file_name)

        return [face for face in self._workers.map(prepare_face, uploads, digests, results) if face is not None]

    def add_faces(self, faces: Sequence[NewFace], actor: str, *, force: bool, dry_run: bool = False) -> None:
        """Store the faces that pass the identity check, or all with `force`, and complete each one's result.

        With `dry_run`, only complete the results.
        """
        if not faces:
            return
        lookalikes = self._find_lookalikes(faces)
        with self._database.write() as connection:
            stored = people.find_photos_by_digest(connection, [face.digest for face in faces])
            if not force:
                self._refuse_mismatches(connection, [face for face in faces if face.digest not in stored])
            new_person_ids: dict[str, int] = {}
            added: list[NewFace] = []
            for face in faces:
                result = face.result
                person_id = self._directory.find(result.person) or new_person_ids.get(result.person)
                if result.status == "refused":
                    continue
                if (photo := stored.get(face.digest)) is None and dry_run:
                    stored[face.digest] = people.PhotoOwner(0, 0, result.person)
                elif photo is None:
                    if person_id is None:
                        person_id = new_person_ids[result.person] = people.add(connection, result.person)
                    result.photo_id = self._insert_face(connection, person_id, face)
                    stored[face.digest] = people.PhotoOwner(result.photo_id, person_id, result.person)
                    added.append(face)
                elif photo.name == result.person:
                    result.status, result.photo_id = "duplicate", photo.id or None
                else:
                    result.refuse(f"the same picture is already enrolled as {photo.name}", "conflict")
            if added:
                person_ids = [stored[face.digest].person_id for face in added]
                details = {"person_ids": sorted(set(person_ids)), "photos": len(added)}
                audit.append_entry(connection, actor, "people.enrol", **details, **({"force": True} if force else {}))
                self._database.on_commit(partial(self._update_memory, new_person_ids, person_ids, added))
        self._gallery_index.recogniser.refresh()
        for face, lookalike in zip(faces, lookalikes, strict=True):
            face.result.looks_like = lookalike if face.result.status == "enrolled" else None

    def _refuse_mismatches(self, connection: Connection, faces: Sequence[NewFace]) -> None:
        """Runs in the transaction that adds the faces, so concurrent uploads cannot each enrol a different person."""
        profile = self._models.profile
        if not profile.impostor_cosine:
            return
        # Copies of one file count as one face.
        features_by_name: dict[str, dict[str, Floats]] = defaultdict(dict)
        for face in faces:
            features_by_name[face.result.person][face.digest] = face.features
        reasons: dict[tuple[str, str], str] = {}
        for name, features in features_by_name.items():
            enrolled = people.read_reference_features(connection, profile, self._directory.find(name))
            selected = select_consistent_faces(profile, np.stack(list(features.values())), enrolled)
            if len(enrolled):
                reason = f"the face does not match those already enrolled as {name}"
            elif selected.any():
                reason = f"the face does not match the {selected.sum()} other photos of {name}"
            else:
                reason = f"the {len(selected)} photos of {name} show different people, and nobody is in most of them"
            reasons |= {(name, digest): reason for digest, agrees in zip(features, selected, strict=True) if not agrees}
        for face in faces:
            if (key := (face.result.person, face.digest)) in reasons:
                face.result.refuse(reasons[key], IdentityMismatchError.code)

    def _insert_face(self, connection: Connection, person_id: int, face: NewFace) -> int:
        photo_id = people.add_photo(
            connection, person_id, face.digest, face.photo, face.landmarks_xy, face.event_id, face.file_name
        )
        people.add_features(connection, photo_id, self._models.profile.extractor_id, face.features, face.quality)
        return photo_id

    def _update_memory(self, new_person_ids: dict[str, int], person_ids: list[int], faces: list[NewFace]) -> None:
        for name, person_id in new_person_ids.items():
            self._directory.put(person_id, name)
        self._gallery_index.recogniser.add(
            np.array(person_ids, np.int64),
            np.stack([face.features for face in faces]),
            np.array([face.quality for face in faces], np.float32),
            np.array([face.photo is None for face in faces]),
        )

    def _find_lookalikes(self, faces: Sequence[NewFace]) -> list[str | None]:
        """For each face, return another person whom it would be named as, in the gallery or among `faces`."""
        names = [face.result.person for face in faces]
        features = np.stack([face.features for face in faces])
        own_ids = np.array([self._directory.find(name) or 0 for name in names], np.int64)
        codec = self._gallery_index.get_feature_matcher().codec
        other_ids = self._gallery_index.recogniser.find_lookalikes(own_ids, features, codec)
        lookalikes = [self._directory.resolve_name(other_id) for other_id in other_ids.tolist()]
        if table := self._models.profile.impostor_cosine:
            cosines = features @ features.T * (np.array(names)[:, None] != np.array(names))
            for index in np.flatnonzero(cosines.max(axis=1) > table[-1][1] + _LOOKALIKE_MARGIN):
                lookalikes[index] = lookalikes[index] or names[cosines[index].argmax()]
        return lookalikes


def _clean_file_name(path: str) -> str | None:
    """Return the last component of `path`, in a form that both databases can store."""
    file_name = normalise_name(PureWindowsPath(path).name)[-_MAX_FILE_NAME_LENGTH:]
    return "".join("\ufffd" if unicodedata.category(char) in ("Cc", "Cs") else char for char in file_name) or None


def _compute_digest(file: BinaryIO) -> str:
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()
