"""Presence and attendance against a plain recomputation, and against worked examples."""

import csv
import io
import random
import threading
from contextlib import closing
from datetime import date, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from facewire_common.errors import InvalidArgumentError, NotFoundError
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.services import presence
from facewire_sink.services.presence import AttendanceQuery, PresenceService, format_attendance_csv
from facewire_sink.site import Site, SiteSettings
from facewire_sink.store import erasure, events, sighting_blocks
from facewire_sink.store.database import Database
from facewire_sink.store.people import PersonAttributes

ZONE, MINUTE_MS, HOUR_MS = ZoneInfo("Europe/Dublin"), 60_000, 3_600_000
DIRECTIONS = {(1, "a"): "in", (1, "b"): "out", (1, "c"): None, (2, "a"): "out", (3, "a"): None}
CAMERAS = {"in": (1, "a"), "out": (2, "a")}
# Restores make ids sparse. Some of these have the same low bits.
PERSON_IDS = (1, 2, 3, 4, 2**26, 2**26 + 1, 2**32 + 1, 2**53 - 1)


def to_ms(value):
    return value and round(value.timestamp() * 1000)


def parse_local_ms(text):
    return to_ms(datetime.fromisoformat(text).replace(tzinfo=ZONE))


class PresenceSite:
    def __init__(self, database):
        self.database, self.nodes, site = database, NodeRegistry(database), Site(database)
        site.change(SiteSettings(time_zone=ZONE.key), "test")
        cameras = {"b": {"direction": "out"}, "c": {"direction": "none"}}
        for name, settings in enumerate([{"direction": "in", "cameras": cameras}, {"direction": "out"}, {}]):
            self.nodes.add(f"node {name}", f"key {name}", NodeSettings(**settings), "test")
        self.directory = PersonDirectory({id_: f"={id_}+1" for id_ in PERSON_IDS}, {})
        self.service = PresenceService(database, self.directory, self.nodes, site)

    def append(self, sightings):
        rows = [
            events.EventRow(
                node, 1, 0, 0, 0, 0, 9, 9, ms, ms, 25, 92, person_id=person, candidate_id=person, camera=name
            )
            for ms, (node, name), person in sightings
        ]
        with self.database.write() as connection:
            events.append_events(connection, rows)

    def report(self, since, until):
        return self.service.report_attendance(AttendanceQuery(date.fromisoformat(since), date.fromisoformat(until)))


@pytest.fixture
def site(request, tmp_path):
    is_postgres = getattr(request, "param", None) == "postgres"
    with closing(
        Database(request.getfixturevalue("postgres").new_url() if is_postgres else tmp_path / "db")
    ) as database:
        yield PresenceSite(database)


def recompute_stays(sightings, directions):
    """[entry, exit] pairs from one person's sightings."""
    stays, previous_ms, previous_direction = [], None, None
    passages = []
    for ms, direction in sorted((ms, directions[camera]) for ms, camera, _ in sightings if directions[camera]):
        if direction != previous_direction or ms - previous_ms > 10 * MINUTE_MS:
            passages.append([direction, ms])
        elif direction == "out":
            passages[-1][1] = ms
        previous_ms, previous_direction = ms, direction
    for direction, ms in passages:
        if direction == "in":
            stays.append([ms, None])
        elif stays and stays[-1][1] is None and ms - stays[-1][0] <= 26 * HOUR_MS:
            stays[-1][1] = ms
        else:
            stays.append([None, ms])
    return stays


def recompute_days(stays, now_ms):
    stays_by_date, shift_start_ms, previous_end_ms = {}, None, 0
    for stay in stays:
        start_ms = stay[0] or stay[1]
        if start_ms - previous_end_ms > 3 * HOUR_MS:
            shift_start_ms = start_ms
        previous_end_ms = stay[1] or stay[0]
        dated_ms = shift_start_ms if start_ms - shift_start_ms <= 16 * HOUR_MS else start_ms
        stays_by_date.setdefault(datetime.fromtimestamp(dated_ms / 1000, ZONE).date(), []).append(stay)
    for day, group in stays_by_date.items():
        is_open = group[-1] is stays[-1] and not stays[-1][1] and now_ms - stays[-1][0] <= 26 * HOUR_MS
        durations_ms = [exit_ms - entry_ms for entry_ms, exit_ms in group if entry_ms and exit_ms]
        hours = round(sum(durations_ms) / HOUR_MS, 4) if durations_ms else None
        missing_entry_count, missing_exit_count = (times.count(None) for times in zip(*group, strict=True))
        yield day, (group[0][0], group[-1][1], hours, missing_entry_count > 0, missing_exit_count > is_open, is_open)


def assert_agreement(site, log, directions, now_ms, since, until):
    expected_days, expected_presence = {}, {}
    for person in site.directory.names:
        if own := [sighting for sighting in log.values() if sighting[2] == person]:
            stays, (last_ms, camera, _) = recompute_stays(own, directions), max(own)
            expected_presence[person] = stays[-1][0] if stays and not stays[-1][1] else None, last_ms, camera
            expected_days |= {(person, day): row for day, row in recompute_days(stays, now_ms) if since <= day <= until}
    items = site.service.list_presence(None, None, include_off_site=True).items
    assert {
        i.person_id: (to_ms(i.since), to_ms(i.last_seen), (i.node_id, i.camera)) for i in items
    } == expected_presence
    assert {
        (i.person_id, i.date): (
            to_ms(i.first_in),
            to_ms(i.last_out),
            i.hours,
            i.missing_entry,
            i.missing_exit,
            i.on_site,
        )
        for i in site.report(str(since), str(until)).items
    } == expected_days
    named = sorted(sighting for sighting in log.values() if sighting[2])
    by_camera = site.service.tracker.compute_state().by_camera
    assert by_camera == {sighting[1]: sighting for sighting in named}


@pytest.mark.parametrize("site", ["sqlite", pytest.param("postgres", marks=pytest.mark.system)], indirect=True)
def test_shuffled_late_and_corrected_sightings_agree_with_a_recomputation(site, monkeypatch):
    rng, start_ms, now_ms = random.Random(0), parse_local_ms("2026-10-20"), parse_local_ms("2026-10-30")
    monkeypatch.setattr(sighting_blocks, "BLOCK_SIZE", 25)
    monkeypatch.setattr(presence, "unix_time_ms", lambda: now_ms)
    log, last_id, directions = {}, 0, dict(DIRECTIONS)
    for step in range(30):
        batch = []
        for _ in range(8):
            person, ms = rng.choice([None, *site.directory.names]), rng.randrange(start_ms, now_ms, MINUTE_MS)
            offsets_ms = (rng.choice([0, 1, 10, 11, 20, 180]) * MINUTE_MS for _ in range(rng.randint(1, 4)))
            batch += [(ms + offset_ms, rng.choice(list(directions)), person) for offset_ms in offsets_ms]
        rng.shuffle(batch)
        site.append(batch)
        log |= dict(enumerate(batch, last_id + 1))
        last_id += len(batch)
        with site.database.write() as connection:
            if step % 3 == 2:
                event_id, person = rng.choice(list(log)), rng.choice([None, *site.directory.names])
                events.correct_events(connection, [event_id], person)
                log[event_id] = (*log[event_id][:2], person)
            elif step in (12, 18):
                source, target = (1, 2) if step == 12 else (3, None)
                events.reassign_events(connection, source, target) if target else erasure.erase(connection, source)
                site.directory.remove(source, target)
                log = {key: (*each[:2], target) if each[2] == source else each for key, each in log.items()}
            elif step in (15, 24):
                events.delete_oldest(connection, 4 * step)
                log = {key: each for key, each in log.items() if key > 4 * step}
        if step == 21:
            site.nodes.update_settings(site.nodes.get(3), NodeSettings(direction="in"), "test")
            directions[3, "a"] = "in"
        if rng.random() < 0.6:
            site.database.coordinator.renew_lease()
            site.service.tracker.pack_blocks(threading.Event())
        since = date(2026, 10, rng.randint(19, 27))
        assert_agreement(site, log, directions, now_ms, since, since + timedelta(rng.randint(2, 10)))
    with site.database.read() as connection:
        assert len(sighting_blocks.list_blocks(connection)) > 10


@pytest.mark.parametrize(
    ("passages", "expected"),
    [
        ("in 20T08:00, in 20T08:01, out 20T12:00, in 20T13:00, out 20T16:59, out 20T17:00", ["20 08:00 17:00 8.0"]),
        ("in 20T22:00, out 21T02:00, in 21T02:30, out 21T06:00", ["20 22:00 06:00 7.5"]),
        ("in 24T22:00, out 25T06:00", ["24 22:00 06:00 9.0"]),
        ("in 20T08:00, in 21T08:00, out 21T16:00", ["20 08:00 None None", "21 08:00 16:00 8.0"]),
        ("in 20T08:00, out 21T16:00", ["20 08:00 None None", "21 None 16:00 None"]),
    ],
    ids=["repeats and a break", "night shift", "daylight saving", "missed exit", "missed exit and entry"],
)
def test_worked_examples(site, passages, expected):
    pairs = map(str.split, passages.split(", "))
    site.append([(parse_local_ms(f"2026-10-{time}"), CAMERAS[direction], 1) for direction, time in pairs])
    rows = []
    for day in site.report("2026-10-01", "2026-10-31").items:
        first_in, last_out = (time and f"{time:%H:%M}" for time in (day.first_in, day.last_out))
        rows.append(f"{day.date.day} {first_in} {last_out} {day.hours}")
    assert rows == expected


@pytest.mark.parametrize("person_id", [1, 2**26 + 1, 2**53 - 1])
def test_attendance_of_one_person_omits_the_others(site, person_id):
    site.append([(parse_local_ms("2026-10-20T08:00"), CAMERAS["in"], id_) for id_ in (*PERSON_IDS, 2**40 + 1)])
    query = AttendanceQuery(date(2026, 10, 20), date(2026, 10, 20), site.directory.get_name(person_id))
    assert [day.person_id for day in site.service.report_attendance(query).items] == [person_id]


def test_presence_marks_a_person_from_the_end_of_their_last_valid_day(site, monkeypatch):
    site.append([(parse_local_ms("2026-12-20T08:00"), CAMERAS["in"], id_) for id_ in (1, 2)])
    site.directory.put_attributes(1, PersonAttributes(expires_on=date(2026, 12, 20)))
    for time, expected in (("2026-12-20T23:59", [False, False]), ("2026-12-21T00:00", [True, False])):
        monkeypatch.setattr(presence, "unix_time_ms", partial(parse_local_ms, time))
        assert [
            item.expired for item in site.service.list_presence(None, None, include_off_site=False).items
        ] == expected


def test_csv_keeps_names_as_text_and_rows_outlive_a_removed_node(site):
    site.append([(parse_local_ms("2026-10-20T08:00"), CAMERAS["in"], 1)])
    site.nodes.revoke(site.nodes.get(1), "test")
    site.nodes.remove(1, "test")
    [row] = csv.DictReader(io.StringIO(format_attendance_csv(site.report("2026-10-20", "2026-10-20"))))
    assert (row["person"], row["first_in"]) == ("'=1+1", "2026-10-20T08:00:00+01:00")
    assert (row["last_out"], row["hours"], row["missing_exit"]) == ("", "", "True")


def test_invalid_queries_are_refused(site):
    assert site.report("2026-01-01", "2026-12-31").items == []
    for since, until, message in [
        ("2026-02-01", "2026-01-01", "reversed"),
        ("2020-01-01", "2026-01-01", "at most 366"),
        ("9999-12-31", "9999-12-31", "years"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            site.report(since, until)
    with pytest.raises(NotFoundError, match="staf"):
        site.service.report_attendance(AttendanceQuery(group="staf"))
