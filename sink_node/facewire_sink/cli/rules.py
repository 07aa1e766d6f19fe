"""Commands that manage rules, and that list and acknowledge alerts."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, sanitise_text
from facewire_common.errors import ConfigError, NotFoundError
from facewire_sink.cli.base import (
    Item,
    connect,
    describe_identity,
    drop_unset,
    format_local_time,
    parse_duration_s,
    print_items,
)

app = typer.Typer()
rule, alerts = typer.Typer(no_args_is_help=True), typer.Typer()
app.add_typer(rule, name="rule", help="Raise an alert and notify somebody when a person appears.")
app.add_typer(alerts, name="alerts")

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WHO, _WHERE, _DELIVERY = "Who (any of these; by default everybody)", "Where and when", "Delivery"


def _define_option(names: str, panel: str, help_text: str, metavar: str | None = None) -> Any:
    return typer.Option(names, help=help_text, metavar=metavar, rich_help_panel=panel, show_default=False)


Names = list[str] | None
Flag = bool | None
People = Annotated[Names, _define_option("--person", _WHO, "Repeatable.", "NAME")]
Groups = Annotated[Names, _define_option("--group", _WHO, "Repeatable.", "GROUP")]
Strangers = Annotated[Flag, _define_option("--strangers/--no-strangers", _WHO, "Clear faces that match nobody.")]
MinVisits = Annotated[int | None, _define_option("--min-visits", _WHO, "Strangers, from their Nth visit on.", "N")]
Unclear = Annotated[Flag, _define_option("--unclear/--no-unclear", _WHO, "Faces too poor to judge.")]
Expired = Annotated[Flag, _define_option("--expired/--no-expired", _WHO, "People past their expiry date.")]
Everybody = Annotated[Flag, _define_option("--everybody/--no-everybody", _WHO, "Any face.")]
NodeAlerts = Annotated[Flag, _define_option("--node-alerts/--no-node-alerts", _WHO, "Silent nodes and the like.")]
Nodes = Annotated[Names, _define_option("--node", _WHERE, "Repeatable.", "NAME")]
Cameras = Annotated[Names, _define_option("--camera", _WHERE, "Repeatable.", "NAME")]
Between = Annotated[str | None, _define_option("--between", _WHERE, "In the site's time zone.", "22:00-06:00")]
Days = Annotated[Names, _define_option("--days", _WHERE, "On which the hours start.", "mon-fri,sun")]
Cooldown = Annotated[str | None, _define_option("--cooldown", _WHERE, "Between one person's alerts.", "10m")]
Notify = Annotated[Names, _define_option("--notify", _DELIVERY, "An Apprise URL; repeatable.", "URL")]
Webhooks = Annotated[Names, _define_option("--webhook", _DELIVERY, "Repeatable.", "NAME")]
Mqtt = Annotated[Flag, _define_option("--mqtt/--no-mqtt", _DELIVERY, "Publish to the site's broker.")]
Thumbnail = Annotated[Flag, _define_option("--thumbnail/--no-thumbnail", _DELIVERY, "Send the picture afterwards.")]
TrialFlag = Annotated[bool, typer.Option("--trial", help="Save nothing; show what it would have matched last week.")]


def _parse_days(texts: list[str]) -> Iterator[str]:
    def find_index(text: str) -> int:
        for index, weekday in enumerate(_WEEKDAYS):
            if len(prefix := text.strip().lower()) >= 3 and weekday.startswith(prefix):
                return index
        raise ConfigError(f"--days has {text!r}, which is not a weekday; write it like mon-fri or sat,sun")

    for part in filter(str.strip, ",".join(texts).split(",")):
        first_text, _, last_text = part.partition("-")
        first, last = find_index(first_text), find_index(last_text or first_text)
        yield from (_WEEKDAYS[(first + offset) % 7][:3] for offset in range((last - first) % 7 + 1))


def _build_body(options: dict[str, Any]) -> dict[str, object]:
    """`options` are a command's parameters, which have the API's names. An empty value clears a setting."""
    body = {
        key: list(filter(None, value)) if isinstance(value, list | tuple) else value
        for key, value in options.items()
        if value is not None and value != () and key not in ("name", "rename", "cooldown", "is_trial", "as_json")
    }
    if "days" in body:
        body["days"] = list(dict.fromkeys(_parse_days(options["days"])))
    if options["between"] == "":
        body["between"] = None
    if (text := options["cooldown"]) is not None:
        body["cooldown_s"] = 0 if text in ("", "0") else parse_duration_s(text)
        if body["cooldown_s"] is None:
            raise ConfigError(f"--cooldown is {text!r}; write it like 30s, 10m, 2h or 1d")
    return body


def _find_rule_id(name: str) -> int:
    for item in connect().items("/rules", name=name):
        return int(item["id"])
    raise NotFoundError(f"there is no rule called {name!r}; `facewire rule list` shows them")


def _print_problems(item: Item) -> None:
    for problem in item["problems"]:
        print_stderr(f"Note: {problem}.")


def _run_trial(body: dict[str, object], rule_id: int | None, as_json: bool) -> None:
    trial = connect().call("POST", "/rules/trial", drop_unset(rule_id=rule_id), json=body)
    if as_json:
        print_json(trial)
        return
    counts = f"sightings: {trial['sightings']:,}; node alerts: {trial['node_alerts']:,}"
    print(f"Matches in the last {trial['days']} days ({counts}). Nothing was saved.")
    for event in trial["latest"]:
        print(sanitise_text(f"{format_local_time(event['captured_at'])}  {event['node']}  {describe_identity(event)}"))
    _print_problems(trial)


def _describe_rule(item: Item) -> tuple[str, str, str, str]:
    """Who, where, when, and the destinations."""
    strangers = "strangers" + (f" from visit {item['min_visits']}" if item["min_visits"] > 1 else "")
    flags = {"everybody": "everybody", "expired": "expired people", "strangers": strangers}
    flags |= {"unclear": "unclear faces", "node_alerts": "node alerts"}
    who = [*item["people"], *(f"group {group}" for group in item["groups"]), *(flags[f] for f in flags if item[f])]
    where = [*item["nodes"], *(f"camera {camera}" for camera in item["cameras"])]
    cooldown_s = item["cooldown_s"]
    cooldown = cooldown_s and f"cooldown {f'{cooldown_s}s' if cooldown_s % 60 else f'{cooldown_s // 60}m'}"
    when = [" ".join(item["days"]), item["between"], cooldown] if item["enabled"] else ["disabled"]
    destinations = [*item["notify"], *(f"webhook {name}" for name in item["webhooks"]), *["mqtt"] * item["mqtt"]]
    return (
        ", ".join(who) or "nobody",
        ", ".join(where) or "anywhere",
        ", ".join(filter(None, when)) or "always",
        ", ".join(destinations) or "alerts only",
    )


def _print_saved_rule(item: Item, as_json: bool) -> None:
    if as_json:
        print_json(item)
    else:
        print(sanitise_text("Saved. Who: {}. Where: {}. When: {}. To: {}".format(*_describe_rule(item))))
        _print_problems(item)


@rule.command("add")
def add_rule(
    context: typer.Context,
    name: str,
    people: People = None,
    groups: Groups = None,
    strangers: Strangers = None,
    min_visits: MinVisits = None,
    unclear: Unclear = None,
    expired: Expired = None,
    everybody: Everybody = None,
    node_alerts: NodeAlerts = None,
    nodes: Nodes = None,
    cameras: Cameras = None,
    between: Between = None,
    days: Days = None,
    cooldown: Cooldown = None,
    notify: Notify = None,
    webhooks: Webhooks = None,
    mqtt: Mqtt = None,
    thumbnail: Thumbnail = None,
    is_trial: TrialFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a rule, which applies from now on."""
    # As from an unset shell variable. Ignoring it would widen the rule, or leave it without a destination.
    if any("" in values for values in (people, groups, nodes, cameras, days, notify, webhooks) if values):
        raise ConfigError("an option has an empty value; give it one, or leave the option out")
    body = _build_body(context.params) | {"name": name}
    if is_trial:
        _run_trial(body, None, as_json)
    else:
        _print_saved_rule(connect().call("POST", "/rules", json=body), as_json)


@rule.command("set")
def change_rule(
    context: typer.Context,
    name: str,
    rename: Annotated[str | None, typer.Option("--name", metavar="NEW", help="Rename it.")] = None,
    enabled: Annotated[Flag, typer.Option("--enable/--disable", show_default=False)] = None,
    people: People = None,
    groups: Groups = None,
    strangers: Strangers = None,
    min_visits: MinVisits = None,
    unclear: Unclear = None,
    expired: Expired = None,
    everybody: Everybody = None,
    node_alerts: NodeAlerts = None,
    nodes: Nodes = None,
    cameras: Cameras = None,
    between: Between = None,
    days: Days = None,
    cooldown: Cooldown = None,
    notify: Notify = None,
    webhooks: Webhooks = None,
    mqtt: Mqtt = None,
    thumbnail: Thumbnail = None,
    is_trial: TrialFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Change a rule. Each option replaces that setting, and an empty value, as in --node "", clears it."""
    rule_id, body = _find_rule_id(name), _build_body(context.params) | drop_unset(name=rename)
    if is_trial:
        _run_trial(body, rule_id, as_json)
    else:
        _print_saved_rule(connect().call("PATCH", f"/rules/{rule_id}", json=body), as_json)


@rule.command("list")
def list_rules(as_json: JsonFlag = False) -> None:
    """Show the rules, and how many of their messages are delivered, pending and dropped."""
    counts = ("delivered", "pending", "dropped")

    def build_row(item: Item) -> tuple[object, ...]:
        return item["name"], *_describe_rule(item), *map(item.get, counts), "; ".join(item["problems"]) or None

    print_items(
        connect().items("/rules"), as_json, ("name", "who", "where", "when", "to", *counts, "problems"), build_row
    )


@rule.command("test")
def send_test(name: str) -> None:
    """Send one test message to each of a rule's destinations."""
    connect().call("POST", f"/rules/{_find_rule_id(name)}/test")
    print("Delivered.")


@rule.command("remove")
def remove_rule(name: str) -> None:
    """Remove a rule, and discard its unsent messages. Its alerts stay."""
    connect().call("DELETE", f"/rules/{_find_rule_id(name)}")
    print("Removed.")


def _build_alert_row(alert: Item) -> tuple[object, ...]:
    at = format_local_time(alert["event"]["captured_at"] if alert["event"] else alert["at"])
    messages = ", ".join(
        f"{each['destination']}{' picture' if each['thumbnail'] else ''} {each['state']}"
        for each in alert["deliveries"]
    )
    return at, alert["node"], alert["kind"], alert["detail"], alert["id"], alert["acknowledged_by"], messages or None


@alerts.callback(invoke_without_command=True)
def list_alerts(
    context: typer.Context,
    is_open: Annotated[bool, typer.Option("--open", help="Only those that nobody has acknowledged.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show alerts: the matches of rules, silent nodes, failed cameras and so on."""
    if context.invoked_subcommand is None:
        header = ("at", "node", "kind", "detail", "id", "acknowledged by", "messages")
        items = connect().items("/alerts", acknowledged=False if is_open else None)
        print_items(items, as_json, header, _build_alert_row)


@alerts.command("acknowledge")
def acknowledge_alerts(
    alert_ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...", min=0)] = None,
    is_all: Annotated[bool, typer.Option("--all", help="Every alert so far.")] = False,
) -> None:
    """Record that somebody has dealt with these alerts."""
    if is_all == bool(alert_ids):
        raise ConfigError("give either the ids that `facewire alerts --open` shows, or --all")
    client = connect()
    for alert_id in alert_ids or ():
        client.call("POST", f"/alerts/{alert_id}/acknowledge")
    if is_all:
        client.call("POST", "/alerts/acknowledge", json={"last_id": 2**63 - 1})
    print("Acknowledged.")
