"""Passes the feed to a handler, in order, on the leader only, and never with the name of an erased person."""

from collections.abc import Callable

from facewire_common.errors import LeadershipLostError
from facewire_sink.events.feed import Cursor, Feed, FeedEntry
from facewire_sink.events.models import Alert
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.store.alerts import AlertRecord
from facewire_sink.store.coordinator import Coordinator
from facewire_sink.store.events import EventRecord
from facewire_sink.store.rule_matches import EventFilter


class FeedConsumer:
    """A cursor in the feed, valid for one leader term. Its owner stores `cursor` and calls `poll` from one thread."""

    def __init__(
        self,
        feed: Feed,
        directory: PersonDirectory,
        coordinator: Coordinator,
        term: int | None,
        cursor: Cursor,
        *,
        skip_late: bool = False,
    ) -> None:
        self._feed, self._directory, self._coordinator, self._term = feed, directory, coordinator, term
        self._skip_late = skip_late
        self.cursor = cursor

    def check_leadership(self) -> None:
        """Raises LeadershipLostError unless this sink has been the leader since the consumer was created."""
        if self._term is None or self._coordinator.get_leader_term() != self._term:
            raise LeadershipLostError("another sink may have become the leader")

    def read_records(self, event_filter: EventFilter) -> tuple[list[EventRecord | AlertRecord], Cursor]:
        """`Feed.read_records` from `cursor`, which the caller advances. Raises LeadershipLostError or StorageError."""
        self.check_leadership()
        return self._feed.read_records(self.cursor, event_filter)

    def poll(self, handle: Callable[[FeedEntry], bool]) -> None:
        """Read one batch, and advance `cursor` past each entry for which `handle` returns True.

        The first False ends the batch, and the next call starts with that entry. Raises LeadershipLostError,
        StorageError, and whatever `handle` raises.
        """
        self.check_leadership()
        directory_version = self._directory.version
        entries, batch_end = self._feed.read(self.cursor, skip_late=self._skip_late)
        for entry in entries:
            self.check_leadership()
            # A rule sends its matches to its own destinations only.
            is_match = isinstance(entry.message, Alert) and entry.message.rule_id is not None
            # After a rename or an erasure, the rest of the batch may hold an old name, so it is read again.
            if self._directory.version != directory_version or not (is_match or handle(entry)):
                return
            self.cursor = entry.cursor
        self.cursor = batch_end
