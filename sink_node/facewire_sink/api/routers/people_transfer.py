"""Routes that import people from a spreadsheet, and that export one person."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, File, Form, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from facewire_common.config import format_validation_errors
from facewire_common.errors import InvalidArgumentError
from facewire_sink.api.dependencies import Admin, Id, ServicesDependency
from facewire_sink.gallery.roster.tables import MAX_FILE_BYTES
from facewire_sink.services.people_import import ImportedRow, ImportOptions, ImportPlan, plan_import

router = APIRouter(tags=["people"])
ValueT = TypeVar("ValueT")
Spreadsheet = Annotated[UploadFile, File(description="CSV or xlsx.")]
OptionsText = Annotated[str, Form(description=f"A JSON object with any of: {', '.join(ImportOptions.model_fields)}.")]


def _parse_json(value_type: type[ValueT], text: str | bytes) -> ValueT:
    try:
        return TypeAdapter(value_type).validate_json(text)
    except ValidationError as error:
        raise InvalidArgumentError(format_validation_errors(error.errors())) from None


@router.post("/people/import")
def import_people(
    sink: ServicesDependency,
    actor: Admin,
    file: Spreadsheet,
    photo: Annotated[list[UploadFile], File(default_factory=list)],
    photo_path: Annotated[list[str], Form(default_factory=list, description="Replaces each photo's file name.")],
    options: OptionsText = "{}",
) -> list[ImportedRow]:
    """Add and update people. If the photos exceed one request, send the batches of `/people/import/plan`."""
    paths = photo_path or [part.filename or "" for part in photo]
    if len(set(paths)) != len(photo) or len(paths) != len(photo):
        raise InvalidArgumentError(f"the {len(photo)} photos need as many different file names or photo_path values")
    photos = {path: part.file for path, part in zip(paths, photo, strict=True)}
    content = file.file.read(MAX_FILE_BYTES + 1)
    return sink.people_import.import_roster(content, photos, _parse_json(ImportOptions, options), actor)


@router.post("/people/import/plan")
def plan_batches(
    file: Spreadsheet,
    photo_sizes: Annotated[UploadFile | None, File(description="JSON: each available photo's path and bytes.")] = None,
    options: OptionsText = "{}",
) -> ImportPlan:
    """Say how the columns are read, and which rows and photos to send in each request. Nothing is stored."""
    sizes = _parse_json(dict[str, NonNegativeInt], photo_sizes.file.read()) if photo_sizes else {}
    return plan_import(file.file.read(MAX_FILE_BYTES + 1), _parse_json(ImportOptions, options), sizes)


@router.post(
    "/people/{person_id}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": {}}}},
)
def export_person(sink: ServicesDependency, actor: Admin, person_id: Id) -> StreamingResponse:
    """Everything that the sink holds on the person."""
    headers = {"Content-Disposition": f'attachment; filename="person-{person_id}.zip"'}
    chunks = sink.person_export.export_person(person_id, actor)
    return StreamingResponse(chunks, headers=headers, media_type="application/zip")
