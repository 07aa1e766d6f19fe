"""Commands that stream events, and that configure webhooks and MQTT."""

import os
from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, sanitise_text
from facewire_common.errors import NotFoundError
from facewire_sink.cli.base import Item, connect, describe_identity, drop_unset, format_local_time, print_items

app = typer.Typer()
webhook, mqtt = typer.Typer(no_args_is_help=True), typer.Typer(no_args_is_help=True)
app.add_typer(webhook, name="webhook", help="Post sightings and alerts to a URL.")
app.add_typer(mqtt, name="mqtt", help="Publish to an MQTT broker and Home Assistant.")
Force = Annotated[bool, typer.Option("--force", help="Leave the old broker even if its topics cannot be cleared.")]


def _format_message(item: Item) -> str:
    if "kind" in item:
        return f"{format_local_time(item['at'])}  {item['node'] or '(sink)'}  {item['detail']}"
    return (
        f"{format_local_time(item['captured_at'])}  {item['node']}  {describe_identity(item)}{' (late)' * item['late']}"
    )


@app.command("watch")
def watch_events(
    after: Annotated[int | None, typer.Option(metavar="ID", help="Start after this event.", show_default="now")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print sightings and alerts as they happen. If the sink restarts, it resumes with no gap."""
    from facewire.stream import EventStream

    messages: EventStream[Item] = EventStream(connect(), after, {"sighting": dict, "alert": dict})
    for item in messages:
        print_json(item) if as_json else print(sanitise_text(_format_message(item)))
        print(end="", flush=True)


def _find_webhook_path(name: str) -> str:
    for item in connect().items("/webhooks", name=name):
        return f"/webhooks/{item['id']}"
    raise NotFoundError(f"there is no webhook called {name!r}; `facewire webhook list` shows them")


@webhook.command("add")
def add_webhook(
    name: str,
    url: str,
    only: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="known, unknown, unclear, expired or alert; repeatable.")
    ] = None,
    rules_only: Annotated[bool, typer.Option("--rules-only", help="Post only what rules send to it.")] = False,
    text: Annotated[bool, typer.Option("--text", help="Post a plain sentence instead of JSON.")] = False,
) -> None:
    """Post to a URL from now on, and print the secret that signs each request."""
    body = drop_unset(name=name, url=url, kinds=only or ([] if rules_only else None), format="text" if text else "json")
    print(connect().call("POST", "/webhooks", json=body)["secret"])
    print_stderr("That is the signing secret, which is not shown again. `facewire webhook test NAME` tries the URL.")


@webhook.command("list")
def list_webhooks(as_json: JsonFlag = False) -> None:
    """Show the webhooks and how they are doing."""
    header = ("name", "origin", "delivered", "dropped", "behind", "problem")
    print_items(connect().items("/webhooks"), as_json, header)


@webhook.command("test")
def try_webhook(name: str) -> None:
    """Post one test message."""
    connect().call("POST", f"{_find_webhook_path(name)}/test")
    print("Delivered.")


@webhook.command("remove")
def remove_webhook(name: str) -> None:
    """Stop posting, and discard undelivered messages."""
    connect().call("DELETE", _find_webhook_path(name))
    print("Removed.")


def _print_mqtt(state: Item) -> None:
    if state["url"] is None:
        print("MQTT is off; `facewire mqtt set mqtt://HOST` turns it on.")
    elif state["connected"]:
        print(sanitise_text(f"Publishing to {state['url']} under {state['prefix']}/."))
    else:
        print(sanitise_text(f"Not connected to {state['url']}: {state['problem'] or 'still trying'}."))


@mqtt.command("set")
def set_broker(
    url: Annotated[str, typer.Argument(help="mqtt://HOST:1883, or mqtts://HOST:8883 for TLS.")],
    username: Annotated[
        str | None, typer.Option(help="The password is asked for, or taken from FACEWIRE_MQTT_PASSWORD.")
    ] = None,
    ca: Annotated[Path | None, typer.Option(metavar="FILE", help="Trust this PEM certificate for mqtts.")] = None,
    prefix: Annotated[str | None, typer.Option(help="Starts every topic.", show_default="facewire")] = None,
    discovery_prefix: Annotated[
        str | None, typer.Option(help="Home Assistant's; empty for no discovery.", show_default="homeassistant")
    ] = None,
    force: Force = False,
) -> None:
    """Publish to this broker from now on. It is tried first."""
    password = username and os.environ.get("FACEWIRE_MQTT_PASSWORD")
    if username and password is None:
        password = typer.prompt("Password", hide_input=True, err=True)
    pem = ca and ca.read_text("ascii", errors="ignore")
    body = drop_unset(
        url=url, username=username, password=password, ca=pem, prefix=prefix, discovery_prefix=discovery_prefix
    )
    _print_mqtt(connect().call("PUT", "/mqtt", {"force": force}, json=body))


@mqtt.command("show")
def show_broker(as_json: JsonFlag = False) -> None:
    """Show the broker, and whether the sink is connected to it."""
    (print_json if as_json else _print_mqtt)(connect().call("GET", "/mqtt"))


@mqtt.command("off")
def disable_mqtt(force: Force = False) -> None:
    """Clear every topic and stop publishing."""
    connect().call("DELETE", "/mqtt", {"force": force})
    print("MQTT is off.")
