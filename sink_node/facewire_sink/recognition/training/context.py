"""The thread count and progress callback of a long computation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from facewire_common.datatypes import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ExecutionContext:
    workers: int = 1
    """Threads. They inherit the caller's priority."""
    progress: Progress = field(default=lambda stage, done, total: None)
    """Called between steps, on the caller's thread. It may raise, to abandon the work."""

    def with_one_worker(self) -> "ExecutionContext":
        return ExecutionContext(1, self.progress)

    def map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        self.progress(stage, 0, len(items))
        # Unlike an executor's threads, these are not waited for when the program exits.
        pool = ThreadPool(min(self.workers, len(items))) if min(self.workers, len(items)) > 1 else None
        results: list[Result] = []
        try:
            for result in pool.imap(function, items) if pool else map(function, items):
                results.append(result)
                self.progress(stage, len(results), len(items))
        finally:
            if pool:
                pool.terminate()
                pool.join()
        return results


SINGLE_THREADED = ExecutionContext()
"""One thread, and no reports."""
