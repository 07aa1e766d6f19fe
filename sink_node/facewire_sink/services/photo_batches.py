"""Computes a value for each stored photo in a worker pool, and commits the values in batches."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TypeVar

from facewire_common.datatypes import Progress
from facewire_sink.store.database import Connection, Database

_BATCH_SIZE = 64
_T = TypeVar("_T")


def process_photos(
    database: Database,
    workers: Executor,
    progress: Progress,
    stage: str,
    photo_ids: Sequence[int],
    compute_value: Callable[[int], _T | None],
    store_value: Callable[[Connection, int, _T], object],
) -> None:
    """A photo for which `compute_value` returns None is left unchanged. `stage` is the label for `progress`."""
    for start in range(0, len(photo_ids), _BATCH_SIZE):
        progress(stage, start, len(photo_ids))
        batch = photo_ids[start : start + _BATCH_SIZE]
        values = list(workers.map(compute_value, batch))
        with database.write() as connection:
            for photo_id, value in zip(batch, values, strict=True):
                if value is not None:
                    store_value(connection, photo_id, value)
