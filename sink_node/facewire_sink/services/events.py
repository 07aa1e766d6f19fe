"""Queries, exports and corrects the event log."""

import csv
import io
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Literal, NamedTuple, Protocol

from pydantic import TypeAdapter

from facewire_common.cli.output import escape_spreadsheet_cell
from facewire_common.clock import to_unix_ms
from facewire_common.errors import ConflictError, InvalidArgumentError, NotFoundError
from facewire_common.protocol.messages import Mode
from facewire_sink.events.feed import Cursor, Feed
from facewire_sink.events.models import Event
from facewire_sink.gallery.directory import PersonDirectory, normalise_name
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import ModeName
from facewire_sink.store import audit, events
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.events import EventRecord, Outcome
from facewire_sink.store.rollups import END_OF_TIME_MS, Scope

__all__ = ["EventOrder", "EventQuery", "EventService", "Scope"]

_EXPORT_BATCH_SIZE = 2000
_EVENT_LIST = TypeAdapter(list[Event])
# Programs read these by position, so add new columns at the end.
_CSV_COLUMNS = (
    "id", "node", "frame", "captured_at", "received_at", "time_estimated", "mode", "status", "person", "candidate",
    "score", "ranked_by", "payload_bytes", "wire_bytes", "truth", "has_truth", "late", "x1", "y1", "x2", "y2",
    "quality", "low_quality", "threshold", "person_id", "node_id", "corrected", "first_person", "camera",
    "expired_person", "expired_person_id", "stranger",
)  # fmt: skip
_CSV_NAME_COLUMNS = ("expired_person", "node", "person", "candidate", "truth", "first_person", "camera")


EventOrder = Literal["oldest", "newest", "captured"]


class EventQuery(NamedTuple):
    scope: Scope
    person: str | None = None
    is_unnamed: bool = False
    order: EventOrder = "oldest"
    after_id: int | None = None


class EnrolmentWithdrawer(Protocol):
    def __call__(self, event_id: int, actor: str, *, is_undo: bool, person_id: int | None = None) -> None:
        """Remove what was enrolled from the event, unless it agrees with the correction to `person_id`."""


def _get_event(connection: Connection, event_id: int) -> EventRecord:
    if (record := events.find_event(connection, event_id)) is None:
        raise NotFoundError(f"no event has the id {event_id}")
    return record


def _check_correctable(connection: Connection, event_id: int) -> None:
    if _get_event(connection, event_id).outcome == Outcome.ERASED:
        raise ConflictError(f"event {event_id} has been erased, so it cannot be corrected")


class EventService:
    def __init__(
        self,
        database: Database,
        directory: PersonDirectory,
        node_registry: NodeRegistry,
        feed: Feed,
        withdraw_enrolment: EnrolmentWithdrawer,
    ) -> None:
        self._database, self._directory, self._node_registry, self._feed = database, directory, node_registry, feed
        self._withdraw_enrolment = withdraw_enrolment

    def build_scope(
        self,
        node: str | None,
        mode: ModeName | None,
        since: datetime | None,
        until: datetime | None,
        camera: str | None = None,
    ) -> Scope:
        """Raises NotFoundError for an unknown node, and InvalidArgumentError for an empty time range."""
        if since and until and since >= until:
            raise InvalidArgumentError(
                f"the time range is {'empty' if since == until else 'reversed'}: since ({since.isoformat()}) must be "
                f"earlier than until ({until.isoformat()})"
            )
        return Scope(
            since_ms=max(0, to_unix_ms(since)) if since else 0,
            until_ms=min(END_OF_TIME_MS, to_unix_ms(until)) if until else END_OF_TIME_MS,
            node_id=None if node is None else self._node_registry.get_by_name(node).id,
            mode=None if mode is None else Mode[mode.upper()].value,
            camera=camera and normalise_name(camera),
        )

    def _resolve_person(self, name: str | None) -> int | None:
        return None if name is None else self._directory.get_id(name)

    def _read_page(self, query: EventQuery, person_id: int | None, limit: int) -> list[Event]:
        list_records: Callable[..., list[EventRecord]] = events.list_events_by_capture_time
        if query.order != "captured":
            list_records = partial(events.list_events, is_newest_first=query.order == "newest")
        with self._database.read() as connection:
            records = list_records(
                connection,
                query.scope,
                after_id=query.after_id,
                limit=limit,
                person_id=person_id,
                is_unnamed=query.is_unnamed,
            )
        return list(map(self._feed.build_event, records))

    def list_events(self, query: EventQuery, limit: int) -> list[Event]:
        return self._read_page(query, self._resolve_person(query.person), limit)

    def export_csv(self, query: EventQuery) -> Iterator[str]:
        """Every matching event, in chunks. An unknown person raises NotFoundError before the first chunk."""
        return self._generate_csv(query, self._resolve_person(query.person))

    def _generate_csv(self, query: EventQuery, person_id: int | None) -> Iterator[str]:
        yield ",".join(_CSV_COLUMNS) + "\r\n"
        while batch := self._read_page(query, person_id, _EXPORT_BATCH_SIZE):
            query = query._replace(after_id=batch[-1].id)
            text, rows = io.StringIO(), _EVENT_LIST.dump_python(batch, mode="json")
            for row in rows:
                row["x1"], row["y1"], row["x2"], row["y2"] = row["box"]
                for column in _CSV_NAME_COLUMNS:
                    row[column] = row[column] and escape_spreadsheet_cell(row[column])
            csv.writer(text).writerows(map(itemgetter(*_CSV_COLUMNS), rows))
            yield text.getvalue()

    def find_stream_start(self, stream_id: str | None) -> tuple[Cursor, str]:
        """Where to start a stream, and the id that resumes from there. An id is "EVENT" or "EVENT-ALERT"."""
        cursor = end = self._feed.get_end()
        if stream_id is not None:
            event_id, _, alert_id = stream_id.partition("-")
            cursor = Cursor(int(event_id), int(alert_id)) if alert_id else self._feed.find_cursor_after(int(event_id))
            # An id beyond the end, such as one from another site, would hide everything up to it.
            cursor = Cursor(*map(min, cursor, end))
        is_event_id_enough = self._feed.find_cursor_after(cursor.event_id) == cursor
        return cursor, str(cursor.event_id) if is_event_id_enough else f"{cursor.event_id}-{cursor.alert_id}"

    def correct_event(self, event_id: int, person: str | None, actor: str) -> Event:
        """Set an event's identity and truth. `person` is None for a stranger."""
        with self._database.read() as connection:
            _check_correctable(connection, event_id)
        self._withdraw_enrolment(event_id, actor, is_undo=False, person_id=self._resolve_person(person))
        with self._database.write() as connection:
            # Again under the lock, since the event or the person may have been erased meanwhile.
            _check_correctable(connection, event_id)
            events.correct_events(connection, [event_id], self._resolve_person(person))
            return self._audit_correction(connection, event_id, actor)

    def undo_correction(self, event_id: int, actor: str) -> Event:
        """Restore an event's original match, and remove the faces that were enrolled from it."""
        self._withdraw_enrolment(event_id, actor, is_undo=True)
        with self._database.write() as connection:
            events.undo_corrections(connection, [event_id])
            return self._audit_correction(connection, event_id, actor)

    def _audit_correction(self, connection: Connection, event_id: int, actor: str) -> Event:
        audit.append_entry(connection, actor, "event.correct", event_id=event_id)
        return self._feed.build_event(_get_event(connection, event_id))
