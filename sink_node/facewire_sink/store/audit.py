"""Queries on the audit log."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select

from facewire_common.clock import unix_time_ms
from facewire_sink.store.schema import audit


class AuditRecord(NamedTuple):
    id: int
    at_ms: int
    actor: str
    action: str
    details: dict[str, Any]


def append_entry(connection: Connection, actor: str, action: str, **details: object) -> None:
    """Log a change in the transaction that makes it. Give people by id, so that erasing one leaves no name here."""
    connection.execute(insert(audit), {"at": unix_time_ms(), "actor": actor, "action": action, "details": details})


def list_entries(connection: Connection, after_id: int, limit: int) -> list[AuditRecord]:
    query = select(audit).where(audit.c.id > after_id).order_by(audit.c.id).limit(limit)
    return list(map(AuditRecord._make, connection.execute(query)))
