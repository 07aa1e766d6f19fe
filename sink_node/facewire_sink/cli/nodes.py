"""The `facewire node` commands."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, print_table, sanitise_text
from facewire_common.errors import ConfigError
from facewire_sink.cli.base import Item, connect, drop_unset, format_local_time, parse_duration_s, print_items, size

app = typer.Typer()
node = typer.Typer(no_args_is_help=True)
app.add_typer(node, name="node", help="Add, list, configure, revoke and remove nodes.")
Budget = Annotated[str | None, typer.Option(help="Bytes in both directions, such as 5MB/month or 200kB/day.")]


_SETTING_BY_OPTION = {
    "mode": "mode", "jpeg-quality": "jpeg_quality", "step": "step", "max-fps": "max_fps", "region": "region",
    "budget": "budget", "reset-day": "reset_day", "wakes-every": "wakes_every_s", "tracking": "tracking",
    "direction": "direction",
}  # fmt: skip
_OPTION_BY_SETTING = {setting: option for option, setting in _SETTING_BY_OPTION.items()}
_CAMERA_SETTINGS = ("max_fps", "region", "tracking", "direction")
_OPTION_ALIASES = {"quality": "jpeg-quality", "fps": "max-fps"}


def _check_settings(values: dict[str, object]) -> None:
    """Validate as the sink does, but name each option in the error."""
    from pydantic import ValidationError

    from facewire_sink.nodes.settings import NodeSettings

    try:
        NodeSettings.model_validate(values)
    except ValidationError as error:
        lines = (f"--{_OPTION_BY_SETTING[str(each['loc'][0])]} {each['ctx']['error']}" for each in error.errors())
        raise ConfigError("; ".join(lines)) from None


def _get_setting(option: str) -> str:
    name = option.lstrip("-").replace("_", "-")
    if (setting := _SETTING_BY_OPTION.get(_OPTION_ALIASES.get(name, name))) is None:
        raise ConfigError(f"--unset {option!r} is not valid: use one of {', '.join(_SETTING_BY_OPTION)}")
    return setting


def _parse_tracking(assignments: list[str]) -> dict[str, str | None] | None:
    """An empty value becomes None, which clears the key."""
    values: dict[str, str | None] = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        key = key.strip().replace("-", "_")
        if not separator:
            raise ConfigError(f"--tracking {assignment!r} is not valid: use KEY=VALUE, such as min_face_px=48")
        if key in values:
            raise ConfigError(f"--tracking {key} was given more than once")
        values[key] = value.strip() or None
    return values or None


def _is_replaceable(out: Path, name: str) -> bool:
    with suppress(ValueError):
        return (
            not out.exists() or not out.stat().st_size or tomllib.loads(out.read_text("utf-8-sig")).get("name") == name
        )
    return False


@node.command("add")
def add_node(
    name: str,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the node's config.")],
    mode: Annotated[
        str,
        typer.Option(
            help="atc, cta or local. Only cta lets the node send pixels; local gives it every name and template."
        ),
    ] = "atc",
    public_key: Annotated[str | None, typer.Option(metavar="KEY", help="From `facewire keygen` on the node.")] = None,
    budget: Budget = None,
    thumbnails: Annotated[
        bool, typer.Option("--thumbnails", help="Let it keep a picture of each face, and send it when asked.")
    ] = False,
) -> None:
    """Let a node join, and write all that it needs to FILE."""
    from facewire_common.runtime.files import open_private_file

    _check_settings({"mode": mode, "budget": budget})
    try:
        if public_key is not None:
            with suppress(ModuleNotFoundError):  # The base install has no ZeroMQ; the sink checks the key too.
                from facewire_common.transport.zeromq.keys import check_key

                check_key(public_key)
    except ValueError as error:  # The value is not repeated: it may be a secret key, pasted by mistake.
        raise ConfigError(f"--public-key is not valid: {error}") from None
    if not _is_replaceable(out, name):
        raise ConfigError(f"{out} exists, and may hold another node's only key; choose another --out, or delete it")
    client = connect()
    with open_private_file(out) as file:
        body = {"name": name, "mode": mode, "public_key": public_key, "settings": drop_unset(budget=budget)}
        added = client.call("POST", "/nodes", json=body | ({"thumbnails": True} if thumbnails else {}))
        file.write((config := added["config"]).encode())
    beside = ", beside its key as node.key," if public_key else ""
    print(sanitise_text(f"Wrote {out}. Copy it to the node{beside} and run:"))
    print(sanitise_text(f"  facewire sensor --config {out.name} --source picamera"))
    print("A source can also be 0, for a USB camera, or an RTSP URL. For several, add [[cameras]] tables to the file.")
    if added["budget_warning"]:
        print_stderr(added["budget_warning"])
    if (sink := tomllib.loads(config)["sink"]).startswith(("127.", "localhost:", "[::1]")):
        print_stderr(f"Only this machine can reach {sink}; for others, start the sink with --listen and --advertise.")


def _list_problems(summary: Item) -> list[str]:
    health = summary["health"] or {}
    is_cta_requested = summary["settings"]["mode"] == "cta"
    problems = {
        "budget spent": health.get("budget_spent"),
        f"sends every {health.get('delay_s')} s to save its budget": health.get("delay_s"),
        "erasure pending": summary["erasure_pending"],
        "will not do cta: its config allows no pixels": is_cta_requested and summary["allows_pixels"] is False,
        str(health.get("problem")): health.get("problem"),
        str(summary["budget_warning"]): summary["budget_warning"],
    }
    return [*_list_camera_problems(health.get("cameras", [])), *(text for text, applies in problems.items() if applies)]


def _list_camera_problems(cameras: list[Item]) -> Iterator[str]:
    for camera in cameras:
        prefix = f"{camera['name']}: " if len(cameras) > 1 else ""
        if camera["state"] in ("missing", "frozen"):
            yield f"{prefix}camera {camera['state']}"
        if camera["picture"] != "ok":
            yield f"{prefix}picture {camera['picture'].replace('_', ' ')}"


def _format_relative_time(timestamp: str | None, past_suffix: str) -> str | None:
    if timestamp is None:
        return None
    offset_s = (datetime.fromisoformat(timestamp) - datetime.now(UTC)).total_seconds()
    units = (86_400, "d"), (3600, "h"), (60, "min")
    unit_s, unit = next((each for each in units if abs(offset_s) >= 2 * each[0]), (1, "s"))
    duration = f"{abs(offset_s) / unit_s:.0f} {unit}"
    return f"in {duration}" if offset_s > 0 else f"{duration} {past_suffix}"


def _build_row(summary: Item) -> list[object]:
    health, budget = summary["health"] or {}, summary["settings"]["budget"]
    return [
        summary["name"], summary["state"], format_local_time(summary["last_seen"]),
        _format_relative_time(summary["reported_at"], "ago"),
        _format_relative_time(summary["next_report_due"], "overdue"), health.get("mode"),
        health.get("fps"), health.get("backlog"), summary["dropped"],
        budget and f"{size(health.get('budget_used_bytes', 0))} of {budget}",
        "; ".join(_list_problems(summary)),
    ]  # fmt: skip


@node.command("list")
def list_nodes(as_json: JsonFlag = False) -> None:
    """Show every node and its health."""
    header = (
        "name",
        "state",
        "last seen",
        "reported",
        "next report",
        "mode",
        "fps",
        "backlog",
        "dropped",
        "budget",
        "notes",
    )
    print_items(connect().items("/nodes"), as_json, header, _build_row)


def _format_value(value: object) -> object:
    """Format a list as `node set` accepts it, and a dict as KEY=VALUE pairs without its None values."""
    if isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, dict):
        return ", ".join(
            f"{key} ({_format_value(item)})" if isinstance(item, dict) else f"{key}={_format_value(item)}"
            for key, item in value.items()
            if item is not None
        )
    return value


@node.command("show")
def show_node(name: str, as_json: JsonFlag = False) -> None:
    """Show all that is known of one node."""
    client = connect()
    summary = client.call("GET", "/nodes", {"after": client.get_id("/nodes", name) - 1, "limit": 1})["items"][0]
    if as_json:
        return print_json(summary)
    settings = {f"set {key}": value for key, value in summary.pop("settings").items()}
    health = summary.pop("health") or {}
    health |= {f"radio {key}": value for key, value in (health.pop("radio", None) or {}).items()}
    for camera in health.pop("cameras", []):
        details = camera["state"], f"picture {camera['picture']}", f"{camera['fps']:g} fps", camera["problem"]
        health[f"camera {camera['name']}"] = ", ".join(filter(None, details))
    for key, past_suffix in (("last_seen", "ago"), ("reported_at", "ago"), ("next_report_due", "overdue")):
        if timestamp := summary[key]:
            summary[key] = f"{format_local_time(timestamp)} ({_format_relative_time(timestamp, past_suffix)})"
    fields = {**summary, **settings, **health}
    return print_table(("field", "value"), ((key, _format_value(value)) for key, value in fields.items()))


@node.command("set")
def set_node(
    name: str,
    mode: Annotated[
        str | None, typer.Option(help="atc, cta, or local, which gives it every name and template.")
    ] = None,
    jpeg_quality: Annotated[
        int | None, typer.Option("--jpeg-quality", "--quality", help="1 to 100; by default 30.")
    ] = None,
    step: Annotated[float | None, typer.Option(help="The quantiser's step; larger means fewer bytes.")] = None,
    max_fps: Annotated[
        float | None, typer.Option("--max-fps", "--fps", help="The most frames to process a second.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Where to look, as fractions of the frame.")
    ] = None,
    budget: Budget = None,
    reset_day: Annotated[
        int | None, typer.Option(help="The day of the month on which the budget starts again.")
    ] = None,
    wakes_every: Annotated[str | None, typer.Option(help="For a node that sleeps, such as 15m or 6h.")] = None,
    tracking: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A key of [tracking], such as min_face_px=48. KEY= clears it."),
    ] = None,
    direction: Annotated[
        str | None, typer.Option(help="in, out or none, for presence and attendance. It applies to past events too.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(help="Apply --region, --max-fps, --tracking and --direction to this camera only.")
    ] = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="Return an option to its default.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a node's settings. It applies them when it next connects, and keeps them across restarts."""
    wakes_every_s = None if wakes_every is None else parse_duration_s(wakes_every)
    if wakes_every is not None and not wakes_every_s:
        raise ConfigError(f"--wakes-every {wakes_every!r} is not valid: use a duration such as 90s, 15m, 6h or 1d")
    changes = drop_unset(
        mode=mode, jpeg_quality=jpeg_quality, step=step, max_fps=max_fps, budget=budget, reset_day=reset_day
    )
    changes |= drop_unset(region=None if region is None else region.split(","), wakes_every_s=wakes_every_s)
    changes |= drop_unset(tracking=_parse_tracking(tracking or []), direction=direction)
    _check_settings(changes)
    for setting in map(_get_setting, unset or ()):
        if changes.setdefault(setting, None) is not None:
            raise ConfigError(f"--{_OPTION_BY_SETTING[setting]} is both set and named by --unset; give only one")
    if not changes:
        raise ConfigError("give something to change; `facewire node set --help` lists the options")
    if camera is not None:
        if node_settings := changes.keys() - set(_CAMERA_SETTINGS):
            raise ConfigError(f"--{_OPTION_BY_SETTING[min(node_settings)]} is for the whole node; omit --camera")
        changes = {"cameras": {camera: None if changes == dict.fromkeys(_CAMERA_SETTINGS) else changes}}
    client = connect()
    summary = client.call("PATCH", f"/nodes/{client.get_id('/nodes', name)}", json=changes)
    if as_json:
        print_json(summary)
    else:
        print(sanitise_text("; ".join(["Set", *_list_problems(summary)]).removesuffix(".") + "."))


@node.command("revoke")
def revoke_node(name: str) -> None:
    """Refuse a node's key from now on. Its events stay."""
    client = connect()
    client.call("POST", f"/nodes/{client.get_id('/nodes', name)}/revoke")
    print("Revoked.")


@node.command("remove")
def remove_node(name: str) -> None:
    """Take a revoked node off the list. Its events stay, under its name."""
    client = connect()
    client.call("DELETE", f"/nodes/{client.get_id('/nodes', name)}")
    print("Removed.")


@node.command("snapshot")
def fetch_snapshot(
    name: str,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("snapshot.jpg"),
    camera: Annotated[str | None, typer.Option(help="By default, the first that works.")] = None,
) -> None:
    """Fetch one frame for aiming, from a node whose own config allows pixels."""
    client = connect()
    query = "" if camera is None else f"?{urlencode({'camera': camera})}"
    client.download(f"/nodes/{client.get_id('/nodes', name)}/snapshot{query}", out, "Fetching")
    print(sanitise_text(f"Wrote {out}."))
