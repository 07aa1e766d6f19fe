"""Bulk inserts by each database's fastest method, and batching of ids."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table

_ID_BATCH_SIZE = 10_000


def insert_rows(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[tuple[object, ...]]
) -> None:
    """Plain tuples: a dictionary for each row would take longer than the database does."""
    target = f"""{table.name} ({", ".join(f'"{column}"' for column in columns)})"""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", list(rows))
        return
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def split_batches(ids: Collection[int]) -> Iterator[list[int]]:
    """Sorted batches that fit the parameter limit of one statement."""
    ordered = sorted(ids)
    for start in range(0, len(ordered), _ID_BATCH_SIZE):
        yield ordered[start : start + _ID_BATCH_SIZE]
