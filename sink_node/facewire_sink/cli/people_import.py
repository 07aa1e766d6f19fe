"""The `facewire people import` command, which adds and updates people from a spreadsheet."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from facewire_common.cli.output import JsonFlag, open_progress_bar, print_json, print_stderr, sanitise_text
from facewire_common.errors import ConfigError, InvalidArgumentError
from facewire_common.vision.image_io.discovery import list_images, read_photo
from facewire_sink.cli.base import Item, connect, drop_unset
from facewire_sink.cli.codec import print_codec_warnings
from facewire_sink.gallery.roster.tables import MAX_FILE_BYTES

# The sink's messages suit any client, so they name no option.
_OPTION_HINTS = {
    "say which column": "--column FIELD=HEADING",
    "say which sheet": "--sheet",
    "give its encoding": "--encoding",
    "give the date order": "--date-order",
}


def _add_option_hint(message: str) -> str:
    return message + "".join(f" ({option})" for phrase, option in _OPTION_HINTS.items() if phrase in message)


def _parse_columns(arguments: list[str]) -> dict[str, str]:
    for argument in arguments:
        if "=" not in argument:
            raise ConfigError(f"--column is {argument!r}; write it like external_id='Staff no'")
    pairs = (argument.split("=", 1) for argument in arguments)
    return {field.strip().replace("-", "_"): heading for field, heading in pairs}


def _list_photo_sizes(directory: Path) -> dict[str, int]:
    """Omits paths that are not UTF-8, which no cell could refer to."""
    paths = {path.relative_to(directory).as_posix(): path for path in list_images(directory)}
    return {text: path.stat().st_size for text, path in paths.items() if text.encode(errors="replace").decode() == text}


def _request_plan(content: bytes, options: dict[str, Any], photo_sizes: dict[str, int]) -> Item:
    from facewire_sink.cli.client import RefusedError

    files = {"file": ("roster", content), "photo_sizes": ("sizes", json.dumps(photo_sizes).encode())}
    try:
        plan: Item = connect().call("POST", "/people/import/plan", files=files, data={"options": json.dumps(options)})
    except RefusedError as error:
        raise InvalidArgumentError(_add_option_hint(str(error))) from None
    return plan


def _send_batches(content: bytes, options: dict[str, Any], plan: Item, photo_directory: Path) -> Iterator[Item]:
    client = connect()
    with open_progress_bar() as progress:
        for index, batch in enumerate(plan["batches"]):
            progress("Importing", index, len(plan["batches"]))
            photos = [("photo", ("photo", read_photo(photo_directory / path))) for path in batch["photos"]]
            fields = {"options": json.dumps(options | {"rows": batch["rows"]}), "photo_path": batch["photos"]}
            yield from client.call(
                "POST", "/people/import", files=[("file", ("roster", content)), *photos], data=fields
            )


def _print_problems(row: Item) -> None:
    location = f"Row {row['row']} ({row['name'][:60]})" if row["name"] else f"Row {row['row']}"
    if row["reason"]:
        print(sanitise_text(f"{location} refused: {_add_option_hint(row['reason'])}"))
    for photo in row["photos"]:
        if photo["reason"]:
            print(sanitise_text(f"{location}: {photo['file']} refused: {photo['reason']}"))
        elif photo["looks_like"]:
            print(sanitise_text(f"{location}: warning: {photo['file']} also looks like {photo['looks_like']}"))


def import_people(
    file: Annotated[Path, typer.Argument(help="CSV or xlsx, with a row for each person.")],
    photos: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the photos are; by default, FILE's directory.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check every row and photo, and change nothing.")] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=HEADING",
            help="The column of name, first_name, last_name, external_id, groups, expires_on or photo. "
            "An empty HEADING ignores the field. Repeatable.",
        ),
    ] = None,
    date_order: Annotated[str | None, typer.Option(metavar="dmy|mdy|ymd", help="How to read 01/02/2030.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The worksheet, if several list people.")] = None,
    encoding: Annotated[str, typer.Option(help="Of a CSV file.")] = "utf-8",
    faces: Annotated[bool, typer.Option("--faces", help="The photos are already face crops.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Accept faces that do not appear to be one person's.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Add and update people from a spreadsheet. It is safe to run again."""
    options = drop_unset(columns=_parse_columns(column or []), date_order=date_order, sheet=sheet, encoding=encoding)
    options |= {"dry_run": dry_run, "faces": faces, "force": force}
    with file.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    photo_directory, plan = photos or file.parent, _request_plan(content, options, {})
    if "photo" in plan["columns"]:
        plan = _request_plan(content, options, _list_photo_sizes(photo_directory))
    print_note = print_stderr if as_json else lambda text: print(sanitise_text(text))
    columns = (f"{field} from {' and '.join(map(repr, headings))}" for field, headings in plan["columns"].items())
    print_note(f"Reading {', '.join(columns)}.")
    if plan["ignored_columns"]:
        print_note(f"Ignoring {', '.join(map(repr, plan['ignored_columns']))}.")
    counts = Counter[str]()
    for row in _send_batches(content, options, plan, photo_directory):
        counts[row["status"]] += 1
        (print_json if as_json else _print_problems)(row)
    if counts["refused"] == counts.total():
        raise InvalidArgumentError(f"none of the {counts.total()} rows could be used")
    if not dry_run:
        print_codec_warnings(connect().call_with_progress("POST", "/codec/refresh"))
    summary = ", ".join(f"{counts[status]} {status}" for status in ("added", "updated", "unchanged", "refused"))
    print_note(f"Dry run, so nothing was changed. Rows: {summary}." if dry_run else f"Rows: {summary}.")
