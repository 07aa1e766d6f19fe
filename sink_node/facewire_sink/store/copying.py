"""Copying every table from SQLite to PostgreSQL."""

import json
from typing import Any

from sqlalchemy import JSON, ColumnElement, Connection, Table, exists, func, select, text

from facewire_common.datatypes import Progress
from facewire_sink.store import bulk
from facewire_sink.store.schema import blob_parts, metadata, photos, search_blocks, sighting_blocks, thumbnails

_ROW_BATCH_SIZE, _LARGE_ROW_BATCH_SIZE = 10_000, 32
_LARGE_ROW_TABLES = (blob_parts, photos, search_blocks, sighting_blocks, thumbnails)


def is_empty(connection: Connection) -> bool:
    return not any(connection.scalar(select(exists().select_from(table))) for table in metadata.sorted_tables)


def _serialise_json(column: ColumnElement[Any], value: object) -> object:
    is_json = isinstance(column.type, JSON) and not (value is None and column.type.none_as_null)
    return json.dumps(value) if is_json else value


def _copy_table(source: Connection, target: Connection, table: Table, progress: Progress) -> int:
    total, done = source.execute(select(func.count()).select_from(table)).scalar_one(), 0
    has_json = any(isinstance(column.type, JSON) for column in table.c)
    batch_size = _LARGE_ROW_BATCH_SIZE if table in _LARGE_ROW_TABLES else _ROW_BATCH_SIZE
    for rows in source.execute(select(table)).partitions(batch_size):
        progress(f"Moving {table.name}", done, total)
        values = [tuple(map(_serialise_json, table.c, row)) if has_json else tuple(row) for row in rows]
        bulk.insert_rows(target, table, table.c.keys(), values)
        done += len(rows)
    return done


def copy_site(source: Connection, target: Connection, progress: Progress) -> dict[str, int]:
    # No other sink is waiting for the write lock, and counting a long log can take a while.
    target.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    counts = {table.name: _copy_table(source, target, table, progress) for table in metadata.sorted_tables}
    # From the sequence, and not the highest stored id: the id of an erased person must never be reused.
    for name, last_id in source.execute(text("SELECT name, seq FROM sqlite_sequence WHERE seq > 0")).all():
        target.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), last_id)))
    target.exec_driver_sql(f"ANALYZE {', '.join(counts)}")
    return counts
