"""The `facewire presence` and `facewire attendance` commands."""

from datetime import date, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from facewire_common.cli.output import JsonFlag, print_stderr
from facewire_sink.cli.base import CsvFlag, Item, check_output_format, connect, print_csv, print_items

app = typer.Typer()
Person = Annotated[str | None, typer.Option(help="Only this person.")]
Group = Annotated[str | None, typer.Option(help="Only the people in this group.")]


def _print_footer(report: Item) -> None:
    if not report["has_directions"]:
        print_stderr("No camera has a direction yet; run `facewire node set NAME --direction in`, and likewise `out`.")
    elif report["items"]:
        print_stderr(f"Times are in {report['time_zone']}.")


@app.command("presence")
def list_presence(
    person: Person = None,
    group: Group = None,
    include_off_site: Annotated[bool, typer.Option("--all", help="Also list the others who have been seen.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show who is on site, since when, and where each was last seen."""
    query = {"person": person, "group": group, "include_off_site": include_off_site}
    report = connect().call("GET", "/presence", query)

    def format_time(text: str) -> str:
        return f"{datetime.fromisoformat(text).astimezone(ZoneInfo(report['time_zone'])):%Y-%m-%d %H:%M}"

    def build_row(item: Item) -> list[object]:
        status = "exit missing" if item["missing_exit"] else "on site" if item["on_site"] else "off site"
        status += ", expired" if item["expired"] else ""
        since = item["since"] and format_time(item["since"])
        return [item["person"], status, since, format_time(item["last_seen"]), item["node"], item["camera"]]

    print_items(report["items"], as_json, ("person", "status", "since", "last seen", "node", "camera"), build_row)
    if not as_json:
        _print_footer(report)


def _format_passage(text: str | None, day: str) -> str:
    if text is None:
        return "missing"
    local_time = datetime.fromisoformat(text)
    day_offset = (local_time.date() - date.fromisoformat(day)).days
    return f"{local_time:%H:%M}" + (f" (+{day_offset}d)" if day_offset else "")


def _build_attendance_row(item: Item) -> list[object]:
    return [
        item["date"], item["person"], _format_passage(item["first_in"], item["date"]),
        "on site" if item["on_site"] else _format_passage(item["last_out"], item["date"]),
        None if item["hours"] is None else f"{item['hours']:.2f}",
        ", ".join(f"{passage} missing" for passage in ("entry", "exit") if item[f"missing_{passage}"]),
    ]  # fmt: skip


@app.command("attendance")
def report_attendance(
    since: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The first day; by default six days before --until.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day; by default today.")] = None,
    person: Person = None,
    group: Group = None,
    as_csv: CsvFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show first in, last out and hours, by day and person, in the site's time zone."""
    check_output_format(as_csv, as_json)
    query: dict[str, object] = {"since": since, "until": until, "person": person, "group": group}
    if as_csv:
        print_csv(connect(), "/attendance.csv", query)
        return
    report = connect().call("GET", "/attendance", query)
    header = "date", "person", "first in", "last out", "hours", "notes"
    print_items(report["items"], as_json, header, _build_attendance_row)
    if not as_json:
        _print_footer(report)
