"""Output helpers for the commands. Results go to standard output; progress and messages go to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object per line, and nothing else.")]


def print_json(value: object) -> None:
    sys.stdout.write(f"{json.dumps(value)}\n")


def sanitise_text(value: object) -> str:
    """Replace unprintable characters, so that a user's text cannot send escape sequences to the terminal."""
    text = "-" if value is None else str(value)
    return text if text.isprintable() else "".join(char if char.isprintable() else "?" for char in text)


def escape_spreadsheet_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def print_stderr(text: str) -> None:
    print(sanitise_text(text), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, never truncated or wrapped, so that they can be piped. None prints as a dash."""
    columns = []
    for cells in zip(header, *rows, strict=True):
        column = tuple(map(sanitise_text, cells))
        lengths = list(map(len if all(map(str.isascii, column)) else _get_display_width, column))
        max_length = max(lengths)
        columns.append([cell + " " * (max_length - length) for cell, length in zip(column, lengths, strict=True)])
    sys.stdout.writelines(f"{'  '.join(line).rstrip()}\n" for line in zip(*columns, strict=True))


def _get_display_width(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text)


@contextmanager
def open_progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of (stage, done, total) that draws a bar, where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=None)
        yield lambda stage, done, total: bar.update(task, description=escape(stage), completed=done, total=total)
