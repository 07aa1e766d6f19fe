"""Routes that query, export and correct the event log."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, Field

from facewire_common.config import StrictModel
from facewire_sink.api.dependencies import READ_ACCESS, Admin, Id, Limit, Page, ServicesDependency, build_page
from facewire_sink.events.models import Event
from facewire_sink.nodes.settings import ModeName
from facewire_sink.services.events import EventOrder, EventQuery, Scope

router = APIRouter(tags=["events"])


class Truth(StrictModel):
    person: str | None = Field(description="Null for a stranger.")


def _build_scope(
    sink: ServicesDependency,
    node: str | None = None,
    mode: ModeName | None = None,
    since: Annotated[AwareDatetime | None, Query(description="Captured at or after this time.")] = None,
    until: Annotated[AwareDatetime | None, Query(description="Captured before this time.")] = None,
    camera: Annotated[str | None, Query(pattern=r"^[^\x00]+$", description="On any node, without `node`.")] = None,
) -> Scope:
    return sink.events.build_scope(node, mode, since, until, camera)


ScopeDependency = Annotated[Scope, Depends(_build_scope)]


async def _build_query(
    scope: ScopeDependency,
    person: Annotated[str | None, Query(description="By the identity after any correction.")] = None,
    unknown: Annotated[bool, Query(description="Only events that name nobody.")] = False,
    order: Annotated[EventOrder, Query(description="`captured` is by capture time, latest first.")] = "oldest",
    after: Annotated[int | None, Query(ge=0, lt=2**62, description="The `next` of the previous page.")] = None,
) -> EventQuery:
    return EventQuery(scope, person, unknown, order, after)


QueryDependency = Annotated[EventQuery, Depends(_build_query)]


@router.get("/events", response_model=Page[Event], dependencies=[READ_ACCESS])
def list_events(sink: ServicesDependency, query: QueryDependency, limit: Limit = 1000) -> object:
    """By default, in the order in which they were logged."""
    return build_page(sink.events.list_events(query, limit + 1), limit)


@router.get("/events.csv", response_class=StreamingResponse, dependencies=[READ_ACCESS])
def export_events(sink: ServicesDependency, query: QueryDependency) -> StreamingResponse:
    """Every matching event, as UTF-8 CSV."""
    headers = {"Content-Disposition": 'attachment; filename="events.csv"'}
    return StreamingResponse(sink.events.export_csv(query), headers=headers, media_type="text/csv; charset=utf-8")


@router.put("/events/{event_id}/truth")
def correct_event(sink: ServicesDependency, actor: Admin, event_id: Id, body: Truth) -> Event:
    """Say who it really was. This sets `person` and `truth`; the accuracy figures keep `first_person`."""
    return sink.events.correct_event(event_id, body.person, actor)


@router.delete("/events/{event_id}/truth")
def undo_correction(sink: ServicesDependency, actor: Admin, event_id: Id) -> Event:
    """Restore the first answer, and remove what was enrolled from this event."""
    return sink.events.undo_correction(event_id, actor)
