"""The alert log, and the alarms: conditions that have been reported and are still active."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, delete, func, insert, select, update

from facewire_sink.store import changes, log_ids
from facewire_sink.store.events import EventRecord, find_events
from facewire_sink.store.schema import alarms, alerts, deliveries, events, rules


class AlertRecord(NamedTuple):
    id: int
    at_ms: int
    node_id: int | None
    last_event_id: int
    kind: str
    detail: str
    camera: str | None
    rule_id: int | None
    rule_name: str | None
    """None unless the alert's rule still exists."""
    event_id: int | None
    acknowledged_at_ms: int | None
    acknowledged_by: str | None
    event: EventRecord | None


class AlarmRecord(NamedTuple):
    node_id: int
    kind: str
    at_ms: int
    total: int
    camera: str | None


_EVENT_ID_INDEX = AlertRecord._fields.index("event_id")
_SELECT_ALERTS = select(
    *alerts.c["id", "at"],
    func.nullif(alerts.c.node_id, 0),
    *alerts.c["last_event_id", "kind", "detail", "camera", "rule_id"],
    rules.c.name,
    *alerts.c["event_id", "acknowledged_at", "acknowledged_by"],
).outerjoin_from(alerts, rules, alerts.c.rule_id == rules.c.id)


def _read_alerts(connection: Connection, query: Select[Any]) -> list[AlertRecord]:
    rows = connection.execute(query).all()
    event_ids = [row[_EVENT_ID_INDEX] for row in rows]
    events_by_id = find_events(connection, set(filter(None, event_ids)))
    return [AlertRecord._make((*row, events_by_id.get(id_))) for row, id_ in zip(rows, event_ids, strict=True)]


def list_alerts(
    connection: Connection,
    after_id: int,
    limit: int,
    is_newest_first: bool = False,
    is_acknowledged: bool | None = None,
) -> list[AlertRecord]:
    """An `after_id` of 0 starts at the first in either order."""
    alert, query = alerts.c, _SELECT_ALERTS
    if after_id:
        query = query.where(alert.id < after_id if is_newest_first else alert.id > after_id)
    if is_acknowledged is not None:
        query = query.where(alert.acknowledged_at.is_not(None) if is_acknowledged else alert.acknowledged_at.is_(None))
    return _read_alerts(connection, query.order_by(alert.id.desc() if is_newest_first else alert.id).limit(limit))


def list_node_alerts(connection: Connection, after_id: int, last_id: int) -> list[AlertRecord]:
    """The alerts in this id range that are about a node or the sink, and not a rule's matches."""
    query = _SELECT_ALERTS.where(alerts.c.id.between(after_id + 1, last_id), alerts.c.rule_id.is_(None))
    return _read_alerts(connection, query.order_by(alerts.c.id))


def find_alert(connection: Connection, alert_id: int) -> AlertRecord | None:
    return next(iter(_read_alerts(connection, _SELECT_ALERTS.where(alerts.c.id == alert_id))), None)


def acknowledge_alerts(connection: Connection, first_id: int, last_id: int, actor: str, at_ms: int) -> int:
    """Return how many of the alerts in this id range had not been acknowledged before."""
    statement = update(alerts).where(alerts.c.id.between(first_id, last_id), alerts.c.acknowledged_at.is_(None))
    return connection.execute(statement.values(acknowledged_at=at_ms, acknowledged_by=actor)).rowcount


def find_last_alert_before(connection: Connection, event_id: int) -> int:
    """The id of the last alert that was raised before the event was logged, or 0."""
    query = select(alerts.c.id).where(alerts.c.last_event_id < event_id).order_by(alerts.c.id.desc()).limit(1)
    return connection.scalar(query) or 0


def append_alert(
    connection: Connection, node_id: int | None, kind: str, detail: str, at_ms: int, camera: str | None = None
) -> None:
    """`node_id` is None for an alert about the sink itself."""
    values = {"node_id": node_id or 0, "kind": kind, "detail": detail, "at": at_ms, "camera": camera}
    connection.execute(insert(alerts).values(**values, last_event_id=log_ids.get_last_issued_id(connection, events)))


def delete_alerts(connection: Connection, last_id: int) -> None:
    """Delete the alerts up to `last_id` and those whose events have expired, with their deliveries."""
    oldest_event_id = connection.scalar(select(func.min(events.c.id))) or 2**63 - 1
    for condition in (alerts.c.id <= last_id, alerts.c.event_id < oldest_event_id):
        connection.execute(delete(deliveries).where(deliveries.c.alert_id.in_(select(alerts.c.id).where(condition))))
        connection.execute(delete(alerts).where(condition))


def list_alarms(connection: Connection) -> list[AlarmRecord]:
    alarm = alarms.c
    query = select(alarm.node_id, alarm.kind, alarm.at, alarm["count"], func.nullif(alarm.camera, ""))
    return list(map(AlarmRecord._make, connection.execute(query)))


def clear_alarm(connection: Connection, node_id: int, kind: str, camera: str | None = None) -> None:
    changes.record_change(connection, changes.ALARMS)
    connection.execute(
        delete(alarms).where(alarms.c.node_id == node_id, alarms.c.kind == kind, alarms.c.camera == (camera or ""))
    )


def raise_alarm(
    connection: Connection, node_id: int, kind: str, detail: str, total: int, at_ms: int, camera: str | None = None
) -> None:
    """Activate an alarm, and log its alert."""
    clear_alarm(connection, node_id, kind, camera)
    connection.execute(insert(alarms).values(node_id=node_id, kind=kind, at=at_ms, count=total, camera=camera or ""))
    append_alert(connection, node_id, kind, detail, at_ms, camera)
