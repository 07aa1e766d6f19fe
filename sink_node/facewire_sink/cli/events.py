"""Commands that read and correct the event log."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_table, sanitise_text
from facewire_common.errors import ConfigError
from facewire_sink.cli.base import (
    CsvFlag,
    Item,
    check_output_format,
    connect,
    describe_identity,
    format_local_time,
    parse_duration_s,
    percent,
    print_csv,
    print_items,
    size,
)

app = typer.Typer()
Node = Annotated[str | None, typer.Option(help="Only this node.")]
Camera = Annotated[str | None, typer.Option(help="Only cameras with this name.")]
Mode = Annotated[str | None, typer.Option(help="Only atc, cta or local.")]
Since = Annotated[
    str | None, typer.Option(help="A time such as 2027-01-31T08:00 (local), or an age such as 15m, 2h, 7d.")
]
Until = Annotated[str | None, typer.Option(help="As --since. A date without a time includes that whole day.")]


def _parse_time(text: str, now: datetime, *, is_end: bool = False) -> datetime:
    """A date means its local midnight, or with `is_end` the next one. Raises ConfigError."""
    if (age_s := parse_duration_s(text)) is not None:
        return now - timedelta(seconds=age_s)
    try:
        with suppress(ValueError):
            # Days are added before the conversion, since one with a change of daylight saving time is not 24 hours.
            return datetime.combine(date.fromisoformat(text.strip()) + timedelta(days=is_end), time()).astimezone()
        parsed = datetime.fromisoformat(text.strip())
        if parsed.timestamp() == parsed.replace(fold=1).timestamp():
            return parsed.astimezone()
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{text!r} is not a time; write it like 2027-01-31, 2027-01-31T08:00, 90s, 15m, 2h or 7d"
        ) from None
    raise ConfigError(
        f"{text!r} is ambiguous, since a change of daylight saving time repeats or skips it; add its UTC offset, as in "
        f"{parsed.astimezone().isoformat(timespec='minutes')}"
    )


def build_time_range(since: str | None, until: str | None) -> dict[str, str | None]:
    now = datetime.now(UTC)
    start = None if since is None else _parse_time(since, now)
    end = None if until is None else _parse_time(until, now, is_end=True)
    if start and end and start >= end:
        raise ConfigError(f"the time range is empty: --since {since} is not earlier than --until {until}")
    return {"since": start.isoformat() if start else None, "until": end.isoformat() if end else None}


def _format_event_row(event: Item) -> list[object]:
    who = event["person"] or f"({describe_identity(event)})".replace("a stranger", "unknown")
    if event["corrected"] and event["first_person"] != event["person"]:
        who += f" (logged as {event['first_person'] or 'unknown'})"
    truth = event["truth"] or ("(stranger)" if event["has_truth"] else None)
    return [
        event["id"], format_local_time(event["captured_at"]), event["node"], event["camera"], event["mode"], who,
        event["candidate"], event["score"], event["threshold"], event["quality"], event["payload_bytes"],
        event["wire_bytes"], truth,
    ]  # fmt: skip


@app.command("events")
def list_events(
    node: Node = None,
    camera: Camera = None,
    mode: Mode = None,
    since: Since = None,
    until: Until = None,
    person: Annotated[str | None, typer.Option(help="Only this person.")] = None,
    unknown: Annotated[bool, typer.Option("--unknown", help="Only events that name nobody.")] = False,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest N.")] = None,
    as_csv: CsvFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the sightings, oldest first."""
    check_output_format(as_csv, as_json)
    query: dict[str, object] = {"node": node, "camera": camera, "mode": mode, "person": person, "unknown": unknown}
    query |= build_time_range(since, until)
    client = connect()
    if last is not None:
        newest: Iterable[Item] = islice(client.items("/events", order="newest", limit=min(last, 5000), **query), last)
        query["after"] = min((event["id"] for event in newest), default=1) - 1
    if as_csv:
        print_csv(client, "/events.csv", query)
        return
    header = ["id", "captured", "node", "camera", "mode", "person", "candidate"]
    header += ["score", "threshold", "quality", "payload", "wire", "truth"]
    print_items(islice(client.items("/events", limit=5000, **query), last), as_json, header, _format_event_row)


@app.command("correct")
def correct_event(
    event: Annotated[int, typer.Argument(help="The event's id.")],
    person: Annotated[str | None, typer.Argument(help="Who it really was.")] = None,
    stranger: Annotated[bool, typer.Option("--stranger", help="It was nobody who is enrolled.")] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Restore the first answer, and remove any face enrolled from this event.")
    ] = False,
) -> None:
    """Say who a sighting really was. The accuracy figures keep the first answer."""
    if (person is not None) + stranger + undo != 1:
        raise ConfigError("give one of a name, --stranger or --undo")
    connect().call("DELETE" if undo else "PUT", f"/events/{event}/truth", json=None if undo else {"person": person})
    print("Undone." if undo else "Corrected.")


def _format_metrics_row(group: Item) -> list[object]:
    return [
        group["node"] or "(all)", group.get("camera", "(all)"), group["mode"], group["faces"], group["named"],
        f"{group['bits_per_face']:.0f}", f"{group['wire_bytes_per_face']:.0f}", group["with_truth"],
        percent(group["candidate_accuracy"]), percent(group["person_accuracy"]), f"{group['latency_ms']:.0f} ms",
    ]  # fmt: skip


@app.command("stats")
def show_stats(
    node: Node = None,
    camera: Camera = None,
    mode: Mode = None,
    since: Since = None,
    until: Until = None,
    as_json: JsonFlag = False,
) -> None:
    """Faces, bits per face, accuracy and latency, by camera and mode."""
    query = {"node": node, "camera": camera, "mode": mode, **build_time_range(since, until)}
    totals = connect().call("GET", "/stats", query)
    if as_json:
        return print_json(totals)
    groups = totals["by_camera"] + (totals["by_mode"] if len(totals["by_mode"]) < len(totals["by_camera"]) else [])
    header = ["node", "camera", "mode", "faces", "named", "bits/face", "wire B/face"]
    header += ["with truth", "candidate right", "person right", "latency"]
    print_table(header, map(_format_metrics_row, groups))
    up, down = (sum(link[key] for link in totals["links"]) for key in ("bytes_up", "bytes_down"))
    print(f"\nOn the link since the start, with handshakes, heartbeats and bundles: {size(up)} up, {size(down)} down")
    for link in totals["links"]:
        if radio := link["radio"]:
            usage = f"{radio['airtime_s']:.1f} s of airtime and {radio['downlinks']} downlinks in 24 hours"
            print(sanitise_text(f"{link['node']} is on LoRaWAN at SF{radio['spreading_factor']}: {usage}"))
    if refused := [f"{count} {reason.replace('_', ' ')}" for reason, count in totals["refused"].items() if count]:
        print(f"Refused: {', '.join(refused)}")
    return None
