"""Reads the candidate events that the search index returns, by id."""

from collections.abc import Sequence

from sqlalchemy import Connection

from facewire_sink.store.events import SELECT_EVENTS, EventRecord
from facewire_sink.store.hints import Unindexed
from facewire_sink.store.rollups import Scope
from facewire_sink.store.schema import events


def find_events(connection: Connection, event_ids: Sequence[int], scope: Scope) -> list[EventRecord]:
    """Return those of the events that exist within `scope`, in no particular order."""
    in_time_range = Unindexed(events.c.captured_at).between(scope.since_ms, scope.until_ms - 1)
    query = SELECT_EVENTS.where(events.c.id.in_(event_ids), in_time_range)
    for column, value in ((events.c.node_id, scope.node_id), (events.c.mode, scope.mode)):
        if value is not None:
            query = query.where(Unindexed(column) == value)
    if scope.camera is not None:
        query = query.where(events.c.camera == scope.camera)
    return list(map(EventRecord._make, connection.execute(query)))
