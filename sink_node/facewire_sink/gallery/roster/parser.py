"""Turns a spreadsheet into one entry for each row, with its values or the reason why it cannot be used."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from pydantic import Field

from facewire_common.config import StrictModel
from facewire_common.errors import InvalidArgumentError
from facewire_sink.gallery.attributes import clean_attributes
from facewire_sink.gallery.directory import clean_name
from facewire_sink.gallery.roster.columns import FieldName, assign_columns, score_header
from facewire_sink.gallery.roster.dates import DateOrder, infer_date_order, parse_date
from facewire_sink.gallery.roster.tables import is_workbook, read_tables
from facewire_sink.store.people import PersonAttributes

_HEADER_SEARCH_ROW_COUNT = 30
_BLANK_VALUES = frozenset({"", "-", "--", "\u2013", "\u2014", "n/a", "na", "null", "nan", "\\n"})
_CLEARING_VALUES = frozenset({"none", "never", "permanent", "indefinite", "no expiry"})
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!|#+)")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_FOOTER = re.compile(
    r"(#|((grand|sub) ?)?totals?\b|page \d|(generated|exported|printed)\b|\(?\d+ (rows|records)\b)", re.I
)


class RosterOptions(StrictModel):
    columns: dict[FieldName, str] = Field({}, description="The heading of a field's column, or empty to ignore it.")
    date_order: DateOrder | None = Field(None, description="How to read a date such as 01/02/2030.")
    encoding: str = Field("utf-8", description="Of a CSV file.")
    sheet: str | None = Field(None, description="The worksheet's title, if several list people.")


@dataclass
class RosterEntry:
    row_number: int
    """As a spreadsheet numbers it."""
    name: str
    changes: dict[str, Any] = field(default_factory=dict)
    """The fields of PersonAttributes that the row sets."""
    photo_references: list[str] = field(default_factory=list)
    problem: str | None = None


class Roster(NamedTuple):
    columns: dict[FieldName, list[str]]
    """The headings that were used."""
    ignored_columns: list[str]
    entries: list[RosterEntry]


class _Table(NamedTuple):
    title: str
    header_score: int
    header_index: int
    rows: list[list[str]]


def _find_table(content: bytes, options: RosterOptions) -> _Table:
    tables: list[_Table] = []
    for title, rows in read_tables(content, options.encoding):
        if is_workbook(content) and options.sheet not in (None, title):
            continue
        first_rows = list(islice(rows, _HEADER_SEARCH_ROW_COUNT))
        scores = [score_header(row, options.columns) for row in first_rows]
        if score := max(scores, default=0):
            tables.append(_Table(title, score, scores.index(score), list(chain(first_rows, rows))))
    if not tables:
        location = f"a worksheet called {options.sheet!r}" if options.sheet else "the spreadsheet"
        raise InvalidArgumentError(
            f"no column of names was found in {location}; give it the heading Name, or say which column is name"
        )
    if is_workbook(content) and len(tables) > 1:
        titles = " and ".join(repr(table.title) for table in tables)
        raise InvalidArgumentError(f"the worksheets {titles} each list people; say which sheet to import")
    return max(tables, key=lambda table: table.header_score)


def _split_list(text: str, separators: str) -> list[str]:
    return [item.strip() for item in re.split(f"[{separators}\r\n]", text) if item.strip()]


def _parse_changes(values: dict[FieldName, str], date_order: DateOrder | None) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if text := values.get("external_id"):
        if _ROUNDED_NUMBER.fullmatch(text):
            raise InvalidArgumentError(f"a spreadsheet has rounded the id to {text}; format its column as text")
        # Exporters write 1042.0 once a column of whole numbers has a blank.
        changes["external_id"] = re.sub(r"^(\d+)[.,]00?$", r"\1", text)
    if text := values.get("groups"):
        groups = [] if text.casefold() in _CLEARING_VALUES else _split_list(text, ",;|")
        changes["groups"] = [" ".join(group.split()) for group in groups]
    if text := values.get("expires_on"):
        changes["expires_on"] = None if text.casefold() in _CLEARING_VALUES else parse_date(text, date_order)
    attributes = clean_attributes(PersonAttributes(**changes))
    return {name: getattr(attributes, name) for name in changes}


def _parse_entry(row_number: int, values: dict[FieldName, str], date_order: DateOrder | None) -> RosterEntry:
    name = values.get("name") or f"{values.get('first_name', '')} {values.get('last_name', '')}"
    entry = RosterEntry(row_number, " ".join(name.split()), {}, _split_list(values.get("photo", ""), ";|"))
    try:
        for field_name, text in values.items():
            if _SPREADSHEET_ERROR.fullmatch(text):
                raise InvalidArgumentError(f"{field_name} is the spreadsheet error {text}")
        if not entry.name:
            raise InvalidArgumentError("the name is blank")
        if not any(map(str.isalnum, entry.name)):
            raise InvalidArgumentError("the name has no letter or digit")
        if re.search(r"[\r\n].*[,;\t|]", name):
            raise InvalidArgumentError("the name runs over several rows; close its quotation mark")
        entry.name, entry.changes = clean_name(entry.name), _parse_changes(values, date_order)
    except InvalidArgumentError as error:
        entry.problem = str(error)
    return entry


def _refuse_contradictions(entries: list[RosterEntry]) -> None:
    """A person may have several rows, provided that they agree."""
    by_name: dict[str, list[RosterEntry]] = defaultdict(list)
    by_external_id: dict[str, list[RosterEntry]] = defaultdict(list)
    for entry in entries:
        by_name[entry.name.casefold()].append(entry)
        if external_id := entry.changes.get("external_id"):
            by_external_id[external_id].append(entry)

    def refuse_entries(group: list[RosterEntry], reason: str) -> None:
        row_numbers = ", ".join(str(entry.row_number) for entry in group[:5])
        for entry in group:
            entry.problem = entry.problem or f"rows {row_numbers} {reason}"

    for group in by_name.values():
        for field_name in ("external_id", "expires_on"):
            if len({entry.changes[field_name] for entry in group if field_name in entry.changes}) > 1:
                refuse_entries(group, f"have one name but differ in {field_name}; give namesakes distinct names")
    for group in by_external_id.values():
        if len({entry.name.casefold() for entry in group}) > 1:
            refuse_entries(group, "have one external id but different names")
    for group in by_name.values():
        if any(entry.problem for entry in group):
            refuse_entries(group, "are one person's, and another of them is refused")


def parse_roster(content: bytes, options: RosterOptions) -> Roster:
    """Raises InvalidArgumentError for a problem with the whole file."""
    table = _find_table(content, options)
    headings = table.rows[table.header_index]
    columns = assign_columns(headings, options.columns)

    def read_values(row: list[str]) -> dict[FieldName, str]:
        values: dict[FieldName, str] = {}
        for field_name, indices in columns.items():
            # "Na" and "Null" are also people's names.
            blank_values = {""} if field_name.endswith("name") else _BLANK_VALUES
            cells = (row[index] for index in indices if index < len(row))
            values[field_name] = "\n".join(cell for cell in cells if cell.casefold() not in blank_values)
        return values

    rows = {
        row_number: row
        for row_number, row in enumerate(table.rows[table.header_index + 1 :], table.header_index + 2)
        if any(row) and row != headings
    }
    values = {row_number: read_values(row) for row_number, row in rows.items()}
    date_order = options.date_order or infer_date_order(each.get("expires_on", "") for each in values.values())
    entries = [_parse_entry(row_number, each, date_order) for row_number, each in values.items()]
    for entry in entries:
        row = rows[entry.row_number]
        if _FOOTER.match(entry.name or next(filter(None, row))) and not entry.photo_references:
            entry.problem = "the row is a total or a note, not a person"
        elif not is_workbook(content) and any(row[len(headings) :]):
            entry.problem = f"the row has more cells than the header; put quotes around a value with {table.title!r}"
    _refuse_contradictions(entries)
    used_indices = set(chain.from_iterable(columns.values()))
    return Roster(
        {field_name: [headings[index] for index in indices] for field_name, indices in columns.items()},
        [heading for index, heading in enumerate(headings) if heading and index not in used_indices],
        entries,
    )
