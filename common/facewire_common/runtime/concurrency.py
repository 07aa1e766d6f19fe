"""Counts the usable CPUs, and maps a function over a thread pool."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def get_cpu_count() -> int:
    """Count the CPUs in this process's affinity mask, which taskset and systemd can restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def parallel_map(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[Iterator[_Result]]:
    """Yields the results in order. Leaving early, as on Ctrl-C or a closed pipe, cancels the pending items."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
