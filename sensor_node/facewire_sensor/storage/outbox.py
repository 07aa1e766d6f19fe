"""The durable queue of sightings that the sink has not acknowledged.

To limit SD card wear, it commits once for each frame that has sightings, and not for an acknowledgement. Delivered rows
are deleted with the next commit; after a power cut they are resent, and the sink discards the duplicates.
"""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter

from facewire_common.errors import StorageError
from facewire_common.protocol.messages import MAX_BATCH_SIGHTINGS
from facewire_sensor.storage.migrations import migrate
from facewire_sensor.storage.record import Record, pack_record, unpack_record
from facewire_sensor.storage.state import PersistentState

FILE_NAME = "outbox.db"

_ROW_OVERHEAD_BYTES = 12
_MAX_UNSAVED_BYTES = 8_000_000
"""How much may wait in memory while the disk is full."""
_STATE_ADAPTER = TypeAdapter(tuple[PersistentState], config=ConfigDict(ser_json_bytes="hex", val_json_bytes="hex"))

log = logging.getLogger(__name__)


class _Row(NamedTuple):
    sequence: int
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body) + _ROW_OVERHEAD_BYTES


class Outbox:
    """Thread-safe. When it is full, the oldest sightings are evicted and counted.

    Sightings that the sink cannot decode are *held* in a separate table, so that they do not block the queue.
    """

    def __init__(self, path: Path, limit_bytes: int) -> None:
        """Raises StorageError."""
        self.limit_bytes = limit_bytes
        self._lock = threading.RLock()
        self._unsaved: deque[_Row] = deque()
        self._unsaved_bytes = 0
        self._last_removed_sequence = 0
        self._acknowledged: set[int] = set()
        """Rows that were removed out of order, until the next commit deletes them."""
        self._in_flight: list[_Row] = []
        self.problem: str | None = None
        self.has_unreviewed_held = False
        """Sightings have been held since the last `review_held`."""
        self.reserve_bytes = 0
        """Added to the budget's saved `used_bytes`, so that a crash before the next save cannot lower the count."""
        path.touch(mode=0o600)
        self._connection = sqlite3.connect(path, check_same_thread=False)
        try:
            self._load(path)
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError, StorageError) as error:
            self._connection.close()
            if isinstance(error, StorageError):
                raise
            if isinstance(error, sqlite3.OperationalError):
                raise StorageError(f"cannot open the outbox {path}: {error}; free some disk space") from None
            cause = error if isinstance(error, sqlite3.DatabaseError) else "its saved state is invalid"
            raise StorageError(f"the outbox {path} is damaged ({cause}); move it away to start an empty one") from None
        self.saved_used_bytes = self.state.budget.used_bytes

    def _load(self, path: Path) -> None:
        execute = self._connection.execute
        # In exclusive mode the WAL needs no shared-memory file, which could not be created on a full disk.
        for pragma in ("locking_mode=EXCLUSIVE", "journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
            execute(f"PRAGMA {pragma}")
        execute("PRAGMA wal_autocheckpoint=200")
        migrate(self._connection, path)
        saved = execute("SELECT body FROM notes").fetchone()
        self.state = _STATE_ADAPTER.validate_json(saved[0])[0] if saved else PersistentState()
        count, newest, size = execute("SELECT count(*), max(sequence), total(length(body)) FROM sightings").fetchone()
        self.backlog: int = count
        self.backlog_bytes = int(size) + count * _ROW_OVERHEAD_BYTES
        self._newest_sequence: int = newest or 0
        self.held_count: int = execute("SELECT count(*) FROM held").fetchone()[0]

    @property
    def is_drained(self) -> bool:
        """No sighting is queued, or held and possibly about to be queued again."""
        with self._lock:
            return not (self.backlog or self.has_unreviewed_held)

    def _iterate_rows(self) -> Iterator[_Row]:
        sequence = self._last_removed_sequence
        while rows := self._connection.execute(
            "SELECT sequence, body FROM sightings WHERE sequence > ? ORDER BY sequence LIMIT 64", (sequence,)
        ).fetchall():
            yield from (_Row(*row) for row in rows if row[0] not in self._acknowledged)
            sequence = rows[-1][0]
        yield from [row for row in self._unsaved if row.sequence > sequence]

    def append(self, records: Sequence[Record], replay_position: tuple[str, int] | None = None) -> int:
        """Commit one camera's `records` with its position, and return the sequence number of the first.

        On a full disk they wait in memory, and `problem` is set.
        """
        with self._lock:
            for record in records:
                self._newest_sequence += 1
                self._unsaved.append(row := _Row(self._newest_sequence, pack_record(record)))
                self._unsaved_bytes += row.size
                self.backlog, self.backlog_bytes = self.backlog + 1, self.backlog_bytes + row.size
            if replay_position is not None:
                self.state.replay_positions[records[0].camera_index] = replay_position
            self._evict_oldest()
            self.save()
            return self._newest_sequence - len(records) + 1

    def record_start(self) -> int | None:
        """Increment and commit `start_count`. None if the disk is full, since the next start would repeat it."""
        self.state.start_count += 1
        return self.state.start_count if self.save() else None

    def clear_replay_position(self, camera_index: int) -> None:
        with self._lock:
            self.state.replay_positions.pop(camera_index, None)

    def _is_full(self) -> bool:
        return self.backlog_bytes > self.limit_bytes or self._unsaved_bytes > _MAX_UNSAVED_BYTES

    def _evict_oldest(self) -> None:
        # Evicting a sighting in flight could have it both logged and counted as dropped.
        if self._is_full() and not self._in_flight:
            log.warning("the outbox is full, so the oldest sightings are being dropped; see outbox_mb")
            for row in self._iterate_rows():
                self._remove(row, is_dropped=True)
                if not self._is_full():
                    break

    def _remove(self, row: _Row, *, is_dropped: bool = False) -> None:
        self._last_removed_sequence = row.sequence
        self.backlog, self.backlog_bytes = self.backlog - 1, self.backlog_bytes - row.size
        self.state.dropped_count += is_dropped
        if self._unsaved and self._unsaved[0].sequence == row.sequence:
            self._unsaved_bytes -= self._unsaved.popleft().size

    def peek_oldest(self) -> Record | None:
        """None if the queue is empty or its oldest row is damaged."""
        with self._lock:
            return next((unpack_record(row.body) for row in self._iterate_rows()), None)

    def list_sequences(self, after_sequence: int) -> list[int]:
        """The sequence numbers of the queued sightings above `after_sequence`, in order."""
        with self._lock:
            first = max(after_sequence, self._last_removed_sequence) + 1
            if first > self._newest_sequence:
                return []
            rows = self._connection.execute("SELECT sequence FROM sightings WHERE sequence >= ? ORDER BY 1", (first,))
            return [row[0] for row in (*rows, *self._unsaved) if row[0] >= first and row[0] not in self._acknowledged]

    def _find_row(self, sequence: int) -> _Row | None:
        if sequence <= self._last_removed_sequence or sequence in self._acknowledged:
            return None
        saved = self._connection.execute("SELECT sequence, body FROM sightings WHERE sequence = ?", (sequence,))
        return next(map(_Row._make, saved), None) or next((r for r in self._unsaved if r.sequence == sequence), None)

    def find_record(self, sequence: int) -> Record | None:
        """None if it has left the queue. A damaged one is dropped."""
        with self._lock:
            if (row := self._find_row(sequence)) is None:
                return None
            if (record := unpack_record(row.body)) is None:
                log.error("a sighting was damaged on the disk and is dropped")
                self.acknowledge(sequence)
                self.state.dropped_count += 1
            return record

    def acknowledge(self, sequence: int) -> None:
        """Remove one sighting from anywhere in the queue."""
        with self._lock:
            if (row := self._find_row(sequence)) is None:
                return
            self.backlog, self.backlog_bytes = self.backlog - 1, self.backlog_bytes - row.size
            if self._unsaved and sequence >= self._unsaved[0].sequence:
                self._unsaved.remove(row)
                self._unsaved_bytes -= row.size
            else:
                self._acknowledged.add(sequence)

    def reserve_batch(self, max_payload_bytes: int) -> tuple[int, list[Record]]:
        """Mark the oldest consecutive records of one origin and mode as in flight; return (first_sequence, records).

        The first record is included even if it exceeds `max_payload_bytes`. Eviction is suspended until `release`.
        """
        records: list[Record] = []
        with self._lock:
            for row in self._iterate_rows():
                if (record := unpack_record(row.body)) is None:
                    if records:
                        break
                    log.error("a sighting was damaged on the disk and is dropped")
                    self._remove(row, is_dropped=True)
                    continue
                max_payload_bytes -= len(record.payload)
                if records and (
                    (record.origin, record.mode) != (records[0].origin, records[0].mode)
                    or row.sequence != self._in_flight[-1].sequence + 1
                    or max_payload_bytes < 0
                    or len(records) == MAX_BATCH_SIGHTINGS
                ):
                    break
                records.append(record)
                self._in_flight.append(row)
            return self._in_flight[0].sequence if records else 0, records

    def release(self, delivered_count: int) -> None:
        """End the reservation. The first `delivered_count` records are removed, and the rest stay queued."""
        with self._lock:
            for row in self._in_flight[:delivered_count]:
                self._remove(row)
            self._in_flight = []
            self._evict_oldest()

    def hold(self, count: int, now_ms: int) -> bool:
        """Move the first `count` records in flight to the held table. False, with no change, if the disk is full."""
        with self._lock:
            rows = self._in_flight[:count]
            is_held = self.save() and self._execute_atomically(
                ("INSERT INTO held VALUES (NULL, ?, ?)", [(now_ms, row.body) for row in rows]),
                ("DELETE FROM sightings WHERE sequence <= ?", [(rows[-1].sequence,)]),
            )
            if is_held:
                self.held_count, self.has_unreviewed_held = self.held_count + count, True
                self.release(count)
            return is_held

    def review_held(self, convert: Callable[[Record], Record | None]) -> None:
        """Queue `convert(record)` in place of each held record. One for which it returns None stays held."""
        last_id = 0
        while True:
            with self._lock:
                rows = self._connection.execute(
                    "SELECT id, body FROM held WHERE id > ? ORDER BY id LIMIT ?", (last_id, MAX_BATCH_SIGHTINGS)
                ).fetchall()
                if not rows:
                    self.has_unreviewed_held = False
                    return
            last_id = rows[-1][0]
            records = {row_id: (record := unpack_record(body)) and convert(record) for row_id, body in rows}
            self._requeue({row_id: pack_record(record) for row_id, record in records.items() if record})

    def _requeue(self, bodies_by_held_id: dict[int, bytes]) -> None:
        with self._lock:
            rows = [_Row(*each) for each in enumerate(bodies_by_held_id.values(), self._newest_sequence + 1)]
            deletion = "DELETE FROM held WHERE id = ?", [(row_id,) for row_id in bodies_by_held_id]
            if (
                rows
                and self.save()
                and self._execute_atomically(deletion, ("INSERT INTO sightings VALUES (?, ?)", rows))
            ):
                self._newest_sequence += len(rows)
                self.held_count -= len(rows)
                self.backlog += len(rows)
                self.backlog_bytes += sum(row.size for row in rows)

    def drop_held(self, held_before_ms: float) -> None:
        """Delete the sightings that were held before that time, and count them as dropped."""
        with self._lock:
            row_ids = self._connection.execute("SELECT id FROM held WHERE held_at_ms < ?", (held_before_ms,)).fetchall()
            if row_ids and self._execute_atomically(("DELETE FROM held WHERE id = ?", row_ids)):
                log.error("%d held sightings, which the sink cannot decode, are dropped", len(row_ids))
                self.held_count -= len(row_ids)
                self.state.dropped_count += len(row_ids)
                self.save(truncate_wal=True)

    def _execute_atomically(self, *statements: tuple[str, Sequence[Sequence[object]]]) -> bool:
        try:
            with self._connection:
                for sql, parameters in statements:
                    self._connection.executemany(sql, parameters)
        except sqlite3.OperationalError as error:
            self.problem = f"the node cannot write its outbox ({error}); sightings wait in memory. Free some disk space"
            log.error("%s", self.problem)
            return False
        return True

    def save(self, *, truncate_wal: bool = False) -> bool:
        """Commit all changes; False if the disk is full. `truncate_wal` also removes the WAL's copies of old rows."""
        with self._lock:
            budget = replace(self.state.budget, used_bytes=self.state.budget.used_bytes + self.reserve_bytes)
            is_saved = self._execute_atomically(
                ("DELETE FROM sightings WHERE sequence <= ?", [(self._last_removed_sequence,)]),
                ("DELETE FROM sightings WHERE sequence = ?", [(sequence,) for sequence in self._acknowledged]),
                ("INSERT INTO sightings VALUES (?, ?)", self._unsaved),
                (
                    "REPLACE INTO notes VALUES (1, ?)",
                    [(_STATE_ADAPTER.dump_json((replace(self.state, budget=budget),)),)],
                ),
            )
            if is_saved:
                self._unsaved.clear()
                self._acknowledged.clear()
                self._unsaved_bytes, self.saved_used_bytes, self.problem = 0, budget.used_bytes, None
            # After a failure, truncating frees the space that the WAL takes.
            if truncate_wal or not is_saved:
                with suppress(sqlite3.OperationalError):
                    self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return is_saved

    def close(self) -> None:
        with self._lock:
            self.reserve_bytes = 0
            self.save()
            if self._unsaved:
                log.error("%d sightings are lost, because the disk is still full", len(self._unsaved))
            self._connection.close()
