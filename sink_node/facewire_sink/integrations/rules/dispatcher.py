"""Sends queued deliveries, on the leader. Each receiver with a message due has a thread, so none delays another."""

import logging
import threading

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_common.errors import InvalidArgumentError, NotFoundError, StorageError
from facewire_sink.events.feed import Feed
from facewire_sink.events.models import Alert
from facewire_sink.events.wording import describe_alert
from facewire_sink.integrations.rules import apprise_client
from facewire_sink.integrations.rules.definition import Destination, StoredRule
from facewire_sink.integrations.rules.registry import RuleRegistry
from facewire_sink.integrations.rules.sender import MessageSender
from facewire_sink.integrations.webhooks.request import DeliveryFailure, WebhookMessage
from facewire_sink.services.thumbnails import ThumbnailService
from facewire_sink.site import Site
from facewire_sink.store import alerts, deliveries
from facewire_sink.store.database import Database
from facewire_sink.store.deliveries import MAX_RETRY_DELAY_MS, DeliveryRecord, QueueKey, State

MAX_ATTEMPTS, MAX_ATTEMPTS_IF_PERMANENT = 30, 5
_INITIAL_RETRY_DELAY_MS = 1000
_SCAN_INTERVAL_S = 0.5
_THUMBNAIL_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 5

log = logging.getLogger(__name__)


class _ObsoleteDeliveryError(Exception):
    """The delivery's rule, destination, alert or thumbnail no longer exists."""


class DeliveryDispatcher:
    def __init__(
        self,
        database: Database,
        feed: Feed,
        site: Site,
        registry: RuleRegistry,
        sender: MessageSender,
        thumbnails: ThumbnailService,
    ) -> None:
        self._database, self._feed, self._site, self._registry = database, feed, site, registry
        self._sender, self._thumbnails = sender, thumbnails
        self._workers: dict[QueueKey, threading.Thread] = {}
        self._scan_due_s = 0.0
        self._stop = threading.Event()

    def request_scan(self) -> None:
        self._scan_due_s = 0.0

    def preload_apprise(self) -> None:
        """Load Apprise if a rule needs it, so that the first message does not wait for that."""
        if any(rule.definition.urls for rule in self._registry.by_id.values()):
            apprise_client.load_apprise()

    def poll(self) -> None:
        """Start a worker for each queue that has a message due. Call it from one thread. Raises StorageError."""
        if monotonic_s() < self._scan_due_s or not self._registry.by_id:
            return
        self._scan_due_s = monotonic_s() + _SCAN_INTERVAL_S
        self.preload_apprise()
        if not self._database.coordinator.is_leader:
            return
        with self._database.read() as connection:
            keys = deliveries.list_due_queues(connection, unix_time_ms())
        for key in keys:
            if key not in self._workers:
                worker = threading.Thread(target=self._run_worker, args=(key,), name="rule delivery", daemon=True)
                self._workers[key] = worker
                worker.start()

    def close(self) -> None:
        """A text that is still in flight after the timeout is sent again at the next start."""
        self._stop.set()
        deadline_s = monotonic_s() + _CLOSE_TIMEOUT_S
        for worker in self._workers.copy().values():
            worker.join(max(0, deadline_s - monotonic_s()))

    def _run_worker(self, key: QueueKey) -> None:
        try:
            while not self._stop.is_set() and self._database.coordinator.is_leader:
                with self._database.read() as connection:
                    delivery = deliveries.find_next_due(connection, key, unix_time_ms())
                if delivery is None:
                    break
                self._process_delivery(delivery)
        except StorageError as error:
            log.error("%s", error)
            self._stop.wait(_SCAN_INTERVAL_S)
        del self._workers[key]
        self.request_scan()  # A message may have been queued since the last query.

    def _process_delivery(self, delivery: DeliveryRecord) -> None:
        try:
            rule, destination = self._get_destination(delivery)
            send = self._send_thumbnail if delivery.is_thumbnail else self._send_text
            failure = send(rule, destination, delivery.alert_id)
        except _ObsoleteDeliveryError:
            with self._database.write_unlocked() as connection:
                deliveries.delete_delivery(connection, delivery.id)
            return None
        if failure is not None:
            log.warning("rule %d: %r failed: %s", rule.id, destination, failure.reason, extra={"rule_id": rule.id})
        has_thumbnail = rule.definition.thumbnail and destination.kind == "url" and not delivery.is_thumbnail
        # Giving up here would send the message again.
        while True:
            try:
                return self._record_attempt(delivery, failure, has_thumbnail)
            except StorageError as error:
                log.error("%s", error)
                if self._stop.wait(_SCAN_INTERVAL_S):
                    return None

    def _record_attempt(self, delivery: DeliveryRecord, failure: DeliveryFailure | None, has_thumbnail: bool) -> None:
        state: State = "delivered"
        if failure is not None:
            max_attempts = MAX_ATTEMPTS_IF_PERMANENT if failure.is_permanent else MAX_ATTEMPTS
            state = "dropped" if delivery.attempt_count + 1 >= max_attempts else "pending"
        now_ms = unix_time_ms()
        due_ms = now_ms + min(_INITIAL_RETRY_DELAY_MS << delivery.attempt_count, MAX_RETRY_DELAY_MS)
        with self._database.write_unlocked() as connection:
            is_recorded = deliveries.record_attempt(
                connection, delivery.id, state, due_ms, failure.reason if failure else None
            )
            if is_recorded and state == "delivered" and has_thumbnail:
                key = QueueKey(delivery.destination, is_thumbnail=True)
                deliveries.add_deliveries(connection, [(delivery.alert_id, delivery.rule_id, key)], now_ms)

    def _get_destination(self, delivery: DeliveryRecord) -> tuple[StoredRule, Destination]:
        if (rule := self._registry.by_id.get(delivery.rule_id)) is not None:
            for destination in rule.definition.list_destinations():
                if destination.key == delivery.destination:
                    return rule, destination
        raise _ObsoleteDeliveryError

    def _read_alert(self, rule: StoredRule, alert_id: int) -> tuple[Alert, str]:
        """Return the alert and its text, with current names, and judged late or not as of now."""
        with self._database.read() as connection:
            if (record := alerts.find_alert(connection, alert_id)) is None:
                raise _ObsoleteDeliveryError
        alert = self._feed.build_alert(record).model_copy(update={"rule": rule.name, "rule_id": rule.id})
        if alert.event is not None:
            alert.event.late = self._feed.is_late_now(alert.event)
        elif record.event_id is not None:
            raise _ObsoleteDeliveryError
        return alert, f"{rule.name}: {describe_alert(alert, self._site.get_time_zone())}"

    def _send_text(self, rule: StoredRule, destination: Destination, alert_id: int) -> DeliveryFailure | None:
        alert, text = self._read_alert(rule, alert_id)
        timestamp = alert.event.captured_at if alert.event else alert.at
        message = WebhookMessage("rule", f"rule_{rule.id}_{alert.id}", timestamp, text, alert.model_dump(mode="json"))
        subtopic = "late" if alert.event and alert.event.late else "alert"
        return self._sender.send_message(destination, rule.id, message, subtopic)

    def _send_thumbnail(self, rule: StoredRule, destination: Destination, alert_id: int) -> DeliveryFailure | None:
        event = self._read_alert(rule, alert_id)[0].event
        try:
            if event is None or not apprise_client.supports_attachments(destination.url):
                raise _ObsoleteDeliveryError
            thumbnail = self._thumbnails.fetch_thumbnail(event.id, f"rule {rule.id}", _THUMBNAIL_TIMEOUT_S)
        except (InvalidArgumentError, NotFoundError):
            raise _ObsoleteDeliveryError from None
        if thumbnail is None:
            return DeliveryFailure("the node has not sent the picture yet", is_permanent=False)
        # Read again, since the person may have been erased during the fetch.
        return apprise_client.send_text(destination.url, self._read_alert(rule, alert_id)[1], thumbnail)
