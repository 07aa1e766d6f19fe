"""Applies the rules to the feed, on the leader. Alerts, their deliveries and the cursor commit together."""

from collections.abc import Callable, Iterable

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_common.errors import LeadershipLostError, StorageError
from facewire_sink.events.consumer import FeedConsumer
from facewire_sink.events.feed import Cursor, Feed
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.integrations.rules.definition import StoredRule
from facewire_sink.integrations.rules.matcher import CooldownTracker, RuleMatcher
from facewire_sink.integrations.rules.registry import RuleRegistry
from facewire_sink.site import Site
from facewire_sink.store import deliveries, rule_matches, stranger_numbers
from facewire_sink.store.alerts import AlertRecord
from facewire_sink.store.database import Database
from facewire_sink.store.deliveries import QueueKey
from facewire_sink.store.events import EventRecord
from facewire_sink.store.rules import ENGINE_CURSOR

_SAVE_INTERVAL_S = 2
# Under load, fewer and larger reads cost less. A read of over `_MAX_RECORD_COUNT` records may have been truncated.
_BUSY_EVENT_COUNT, _MAX_RECORD_COUNT, _BUSY_INTERVAL_S = 100, 1500, 0.15
_PRUNE_INTERVAL_S = 600
_MAX_RELOADED_MATCHES = 100_000


class RuleEngine:
    """Call `poll` from one thread. `on_delivery_queued` runs after each commit that may have queued a message."""

    def __init__(
        self,
        database: Database,
        feed: Feed,
        directory: PersonDirectory,
        site: Site,
        registry: RuleRegistry,
        on_delivery_queued: Callable[[], None],
    ) -> None:
        self._database, self._feed, self._directory, self._site = database, feed, directory, site
        self._registry, self._on_delivery_queued = registry, on_delivery_queued
        self._consumer: FeedConsumer | None = None
        self._cooldowns = CooldownTracker()
        self._matcher, self._matcher_inputs = RuleMatcher((), directory, site.get_time_zone()), tuple[object, ...]()
        self._saved_cursor, self._saved_at_s, self._pruned_at_s = Cursor(0, 0), 0.0, monotonic_s()
        self._due_s = 0.0

    def poll(self) -> None:
        """Process one batch. Raises StorageError."""
        rules, term = self._registry.by_id, self._database.coordinator.get_leader_term()
        if term is None or not any(rule.definition.enabled for rule in rules.values()):
            self._consumer = None
            return
        if monotonic_s() < self._due_s:
            return
        try:
            self._update_matcher()
            self._consumer = self._consumer or self._resume(term, rules.values())
            self._process_batch(self._consumer)
        except (LeadershipLostError, StorageError) as error:
            # The cooldowns may include matches that were not committed.
            self._consumer = None
            if isinstance(error, StorageError):
                raise

    def _update_matcher(self) -> bool:
        """False if it was up to date."""
        rules = self._registry.by_id
        if (inputs := (rules, self._directory.version, self._site.settings.time_zone)) == self._matcher_inputs:
            return False
        self._matcher_inputs = inputs
        self._matcher = RuleMatcher(rules.values(), self._directory, self._site.get_time_zone())
        self._cooldowns.follow_people(self._directory.resolve_id)
        return True

    def _resume(self, term: int, rules: Iterable[StoredRule]) -> FeedConsumer:
        with self._database.read() as connection:
            self._saved_cursor = Cursor(*ENGINE_CURSOR.read(connection))
            since_ms = unix_time_ms() - self._matcher.history_ms
            matches = rule_matches.list_recent_matches(connection, since_ms, _MAX_RELOADED_MATCHES)
        self._cooldowns = CooldownTracker()
        for rule_id, event in matches:
            self._cooldowns.record_match(rule_id, event)
        # The saved cursor does not move while no rule is enabled.
        earliest_start = map(min, zip(*(rule.start for rule in rules if rule.definition.enabled), strict=True))
        cursor = Cursor(*map(max, self._saved_cursor, earliest_start))
        return FeedConsumer(self._feed, self._directory, self._database.coordinator, term, cursor)

    def _count_visits(self, stranger_id: int, event_id: int) -> int:
        with self._database.read() as connection:
            return stranger_numbers.count_visits(connection, stranger_id, event_id)

    def _process_batch(self, consumer: FeedConsumer) -> None:
        records, end = consumer.read_records(self._matcher.event_filter)
        # A rule, a group or a merge that preceded the read may be missing from the filter.
        if self._update_matcher():
            return
        event_matches, alert_matches = list[tuple[int, EventRecord]](), list[tuple[int, int]]()
        for record in records:
            if isinstance(record, AlertRecord):
                alert_matches += [(record.id, rule.id) for rule in self._matcher.match_alert(record)]
            else:
                for rule in self._matcher.match_event(record, self._cooldowns, self._count_visits):
                    event_matches.append((rule.id, record))
        is_busy = end.event_id - consumer.cursor.event_id > _BUSY_EVENT_COUNT and len(records) < _MAX_RECORD_COUNT
        consumer.cursor, now_s = end, monotonic_s()
        self._due_s = now_s + _BUSY_INTERVAL_S * is_busy
        if event_matches or alert_matches:
            self._commit(consumer, event_matches, alert_matches)
            self._on_delivery_queued()
        elif end != self._saved_cursor and now_s - self._saved_at_s > _SAVE_INTERVAL_S:
            self._commit(consumer, [], [])
        if now_s - self._pruned_at_s > _PRUNE_INTERVAL_S:
            self._pruned_at_s = now_s
            self._cooldowns.delete_before(unix_time_ms() - self._matcher.history_ms)

    def _commit(
        self, consumer: FeedConsumer, event_matches: list[tuple[int, EventRecord]], alert_matches: list[tuple[int, int]]
    ) -> None:
        """`event_matches` are pairs of rule id and event; `alert_matches` are pairs of alert id and rule id."""
        with self._database.write() as connection:
            if Cursor(*ENGINE_CURSOR.read(connection)) != self._saved_cursor:
                raise LeadershipLostError("another sink has applied the rules")
            rules, now_ms = self._registry.by_id, unix_time_ms()
            if event_matches := [match for match in event_matches if match[0] in rules]:
                alert_matches = alert_matches + rule_matches.append_matches(connection, event_matches, now_ms)
            targets = (
                (alert_id, rule_id, QueueKey(destination.key, is_thumbnail=False))
                for alert_id, rule_id in alert_matches
                if rule_id in rules
                for destination in rules[rule_id].definition.list_destinations()
            )
            deliveries.add_deliveries(connection, targets, now_ms)
            ENGINE_CURSOR.write(connection, list(consumer.cursor))
        self._saved_cursor, self._saved_at_s = consumer.cursor, monotonic_s()
