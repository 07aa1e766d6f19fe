"""The `facewire console` and `facewire strangers` commands."""

from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_stderr, sanitise_text
from facewire_sink.cli.base import Item, connect, format_local_time, print_items
from facewire_sink.cli.people import ForceFlag

_MAX_NAMED_VISITS = 2000
StrangerNumber = Annotated[int, typer.Argument(min=1, help="From `facewire strangers list`, or an event's `stranger`.")]

app = typer.Typer()
strangers = typer.Typer(no_args_is_help=True)
app.add_typer(strangers, name="strangers", help="List repeat visitors whom nobody has named, and name them.")


@app.command()
def console(read_only: Annotated[bool, typer.Option("--read-only", help="Let it change nothing.")] = False) -> None:
    """Print a link that logs one browser in to the console."""
    client = connect()
    login_code = client.call("POST", "/login-codes", json={"role": "read" if read_only else "admin"})
    print(f"{client.url}/#login={login_code['code']}")
    minutes = login_code["expires_in_s"] // 60
    print_stderr(f"Open it within {minutes} minutes. It works once; on a phone, use the sink's own address.")
    if client.url.startswith("https:"):
        print_stderr("If the browser warns about the certificate, compare its fingerprint with the sink's log.")


def _build_row(stranger: Item) -> list[object]:
    return [
        stranger["id"], stranger["visit_count"], format_local_time(stranger["first_seen"]),
        format_local_time(stranger["recent"][0]["captured_at"]), ", ".join(stranger["nodes"]), stranger["looks_like"],
    ]  # fmt: skip


@strangers.command("list")
def list_strangers(as_json: JsonFlag = False) -> None:
    """Show the unknown faces that were seen more than once."""
    found = connect().call("GET", "/strangers")
    print_items(
        found["items"], as_json, ("id", "sightings", "first seen", "last seen", "nodes", "looks like"), _build_row
    )
    if found["limitation"]:
        print_stderr(found["limitation"])


@strangers.command("show")
def show_stranger(stranger: StrangerNumber, as_json: JsonFlag = False) -> None:
    """Print every visit of one stranger, newest first."""
    print_items(
        connect().items(f"/strangers/{stranger}/events"),
        as_json,
        ("id", "captured", "node", "camera", "quality"),
        lambda event: [
            event["id"],
            format_local_time(event["captured_at"]),
            event["node"],
            event["camera"],
            event["quality"],
        ],
    )


@strangers.command("name")
def name_stranger(
    stranger: StrangerNumber,
    name: str,
    force: ForceFlag = False,
) -> None:
    """Enrol a stranger from the features of their sightings. `facewire correct ID --undo` reverses it."""
    client = connect()
    visits = client.call("GET", f"/strangers/{stranger}/events", {"limit": _MAX_NAMED_VISITS})["items"]
    event_ids = [event["id"] for event in visits]
    enrolled = client.call("POST", "/strangers/enrol", json={"event_ids": event_ids, "name": name, "force": force})
    print(sanitise_text(f"Enrolled {enrolled[0]['person']} from {len(enrolled)} of {len(event_ids)} sightings."))
