"""The types that make up a report, which print and save it."""

import base64
import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from facewire_common.cli.output import escape_spreadsheet_cell, print_json, print_stderr, print_table, sanitise_text

Row = dict[str, Any]
"""Text, numbers and None, by name. Fractions run from 0 to 1."""


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    style: str = ""
    """A format specification; empty for text."""

    def show(self, row: Row) -> str:
        """With its spread, where the row has one under the same key and `_sd`."""
        value, spread = row.get(self.key), row.get(f"{self.key}_sd")
        if value is None:
            return "-"
        text = sanitise_text(format(value, self.style))
        return text if not spread else f"{text} ± {format(spread, self.style).rstrip('%')}"


@dataclass(frozen=True)
class IntervalColumn(Column):
    """The bounds that a row has under `key` with the suffixes `_low` and `_high`."""

    def show(self, row: Row) -> str:
        if row.get(self.key) is None:
            return "-"
        return " to ".join(format(row[f"{self.key}_{bound}"], self.style) for bound in ("low", "high"))


@dataclass(frozen=True)
class Table:
    """People see the columns; CSV and JSON get every key of the rows, unrounded."""

    name: str
    columns: Sequence[Column]
    rows: Sequence[Row]

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if any(row.get(column.key) is not None for row in self.rows)]


@dataclass(frozen=True)
class Figure:
    name: str
    description: str
    png: bytes

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    table: Table | None = None
    figure: Figure | None = None
    printed: bool = True
    """Whether the terminal shows it too."""


@dataclass(frozen=True)
class Report:
    title: str
    facts: Row
    """What was measured, on what and how."""
    sections: Sequence[Section]

    def print(self, as_json: bool) -> None:
        for section in self.sections:
            table = section.table
            if as_json and table is not None:
                for row in table.rows:
                    print_json({"table": table.name, **row})
            elif as_json and section.figure is None:
                print_stderr(sanitise_text(f"{section.heading}: {section.text}"))
            elif not as_json and section.printed and (table or not section.figure):
                print(f"\n{sanitise_text(section.heading)}")
                if table is None:
                    print(sanitise_text(section.text))
                else:
                    columns = table.shown
                    lines = [[column.show(row) for column in columns] for row in table.rows]
                    print_table([column.heading for column in columns], lines)

    def save(self, directory: Path) -> Path:
        """Write the page, a CSV file for each table and a PNG file for each figure. Returns the page's path."""
        directory.mkdir(parents=True, exist_ok=True)
        _write_csv(directory / "run.csv", [self.facts])
        for section in self.sections:
            if section.table is not None:
                _write_csv(directory / f"{section.table.name}.csv", section.table.rows)
            if section.figure is not None:
                (directory / f"{section.figure.name}.png").write_bytes(section.figure.png)
        templates = Environment(
            loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        page = directory / "report.html"
        page.write_text(
            templates.get_template("page.html").render(report=self, sanitise_text=sanitise_text), encoding="utf-8"
        )
        return page


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    # Excel reads a file as UTF-8 only if it starts with the byte order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows({key: _escape_cell(value) for key, value in row.items()} for row in rows)


def _escape_cell(value: object) -> object:
    """Text that a spreadsheet will not run as a formula."""
    return escape_spreadsheet_cell(sanitise_text(value)) if isinstance(value, str) else value
