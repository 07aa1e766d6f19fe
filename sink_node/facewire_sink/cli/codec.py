"""The `facewire codec` commands, which show, fit and reset the codec."""

from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, print_table
from facewire_sink.cli.base import Item, connect, drop_unset, percent, size

app = typer.Typer()
codec = typer.Typer(no_args_is_help=True)
app.add_typer(codec, name="codec", help="Show or fit the codec that ATC nodes use.")


def print_codec_warnings(codec_info: Item) -> None:
    if codec_info["method"] is None:
        print_stderr("These models need a fitted codec for ATC: enrol people, then run `facewire codec fit`.")
    if codec_info["problem"]:
        print_stderr(codec_info["problem"])
    if not codec_info["can_name"]:
        print_stderr(
            "The gallery is too small for these models to tell strangers apart, so events have only a candidate."
        )


def _print_codec(codec_info: Item, as_json: bool) -> None:
    if as_json:
        return print_json(codec_info)
    columns = {
        "models": codec_info["models"],
        "method": codec_info["method"],
        "components": codec_info["components"],
        "step": codec_info["step"] and f"{codec_info['step']:.4g}",
        "bits/face": codec_info["bits_per_face"],
        "cross-validated accuracy": percent(codec_info["accuracy"]),
        "download per node": size(codec_info["download_bytes"]),
    }
    print_table(list(columns), [list(columns.values())])
    return print_codec_warnings(codec_info)


@codec.command("show")
def show_codec(as_json: JsonFlag = False) -> None:
    """Show the codec in use."""
    _print_codec(connect().call("GET", "/codec"), as_json)


@codec.command("fit")
def fit_codec(
    method: Annotated[str, typer.Option(help="discriminant, or pca as in Bondi's thesis.")] = "discriminant",
    components: Annotated[int | None, typer.Option(metavar="K", help="Directions to keep.")] = None,
    step: Annotated[float | None, typer.Option(metavar="Q", help="The quantiser's step.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit the codec to the gallery and put it in use. Every ATC node downloads it."""
    body = drop_unset(method=method, components=components, step=step)
    _print_codec(connect().call_with_progress("POST", "/codec/fit", json=body), as_json)


@codec.command("reset")
def reset_codec(as_json: JsonFlag = False) -> None:
    """Go back to the codec that needs no fitting."""
    _print_codec(connect().call("POST", "/codec/reset"), as_json)
