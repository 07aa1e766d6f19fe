"""CompreFace's routes for subjects and example images, which map to the sink's people and photos."""

import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import unquote_plus
from uuid import UUID

from fastapi import Body, Depends, Query, Request, UploadFile
from pydantic import AfterValidator, BaseModel

from facewire_common.errors import InvalidArgumentError, InvalidImageError, NotFoundError
from facewire_sink.api.compreface.errors import Code, CompreFaceError, create_router
from facewire_sink.api.dependencies import READ_ACCESS, Admin, ServicesDependency
from facewire_sink.gallery.directory import clean_name
from facewire_sink.services.enrolment import Upload
from facewire_sink.services.people import PhotoOwner

# CompreFace ignores the case of names, and Double Take relies on that.
router = create_router("/api/v1/recognition")
_PHOTO_ID_BITS = 62
_MAX_DELETE_COUNT = 1000
# compreface-sdk does not escape names. Read plainly, `subject=A&B` would enrol B as A, or erase A.
_WHOLE_SUBJECT = re.compile(r"(?:^|&)subject=([^&]*(?:&[^&=]+(?=&|$))*)")


def _validate_name(name: str) -> str:
    try:
        return clean_name(name)
    except InvalidArgumentError as error:
        raise CompreFaceError(Code.BAD_VALUE, f"subject: {error}") from None


def _parse_subject(request: Request, subject: str) -> str:
    whole = _WHOLE_SUBJECT.search(request.scope["query_string"].decode(errors="replace"))
    return _validate_name(unquote_plus(whole[1]) if whole else subject)


SubjectParameter = Annotated[str, Depends(_parse_subject)]


class Subject(BaseModel):
    subject: Annotated[str, AfterValidator(_validate_name)]


class Example(BaseModel):
    image_id: UUID
    subject: str


class Examples(BaseModel):
    faces: list[Example]
    page_number: int
    page_size: int
    total_pages: int
    total_elements: int


def _to_image_id(photo_id: int) -> UUID:
    return UUID(int=photo_id, version=4)


def get_photo_owner(sink: ServicesDependency, image_id: str) -> PhotoOwner:
    try:
        uuid = UUID(image_id)
    except ValueError:
        raise CompreFaceError(Code.BAD_VALUE, "an image id is a UUID") from None
    photo = sink.people.find_photo(uuid.int % 2**_PHOTO_ID_BITS)
    if photo is None or uuid != _to_image_id(photo.id):
        raise CompreFaceError(Code.UNKNOWN_IMAGE, f"no image has the id {uuid}")
    return photo


def _get_subject_id(sink: ServicesDependency, request: Request, name: str) -> int:
    # An unescaped `A?B` arrives as the path `A`.
    if (person_id := sink.directory.find_ignoring_case(name)) is None or request.scope["query_string"]:
        raise CompreFaceError(Code.UNKNOWN_SUBJECT, "there is no such subject; percent-encode the name in the URL")
    return person_id


@router.get("/subjects", dependencies=[READ_ACCESS])
def list_subjects(sink: ServicesDependency) -> dict[str, list[str]]:
    return {"subjects": sorted(sink.directory.names.copy().values())}


@router.post("/subjects", status_code=201)
def add_subject(sink: ServicesDependency, actor: Admin, body: Subject) -> Subject:
    sink.people.add(body.subject, actor, ignore_case=True)
    return body


@router.put("/subjects/{name:path}")
def rename_subject(
    sink: ServicesDependency, actor: Admin, request: Request, name: str, body: Subject
) -> dict[str, bool]:
    """Renaming onto another subject merges the two."""
    person_id, other_id = _get_subject_id(sink, request, name), sink.directory.find_ignoring_case(body.subject)
    if other_id is not None and other_id != person_id:
        sink.people.merge(person_id, other_id, actor)
    elif sink.directory.get_name(person_id) != body.subject:
        sink.people.rename(person_id, body.subject, actor)
    else:
        return {"updated": False}
    return {"updated": True}


@router.delete("/subjects/{name:path}")
def erase_subject(sink: ServicesDependency, actor: Admin, request: Request, name: str) -> dict[str, str]:
    person_id = _get_subject_id(sink, request, name)
    name = sink.directory.get_name(person_id)
    sink.erasure.erase(person_id, actor)
    return {"subject": name}


@router.delete("/subjects")
def erase_everybody(sink: ServicesDependency, actor: Admin) -> dict[str, int]:
    return {"deleted": sink.erasure.erase_everybody(actor)}


@router.get("/faces", dependencies=[READ_ACCESS])
def list_examples(
    sink: ServicesDependency,
    request: Request,
    page: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    size: Annotated[int, Query(ge=1, lt=2**31)] = 20,
    subject: str = "",
) -> Examples:
    person_id = (sink.directory.find_ignoring_case(_parse_subject(request, subject)) or 0) if subject else None
    size = min(size, 5000)
    total = sink.people.count_photos(person_id)
    photos = sink.people.list_photos(person_id, page * size, size)
    faces = [Example(image_id=_to_image_id(photo.id), subject=photo.name) for photo in photos]
    return Examples(faces=faces, page_number=page, page_size=size, total_pages=-(-total // size), total_elements=total)


@router.post("/faces", status_code=201)
def add_example(sink: ServicesDependency, actor: Admin, subject: SubjectParameter, file: UploadFile) -> Example:
    """The subject is created if it does not exist."""
    upload = Upload(sink.directory.names.get(sink.directory.find_ignoring_case(subject) or 0, subject), "", file.file)
    [result] = sink.enrolment.enrol_photos([upload], actor)
    if result.photo_id is None:
        face_count = len(sink.identification.find_faces(file.file, is_crop=False))
        code = {0: Code.NO_FACE, 1: Code.OTHER}.get(face_count, Code.SEVERAL_FACES)
        raise CompreFaceError(code if result.code == InvalidImageError.code else Code.OTHER, result.reason or "")
    return Example(image_id=_to_image_id(result.photo_id), subject=result.person)


@router.delete("/faces")
def erase_examples(sink: ServicesDependency, actor: Admin, subject: SubjectParameter) -> dict[str, int]:
    """The person, their record and their events stay: Double Take calls this before it enrols them again."""
    if (person_id := sink.directory.find_ignoring_case(subject)) is None:
        return {"deleted": 0}
    return {"deleted": sink.erasure.erase_all_photos(person_id, actor)}


@router.post("/faces/delete")
def erase_listed_examples(
    sink: ServicesDependency, actor: Admin, image_ids: Annotated[list[UUID], Body(max_length=_MAX_DELETE_COUNT)]
) -> list[Example]:
    """The examples that were erased. As in CompreFace, an unknown id is ignored."""
    erased = []
    for image_id in image_ids:
        with suppress(CompreFaceError, NotFoundError):
            erased.append(erase_example(sink, actor, str(image_id)))
    return erased


@router.delete("/faces/{image_id}")
def erase_example(sink: ServicesDependency, actor: Admin, image_id: str) -> Example:
    photo = get_photo_owner(sink, image_id)
    sink.erasure.erase_photo(photo.id, actor)
    return Example(image_id=_to_image_id(photo.id), subject=photo.name)
