"""Adds, changes, lists and tests rules, and dry-runs a rule against the event log."""

import secrets
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictInt

from facewire_common.clock import DAY_MS, to_datetime, unix_time_ms
from facewire_common.errors import DeliveryError, InvalidArgumentError, NotFoundError
from facewire_sink.events.feed import Cursor, Feed
from facewire_sink.events.models import Event
from facewire_sink.gallery.directory import PersonDirectory, clean_name, normalise_name
from facewire_sink.integrations.mqtt.bridge import MqttBridge
from facewire_sink.integrations.rules import apprise_client
from facewire_sink.integrations.rules.definition import RuleDefinition, RuleOptions, StoredRule
from facewire_sink.integrations.rules.matcher import CooldownTracker, RuleMatcher
from facewire_sink.integrations.rules.registry import RuleRegistry
from facewire_sink.integrations.rules.sender import MessageSender
from facewire_sink.integrations.webhooks.registry import WebhookRegistry
from facewire_sink.integrations.webhooks.request import WebhookMessage
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.site import Site
from facewire_sink.store import alerts, deliveries, rollups, rule_matches, stranger_numbers
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.events import EventRecord

_TRIAL_BATCH_SIZE = 5000
_TRIAL_SAMPLE_SIZE = 20


class RuleFields(RuleOptions):
    """In a change, the fields that are left out stay as they are."""

    name: str = ""
    people: list[str] = Field([], max_length=1000, description="Names. The rule follows renames and merges.")
    nodes: list[str] = Field([], max_length=1000, description="Names. Empty for all.")
    notify: list[StrictInt | Annotated[str, Field(max_length=4000)]] = Field(
        [], max_length=10, repr=False, description="Apprise URLs. In a change, an index keeps the URL at that index."
    )
    webhooks: list[str] = Field([], max_length=32, description="Names.")


class Rule(RuleOptions):
    id: int
    name: str
    people: list[str]
    nodes: list[str]
    notify: list[str] = Field(description="The scheme of each URL. The rest is never returned.")
    webhooks: list[str]
    delivered: int
    pending: int
    dropped: int = Field(description="Messages that failed at every attempt.")
    problems: list[str] = Field(description="Why the rule may not match, and why its latest messages failed.")


class Trial(BaseModel):
    days: int
    sightings: int = Field(description="How many sightings the rule would have matched, after its cooldown.")
    node_alerts: int
    latest: list[Event] = Field(description=f"The last {_TRIAL_SAMPLE_SIZE} of those sightings, newest first.")
    problems: list[str]


class RuleService:
    def __init__(
        self,
        database: Database,
        feed: Feed,
        directory: PersonDirectory,
        node_registry: NodeRegistry,
        site: Site,
        registry: RuleRegistry,
        webhooks: WebhookRegistry,
        mqtt: MqttBridge,
    ) -> None:
        self._database, self._feed, self._directory, self._node_registry = database, feed, directory, node_registry
        self._site, self._registry, self._webhooks, self._mqtt = site, registry, webhooks, mqtt

    def _get_webhook_id(self, name: str) -> int:
        for worker in self._webhooks.list_workers():
            if worker.name == normalise_name(name):
                return worker.id
        raise NotFoundError(f"there is no webhook called {name!r}")

    def _build_definition(self, fields: RuleFields, previous: RuleDefinition | None) -> RuleDefinition:
        """Apply the fields that are set to `previous`. Raises InvalidArgumentError or NotFoundError."""
        previous_urls = previous.urls if previous else []

        def resolve_url(entry: int | str) -> str:
            if isinstance(entry, str):
                return apprise_client.validate_url(entry)
            if not 0 <= entry < len(previous_urls):
                raise InvalidArgumentError(f"notify: the rule has no URL at index {entry}")
            return previous_urls[entry]

        converters: dict[str, tuple[str, Any]] = {
            "people": ("person_ids", self._directory.get_id),
            "nodes": ("node_ids", lambda name: self._node_registry.get_by_name(name).id),
            "notify": ("urls", resolve_url),
            "webhooks": ("webhook_ids", self._get_webhook_id),
            "groups": ("groups", clean_name),
            "cameras": ("cameras", clean_name),
        }
        values = fields.model_dump(exclude_unset=True, exclude={"name"})
        for field, (stored_field, convert) in converters.items():
            if field in values:
                values[stored_field] = list(dict.fromkeys(map(convert, values.pop(field))))
        if fields.min_visits > 1:
            values.setdefault("strangers", True)
        if any(values.get(field) for field in ("person_ids", "groups", "expired", "strangers", "unclear")):
            values.setdefault("everybody", False)
        definition = (previous or RuleDefinition()).model_copy(update=values)
        if fields.mqtt and self._mqtt.broker is None and not (previous and previous.mqtt):
            raise InvalidArgumentError("MQTT is off; set a broker first, with `facewire mqtt set`")
        if definition.has_subjects:
            return definition
        if previous is not None or "everybody" in values:
            raise InvalidArgumentError("the rule would match nothing; choose whom it is for, or everybody")
        return definition.model_copy(update={"everybody": True})

    def add_rule(self, fields: RuleFields, actor: str) -> Rule:
        return self.get_rule(self._registry.add_rule(fields.name, self._build_definition(fields, None), actor))

    def change_rule(self, rule_id: int, fields: RuleFields, actor: str) -> Rule:
        if fields.notify:
            apprise_client.load_apprise()  # It is slow, so not under the lock.
        with self._database.write_lock:
            rule = self._registry.get_rule(rule_id)
            name = fields.name if "name" in fields.model_fields_set else rule.name
            self._registry.replace_rule(rule_id, name, self._build_definition(fields, rule.definition), actor)
        return self.get_rule(rule_id)

    def remove_rule(self, rule_id: int, actor: str) -> None:
        self._registry.remove_rule(rule_id, actor)

    def get_rule(self, rule_id: int) -> Rule:
        with self._database.read() as connection:
            return self._build_rule(connection, self._registry.get_rule(rule_id))

    def list_rules(self, after_id: int, name: str | None) -> list[Rule]:
        with self._database.read() as connection:
            return [
                self._build_rule(connection, rule)
                for rule in self._registry.by_id.values()
                if rule.id > after_id and (name is None or rule.name == normalise_name(name))
            ]

    def _build_rule(self, connection: Connection, rule: StoredRule) -> Rule:
        definition, counts = rule.definition, deliveries.count_by_state(connection, rule.id)
        keys = {destination.key for destination in definition.list_destinations()}
        failures = [
            f"{deliveries.get_destination_label(delivery.destination)} failed: {delivery.problem}"
            for delivery in deliveries.list_latest_attempts(connection, rule.id)
            if delivery.problem and delivery.destination in keys
        ]
        return Rule(
            **definition.model_dump(include=set(RuleOptions.model_fields)),
            id=rule.id,
            name=rule.name,
            people=list(dict.fromkeys(filter(None, map(self._directory.resolve_name, definition.person_ids)))),
            nodes=[self._node_registry.get(node_id).name for node_id in definition.node_ids],
            notify=[repr(each) for each in definition.list_destinations() if each.kind == "url"],
            webhooks=[worker.name for worker in self._webhooks.list_workers() if worker.id in definition.webhook_ids],
            delivered=counts.get("delivered", 0),
            pending=counts.get("pending", 0),
            dropped=counts.get("dropped", 0),
            problems=[*self._find_problems(definition), *failures],
        )

    def _find_problems(self, definition: RuleDefinition) -> Iterator[str]:
        if erased_count := sum(self._directory.resolve_id(id_) is None for id_ in definition.person_ids):
            yield f"{erased_count} of its people {'has' if erased_count == 1 else 'have'} been erased"
        for group in definition.groups:
            if not any(self._directory.is_in_group(id_, group) for id_ in self._directory.attributes.copy()):
                yield f"nobody is in the group {group!r}"
        for camera in definition.cameras:
            nodes = map(self._node_registry.get, definition.node_ids) if definition.node_ids else None
            if not any(camera in node.report.camera_names for node in nodes or self._node_registry.list_active()):
                yield f"none of its nodes has reported a camera called {camera!r}"
        if not set(definition.webhook_ids) <= {worker.id for worker in self._webhooks.list_workers()}:
            yield "one of its webhooks has been removed"

    def send_test(self, rule_id: int) -> None:
        """Send one message to each destination. Raises DeliveryError, which names those that failed."""
        rule = self._registry.get_rule(rule_id)
        if not (destinations := rule.definition.list_destinations()):
            raise InvalidArgumentError("the rule has no URL, webhook or MQTT topic to test; it only keeps alerts")
        text, now = f"{rule.name}: this is a test from Facewire", to_datetime(unix_time_ms())
        message = WebhookMessage("test", f"test_{secrets.token_hex(8)}", now, text, {})
        sender = MessageSender(self._webhooks, self._mqtt)
        with ThreadPoolExecutor(len(destinations)) as pool:
            failures = pool.map(lambda each: sender.send_message(each, rule.id, message, "test"), destinations)
        if reasons := [
            f"destination {number} ({destination!r}): {failure.reason}"
            for number, (destination, failure) in enumerate(zip(destinations, failures, strict=True), 1)
            if failure
        ]:
            raise DeliveryError(f"cannot deliver to {'; '.join(reasons)}")

    def run_trial(self, fields: RuleFields, days: int, rule_id: int | None) -> Trial:
        """Apply a new rule, or the rule `rule_id` with changes, to the log. Nothing is saved or sent."""
        previous = None if rule_id is None else self._registry.get_rule(rule_id).definition
        definition = self._build_definition(fields, previous).model_copy(update={"enabled": True})
        matcher = RuleMatcher(
            [StoredRule(0, "", definition, Cursor(0, 0))], self._directory, self._site.get_time_zone()
        )
        since_ms, cooldowns = unix_time_ms() - days * DAY_MS, CooldownTracker()
        sighting_count, alert_count, latest = 0, 0, deque[EventRecord](maxlen=_TRIAL_SAMPLE_SIZE)
        with self._database.read() as connection:
            count_visits = partial(stranger_numbers.count_visits, connection)
            first_id, last_id = rollups.find_id_range(connection, rollups.Scope(since_ms=since_ms))
            list_events = partial(rule_matches.list_filtered_events, connection, matcher.event_filter)
            after_id = first_id - 1
            while events := list_events(after_id, last_id, _TRIAL_BATCH_SIZE):
                after_id = events[-1].id
                for event in events:
                    if event.captured_at >= since_ms and list(matcher.match_event(event, cooldowns, count_visits)):
                        sighting_count += 1
                        latest.appendleft(event)
            if definition.node_alerts:
                node_alerts = alerts.list_node_alerts(connection, 0, 2**63 - 1)
                alert_count = sum(len(matcher.match_alert(each)) for each in node_alerts if each.at_ms >= since_ms)
        return Trial(
            days=days,
            sightings=sighting_count,
            node_alerts=alert_count,
            latest=list(map(self._feed.build_event, latest)),
            problems=list(self._find_problems(definition)),
        )
