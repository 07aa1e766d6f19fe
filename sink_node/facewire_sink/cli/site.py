"""Commands for administering a site."""

import json
from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, sanitise_text
from facewire_common.errors import ConfigError, NotFoundError
from facewire_sink.cli.base import connect, drop_unset, format_local_time, print_items

app = typer.Typer()
token_app = typer.Typer(no_args_is_help=True)
app.add_typer(token_app, name="token", help="Make and revoke API tokens.")


def _parse_stranger_rate(text: str) -> float:
    from fractions import Fraction

    try:
        return float(Fraction(text.strip()))
    except (ValueError, ZeroDivisionError, OverflowError):
        raise ConfigError(f"--stranger-rate is {text!r}; write it like 1/1000 or 0.001") from None


@app.command("site")
def configure_site(
    stranger_rate: Annotated[
        str | None, typer.Option(metavar="RATE", help="The share of strangers that may be named; at first 1/1000.")
    ] = None,
    keep_events_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="When events expire; at first 90.")
    ] = None,
    keep_pictures_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="When events' pictures expire; 7 on a new site. 0 keeps none.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Such as Europe/Dublin; at first the sink's own.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show or change the site's settings."""
    rate = None if stranger_rate is None else _parse_stranger_rate(stranger_rate)
    changes = drop_unset(
        stranger_rate=rate,
        keep_events_days=keep_events_days,
        keep_pictures_days=keep_pictures_days,
        time_zone=time_zone,
    )
    settings = connect().call("PATCH" if changes else "GET", "/site", json=changes or None)
    if as_json:
        print_json(settings)
    else:
        print(f"At most 1 stranger in {1 / settings['stranger_rate']:,.0f} is named.")
        print(f"Events are kept for {settings['keep_events_days']:g} days.")
        picture_days = settings["keep_pictures_days"]
        print(f"Pictures are kept for {picture_days:g} days." if picture_days else "The sink keeps no CTA pictures.")
        print(f"Dates and times of day are in {settings['time_zone']}.")


@token_app.command("add")
def add_token(
    name: str, admin: Annotated[bool, typer.Option("--admin", help="Let it change things too.")] = False
) -> None:
    """Make a token, read-only by default, and print it."""
    print(connect().call("POST", "/tokens", json={"name": name, "role": "admin" if admin else "read"})["token"])
    print_stderr("Keep it now: the sink stores only its hash.")


@token_app.command("list")
def list_tokens(as_json: JsonFlag = False) -> None:
    """Show the tokens' names and roles."""
    print_items(connect().items("/tokens"), as_json, ("id", "name", "role", "created_at", "expires_at"))


@token_app.command("revoke")
def revoke_token(name: str) -> None:
    """Stop a token from working."""
    client = connect()
    ids = [item["id"] for item in client.items("/tokens") if item["name"] == name]
    if not ids:
        raise NotFoundError(f"there is no token called {name!r}; `facewire token list` shows them")
    client.call("DELETE", f"/tokens/{ids[0]}")
    print("Revoked.")


@app.command("audit")
def list_audit_entries(as_json: JsonFlag = False) -> None:
    """Show who changed what."""
    print_items(
        connect().items("/audit"),
        as_json,
        ("at", "actor", "action", "details"),
        lambda entry: (format_local_time(entry["at"]), entry["actor"], entry["action"], json.dumps(entry["details"])),
    )


@app.command("backup")
def create_backup(file: Path) -> None:
    """Save the whole site to one file while the sink runs. It holds photos and the sink's secret key."""
    if file.is_dir() or Path(f"{file}-wal").exists():
        raise ConfigError(f"{file} is a directory or a database in use; give the name of a file to write")
    connect().download("/backup", file, "Saving")
    print(sanitise_text(f"Wrote {file}."))
