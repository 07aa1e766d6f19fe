"""Helpers for the commands that call the sink. It imports little, so that `--help` is quick."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facewire_common.cli.output import print_json, print_table
from facewire_common.errors import ConfigError

if TYPE_CHECKING:
    from facewire_sink.cli.client import Client

Item = Mapping[str, Any]
CsvFlag = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


def connect() -> Client:
    from facewire_sink.cli.client import Client

    return Client()


def drop_unset(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def print_items(
    items: Iterable[Item], as_json: bool, header: Sequence[str], row: Callable[[Item], Sequence[object]] | None = None
) -> None:
    """As JSON lines, or as a table whose columns are the keys in `header` unless `row` makes them."""
    if as_json:
        for item in items:
            print_json(item)
    else:
        print_table(header, (row(item) if row else [item[key] for key in header] for item in items))


def check_output_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise ConfigError("give --csv or --json, not both")


def print_csv(client: Client, path: str, query: dict[str, object]) -> None:
    with client.stream("GET", path, query) as response:
        sys.stdout.buffer.writelines(response.iter_bytes())


def describe_identity(event: Item) -> str:
    """The person's name, or else why the event has none."""
    if event["expired_person"]:
        return f"{event['expired_person']}, expired"
    if event["person"] or event["status"] != "matched":
        return str(event["person"] or event["status"])
    return "somebody, face unclear" if event["low_quality"] and not event["corrected"] else "a stranger"


def format_local_time(text: str | None) -> str | None:
    from datetime import datetime

    return text and datetime.fromisoformat(text).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def size(count: float) -> str:
    unit, scale = next(pair for pair in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1)) if max(count, 1) >= pair[1])
    return f"{count / scale:.{int(scale > 1)}f} {unit}"


def percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:.1%}"


def parse_duration_s(text: str) -> int | None:
    """Seconds, from text such as "15m". None if it is not a duration. Raises ConfigError if it is ambiguous."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
    number, unit = text.strip()[:-1].strip(), text.strip()[-1:]
    if not number.isdecimal() or len(number) > 5 or unit.lower() not in units:
        return None
    if unit == "M":
        raise ConfigError(
            f"{text!r} is ambiguous, since M can mean minutes or months; write {number}m for minutes, or "
            f"{30 * int(number)}d for months of 30 days"
        )
    return int(number) * units[unit.lower()]
