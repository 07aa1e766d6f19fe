"""Webhooks, each with its cursor in the event and alert logs."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from facewire_sink.store import changes
from facewire_sink.store.log_ids import Cursor
from facewire_sink.store.schema import webhooks


class WebhookRecord(NamedTuple):
    """The fields are the table's columns, in order."""

    id: int
    name: str
    secret: str
    target: dict[str, Any]
    event_id: int
    alert_id: int
    delivered: int
    dropped: int
    problem: str | None


def list_webhooks(connection: Connection) -> list[WebhookRecord]:
    return list(map(WebhookRecord._make, connection.execute(select(webhooks).order_by(webhooks.c.id))))


def add_webhook(connection: Connection, name: str, secret: str, target: dict[str, Any], start: Cursor) -> WebhookRecord:
    changes.record_change(connection, changes.WEBHOOKS)
    statement = insert(webhooks).values(
        name=name, secret=secret, target=target, delivered=0, dropped=0, **start._asdict()
    )
    return WebhookRecord._make(connection.execute(statement.returning(webhooks)).one())


def find_webhook(connection: Connection, webhook_id: int) -> WebhookRecord | None:
    row = connection.execute(select(webhooks).where(webhooks.c.id == webhook_id)).first()
    return None if row is None else WebhookRecord._make(row)


def save_progress(
    connection: Connection, webhook_id: int, cursor: Cursor, delivered: int, dropped: int, problem: str | None
) -> None:
    """The cursor never moves backwards, since a sink that has just lost the leadership may still call this."""
    is_behind = (webhooks.c.event_id <= cursor.event_id) & (webhooks.c.alert_id <= cursor.alert_id)
    statement = update(webhooks).where(webhooks.c.id == webhook_id, is_behind)
    connection.execute(statement.values(**cursor._asdict(), delivered=delivered, dropped=dropped, problem=problem))


def delete_webhook(connection: Connection, webhook_id: int) -> None:
    changes.record_change(connection, changes.WEBHOOKS)
    connection.execute(delete(webhooks).where(webhooks.c.id == webhook_id))
