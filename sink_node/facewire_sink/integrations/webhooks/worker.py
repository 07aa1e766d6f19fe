"""Delivers the feed to one webhook, in order, from its own thread. Only the leader posts."""

import logging
import secrets
import threading
from contextlib import suppress
from functools import partial

import httpx

from facewire_common.clock import DAY_MS, monotonic_s, to_datetime, to_unix_ms, unix_time_ms
from facewire_common.errors import DeliveryError, LeadershipLostError, StorageError
from facewire_common.runtime.backoff import Backoff
from facewire_sink.events.consumer import FeedConsumer
from facewire_sink.events.feed import POLL_INTERVAL_S, Cursor, Feed, FeedEntry
from facewire_sink.events.models import Alert, Event
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.integrations.webhooks.request import Target, WebhookMessage, build_message, open_client, post_message
from facewire_sink.site import Site
from facewire_sink.store import clock, webhooks
from facewire_sink.store.database import Database
from facewire_sink.store.webhooks import WebhookRecord

_INITIAL_RETRY_S, _MAX_RETRY_S = 1, 60
_MAX_PERMANENT_FAILURES = 5
_MAX_MESSAGE_AGE_MS = DAY_MS
_SAVE_INTERVAL_S = _STANDBY_INTERVAL_S = 1

log = logging.getLogger(__name__)


class WebhookWorker:
    def __init__(
        self, record: WebhookRecord, database: Database, feed: Feed, directory: PersonDirectory, site: Site
    ) -> None:
        self._get_time_zone = site.get_time_zone
        self._database, self._feed, self._directory = database, feed, directory
        self.id, self.name, self.secret, self.target = record.id, record.name, record.secret, Target(**record.target)
        self._load_progress(record, None)
        self._backoff, self._permanent_failure_count = Backoff(_INITIAL_RETRY_S, _MAX_RETRY_S), 0
        self._delay_s = 0.0
        self._save_lock, self._saved_at_s = threading.RLock(), 0.0
        self._stop, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name=f"webhook {self.id}", daemon=True)

    def _load_progress(self, record: WebhookRecord, term: int | None) -> None:
        cursor = Cursor(record.event_id, record.alert_id)
        self._consumer = FeedConsumer(self._feed, self._directory, self._database.coordinator, term, cursor)
        self.delivered, self.dropped, self.problem = record.delivered, record.dropped, record.problem
        self._saved = cursor, self.problem

    @property
    def cursor(self) -> Cursor:
        return self._consumer.cursor

    def count_pending(self) -> int:
        """The events and alerts after its cursor, whether or not they match its filter."""
        return sum(self._feed.count_since(self.cursor))

    def send_test(self) -> None:
        """Raises DeliveryError."""
        message_id, now = f"test_{secrets.token_hex(8)}", to_datetime(unix_time_ms())
        message = WebhookMessage("test", message_id, now, "This is a test from Facewire", {})
        with open_client() as client:
            if failure := post_message(client, self.target, self.secret, message):
                raise DeliveryError(f"cannot deliver to {self.target.origin}: {failure.reason}; check the URL")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def close(self, timeout_s: float) -> None:
        """Stop the worker, wait up to `timeout_s` for it, and save the cursor.

        A request that is still in flight is not cancelled. Its message is delivered again after a restart.
        """
        self._stop.set()
        self._thread.join(max(0, timeout_s))
        with self._save_lock, suppress(StorageError):
            try:
                self._save_progress()
            finally:
                self._is_closed = True

    def _save_progress(self) -> None:
        with self._save_lock:
            if (state := (self.cursor, self.problem)) != self._saved and not self._is_closed:
                with self._database.write_unlocked() as connection:
                    webhooks.save_progress(connection, self.id, state[0], self.delivered, self.dropped, state[1])
                self._saved, self._saved_at_s = state, monotonic_s()

    def _save_progress_if_due(self) -> None:
        if monotonic_s() - self._saved_at_s > _SAVE_INTERVAL_S:
            self._save_progress()

    def _reload_progress(self) -> None:
        """Adopt the progress that the leader has saved, and resume from it if this sink is now the leader."""
        self._save_progress()
        term = self._database.coordinator.get_leader_term()
        with self._database.read() as connection:
            if (record := webhooks.find_webhook(connection, self.id)) is not None:
                self._load_progress(record, term)
        if term is None or record is None:
            self._delay_s = _STANDBY_INTERVAL_S

    def _run(self) -> None:
        with open_client() as client:
            while not self._stop.wait(self._delay_s):
                self._delay_s = POLL_INTERVAL_S
                try:
                    try:
                        self._consumer.poll(partial(self._handle_entry, client))
                    except LeadershipLostError:
                        self._reload_progress()
                    self._save_progress_if_due()
                except StorageError as error:
                    log.error("%s", error)
                    self._delay_s = _STANDBY_INTERVAL_S

    def _handle_entry(self, client: httpx.Client, entry: FeedEntry) -> bool:
        if self._stop.is_set():
            return False
        kind = "alert" if isinstance(entry.message, Alert) else entry.message.sighting_kind
        if kind in self.target.kinds and not self._deliver(client, entry.message):
            self._delay_s = self._backoff.next_delay_s()
            return False
        self._backoff.reset()
        self._permanent_failure_count = 0
        self._consumer.cursor = entry.cursor
        if kind in self.target.kinds and self._database.is_shared:
            # A sink that takes over then repeats at most the request that was in flight.
            self._save_progress()
        self._save_progress_if_due()
        return True

    def _is_expired(self, message: Event | Alert) -> bool:
        logged_ms = to_unix_ms(message.at if isinstance(message, Alert) else message.received_at)
        if unix_time_ms() - logged_ms <= _MAX_MESSAGE_AGE_MS:
            return False
        with self._database.read() as connection:  # The wall clock may have jumped.
            return logged_ms < clock.get_cutoff_ms(connection, _MAX_MESSAGE_AGE_MS)

    def _deliver(self, client: httpx.Client, message: Event | Alert) -> bool:
        """True if the message was delivered or dropped, and False if it must be retried."""
        if self._is_expired(message):
            self.dropped += 1
            return True
        if isinstance(message, Event):
            message.late = self._feed.is_late_now(message)
        request = build_message(message, self._get_time_zone())
        if (failure := post_message(client, self.target, self.secret, request)) is None:
            self.delivered, self.problem = self.delivered + 1, None
            return True
        log.warning("webhook %d failed: %s", self.id, failure.reason, extra={"webhook_id": self.id})
        self.problem = failure.reason
        self._permanent_failure_count += failure.is_permanent
        is_dropped = self._permanent_failure_count >= _MAX_PERMANENT_FAILURES
        self.dropped += is_dropped
        return is_dropped
