"""Applies what other sinks have changed in a shared database to this sink's in-memory state."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from sqlalchemy import Connection

from facewire_common.errors import DatabaseUnavailableError
from facewire_sink.store import changes

ChangeCallback = Callable[[Connection, set[int]], None]


class _Subscription(NamedTuple):
    topic: str
    callback: ChangeCallback
    include_local_changes: bool


class ChangeFeed:
    """Unused on SQLite, which has only one sink."""

    def __init__(self, state_lock: AbstractContextManager[object], applied_serial: int) -> None:
        self.applied_serial = applied_serial
        """The serial number of the last change that has been applied."""
        self.restart_reason: str | None = None
        """Why this sink can no longer apply changes, and must restart."""
        self._state_lock = state_lock
        self._subscriptions: list[_Subscription] = []
        self._local_serials: set[int] = set()

    def subscribe(self, topic: str, callback: ChangeCallback, *, include_local_changes: bool = True) -> None:
        """Call straight after loading the state. `callback` gets the changed subjects, possibly more than once.

        It runs under the state lock. It must use only the connection that it is given, and may take only locks that
        follow the state lock in the order listed in docs/architecture.md.
        """
        self._subscriptions.append(_Subscription(topic, callback, include_local_changes))

    def mark_local(self, serial: int) -> None:
        """Record that this sink committed the change with this serial, and has updated its own state."""
        self._local_serials.add(serial)

    def apply(self, connection: Connection, serial_before_snapshot: int) -> None:
        """Run the callbacks for all changes visible to `connection`. Raises DatabaseUnavailableError."""
        newest_serial = changes.get_newest_serial(connection)
        if newest_serial < serial_before_snapshot:
            self.restart_reason = "the database has gone back to an earlier state"
        elif newest_serial > self.applied_serial:
            with self._state_lock:
                if newest_serial > self.applied_serial:
                    self._run_callbacks(connection)
                    self.applied_serial = newest_serial
                    self._local_serials = {serial for serial in self._local_serials if serial > newest_serial}
        if self.restart_reason:
            raise DatabaseUnavailableError(f"this sink is starting again, because {self.restart_reason}")

    def _run_callbacks(self, connection: Connection) -> None:
        all_subjects, remote_subjects = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
        for row in changes.list_since(connection, self.applied_serial):
            all_subjects[row.topic].add(row.subject)
            if row.serial not in self._local_serials:
                remote_subjects[row.topic].add(row.subject)
        for topic, callback, include_local_changes in self._subscriptions:
            if subjects := (all_subjects if include_local_changes else remote_subjects)[topic]:
                callback(connection, subjects)
