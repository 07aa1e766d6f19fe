"""Reading the spreadsheets that people are imported from."""

import io
from datetime import date, datetime
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_common.errors import InvalidArgumentError
from facewire_sink.gallery.directory import compute_expiry_ms
from facewire_sink.gallery.roster.dates import parse_date
from facewire_sink.gallery.roster.parser import RosterOptions, parse_roster
from facewire_sink.gallery.roster.photo_index import PhotoIndex
from facewire_sink.services.people_import import plan_import

ZOE = ("Zoë Silva", {"external_id": "007", "groups": ("Night", "Sales"), "expires_on": date(2030, 1, 31)}, ["z.jpg"])


def parse_entries(content, **options):
    roster = parse_roster(content.encode() if isinstance(content, str) else content, RosterOptions(**options))
    return [entry.problem or (entry.name, entry.changes, entry.photo_references) for entry in roster.entries]


def save_workbook(workbook):
    output = io.BytesIO()
    workbook.save(output)
    return output.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "name,external_id,groups,expires_on,photo\nZoë Silva,007,Sales;Night,2030-01-31,z.jpg\n",
        '\ufeffsep=;\r\nStaff list\r\n\r\nFull Name;Emp #;Dept.;Valid until;Photo\r\nZoë Silva;="007";Sales, Night;'
        "31.01.2030;z.jpg\r\n;;;;\r\n",
        "Surname\tFirst name\tStaff ID\tTeam\tEnd date (last day)\tPicture file\tPhone\n"
        " Silva\xa0\tZoe\u0308\t007\tNight|Sales\t1/31/2030 12:00:00 AM\tz.jpg\t555\n",
    ],
)
def test_ways_of_saving_one_roster_give_one_result(text):
    assert parse_entries(text) == [ZOE]


def test_a_workbook_is_read_as_it_is_displayed():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Staff")
    sheet.append(["Name", "ID", "Groups", "Expiry date", "Photo"])
    sheet.append(["Zoë Silva", 7, "Sales\nNight", datetime(2030, 1, 31), "z.jpg"])
    sheet["B2"].number_format = "000"
    assert parse_entries(save_workbook(workbook)) == [ZOE]
    workbook.create_sheet("Leavers").append(["Name"])
    with pytest.raises(InvalidArgumentError, match="'Staff' and 'Leavers'"):
        parse_entries(save_workbook(workbook))
    assert parse_entries(save_workbook(workbook), sheet="Staff") == [ZOE]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Name,Department,Team\nAna,a,b", "'Department' and 'Team' could each be groups"),
        ("Name,Surname\nAna,Silva", "full name or a part"),
        ("Name,Visa expiry\nAna,2030-01-01", "may be the expiry date"),
        ("Ana,007\nBen,008", "no column of names"),
        ("Name\nZoë".encode("cp1252"), "give its encoding"),
        (b"PK\x03\x04 truncated", "not a readable xlsx"),
        ("Name\n" + "a\n" * 50_001, "limit of 50,000 rows"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_unusable_file_is_refused_with_its_cause(content, message):
    with pytest.raises(InvalidArgumentError, match=message):
        parse_entries(content)


def test_options_resolve_each_ambiguity():
    content = "Name,Vorname,Visa expiry,Bis\nSilva,Zoë,2020-01-01,01/02/2030".encode("cp1252")
    columns = {"last_name": "name", "first_name": "Vorname", "expires_on": "Bis"}
    assert "2030-01-02 or 2030-02-01" in parse_entries(content, encoding="cp1252", columns=columns)[0]
    entries = parse_entries(content, encoding="cp1252", columns=columns, date_order="dmy")
    assert entries == [("Zoë Silva", {"expires_on": date(2030, 2, 1)}, [])]


def test_the_date_order_is_inferred_only_if_the_whole_column_agrees():
    text = "Name,Expires\nAna,01/02/2030\nBen,13/02/2030\n"
    assert parse_entries(text)[0][1] == {"expires_on": date(2030, 2, 1)}
    assert "ambiguous" in parse_entries(f"{text}Cleo,02/13/2030")[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",7,", "name is blank"),
        ("```", "no letter or digit"),
        ("Ana,1.23E+11,", "rounded the id"),
        ("Ana,7,47500", "not a date"),
        ("Ana,7,2030-02-30", "not a date"),
        ("Ana,7,2030-01-31T23:00:00-05:00", "not a date"),
        ("Ana,7,#N/A", "spreadsheet error"),
        ("Silva, Ana,7,2030-01-31", "more cells than the header"),
        ("Ana,7,\nana,8,", "differ in external_id"),
        ("Ana,7,\nBen,7,", "different names"),
        ('"Ana,7,\nBen,8,', "quotation mark"),
        ("Total,2,", "not a person"),
    ],
)
def test_a_refused_row_has_its_reason(rows, message):
    *refused, accepted = parse_entries(f"Name,ID,Expires\nCleo,9.0,never\n{rows}")[::-1]
    assert accepted == ("Cleo", {"external_id": "9", "expires_on": None}, [])
    assert refused and all(message in reason for reason in refused)


@given(
    st.dates(date(2000, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y", "%y/%m/%d"]),
)
def test_a_date_is_read_correctly_or_refused_as_ambiguous(expected, date_format):
    try:
        assert parse_date(expected.strftime(date_format), None) == expected
    except InvalidArgumentError as error:
        assert "ambiguous" in str(error) and str(expected) in str(error)


@pytest.mark.parametrize(
    ("zone", "day", "expected"),
    [
        ("Pacific/Auckland", date(2030, 1, 31), "2030-01-31T11:00Z"),
        ("America/Santiago", date(2024, 4, 6), "2024-04-07T04:00Z"),  # Its last hour occurs twice.
        ("America/Nuuk", date(2024, 3, 30), "2024-03-31T01:00Z"),  # Its last hour is skipped.
    ],
)
def test_an_expiry_date_ends_at_local_midnight(zone, day, expected):
    assert compute_expiry_ms(day, ZoneInfo(zone)) == datetime.fromisoformat(expected).timestamp() * 1000


def test_a_photo_is_found_however_its_cell_spells_it():
    index = PhotoIndex(["Zoe\u0308.JPG", "ana/1.jpg", "ben/1.jpg"])
    for reference in ("zoë.jpg", "Zoë", "C:\\HR\\Zoë.jpg"):
        assert index.find_candidates(reference) == ["Zoe\u0308.JPG"]
    assert [len(index.find_candidates(each)) for each in ("ana\\1.jpg", "1.jpg", "cleo/1.jpg")] == [1, 2, 0]


def test_a_plan_keeps_each_batch_within_one_request():
    content = "Name,Photo\n" + "".join(f"Person {number},{number}.jpg\n" for number in range(450))
    plan = plan_import(content.encode(), RosterOptions(), {f"{number}.jpg": 1000 for number in range(460)})
    assert [len(batch.photos) for batch in plan.batches] == [200, 200, 50]
    assert [row for batch in plan.batches for row in batch.rows] == list(range(2, 452))
