"""Routes that enrol, edit and identify people."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import BaseModel, Field

from facewire_common.config import StrictModel
from facewire_common.errors import InvalidArgumentError
from facewire_sink.api.dependencies import (
    READ_ACCESS,
    Admin,
    After,
    Id,
    Limit,
    Page,
    ServicesDependency,
    build_page,
)
from facewire_sink.gallery.photo_layout import assign_directories, assign_files
from facewire_sink.services.enrolment import EnrolmentResult, Upload
from facewire_sink.services.identification import Face
from facewire_sink.services.people import Person, PersonChanges, Photo

router = APIRouter(tags=["people"])
AreCrops = Annotated[bool, Query(alias="faces", description="The pictures are already face crops.")]
_FORCE_DESCRIPTION = "Accept faces that do not appear to be one person's. All of them are then given the name."
Force = Annotated[bool, Field(description=_FORCE_DESCRIPTION)]


class NameRequest(StrictModel):
    name: str


class Merge(StrictModel):
    into: int = Field(description="The id of the person who remains.")
    force: Force = False


class Layout(StrictModel):
    root: str = Field(description="The name of the directory that was chosen. Empty if there is no single one.")
    photo_counts: dict[str, Annotated[int, Field(ge=1)]] = Field(
        description="By each directory's path below the root, such as `Ana/2019`. The root's own path is empty."
    )
    file_names: list[str] = Field([], description="The photos of a root that has no subdirectories.")


class DirectoryOwner(BaseModel):
    name: str | None = Field(description="With a `problem`, only a suggestion for the operator to confirm.")
    problem: str | None


class Identified(BaseModel):
    file: str
    faces: list[Face]


@router.get("/people", response_model=Page[Person], dependencies=[READ_ACCESS])
def list_people(sink: ServicesDependency, after: After = 0, limit: Limit = 1000, name: str | None = None) -> object:
    return build_page(sink.people.list_people(after, limit + 1, name), limit)


@router.get("/people/{person_id}", dependencies=[READ_ACCESS])
def get_person(sink: ServicesDependency, person_id: Id) -> Person:
    return sink.people.get_person(person_id)


@router.get("/people/{person_id}/photos", response_model=Page[Photo], dependencies=[READ_ACCESS])
def list_photos(sink: ServicesDependency, person_id: Id, after: After = 0, limit: Limit = 1000) -> object:
    return build_page([photo for photo in sink.people.describe_photos(person_id) if photo.id > after], limit)


@router.get("/photos/{photo_id}", response_class=Response, responses={200: {"content": {"image/*": {}}}})
def get_photo(sink: ServicesDependency, photo_id: Id) -> Response:
    """An enrolled photo, as JPEG or PNG."""
    content, image_format = sink.people.read_image(photo_id)
    # A copy in a browser's cache would outlive an erasure.
    return Response(content, media_type=f"image/{image_format}", headers={"Cache-Control": "no-store"})


@router.delete("/photos/{photo_id}", status_code=204)
def erase_photo(sink: ServicesDependency, actor: Admin, photo_id: Id) -> None:
    """Erase one photo. Its person and their events stay. A codec that was fitted on it is replaced first."""
    sink.erasure.erase_photo(photo_id, actor)


@router.post("/people/layout")
def interpret_layout(body: Layout) -> dict[str, DirectoryOwner]:
    """Say whose photos each directory holds, by the rule of `facewire enroll`. Nothing is stored.

    If `file_names` are named after people, the reply has those as its keys instead.
    """
    if body.file_names and (by_file := assign_files(body.root, body.file_names)):
        return {file_name: DirectoryOwner(**each._asdict()) for file_name, each in by_file.items()}
    paths = {text: tuple(filter(None, text.split("/"))) for text in body.photo_counts}
    assignments = assign_directories(body.root, {paths[text]: count for text, count in body.photo_counts.items()})
    return {text: DirectoryOwner(**assignments[path]._asdict()) for text, path in paths.items()}


@router.post("/people")
def enrol_photos(
    sink: ServicesDependency,
    actor: Admin,
    file: list[UploadFile],
    name: Annotated[list[str], Form(description="One name for all the files, or one for each.")],
    are_crops: AreCrops = False,
    force: Annotated[bool, Query(description=_FORCE_DESCRIPTION)] = False,
) -> list[EnrolmentResult]:
    """Add photos, and any new people. The reply comes once they can be recognised.

    Send a new person's photos in one request: the first that are accepted decide whom the name means.
    """
    if len(name) not in (1, len(file)):
        raise InvalidArgumentError(
            f"there are {len(file)} files and {len(name)} names; give one name, or one for each file"
        )
    names = name * (len(file) // len(name))
    uploads = [Upload(person, part.filename or "", part.file) for person, part in zip(names, file, strict=True)]
    return sink.enrolment.enrol_photos(uploads, actor, are_crops=are_crops, force=force)


@router.patch("/people/{person_id}", status_code=204)
def change_person(sink: ServicesDependency, actor: Admin, person_id: Id, body: PersonChanges) -> None:
    sink.people.change(person_id, body, actor)


@router.post("/people/{person_id}/merge", status_code=204)
def merge_person(sink: ServicesDependency, actor: Admin, person_id: Id, body: Merge) -> None:
    sink.people.merge(person_id, body.into, actor, force=body.force)


@router.delete("/people/{person_id}", status_code=204)
def erase_person(sink: ServicesDependency, actor: Admin, person_id: Id) -> None:
    """Erase every photo, vector and mention. A codec that was fitted on the person is replaced first."""
    sink.erasure.erase(person_id, actor)


@router.post("/identify", dependencies=[READ_ACCESS])
def identify_faces(sink: ServicesDependency, file: UploadFile, are_crops: AreCrops = False) -> Identified:
    """Name the faces in one photo. Nothing is stored."""
    return Identified(file=file.filename or "", faces=sink.identification.identify_faces(file.file, is_crop=are_crops))
