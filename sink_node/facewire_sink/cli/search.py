"""The `facewire search` command, which searches the event log for one face."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_stderr, sanitise_text
from facewire_common.errors import ConfigError, NotFoundError
from facewire_sink.cli.base import Item, connect, describe_identity, format_local_time, print_items
from facewire_sink.cli.events import Camera, Node, Since, Until, build_time_range

app = typer.Typer()
_HEADER = ("id", "captured", "node", "camera", "person", "similarity", "quality")
# Each offer is a search of the whole log.
_MAX_OFFERED_PEOPLE = 10
_MAX_HITS = 5000


def _format_hit_row(hit: Item) -> list[object]:
    identity = hit["person"] or f"({describe_identity(hit)})"
    return [
        hit["id"], format_local_time(hit["captured_at"]), hit["node"], hit["camera"],
        f"(stranger {hit['stranger']})" if hit["stranger"] else identity, hit["similarity"], hit["quality"],
    ]  # fmt: skip


def _find_visits_path(name: str) -> str:
    if not (people := connect().call("GET", "/people", {"name": name})["items"]):
        raise NotFoundError(f"nobody is enrolled as {name}; `facewire people list` shows the names")
    return f"/people/{people[0]['id']}/earlier-visits"


def offer_earlier_visits(names: Collection[str]) -> None:
    """Say which of these newly enrolled people have unnamed visits in the log."""
    client = connect()
    if not names or not client.call("GET", "/events", {"unknown": True, "limit": 1})["items"]:
        return
    if len(names) > _MAX_OFFERED_PEOPLE:
        print("The log has unnamed visits. `facewire search --person NAME` finds those of one person.")
        return
    for name in sorted(names):
        if count := len(client.call("GET", _find_visits_path(name), {"limit": _MAX_HITS})["items"]):
            visits, command = (
                "visit looks" if count == 1 else "visits look",
                f"facewire search --person {shlex.quote(name)}",
            )
            print(sanitise_text(f"{count} earlier {visits} like {name}. List with `{command}`; add --accept to name."))


@app.command()
def search(
    photo: Annotated[Path | None, typer.Argument(help="A photo with one main face.")] = None,
    event: Annotated[int | None, typer.Option(min=1, metavar="ID", help="Search for this event's face.")] = None,
    person: Annotated[
        str | None, typer.Option(metavar="NAME", help="Find the unnamed visits of somebody who is enrolled.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="With --person, correct those events to them.")] = False,
    faces: Annotated[bool, typer.Option("--faces", help="The photo is already a face crop.")] = False,
    node: Node = None,
    camera: Camera = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, max=_MAX_HITS, metavar="N", help="Only the best N.")] = _MAX_HITS,
    false_hit_rate: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="The fraction of other people's events to allow, 1e-6 by default."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the past events that show one face, named or not, best first."""
    if sum(value is not None for value in (photo, event, person)) != 1:
        raise ConfigError("give one of a photo, --event or --person")
    if accept and person is None:
        raise ConfigError("--accept needs --person, to say whom the events show")
    query: dict[str, object] = {"node": node, "camera": camera, "limit": limit, "false_hit_rate": false_hit_rate}
    query |= build_time_range(since, until)
    client = connect()
    if photo is not None:
        from facewire_common.vision.image_io.discovery import read_photo

        found = client.call("POST", "/search", query | {"faces": faces}, files={"file": ("photo", read_photo(photo))})
    else:
        path = f"/events/{event}/similar" if person is None else _find_visits_path(person)
        found = client.call("GET", path, query)
    hits = found["items"]
    if hits:
        print_items(hits, as_json, _HEADER, _format_hit_row)
    elif not as_json:
        print("No event matches.")
    if not as_json:
        print_stderr(f"About 1 in {1 / found['false_hit_rate']:,.0f} events of other people would match by chance.")
    if found["truncated"]:
        print_stderr(f"There are more hits than these {len(hits)}; narrow the search with --since, --until or --node.")
    if found["limitation"]:
        print_stderr(found["limitation"])
    if accept and hits:
        corrected = client.call("POST", path, json={"event_ids": [hit["id"] for hit in hits]})["corrected"]
        print_stderr(f"Corrected {corrected} of the events. `facewire correct ID --undo` restores one.")
