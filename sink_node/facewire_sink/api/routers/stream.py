"""The Server-Sent Events stream of sightings and alerts."""

import asyncio
from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from facewire_common.errors import StorageError
from facewire_sink.api.dependencies import READ_ACCESS, ServicesDependency
from facewire_sink.events.feed import POLL_INTERVAL_S, Cursor
from facewire_sink.events.models import Event

router = APIRouter(tags=["events"])
STREAM_PATH = "/events/stream"
_STREAM_ID = r"^[0-9]{1,18}(-[0-9]{1,18})?$"


# A dependency runs before the headers are sent, so a client that has received them misses nothing later.
def _find_start(
    sink: ServicesDependency,
    response: Response,
    after: Annotated[str | None, Query(pattern=_STREAM_ID, description="An event's id. By default, now.")] = None,
    last_event_id: Annotated[str | None, Header(pattern=_STREAM_ID, description="Overrides `after`.")] = None,
) -> tuple[Cursor, str]:
    response.headers["Cache-Control"] = "no-store"
    return sink.events.find_stream_start(last_event_id or after)


@router.get(STREAM_PATH, response_class=EventSourceResponse, dependencies=[READ_ACCESS])
async def stream_events(
    sink: ServicesDependency, request: Request, start: Annotated[tuple[Cursor, str], Depends(_find_start)]
) -> AsyncIterable[ServerSentEvent]:
    """Server-Sent Events: `sighting` carries an event, and `alert` an alert. Resume from the last `id` received."""
    cursor, start_id = start
    yield ServerSentEvent(id=start_id, retry=1000)
    while True:
        previous_end = sink.feed.last_known_end
        try:
            entries, cursor = await asyncio.to_thread(sink.feed.read, cursor)
        except StorageError:
            return  # The client resumes from its last id, perhaps on another sink.
        if request.app.state.stopping or not sink.tokens.is_valid(request.state.caller):
            return
        for (event_id, alert_id), message in entries:
            if isinstance(message, Event):
                yield ServerSentEvent(event="sighting", id=str(event_id), data=message)
            else:
                yield ServerSentEvent(event="alert", id=f"{event_id}-{alert_id}", data=message)
        # A subscriber that is behind reads without a pause, unless that would compete with ingest.
        if not entries or sink.feed.last_known_end != previous_end:
            await asyncio.sleep(POLL_INTERVAL_S)
