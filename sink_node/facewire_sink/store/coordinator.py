"""Leader election and job locks among the sinks of one site."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext


class Coordinator:
    """The coordinator of a site that has one sink, which is always the leader. PostgreSQL's overrides it."""

    @property
    def is_leader(self) -> bool:
        """Whether this sink runs the tasks that must run only once on a site."""
        return self.get_leader_term() is not None

    def get_leader_term(self) -> int | None:
        """None unless this sink is the leader. The number changes if another sink may have led in between."""
        return 0

    def renew_lease(self) -> None:
        """Call several times a second. It shows that this sink is alive, and takes the leadership if it is vacant."""

    def is_reachable(self) -> bool:
        return True

    def count_peers(self) -> int:
        return 0

    def lock_job(self, job: str) -> AbstractContextManager[Callable[[], None]]:
        """Exclude other sinks from `job`. The yielded function raises StorageError if the lock has been lost."""
        return nullcontext(lambda: None)
