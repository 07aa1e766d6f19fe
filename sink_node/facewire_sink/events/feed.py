"""Reads the event log and the alert log as one ordered sequence of public models."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from facewire_common.clock import monotonic_s, to_datetime, to_unix_ms, unix_time_ms
from facewire_common.protocol.messages import Mode
from facewire_sink.events.models import Alert, AlertKind, Event, Ranker, Status
from facewire_sink.events.wording import describe_match
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import ModeName
from facewire_sink.store import alerts, events, log_ids, rule_matches
from facewire_sink.store.alerts import AlertRecord
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.events import EventRecord, Outcome
from facewire_sink.store.log_ids import Cursor
from facewire_sink.store.rule_matches import EventFilter
from facewire_sink.store.stranger_numbers import MAX_CURSOR_LAG, NUMBERED_EVENT_ID

__all__ = ["POLL_INTERVAL_S", "Cursor", "Feed", "FeedEntry"]

POLL_INTERVAL_S = 0.05
"""Between a subscriber's reads. With the batch size, it limits the CPU time that a subscriber can take from ingest."""
_READ_BATCH_SIZE, _RECORD_BATCH_SIZE = 100, 2000
_NUMBERING_TIMEOUT_MS = 500
_MODES = {mode.value: cast(ModeName, mode.label) for mode in Mode}
_STATUS_AND_RANKER: dict[int, tuple[Status, Ranker | None]] = {
    Outcome.SVM: ("matched", "svm"),
    Outcome.TEMPLATES: ("matched", "templates"),
    Outcome.NODE: ("matched", "node"),
    Outcome.NO_FACE: ("no_face", None),
    Outcome.UNDECODABLE: ("undecodable", None),
    Outcome.ERASED: ("erased", None),
}


class FeedEntry(NamedTuple):
    cursor: Cursor
    """The position just after `message`."""
    message: Event | Alert


def _find_unnumbered_event(connection: Connection, records: Sequence[EventRecord | AlertRecord]) -> int | None:
    """Return the id of the first event that is about to get a stranger's number, for which subscribers wait."""
    now_ms = unix_time_ms()
    event_ids = [
        record.id
        for record in records
        if isinstance(record, EventRecord) and record.code and not record.low_quality
        if record.person_id is None and record.stranger_id is None
        if 0 <= now_ms - record.received_at < _NUMBERING_TIMEOUT_MS
    ]
    numbered_id = (NUMBERED_EVENT_ID.read(connection) or 0) if event_ids else 0
    if (event_id := next((id_ for id_ in event_ids if id_ > numbered_id), None)) is None:
        return None
    # Numbering that is far behind would not finish within the timeout.
    return event_id if log_ids.is_within_event_count(connection, numbered_id, event_id, 2 * MAX_CURSOR_LAG) else None


class Feed:
    def __init__(
        self, database: Database, directory: PersonDirectory, node_registry: NodeRegistry, late_after_s: float
    ) -> None:
        self._database, self._directory, self._node_registry = database, directory, node_registry
        self._late_after_ms = round(late_after_s * 1000)
        self.last_known_end, self._cached_at_s = Cursor(0, 0), 0.0

    def _is_late(self, captured_ms: int, is_estimated: bool, at_ms: int) -> bool:
        # A capture time far in the future means that the sink's clock was set back, so the age is unknown.
        return is_estimated or abs(at_ms - captured_ms) > self._late_after_ms

    def is_late_now(self, event: Event) -> bool:
        return event.late or self._is_late(to_unix_ms(event.captured_at), event.time_estimated, unix_time_ms())

    def _is_expired(self, record: EventRecord) -> bool:
        """The stored flag covers only the first answer, so a corrected identity is judged by its current date."""
        if record.person_id is None or record.person_id == record.first_person_id:
            return record.is_expired
        judged_at_ms = record.received_at if record.time_estimated else record.captured_at
        return self._directory.is_expired(record.person_id, judged_at_ms)

    def build_event(self, record: EventRecord) -> Event:
        get_name = self._directory.names.get
        status, ranked_by = _STATUS_AND_RANKER[record.outcome]
        person_id, expired_person_id = (
            (None, record.person_id) if self._is_expired(record) else (record.person_id, None)
        )
        return Event(
            id=record.id,
            node=self._node_registry.by_id[record.node_id].name,
            frame=record.frame,
            box=(record.x1, record.y1, record.x2, record.y2),
            captured_at=to_datetime(record.captured_at),
            received_at=to_datetime(record.received_at),
            time_estimated=record.time_estimated,
            mode=_MODES[record.mode],
            status=status,
            person=get_name(person_id or 0),
            candidate=get_name(record.candidate_id or 0),
            score=record.score and round(record.score, 4),
            ranked_by=ranked_by,
            payload_bytes=record.payload_bytes,
            wire_bytes=record.wire_bytes,
            truth=get_name(record.truth_id or 0),
            has_truth=record.has_truth,
            late=self._is_late(record.captured_at, record.time_estimated, record.received_at),
            quality=record.quality and round(record.quality, 4),
            low_quality=record.low_quality,
            threshold=record.threshold and round(record.threshold, 4),
            person_id=person_id,
            node_id=record.node_id,
            corrected=record.was_named is not None and status != "erased",
            first_person=None if record.expired else get_name(record.first_person_id or 0),
            stranger=None if record.person_id else record.stranger_id or None,
            expired_person=get_name(expired_person_id or 0),
            expired_person_id=expired_person_id,
            camera=record.camera,
        )

    def build_alert(self, record: AlertRecord) -> Alert:
        event = None if record.event is None else self.build_event(record.event)
        return Alert(
            id=record.id,
            at=to_datetime(record.at_ms),
            node=None if record.node_id is None else self._node_registry.by_id[record.node_id].name,
            kind=cast(AlertKind, record.kind),
            detail=record.detail if record.rule_id is None else describe_match(event, record.rule_name),
            node_id=record.node_id,
            camera=record.camera,
            rule=record.rule_name,
            rule_id=record.rule_id,
            event=event,
            acknowledged_at=None if record.acknowledged_at_ms is None else to_datetime(record.acknowledged_at_ms),
            acknowledged_by=record.acknowledged_by,
        )

    def get_end(self) -> Cursor:
        with self._database.read() as connection:
            return log_ids.get_end(connection)

    def count_since(self, cursor: Cursor) -> tuple[int, int]:
        """How many events and how many alerts have been logged after `cursor`."""
        with self._database.read() as connection:
            return log_ids.count_since(connection, cursor)

    def find_cursor_after(self, event_id: int) -> Cursor:
        """The position just after an event, and before every alert that was raised after it was logged."""
        with self._database.read() as connection:
            return Cursor(event_id, alerts.find_last_alert_before(connection, event_id))

    def _get_cached_end(self) -> Cursor:
        """Idle subscribers share one query."""
        if monotonic_s() - self._cached_at_s > POLL_INTERVAL_S / 2:
            self.last_known_end, self._cached_at_s = self.get_end(), monotonic_s()
        return self.last_known_end

    def read_records(self, cursor: Cursor, event_filter: EventFilter) -> tuple[list[EventRecord | AlertRecord], Cursor]:
        """The next events that pass the filter and then the next node alerts, as stored, and the position after them.

        It builds no models, so it keeps up with ingest.
        """
        if (end := Cursor(*map(max, self._get_cached_end(), cursor))) == cursor:
            return [], cursor
        with self._database.read() as connection:
            records = rule_matches.list_filtered_events(
                connection, event_filter, cursor.event_id, end.event_id, _RECORD_BATCH_SIZE
            )
            if (unnumbered_id := _find_unnumbered_event(connection, records)) is not None:
                records = [record for record in records if record.id < unnumbered_id]
                end = end._replace(event_id=unnumbered_id - 1)
            elif len(records) == _RECORD_BATCH_SIZE:
                end = end._replace(event_id=records[-1].id)
            if end.alert_id == cursor.alert_id:
                return [*records], end
            return [*records, *alerts.list_node_alerts(connection, cursor.alert_id, end.alert_id)], end

    def read(self, cursor: Cursor, *, skip_late: bool = False) -> tuple[list[FeedEntry], Cursor]:
        """The next batch in order, with current names, and the position after it.

        `skip_late` omits late events, so that one node's backlog does not delay another node's sightings.
        """
        end, (event_id, alert_id) = self._get_cached_end(), cursor
        if end.event_id <= event_id and end.alert_id <= alert_id:
            return [], cursor
        since_ms = unix_time_ms() - self._late_after_ms if skip_late else None
        with self._database.read() as connection:
            records: list[EventRecord | AlertRecord] = [
                *events.list_events_after(connection, event_id, _READ_BATCH_SIZE, since_ms),
                *alerts.list_alerts(connection, alert_id, _READ_BATCH_SIZE),
            ]
            unnumbered_id = _find_unnumbered_event(connection, records)
        # The sort is stable, so an alert follows the event whose id it holds.
        records.sort(key=lambda record: record.last_event_id if isinstance(record, AlertRecord) else record.id)
        entries = []
        for record in records[:_READ_BATCH_SIZE]:
            if isinstance(record, AlertRecord):
                alert_id = record.id
                entries.append(FeedEntry(Cursor(event_id, alert_id), self.build_alert(record)))
            elif record.id == unnumbered_id:
                return entries, Cursor(event_id, alert_id)
            else:
                event_id, event = record.id, self.build_event(record)
                event.late = self.is_late_now(event)
                entries.append(FeedEntry(Cursor(event_id, alert_id), event))
        return entries, Cursor(max(event_id, end.event_id) if len(records) < _READ_BATCH_SIZE else event_id, alert_id)
