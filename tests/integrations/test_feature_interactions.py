"""Erasure, expiry and correction together with rules, MQTT and CompreFace's routes, on an in-process sink."""

import io
import json
import zipfile
from datetime import date

import pytest
from sqlalchemy import insert

from facewire_common.address import Address
from facewire_common.clock import unix_time_ms
from facewire_sink.api.compreface.subjects import erase_examples
from facewire_sink.container import SinkOptions, open_services
from facewire_sink.integrations.mqtt.broker import Broker
from facewire_sink.integrations.mqtt.topics import NodeState, Topics
from facewire_sink.integrations.rules.erasure import contains_name
from facewire_sink.integrations.rules.service import RuleFields
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.services.enrolment import Upload
from facewire_sink.services.people import PersonChanges
from facewire_sink.store import alerts, events, schema
from tests.integrations.support import photo

PAST_DATE = date(2020, 1, 31)
RULE_ALERT = {"at": 0, "node_id": 1, "last_event_id": 0, "kind": "rule_matched", "detail": ""}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("interactions")


@pytest.fixture(scope="module")
def sink(data_directory, models):
    with open_services(SinkOptions(data_directory, Address("127.0.0.1", 0), str(models)), lambda *_: None) as services:
        services.node_registry.add("gate", "key", NodeSettings(), "test")
        yield services


def add_person(sink, name, **fields):
    sink.people.add(name, "test")
    sink.people.change(person_id := sink.directory.get_id(name), PersonChanges(**fields), "test")
    return person_id


def append_event(sink, person_id):
    now_ms = unix_time_ms()
    row = events.EventRow(1, 1, 0, 0, 0, 0, 80, 80, now_ms, now_ms, 0, 0, person_id=person_id, candidate_id=person_id)
    with sink.database.write() as connection:
        events.append_events(connection, [row])
    return sink.feed.get_end().event_id


@pytest.mark.parametrize(
    ("rule_name", "person_name", "match_any_word", "expected"),
    [
        ("ana-silva at night", "Ana Silva", False, True),
        ("Ana's arrival", "Ana Silva", True, True),
        ("Ana's arrival", "Ana Silva", False, False),
        ("Banana store", "Ana", True, False),
        ("Ana Lopez arrives", "Ana", True, False),
        ("Ana Lopez and Ana", "Ana", False, True),
        ("Silva Jones", "Silva Jones", False, True),
        ("gate", "#+", True, False),
    ],
)
def test_a_name_matches_as_whole_words(rule_name, person_name, match_any_word, expected):
    assert contains_name(rule_name, person_name, ["Ana Lopez", "Jones"], match_any_word=match_any_word) is expected


def test_erasure_removes_the_name_from_rule_names(sink, data_directory):
    person_id = add_person(sink, "Zelda Quirk")
    rules = [("Zelda arrives", ["Zelda Quirk"]), ("not zelda quirk", []), ("vip", ["Zelda Quirk"]), ("rule-1", [])]
    for name, people in rules:
        sink.rules.add_rule(RuleFields(name=name, people=people), "test")
    sink.erasure.erase(person_id, "test")
    assert [rule.name for rule in sink.rules.list_rules(0, None)] == ["rule-1_", "rule-2", "vip", "rule-1"]
    assert not any(b"zelda" in path.read_bytes().lower() for path in data_directory.glob("facewire.db*"))


def test_erasure_removes_former_names_from_rules_and_their_alerts(sink, data_directory):
    source_id, target_id = add_person(sink, "Xenia Voss"), add_person(sink, "Gus")
    rules = [("Xenia arrives", ["Xenia Voss"]), ("not yolanda wren", []), ("Gus is here", []), ("Gus left", ["Gus"])]
    rule_ids = [sink.rules.add_rule(RuleFields(name=name, people=people), "test").id for name, people in rules]
    with sink.database.write() as connection:
        connection.execute(insert(schema.alerts).values(**RULE_ALERT, rule_id=rule_ids[1]))
    sink.people.rename(source_id, "Yolanda Wren", "test")
    sink.people.merge(source_id, target_id, "test")
    sink.people.rename(target_id, "Hana", "test")
    add_person(sink, "Gus")
    with zipfile.ZipFile(io.BytesIO(b"".join(sink.person_export.export_person(target_id, "test")))) as archive:
        assert json.loads(archive.read("former_names.json")) == ["Xenia Voss", "Yolanda Wren", "Gus"]

    sink.erasure.erase(target_id, "test")
    expected = [f"rule-{rule_ids[0]}", f"rule-{rule_ids[1]}", "Gus is here", f"rule-{rule_ids[3]}"]
    assert [rule.name for rule in sink.rules.list_rules(0, None) if rule.id in rule_ids] == expected
    with sink.database.read() as connection:
        assert [sink.feed.build_alert(record).rule for record in alerts.list_alerts(connection, 0, 9)] == [expected[1]]
    content = b"".join(path.read_bytes() for path in data_directory.glob("facewire.db*")).lower()
    assert b"xenia" not in content and b"yolanda" not in content


def test_deleting_all_photos_keeps_the_record_and_the_events(sink):
    person_id = add_person(sink, "Maria", expires_on=PAST_DATE)
    sink.enrolment.enrol_photos([Upload("Maria", "", io.BytesIO(photo(0)))], "test")
    event_id = append_event(sink, person_id)
    assert [erase_examples(sink, "test", "maria") for _ in range(2)] == [{"deleted": 1}, {"deleted": 0}]
    sink.enrolment.enrol_photos([Upload("Maria", "", io.BytesIO(photo(0)))], "test")
    person = sink.people.get_person(person_id)
    assert (person.photos, person.expired) == (1, True)
    assert sink.event_details.get_event(event_id).candidate == "Maria"


def test_a_correction_does_not_name_an_expired_person_as_valid(sink):
    add_person(sink, "Dara", expires_on=PAST_DATE)
    event_id = append_event(sink, add_person(sink, "Eli"))
    corrected = sink.events.correct_event(event_id, "Dara", "test")
    assert (corrected.person, corrected.expired_person, corrected.first_person) == (None, "Dara", "Eli")
    restored = sink.events.undo_correction(event_id, "test")
    assert (restored.person, restored.expired_person) == ("Eli", None)


def test_the_last_person_of_a_camera_is_marked_as_expired(sink):
    person_id = add_person(sink, "Finn", expires_on=PAST_DATE)
    append_event(sink, person_id)
    states = Topics(Broker(url="mqtt://127.0.0.1")).build_presence_states(
        sink.presence.tracker.compute_state(),
        [NodeState(1, "gate", True, False, ("camera1",))],
        sink.directory.names,
        sink.directory.is_expired,
    )
    [state] = [json.loads(payload) for topic, payload in states.items() if topic.endswith("/last_person")]
    assert (state["state"], state["expired_person_id"]) == ("Finn, past their expiry date", person_id)
    assert "person_id" not in state
