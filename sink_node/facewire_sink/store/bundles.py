"""The tables of bundles and their blobs. Blobs are in the database so that backups and erasure cover them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypedDict

from sqlalchemy import Connection, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from facewire_common.clock import unix_time_ms
from facewire_common.protocol.messages import MAX_CHUNK_BYTES
from facewire_sink.store import changes
from facewire_sink.store.database import Database
from facewire_sink.store.schema import blob_parts, bundles
from facewire_sink.store.settings import SettingKey

ACTIVE_BUNDLE = SettingKey("bundle", "")
"""The digest of the bundle that nodes are told to use."""


class StoredDecoder(TypedDict):
    codec: dict[str, Any]
    """A CodecDescription."""
    classifier: str
    """The digest of a packed Classifier."""
    blobs: list[str]
    """The digests of all blobs that it needs."""


QUANTISED_EMBEDDER = SettingKey[dict[str, str]]("quantised_embedder", {})
"""The digest of the site's 8-bit embedder, by its `get_quantised_key`. It has one entry at most."""
BACKLOG_DECODERS = SettingKey[dict[str, StoredDecoder]]("backlog_decoders", {})
"""By the digest of a deleted bundle; see bundles/backlog_decoders.py."""


class BundleRow(NamedTuple):
    id: int
    digest: str
    family: str
    manifest: bytes | None
    fitted_on: list[int]
    retired_at: int | None


def put_blobs(database: Database, blobs: Mapping[str, bytes | memoryview]) -> None:
    """Commit one part at a time, so that writing a large blob does not block ingest."""
    for digest, blob in blobs.items():
        view = memoryview(blob).cast("B")
        with database.read() as connection:
            stored_offsets = set(connection.scalars(select(blob_parts.c.start).where(blob_parts.c.digest == digest)))
        for start in range(0, len(view) or 1, MAX_CHUNK_BYTES):
            if start not in stored_offsets:
                data = bytes(view[start : start + MAX_CHUNK_BYTES])
                with database.write() as connection:
                    part = {"digest": digest, "start": start, "blob_bytes": len(view), "data": data}
                    connection.execute(insert(blob_parts).on_conflict_do_nothing(), part)


def read_blob(connection: Connection, digest: str) -> memoryview:
    blob = bytearray()
    query = select(blob_parts.c.data).where(blob_parts.c.digest == digest).order_by(blob_parts.c.start)
    for data in connection.scalars(query):
        blob += data
    return memoryview(blob).toreadonly()


def read_chunk(connection: Connection, digest: str, offset: int, length: int) -> tuple[int, bytes] | None:
    """The blob's size, and its bytes from `offset` to no further than the end of that part."""
    query = select(blob_parts).where(blob_parts.c.digest == digest, blob_parts.c.start <= offset)
    part = connection.execute(query.order_by(blob_parts.c.start.desc()).limit(1)).first()
    return None if part is None else (part.blob_bytes, part.data[offset - part.start :][:length])


def get_blob_sizes(connection: Connection) -> dict[str, int]:
    query = select(blob_parts.c.digest, blob_parts.c.blob_bytes).where(blob_parts.c.start == 0)
    return {row.digest: row.blob_bytes for row in connection.execute(query)}


def delete_other_blobs(connection: Connection, digests: Collection[str]) -> None:
    for digest in get_blob_sizes(connection).keys() - set(digests):
        connection.execute(delete(blob_parts).where(blob_parts.c.digest == digest))


def list_bundles(connection: Connection) -> list[BundleRow]:
    return [BundleRow(*row) for row in connection.execute(select(*bundles.c[BundleRow._fields]))]


def put_bundle(connection: Connection, digest: str, family: str, manifest: bytes, fitted_on: Collection[int]) -> None:
    changes.record_change(connection, changes.BUNDLES)
    values = {"family": family, "manifest": manifest, "fitted_on": sorted(fitted_on), "retired_at": None}
    statement = insert(bundles).values(digest=digest, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["digest"], set_=values))


def retire_other_families(connection: Connection, family: str) -> None:
    changes.record_change(connection, changes.BUNDLES)
    others = (bundles.c.family != family) & bundles.c.retired_at.is_(None)
    connection.execute(update(bundles).where(others).values(retired_at=unix_time_ms()))


def delete_manifests(connection: Connection, digests: Collection[str]) -> None:
    """The rows stay, so that a batch naming a deleted bundle can be told from one naming an unknown bundle."""
    changes.record_change(connection, changes.BUNDLES)
    connection.execute(update(bundles).where(bundles.c.digest.in_(digests)).values(manifest=None, fitted_on=[]))


def reassign(connection: Connection, source_id: int, target_id: int) -> None:
    for row in list_bundles(connection):
        if source_id in row.fitted_on:
            changes.record_change(connection, changes.BUNDLES)
            fitted_on = sorted({*row.fitted_on, target_id} - {source_id})
            connection.execute(update(bundles).where(bundles.c.id == row.id).values(fitted_on=fitted_on))
