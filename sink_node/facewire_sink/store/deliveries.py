"""The queue and the history of the messages that rules send."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from facewire_sink.store import bulk
from facewire_sink.store.schema import deliveries

State = Literal["pending", "delivered", "dropped"]
MAX_RETRY_DELAY_MS = 300_000


class DeliveryRecord(NamedTuple):
    """The fields are the table's columns, in order."""

    id: int
    alert_id: int
    rule_id: int
    destination: str
    is_thumbnail: bool
    state: State
    attempt_count: int
    due_at: int
    problem: str | None


class QueueKey(NamedTuple):
    """Thumbnails have queues of their own, so that no text waits for one."""

    destination: str
    is_thumbnail: bool


def get_destination_label(destination: str) -> str:
    """The part that may be shown: a URL's scheme, since even its host can be a secret, or "webhook" or "mqtt"."""
    return destination.partition(" ")[0]


def add_deliveries(connection: Connection, targets: Iterable[tuple[int, int, QueueKey]], now_ms: int) -> None:
    """Each of `targets` is an alert's id, a rule's id and a queue."""
    rows = [{"alert_id": alert_id, "rule_id": rule_id, **key._asdict()} for alert_id, rule_id, key in targets]
    if rows:
        connection.execute(insert(deliveries).values(state="pending", attempt_count=0, due_at=now_ms), rows)


def _build_due_filter(now_ms: int) -> ColumnElement[bool]:
    # A time beyond the longest delay means that the clock has been set back.
    is_waiting = deliveries.c.due_at.between(now_ms + 1, now_ms + 2 * MAX_RETRY_DELAY_MS)
    return (deliveries.c.state == "pending") & ~is_waiting


def list_due_queues(connection: Connection, now_ms: int) -> list[QueueKey]:
    query = select(deliveries.c.destination, deliveries.c.is_thumbnail).where(_build_due_filter(now_ms)).distinct()
    return list(map(QueueKey._make, connection.execute(query)))


def find_next_due(connection: Connection, key: QueueKey, now_ms: int) -> DeliveryRecord | None:
    """First attempts precede retries, so a message that keeps failing blocks no other."""
    delivery = deliveries.c
    query = select(deliveries).where(delivery.destination == key.destination, delivery.is_thumbnail == key.is_thumbnail)
    query = query.where(_build_due_filter(now_ms)).order_by(delivery.attempt_count, delivery.id).limit(1)
    row = connection.execute(query).first()
    return None if row is None else DeliveryRecord._make(row)


def record_attempt(connection: Connection, delivery_id: int, state: State, due_at: int, problem: str | None) -> bool:
    """False if the delivery is no longer pending, or has been deleted."""
    statement = update(deliveries).where(deliveries.c.id == delivery_id, deliveries.c.state == "pending")
    values = {"state": state, "attempt_count": deliveries.c.attempt_count + 1, "due_at": due_at, "problem": problem}
    return connection.execute(statement.values(values)).rowcount > 0


def delete_delivery(connection: Connection, delivery_id: int) -> None:
    connection.execute(delete(deliveries).where(deliveries.c.id == delivery_id))


def list_deliveries(connection: Connection, alert_ids: Collection[int]) -> list[DeliveryRecord]:
    query = select(deliveries).order_by(deliveries.c.id)
    batches = (connection.execute(query.where(deliveries.c.alert_id.in_(ids))) for ids in bulk.split_batches(alert_ids))
    return [DeliveryRecord._make(row) for batch in batches for row in batch]


def count_by_state(connection: Connection, rule_id: int) -> dict[str, int]:
    query = select(deliveries.c.state, func.count()).where(deliveries.c.rule_id == rule_id)
    return {row[0]: row[1] for row in connection.execute(query.group_by(deliveries.c.state))}


def list_latest_attempts(connection: Connection, rule_id: int) -> list[DeliveryRecord]:
    """For each of a rule's destinations, the newest text message that has been attempted."""
    delivery = deliveries.c
    newest_ids = select(func.max(delivery.id)).where(delivery.rule_id == rule_id, delivery.attempt_count > 0)
    newest_ids = newest_ids.where(~delivery.is_thumbnail).group_by(delivery.destination).correlate(None)
    return list(map(DeliveryRecord._make, connection.execute(select(deliveries).where(delivery.id.in_(newest_ids)))))
