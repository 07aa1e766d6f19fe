"""Queries for events' thumbnails. A row exists only while the sink or a node may hold the image.

After an erasure, a node deletes every thumbnail that has no row here.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, update

from facewire_sink.store import bulk, changes
from facewire_sink.store.events import Outcome
from facewire_sink.store.schema import events, thumbnails

_DELETE_BATCH_SIZE = 2000
_COLUMNS = thumbnails.c


class ThumbnailRow(NamedTuple):
    """The field names are the column names, which schema.py explains."""

    node_id: int
    run_id: int | None
    sequence: int
    content: bytes | None
    stored_at: int | None
    requested_at: int | None = None


def insert_for_newest_events(connection: Connection, event_count: int, rows: Mapping[int, ThumbnailRow]) -> None:
    """`rows` is keyed by index among the `event_count` events that this transaction has just appended."""
    if rows:
        event_ids = connection.scalars(select(events.c.id).order_by(events.c.id.desc()).limit(event_count)).all()[::-1]
        values = [(event_ids[index], *row) for index, row in rows.items()]
        bulk.insert_rows(connection, thumbnails, ("event_id", *ThumbnailRow._fields), values)


def find_thumbnail(connection: Connection, event_id: int) -> ThumbnailRow | None:
    row = connection.execute(select(*_COLUMNS[ThumbnailRow._fields]).where(_COLUMNS.event_id == event_id)).first()
    return None if row is None else ThumbnailRow._make(row)


def mark_requested(connection: Connection, event_id: int, node_id: int, now_ms: int) -> None:
    changes.record_change(connection, changes.THUMBNAILS, [node_id])
    connection.execute(update(thumbnails).where(_COLUMNS.event_id == event_id).values(requested_at=now_ms))


def list_requests(connection: Connection, node_id: int, limit: int) -> list[tuple[int, int]]:
    """The run id and sequence number of the node's oldest unanswered requests."""
    query = select(_COLUMNS.run_id, _COLUMNS.sequence).where(
        _COLUMNS.node_id == node_id, _COLUMNS.requested_at.is_not(None)
    )
    return [(row[0], row[1]) for row in connection.execute(query.order_by(_COLUMNS.requested_at).limit(limit))]


def store_reply(
    connection: Connection, node_id: int, run_id: int, sequence: int, content: bytes | None, now_ms: int
) -> None:
    """`content` is None if the node has no such thumbnail. A reply that matches no request changes nothing."""
    is_requested = (
        (_COLUMNS.node_id == node_id)
        & (_COLUMNS.run_id == run_id)
        & (_COLUMNS.sequence == sequence)
        & _COLUMNS.requested_at.is_not(None)
    )
    if content is None:
        connection.execute(delete(thumbnails).where(is_requested))
    else:
        values = {"content": content, "stored_at": now_ms, "requested_at": None}
        connection.execute(update(thumbnails).where(is_requested).values(values))


def list_sequences(connection: Connection, node_id: int, run_id: int, first: int, count: int) -> list[int]:
    query = select(_COLUMNS.sequence).where(_COLUMNS.node_id == node_id, _COLUMNS.run_id == run_id)
    return list(connection.scalars(query.where(_COLUMNS.sequence.between(first, first + count - 1))))


def delete_after_erasure(connection: Connection, similar_event_ids: Collection[int]) -> None:
    """Delete the thumbnails of erased and similar events, and of unattributed faces that cannot be compared."""
    event = events.c
    is_unattributed = event.person_id.is_(None) & event.truth_id.is_(None)
    is_incomparable = is_unattributed & (event.code.is_(None) | event.low_quality)
    matches = select(event.id).where(event.id == _COLUMNS.event_id, (event.outcome == Outcome.ERASED) | is_incomparable)
    connection.execute(delete(thumbnails).where(matches.exists()))
    for batch in bulk.split_batches(similar_event_ids):
        connection.execute(delete(thumbnails).where(_COLUMNS.event_id.in_(batch)))


def delete_oldest(connection: Connection, last_event_id: int) -> bool:
    """Delete one batch of the thumbnails of events up to `last_event_id`. False if there were none."""
    batch = select(_COLUMNS.event_id).where(_COLUMNS.event_id <= last_event_id).limit(_DELETE_BATCH_SIZE)
    return connection.execute(delete(thumbnails).where(_COLUMNS.event_id.in_(batch))).rowcount > 0


def evict_content(connection: Connection, now_ms: int, max_age_ms: int) -> bool:
    """Delete one batch of the sink's copies that were not stored within `max_age_ms`. False if there were none."""
    is_stale = (_COLUMNS.stored_at < now_ms - max_age_ms) | (_COLUMNS.stored_at > now_ms + max_age_ms)
    if event_ids := connection.scalars(select(_COLUMNS.event_id).where(is_stale).limit(_DELETE_BATCH_SIZE)).all():
        in_batch = _COLUMNS.event_id.in_(event_ids)
        connection.execute(delete(thumbnails).where(in_batch, _COLUMNS.run_id.is_(None)))
        connection.execute(update(thumbnails).where(in_batch).values(content=None, stored_at=None))
    return bool(event_ids)
