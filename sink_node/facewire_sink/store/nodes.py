"""Queries for nodes, and for the last logged sequence number of each sensor run."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from facewire_sink.store import bulk, changes
from facewire_sink.store.schema import nodes, runs

_RUNS = select(runs).where(runs.c.run.in_(bindparam("runs", expanding=True)))
_ADVANCE = insert(runs).on_conflict_do_update(
    index_elements=["run", "node_id"],
    set_={name: insert(runs).excluded[name] for name in ("last_sequence", "updated_at")},
)


class NodeRecord(NamedTuple):
    id: int
    name: str
    public_key: str
    revoked: bool
    settings: dict[str, Any]
    report: dict[str, Any]


_NODES = select(*(nodes.c[name] for name in NodeRecord._fields)).order_by(nodes.c.id)


def list_nodes(connection: Connection) -> list[NodeRecord]:
    return list(map(NodeRecord._make, connection.execute(_NODES)))


def read_nodes(connection: Connection, node_ids: Collection[int]) -> Iterator[NodeRecord]:
    for batch in bulk.split_batches(node_ids):
        yield from map(NodeRecord._make, connection.execute(_NODES.where(nodes.c.id.in_(batch))))


def insert_node(connection: Connection, name: str, public_key: str) -> int:
    values = {"name": name, "public_key": public_key, "revoked": False, "settings": {}, "report": {}}
    node_id = int(connection.execute(insert(nodes).returning(nodes.c.id), values).scalar_one())
    changes.record_change(connection, changes.NODES, [node_id])
    return node_id


def update_node(connection: Connection, node_id: int, **values: object) -> None:
    changes.record_change(connection, changes.NODES, [node_id])
    connection.execute(update(nodes).where(nodes.c.id == node_id).values(values))


def save_reports(connection: Connection, reports: Mapping[int, object]) -> None:
    if reports:
        changes.record_change(connection, changes.REPORTS, reports)
        rows = [{"node": node_id, "report": report} for node_id, report in reports.items()]
        connection.execute(update(nodes).where(nodes.c.id == bindparam("node")), rows)


def read_last_sequences(connection: Connection, keys: Collection[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """By node id and run id; -1 where nothing has been logged."""
    rows = connection.execute(_RUNS, {"runs": [run for _, run in keys]}) if keys else ()
    found = {(row.node_id, row.run): row.last_sequence for row in rows}
    return {key: found.get(key, -1) for key in keys}


def upsert_last_sequences(connection: Connection, sequences: Mapping[tuple[int, int], int], now_ms: int) -> None:
    rows = [
        {"node_id": node_id, "run": run, "last_sequence": sequence, "updated_at": now_ms}
        for (node_id, run), sequence in sequences.items()
    ]
    if rows:
        connection.execute(_ADVANCE, rows)


def delete_expired_runs(connection: Connection, before_ms: int) -> None:
    connection.execute(delete(runs).where(runs.c.updated_at < before_ms))
