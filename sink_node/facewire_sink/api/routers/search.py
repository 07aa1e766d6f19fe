"""Routes that search the event log for one face, and that name a person's earlier visits."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, UploadFile
from pydantic import BaseModel, Field

from facewire_common.config import StrictModel
from facewire_sink.api.dependencies import READ_ACCESS, Admin, Id, ServicesDependency
from facewire_sink.api.routers.events import ScopeDependency
from facewire_sink.api.routers.people import AreCrops
from facewire_sink.container import Services
from facewire_sink.events.models import Event
from facewire_sink.services.search import DEFAULT_FALSE_HIT_RATE, MAX_HITS, SearchQuery, SearchResult

router = APIRouter(tags=["search"])
_RATE_DESCRIPTION = "The fraction of other people's events that may be among the hits."


class SearchHit(Event):
    similarity: float = Field(description="The cosine between this face and the one that was searched for.")


class SearchHits(BaseModel):
    items: list[SearchHit] = Field(description="Best first.")
    truncated: bool = Field(description="There are more hits than `limit`.")
    false_hit_rate: float = Field(description=_RATE_DESCRIPTION)
    limitation: str | None = Field(description="Which events cannot be searched, and why.")


class AcceptedVisits(StrictModel):
    event_ids: list[Annotated[int, Field(ge=1, lt=2**63)]] = Field(min_length=1, max_length=MAX_HITS)


class CorrectionCount(BaseModel):
    corrected: int


async def _build_query(
    scope: ScopeDependency,
    limit: Annotated[int, Query(ge=1, le=MAX_HITS)] = 1000,
    false_hit_rate: Annotated[float, Query(ge=1e-12, le=1e-3, description=_RATE_DESCRIPTION)] = DEFAULT_FALSE_HIT_RATE,
) -> SearchQuery:
    return SearchQuery(scope, limit, false_hit_rate)


QueryDependency = Annotated[SearchQuery, Depends(_build_query)]


def _describe_result(sink: Services, query: SearchQuery, result: SearchResult) -> SearchHits:
    return SearchHits(
        items=[
            SearchHit(**vars(sink.feed.build_event(record)), similarity=round(similarity, 4))
            for record, similarity in result.hits
        ],
        truncated=result.is_truncated,
        false_hit_rate=query.false_hit_rate,
        limitation=sink.search.get_limitation(),
    )


@router.post("/search", dependencies=[READ_ACCESS])
def search_photo(
    sink: ServicesDependency, query: QueryDependency, file: UploadFile, are_crops: AreCrops = False
) -> SearchHits:
    """The events that show the photo's main face, named or not. The photo is not stored."""
    return _describe_result(sink, query, sink.search.search_photo(file.file, query, is_crop=are_crops))


@router.get("/events/{event_id}/similar", dependencies=[READ_ACCESS])
def search_event(sink: ServicesDependency, query: QueryDependency, event_id: Id) -> SearchHits:
    """The other events that show this event's face, named or not."""
    return _describe_result(sink, query, sink.search.search_event(event_id, query))


@router.get("/people/{person_id}/earlier-visits", dependencies=[READ_ACCESS])
def list_earlier_visits(sink: ServicesDependency, query: QueryDependency, person_id: Id) -> SearchHits:
    """The unnamed events that would now be named as this person. It changes nothing."""
    return _describe_result(sink, query, sink.search.find_earlier_visits(person_id, query))


@router.post("/people/{person_id}/earlier-visits")
def accept_earlier_visits(
    sink: ServicesDependency, actor: Admin, person_id: Id, body: AcceptedVisits
) -> CorrectionCount:
    """Correct these unnamed events to the person. Deleting an event's truth undoes it for that event."""
    return CorrectionCount(corrected=sink.search.accept_earlier_visits(person_id, body.event_ids, actor))
