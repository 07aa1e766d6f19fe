"""Routes for one event and its thumbnail. Thumbnails need an admin token, and only POST contacts a node."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from facewire_sink.api.dependencies import READ_ACCESS, Admin, Id, ServicesDependency
from facewire_sink.services.event_details import EventDetails
from facewire_sink.services.thumbnails import Thumbnail, ThumbnailStatus

router = APIRouter(tags=["events"])

_IMAGE_RESPONSE: dict[int | str, dict[str, Any]] = {200: {"content": {"image/webp": {}, "image/jpeg": {}}}}
# An erasure cannot reach a browser's cache.
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def _build_response(thumbnail: Thumbnail) -> Response:
    return Response(thumbnail.content, media_type=thumbnail.media_type, headers=_HEADERS)


@router.get("/events/{event_id}", dependencies=[READ_ACCESS])
def get_event(sink: ServicesDependency, event_id: Id) -> EventDetails:
    """One event, with the runner-up."""
    return sink.event_details.get_event(event_id)


@router.get("/events/{event_id}/thumbnail", response_class=Response, responses=_IMAGE_RESPONSE)
def get_thumbnail(sink: ServicesDependency, event_id: Id) -> Response:
    """The picture, if the sink has it. The code `thumbnail_not_fetched` means that only the node does."""
    return _build_response(sink.thumbnails.get_cached_thumbnail(event_id))


@router.post(
    "/events/{event_id}/thumbnail",
    response_class=Response,
    responses={**_IMAGE_RESPONSE, 202: {"description": "The request is queued.", "content": {"application/json": {}}}},
)
def fetch_thumbnail(
    sink: ServicesDependency,
    actor: Admin,
    event_id: Id,
    timeout_s: Annotated[float, Query(ge=0, le=30, description="How long to wait for a connected node.")] = 5,
) -> Response:
    """The picture, fetched from the node at the cost of its budget unless the sink already has it."""
    if (thumbnail := sink.thumbnails.fetch_thumbnail(event_id, actor, timeout_s)) is None:
        return JSONResponse(sink.thumbnails.get_status(event_id).model_dump(), 202)
    return _build_response(thumbnail)


@router.get("/events/{event_id}/thumbnail/status")
def get_thumbnail_status(sink: ServicesDependency, event_id: Id) -> ThumbnailStatus:
    """Where the picture is, or why there is none."""
    return sink.thumbnails.get_status(event_id)
