"""CPU time of short stages, measured so that other work on the machine hardly matters."""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits


def cpu_ms(stage: Callable[[], object], repeats: int = 15) -> float:
    """The least CPU time that one thread needed in any of several runs."""
    best = float("inf")
    with threadpool_limits(1):
        stage()
        for _ in range(repeats):
            start = time.thread_time()
            stage()
            best = min(best, time.thread_time() - start)
    return best * 1000
