"""Routes that list repeat visitors, and that enrol people from sightings."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field

from facewire_common.clock import to_datetime
from facewire_sink.api.dependencies import READ_ACCESS, Admin, After, Id, Limit, Page, ServicesDependency, build_page
from facewire_sink.api.routers.people import Force, NameRequest
from facewire_sink.container import Services
from facewire_sink.events.models import Event
from facewire_sink.services import strangers
from facewire_sink.services.enrolment import EnrolmentResult

router = APIRouter(tags=["strangers"])
_RECENT_VISIT_COUNT = 5


class Visit(BaseModel):
    node: str
    captured_at: datetime


class Stranger(BaseModel):
    id: int = Field(description="The stranger's number, which is the id of their first event.")
    event_ids: list[int] = Field(description=f"Newest first, up to {strangers.MAX_EVENT_IDS}.")
    visit_count: int
    first_seen: datetime
    recent: list[Visit] = Field(description="The last few sightings, newest first.")
    nodes: dict[str, int] = Field(description="How many sightings each node made.")
    likeness: float = Field(description="The mean cosine between two of the newest sightings.")
    looks_like: str | None = Field(description="Somebody enrolled whom the sightings match when taken together.")


class Strangers(BaseModel):
    items: list[Stranger] = Field(description="The most often seen first.")
    window: int = Field(description="Those seen among this many of the newest unnamed events are listed.")
    limitation: str | None = Field(description="Why new sightings may not be grouped.")


class SightingEnrolment(NameRequest):
    force: Force = False


class NamedStranger(SightingEnrolment):
    event_ids: list[Annotated[int, Field(ge=1, lt=2**63)]] = Field(min_length=1, max_length=strangers.MAX_EVENT_IDS)


def _describe_stranger(sink: Services, stranger: strangers.Stranger) -> Stranger:
    nodes = sink.node_registry.by_id
    visits = sorted(
        ((event.captured_at, nodes[event.node_id].name) for event in stranger.recent_sightings), reverse=True
    )
    return Stranger(
        id=stranger.id,
        event_ids=stranger.event_ids,
        visit_count=sum(node.visit_count for node in stranger.node_visits),
        first_seen=to_datetime(min(node.first_seen_ms for node in stranger.node_visits)),
        recent=[Visit(node=node, captured_at=to_datetime(at_ms)) for at_ms, node in visits[:_RECENT_VISIT_COUNT]],
        nodes={nodes[node.node_id].name: node.visit_count for node in stranger.node_visits},
        likeness=round(stranger.mean_cosine, 4),
        looks_like=stranger.looks_like,
    )


@router.get("/strangers", dependencies=[READ_ACCESS])
def list_strangers(sink: ServicesDependency) -> Strangers:
    """Up to 500 unknown people who were seen more than once."""
    items = [_describe_stranger(sink, stranger) for stranger in sink.strangers.list_strangers()]
    return Strangers(items=items, window=strangers.WINDOW, limitation=sink.strangers.get_limitation())


@router.get("/strangers/{stranger_id}/events", response_model=Page[Event], dependencies=[READ_ACCESS])
def list_stranger_events(
    sink: ServicesDependency, stranger_id: Annotated[int, Path(ge=1, lt=2**63)], after: After = 0, limit: Limit = 1000
) -> object:
    """Every visit of one stranger, newest first."""
    records = sink.strangers.list_visits(stranger_id, limit + 1, after or None)
    return build_page(list(map(sink.feed.build_event, records)), limit)


@router.post("/strangers/enrol")
def enrol_stranger(sink: ServicesDependency, actor: Admin, body: NamedStranger) -> list[EnrolmentResult]:
    """Enrol one stranger from these sightings, as a new or an enrolled person, and name all of their visits."""
    return sink.strangers.enrol_stranger(body.event_ids, body.name, actor, force=body.force)


@router.post("/events/{event_id}/enrol", tags=["events"])
def enrol_sighting(sink: ServicesDependency, actor: Admin, event_id: Id, body: SightingEnrolment) -> EnrolmentResult:
    """Enrol the face that was seen, from its features alone. Deleting the event's truth undoes it."""
    return sink.strangers.enrol_sighting(event_id, body.name, actor, force=body.force)
