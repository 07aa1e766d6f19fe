"""Decides which rules an event or an alert matches. It does no I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo

from facewire_common.clock import DAY_MS
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.integrations.rules.definition import StoredRule
from facewire_sink.store.alerts import AlertRecord
from facewire_sink.store.events import EventRecord, Outcome
from facewire_sink.store.rule_matches import EventFilter

# A backlog and live sightings can interleave, so one time for each subject would not be enough.
_TIMES_PER_SUBJECT = 8
_Subject = int | tuple[object, ...]


def _is_unclear(event: EventRecord) -> bool:
    return bool(event.low_quality) and event.was_named is None


def _get_subject(event: EventRecord) -> _Subject:
    """A person's id, or else a stranger's number. Faces with neither share a subject with others at their camera."""
    if event.person_id is not None:
        return event.person_id
    return (event.stranger_id,) if event.stranger_id else (event.node_id, event.camera, _is_unclear(event))


class CooldownTracker:
    """The capture times of each rule's latest matches of each subject."""

    def __init__(self) -> None:
        self._times_ms: dict[tuple[int, _Subject], list[int]] = {}

    def is_active(self, rule: StoredRule, event: EventRecord) -> bool:
        cooldown_ms, captured_ms = rule.definition.cooldown_s * 1000, event.captured_at
        for time_ms in reversed(self._times_ms.get((rule.id, _get_subject(event)), ())):
            if abs(captured_ms - time_ms) < cooldown_ms:
                return True
        return False

    def record_match(self, rule_id: int, event: EventRecord) -> None:
        times_ms = self._times_ms.setdefault((rule_id, _get_subject(event)), [])
        times_ms.append(event.captured_at)
        if len(times_ms) > _TIMES_PER_SUBJECT:
            # The latest capture time stays, since it governs live sightings.
            del times_ms[int(times_ms[0] == max(times_ms))]

    def follow_people(self, resolve_id: Callable[[int], int | None]) -> None:
        """Combine the times of merged people, and delete those of erased people."""
        for rule_id, subject in list(self._times_ms):
            if isinstance(subject, int) and (person_id := resolve_id(subject)) != subject:
                times_ms = self._times_ms.pop((rule_id, subject))
                if person_id is not None:
                    self._times_ms.setdefault((rule_id, person_id), []).extend(times_ms)

    def delete_before(self, cutoff_ms: int) -> None:
        self._times_ms = {key: times_ms for key, times_ms in self._times_ms.items() if max(times_ms) >= cutoff_ms}


class RuleMatcher:
    """The enabled rules, indexed by whom they select. Construct it again when a rule or the directory changes."""

    def __init__(self, rules: Iterable[StoredRule], directory: PersonDirectory, time_zone: tzinfo) -> None:
        self._time_zone = time_zone
        rules = [rule for rule in rules if rule.definition.enabled]
        members = defaultdict[str, list[int]](list)
        for person_id, attributes in directory.attributes.copy().items():
            for group in attributes.groups:
                members[group.casefold()].append(person_id)

        self._rules_by_person: dict[int, list[StoredRule]] = {}
        for rule in rules:
            person_ids = set(filter(None, map(directory.resolve_id, rule.definition.person_ids)))
            person_ids.update(*(members[group.casefold()] for group in rule.definition.groups))
            for person_id in () if rule.definition.everybody else person_ids:
                self._rules_by_person.setdefault(person_id, []).append(rule)
        self._everybody_rules = [rule for rule in rules if rule.definition.everybody]
        others = [rule for rule in rules if not rule.definition.everybody]
        self._expired_rules = [rule for rule in others if rule.definition.expired]
        self._stranger_rules = [rule for rule in others if rule.definition.strangers]
        self._unclear_rules = [rule for rule in others if rule.definition.unclear]
        self._alert_rules = [rule for rule in rules if rule.definition.node_alerts]

        self.event_filter = EventFilter(
            None if self._everybody_rules else frozenset(self._rules_by_person),
            includes_unnamed=bool(self._everybody_rules or self._stranger_rules or self._unclear_rules),
            includes_expired=bool(self._expired_rules),
        )
        self.history_ms = DAY_MS + 1000 * max((rule.definition.cooldown_s for rule in rules), default=0)
        """How long a match must be remembered, so that cooldowns also apply to late sightings."""

    def _select_rules(self, event: EventRecord) -> list[StoredRule]:
        if event.person_id is not None:
            rules = self._rules_by_person.get(event.person_id, [])
            if self._expired_rules and event.is_expired:
                rules = rules + [rule for rule in self._expired_rules if rule not in rules]
        elif event.outcome > Outcome.NODE:
            return []
        else:
            rules = self._unclear_rules if _is_unclear(event) else self._stranger_rules
        return rules + self._everybody_rules

    def match_event(
        self, event: EventRecord, cooldowns: CooldownTracker, count_visits: Callable[[int, int], int]
    ) -> Iterator[StoredRule]:
        """Each match is recorded in `cooldowns`. `count_visits` takes a stranger's number and the event's id."""
        for rule in self._select_rules(event):
            definition = rule.definition
            if (
                event.id <= rule.start.event_id
                or (definition.cooldown_s and cooldowns.is_active(rule, event))
                or not definition.includes_location(event.node_id, event.camera)
                or not definition.includes_time(event.captured_at, self._time_zone)
            ):
                continue
            needs_visits = definition.min_visits > 1 and event.person_id is None and not _is_unclear(event)
            if needs_visits and not (
                event.stranger_id and count_visits(event.stranger_id, event.id) >= definition.min_visits
            ):
                continue
            if definition.cooldown_s:
                cooldowns.record_match(rule.id, event)
            yield rule

    def match_alert(self, alert: AlertRecord) -> list[StoredRule]:
        return [
            rule
            for rule in self._alert_rules
            if alert.id > rule.start.alert_id
            and rule.definition.includes_location(alert.node_id, alert.camera)
            and rule.definition.includes_time(alert.at_ms, self._time_zone)
        ]
