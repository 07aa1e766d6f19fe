"""The changes table, from which sinks that share a database learn which in-memory state to reload.

Each changed subject has one row, with the serial of its last change. So nothing needs pruning, and a sink can catch
up after any absence.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, func, select
from sqlalchemy.dialects.postgresql import insert

from facewire_sink.store.schema import changes

# A setting is a topic too, under its own key.
PEOPLE, FACES, NODES, REPORTS, ALARMS = "people", "faces", "nodes", "reports", "alarms"
TOKENS, BUNDLES, WEBHOOKS, SNAPSHOTS = "tokens", "bundles", "webhooks", "snapshots"
THUMBNAILS = "thumbnails"

_PENDING = "pending_changes"
_NEWEST = select(func.coalesce(func.max(changes.c.serial), 0))
_PUT = insert(changes).on_conflict_do_update(
    index_elements=["topic", "subject"], set_={"serial": insert(changes).excluded.serial}
)


def record_change(connection: Connection, topic: str, subjects: Iterable[int] = (0,)) -> None:
    """Call in the transaction that makes the change. A subject is the id of a person or a node."""
    connection.info.setdefault(_PENDING, set()).update((topic, subject) for subject in subjects)


def pop_pending_changes(connection: Connection) -> set[tuple[str, int]]:
    pending: set[tuple[str, int]] = connection.info.pop(_PENDING, set())
    return pending


def publish(connection: Connection) -> int | None:
    """Store what `record_change` has recorded, and return its serial."""
    if not (pending := pop_pending_changes(connection)):
        return None
    serial = get_newest_serial(connection) + 1
    connection.execute(_PUT, [{"topic": topic, "subject": subject, "serial": serial} for topic, subject in pending])
    return serial


def get_newest_serial(connection: Connection) -> int:
    return int(connection.execute(_NEWEST).scalar_one())


def list_since(connection: Connection, serial: int) -> Sequence[Row[Any]]:
    return connection.execute(select(changes).where(changes.c.serial > serial)).all()
