"""Rules, and the rule engine's position in the logs."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from facewire_sink.store import changes
from facewire_sink.store.log_ids import Cursor
from facewire_sink.store.schema import deliveries, rules
from facewire_sink.store.settings import SettingKey

CHANGE_TOPIC = "rules"
ENGINE_CURSOR = SettingKey[list[int]]("rule_cursor", [0, 0])
"""The rules have been applied to everything up to this event id and this alert id."""


class RuleRecord(NamedTuple):
    """The fields are the table's columns, in order."""

    id: int
    name: str
    definition: dict[str, Any]
    event_id: int
    alert_id: int


def list_rules(connection: Connection) -> list[RuleRecord]:
    return list(map(RuleRecord._make, connection.execute(select(rules).order_by(rules.c.id))))


def add_rule(connection: Connection, name: str, definition: dict[str, Any], start: Cursor) -> int:
    changes.record_change(connection, CHANGE_TOPIC)
    statement = insert(rules).values(name=name, definition=definition, **start._asdict())
    return int(connection.execute(statement.returning(rules.c.id)).scalar_one())


def update_rule(connection: Connection, rule_id: int, name: str, definition: dict[str, Any], start: Cursor) -> None:
    changes.record_change(connection, CHANGE_TOPIC)
    statement = update(rules).where(rules.c.id == rule_id)
    connection.execute(statement.values(name=name, definition=definition, **start._asdict()))


def delete_rule(connection: Connection, rule_id: int) -> None:
    """Its alerts stay."""
    changes.record_change(connection, CHANGE_TOPIC)
    connection.execute(delete(deliveries).where(deliveries.c.rule_id == rule_id))
    connection.execute(delete(rules).where(rules.c.id == rule_id))
