"""A sink and two sensors as real processes, with rate and accuracy side by side."""

from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag

app = typer.Typer()


@app.command()
def demo(
    photos: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own photos, one subdirectory per person.")
    ] = None,
    models: Annotated[
        str | None,
        typer.Option(
            help="builtin, opencv, or a directory with a models.toml.",
            show_default="builtin; with --keep, opencv if it can be downloaded",
        ),
    ] = None,
    faces: Annotated[bool, typer.Option("--faces", help="Your photos are already face crops.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Print a console link, and stay up until Ctrl-C.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Enrol half of each person's photos, and replay the rest through an ATC and a CTA sensor."""
    from facewire_lab.demo.show import run_demo

    run_demo(photos, models, faces=faces, keep=keep, as_json=as_json)
