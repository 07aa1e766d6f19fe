"""--since, --until and durations, as people type them."""

import time
from datetime import datetime

import pytest

from facewire_common.errors import ConfigError
from facewire_sink.cli.base import parse_duration_s
from facewire_sink.cli.events import build_time_range


@pytest.fixture
def set_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda rule: (patch.setenv("TZ", rule), time.tzset())
    time.tzset()


LONDON, SANTIAGO = "GMT0BST,M3.5.0/1,M10.5.0", "<-04>4<-03>,M9.1.6/24,M4.1.6/24"


@pytest.mark.parametrize(
    ("zone", "day", "expected_hours"),
    [
        (LONDON, "2027-01-31", 24),
        (LONDON, "2027-03-28", 23),
        (LONDON, " 2027-10-31 ", 25),
        (SANTIAGO, "2027-09-04", 24),
        (SANTIAGO, "2027-09-05", 23),  # This day has no midnight.
        (SANTIAGO, "2027-04-03", 25),
    ],
)
def test_the_same_date_twice_is_that_whole_local_day(set_time_zone, zone, day, expected_hours):
    set_time_zone(zone)
    since, until = map(datetime.fromisoformat, build_time_range(day, day).values())
    assert (until - since).total_seconds() == 3600 * expected_hours
    assert since.astimezone().date().isoformat() == day.strip()


@pytest.mark.parametrize(
    ("since", "until", "cause"),
    [
        ("1M", None, "minutes or months"),
        (None, "3 M", "90d"),
        ("1mo", None, "not a time"),
        ("01/02/2027", None, "not a time"),
        (None, "9999-12-31", "not a time"),
        ("2027-10-31T01:30", None, "daylight saving"),
        ("2027-03-28T01:30", None, "daylight saving"),
        ("2027-02-01", "2027-01-31", "range is empty"),
        ("2h", "2h", "range is empty"),
        ("1h", "2h", "range is empty"),
    ],
)
def test_an_ambiguous_time_or_an_empty_range_is_refused_with_the_cause(set_time_zone, since, until, cause):
    set_time_zone(LONDON)
    with pytest.raises(ConfigError, match=cause):
        build_time_range(since, until)


def test_an_offset_resolves_a_repeated_local_time(set_time_zone):
    set_time_zone(LONDON)
    assert build_time_range(None, "2027-10-31T01:30Z")["until"] == "2027-10-31T01:30:00+00:00"


def test_unambiguous_durations_are_read_in_either_case():
    assert list(map(parse_duration_s, ("90s", "1m", " 2 H", "1D", "1.5h", "m"))) == [90, 60, 7200, 86_400, None, None]
