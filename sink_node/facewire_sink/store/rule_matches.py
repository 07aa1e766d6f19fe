"""Finds the events that rules may match, and stores the matches in the alert log."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, delete, false, or_, select, text

from facewire_sink.store import bulk, log_ids
from facewire_sink.store.events import SELECT_EVENTS, EventRecord, Outcome
from facewire_sink.store.hints import Unindexed
from facewire_sink.store.schema import alerts, deliveries, events

MATCH_KIND = "rule_matched"
# A longer list of ids would cost more than reading the events that it excludes.
_MAX_LISTED_IDS = 1000
_COLUMNS = ("at", "node_id", "last_event_id", "kind", "detail", "camera", "rule_id", "event_id")


class MatchRecord(NamedTuple):
    id: int
    at_ms: int
    rule_id: int
    event_id: int
    acknowledged_at_ms: int | None


class EventFilter(NamedTuple):
    """Selects a superset of the events that some rules match."""

    person_ids: frozenset[int] | None = frozenset()
    """None selects every enrolled person."""
    includes_unnamed: bool = False
    includes_expired: bool = False


@lru_cache(maxsize=8)
def _build_query(event_filter: EventFilter) -> Select[Any]:
    """Cached, and with the ids as literals, since building or binding it takes longer than running it."""
    person_ids, includes_unnamed, includes_expired = event_filter
    person_id = Unindexed(events.c.person_id)
    is_selected = person_id.is_not(None)
    if person_ids is not None and len(person_ids) <= _MAX_LISTED_IDS:
        id_list = ", ".join(f"{id_:d}" for id_ in person_ids) or "NULL"
        is_selected = person_id.bool_op("IN")(text(f"({id_list})"))
    condition = or_(
        is_selected,
        person_id.is_(None) & (events.c.outcome <= Outcome.NODE.value) if includes_unnamed else false(),
        events.c.expired.is_not(None) if includes_expired else false(),
    )
    query = SELECT_EVENTS.where(events.c.id > bindparam("after"), events.c.id <= bindparam("last"), condition)
    return query.order_by(events.c.id).limit(bindparam("limit"))


def list_filtered_events(
    connection: Connection, event_filter: EventFilter, after_id: int, last_id: int, limit: int
) -> list[EventRecord]:
    rows = connection.execute(_build_query(event_filter), {"after": after_id, "last": last_id, "limit": limit}).all()
    return list(map(EventRecord._make, rows))


def append_matches(
    connection: Connection, matches: Sequence[tuple[int, EventRecord]], now_ms: int
) -> list[tuple[int, int]]:
    """Log an alert for each rule id and event, unless the event has been erased. Return (alert id, rule id) pairs."""
    query = select(events.c.id).where(events.c.outcome != Outcome.ERASED.value)
    batches = bulk.split_batches({event.id for _, event in matches})
    event_ids = {id_ for batch in batches for id_ in connection.scalars(query.where(events.c.id.in_(batch)))}
    last_event_id, last_alert_id = (log_ids.get_last_issued_id(connection, table) for table in (events, alerts))
    rows: list[tuple[object, ...]] = [
        (now_ms, event.node_id, last_event_id, MATCH_KIND, "", event.camera, rule_id, event.id)
        for rule_id, event in matches
        if event.id in event_ids
    ]
    if not rows:
        return []
    bulk.insert_rows(connection, alerts, _COLUMNS, rows)
    added = select(alerts.c.id, alerts.c.rule_id).where(alerts.c.id > last_alert_id).order_by(alerts.c.id)
    return [(alert_id, rule_id) for alert_id, rule_id in connection.execute(added)]


def list_recent_matches(connection: Connection, since_ms: int, limit: int) -> list[tuple[int, EventRecord]]:
    """The rule id and the event of the newest matches that were logged after `since_ms`, oldest first."""
    query = SELECT_EVENTS.add_columns(alerts.c.rule_id).join_from(alerts, events, alerts.c.event_id == events.c.id)
    rows = connection.execute(query.where(alerts.c.at > since_ms).order_by(alerts.c.id.desc()).limit(limit)).all()
    return [(row[-1], EventRecord._make(row[:-1])) for row in reversed(rows)]


def list_matches(connection: Connection, event_ids: Collection[int]) -> list[MatchRecord]:
    query = select(*alerts.c["id", "at", "rule_id", "event_id", "acknowledged_at"]).order_by(alerts.c.id)
    batches = (connection.execute(query.where(alerts.c.event_id.in_(ids))) for ids in bulk.split_batches(event_ids))
    return [MatchRecord._make(row) for batch in batches for row in batch]


def delete_matches(connection: Connection, event_ids: Collection[int]) -> None:
    """Delete the alerts about these events, and their deliveries."""
    for batch in bulk.split_batches(event_ids):
        is_match = alerts.c.event_id.in_(batch)
        connection.execute(delete(deliveries).where(deliveries.c.alert_id.in_(select(alerts.c.id).where(is_match))))
        connection.execute(delete(alerts).where(is_match))
