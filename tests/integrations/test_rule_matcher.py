import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.integrations.rules.definition import WEEKDAYS, RuleDefinition, StoredRule
from facewire_sink.integrations.rules.matcher import CooldownTracker, RuleMatcher
from facewire_sink.store import alerts, deliveries, events, rule_matches
from facewire_sink.store.events import EventRecord, EventRow, Outcome
from facewire_sink.store.log_ids import Cursor
from facewire_sink.store.people import PersonAttributes

DUBLIN = ZoneInfo("Europe/Dublin")


def build_event(**fields):
    defaults = {"id": 1, "node_id": 1, "captured_at": 0, "outcome": Outcome.SVM, "camera": "camera1"}
    return EventRecord(**dict.fromkeys(EventRecord._fields) | defaults | fields)


def list_matched_indices(definition, records, visit_counts=None):
    directory = PersonDirectory({1: "Ana", 2: "Ben"}, {})
    directory.put_attributes(2, PersonAttributes(groups=("Staff",)))
    matcher, cooldowns = RuleMatcher([StoredRule(1, "", definition, Cursor(0, 0))], directory, UTC), CooldownTracker()
    return [
        index
        for index, record in enumerate(records)
        for _ in matcher.match_event(record, cooldowns, lambda number, _: visit_counts[number])
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"person_ids": [1]}, [0]),
        ({"person_ids": [99]}, []),
        ({"groups": ["STAFF"]}, [1, 2]),
        ({"groups": ["staff"], "person_ids": [2], "expired": True}, [1, 2]),
        ({"expired": True}, [2]),
        ({"strangers": True}, [3, 4]),
        ({"strangers": True, "min_visits": 3}, [4]),
        ({"unclear": True}, [5]),
        ({"everybody": True, "strangers": True}, [0, 1, 2, 3, 4, 5]),
        ({"everybody": True, "cameras": ["rear"]}, [1]),
        ({"everybody": True, "cooldown_s": 60}, [0, 1, 3, 4, 5]),
        ({"everybody": True, "enabled": False}, []),
        ({"node_alerts": True}, []),
    ],
)
def test_each_condition_selects_its_sightings(fields, expected):
    records = [
        build_event(person_id=1),
        build_event(person_id=2, camera="rear"),
        build_event(person_id=2, candidate_id=2, expired=True),
        build_event(stranger_id=7),
        build_event(stranger_id=8),
        build_event(low_quality=True),
        build_event(outcome=Outcome.ERASED),
    ]
    assert list_matched_indices(RuleDefinition(**fields), records, {7: 2, 8: 3}) == expected


def test_a_backlog_and_live_sightings_have_separate_cooldowns():
    backlog_s, live_s = range(0, 6000, 300), 100_000
    records = [build_event(person_id=1, captured_at=1000 * time_s) for time_s in (live_s, *backlog_s, live_s + 1)]
    assert list_matched_indices(RuleDefinition(person_ids=[1], cooldown_s=600), records) == [0, *range(1, 21, 2)]


@pytest.mark.parametrize("first_day", [datetime(2027, 3, 25), datetime(2027, 10, 28)])
def test_time_windows_agree_with_a_list_of_intervals_across_daylight_saving(first_day):
    rng = random.Random(0)
    for _ in range(50):
        (start, end), days = rng.sample(range(0, 1440, 30), 2), rng.sample(WEEKDAYS, 3)
        rule = RuleDefinition(between=f"{start // 60}:{start % 60:02} - {end // 60}:{end % 60:02}", days=days)
        intervals = [
            (day + timedelta(minutes=start), day + timedelta(minutes=end, days=end < start))
            for day in (first_day + timedelta(days=offset) for offset in range(-1, 9))
            if WEEKDAYS[day.weekday()] in days
        ]
        for step in range(7 * 48):
            at = first_day.replace(tzinfo=UTC) + timedelta(minutes=30 * step)
            local_time = at.astimezone(DUBLIN).replace(tzinfo=None)
            expected = any(first <= local_time < last for first, last in intervals)
            assert rule.includes_time(round(at.timestamp() * 1000), DUBLIN) == expected


def test_a_match_and_its_deliveries_expire_with_their_event(parts):
    with parts.database.write() as connection:
        events.append_events(connection, [EventRow(1, *[0] * 11)] * 2)
        matches = rule_matches.append_matches(connection, [(1, build_event(id=id_)) for id_ in (1, 2)], 0)
        deliveries.add_deliveries(connection, [(*match, deliveries.QueueKey("mqtt 0", False)) for match in matches], 0)
        events.delete_oldest(connection, 1)
        alerts.delete_alerts(connection, 0)
        assert [alert.event.id for alert in alerts.list_alerts(connection, 0, 9)] == [2]
        assert [delivery.alert_id for delivery in deliveries.list_deliveries(connection, [1, 2])] == [2]
