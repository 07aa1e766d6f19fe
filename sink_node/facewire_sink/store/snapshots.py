"""Queries that relay a camera snapshot from the node's sink to the sink that requested it."""

from sqlalchemy import Connection, delete, insert, select, update

from facewire_common.clock import unix_time_ms
from facewire_sink.store import changes
from facewire_sink.store.schema import snapshots


def insert_request(connection: Connection, node_id: int, camera_index: int) -> int:
    changes.record_change(connection, changes.SNAPSHOTS, [node_id])
    values = {"node_id": node_id, "camera_index": camera_index, "asked_at": unix_time_ms()}
    return int(connection.execute(insert(snapshots).returning(snapshots.c.id), values).scalar_one())


def list_unanswered(connection: Connection) -> set[tuple[int, int]]:
    """Node ids and camera indexes."""
    query = select(snapshots.c.node_id, snapshots.c.camera_index).where(snapshots.c.jpeg.is_(None))
    return {(row.node_id, row.camera_index) for row in connection.execute(query)}


def store_reply(connection: Connection, node_id: int, camera_index: int, jpeg: bytes) -> None:
    is_requested = (snapshots.c.node_id == node_id) & (snapshots.c.camera_index == camera_index)
    connection.execute(update(snapshots).where(is_requested).values(jpeg=jpeg))


def get_reply(connection: Connection, request_id: int) -> bytes | None:
    jpeg: bytes | None = connection.scalar(select(snapshots.c.jpeg).where(snapshots.c.id == request_id))
    return jpeg


def delete_request(connection: Connection, request_id: int) -> None:
    connection.execute(delete(snapshots).where(snapshots.c.id == request_id))


def delete_expired_requests(connection: Connection, before_ms: int) -> None:
    connection.execute(delete(snapshots).where(snapshots.c.asked_at < before_ms))
