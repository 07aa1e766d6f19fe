"""The `facewire people` commands, which manage enrolled people."""

from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, sanitise_text
from facewire_common.errors import ConfigError
from facewire_common.runtime.files import open_private_file
from facewire_sink.cli.base import Item, connect, drop_unset, print_items
from facewire_sink.cli.people_import import import_people

app = typer.Typer()
people = typer.Typer(no_args_is_help=True)
app.add_typer(people, name="people", help="List, edit, import, export, merge and erase people.")
people.command("import")(import_people)
ForceFlag = Annotated[bool, typer.Option("--force", help="Accept faces that do not appear to be one person's.")]
FORCE_HINT = "if they really are one person, give --force"


_PERSON_COLUMNS = ("id", "name", "photos", "external_id", "groups", "expires_on")


def _format_person_row(person: Item) -> list[object]:
    expires_on = f"{person['expires_on']} (expired)" if person["expired"] else person["expires_on"]
    return [*(person[key] for key in _PERSON_COLUMNS[:4]), ", ".join(person["groups"]) or None, expires_on]


@people.command("list")
def list_people(as_json: JsonFlag = False) -> None:
    """Show who is enrolled."""
    print_items(connect().items("/people"), as_json, _PERSON_COLUMNS, _format_person_row)


@people.command("set")
def set_attributes(
    name: str,
    external_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Their id in another system; '' clears it.")
    ] = None,
    group: Annotated[list[str] | None, typer.Option(help="Replaces their groups. Repeatable; '' clears them.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD|never", help="The last day on which they are named.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a person's external id, groups or expiry date, and show their record."""
    changes = drop_unset(external_id=external_id, groups=group or None)
    if expires is not None:
        changes["expires_on"] = None if expires.strip().lower() == "never" else expires
    client = connect()
    path = f"/people/{client.get_id('/people', name)}"
    if changes:
        client.call("PATCH", path, json=changes)
    print_items([client.call("GET", path)], as_json, _PERSON_COLUMNS, _format_person_row)


@people.command("photos")
def list_photos(name: str, as_json: JsonFlag = False) -> None:
    """Show a person's photos, and the faces that were enrolled from their sightings."""
    client = connect()
    photos = client.items(f"/people/{client.get_id('/people', name)}/photos")
    print_items(photos, as_json, ("id", "file_name", "quality", "event_id"))


@people.command("remove-photo")
def remove_photo(photo_id: Annotated[int, typer.Argument(metavar="ID", min=0, help="From `people photos`.")]) -> None:
    """Erase one photo. The person and their events stay."""
    _erase_resource(f"/photos/{photo_id}", "it")


@people.command("export")
def export_person(
    name: str,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, person-ID.zip.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Save everything that the sink holds on a person, as a ZIP archive."""
    client = connect()
    person_id = client.get_id("/people", name)
    output_path = out or Path(f"person-{person_id}.zip")
    if output_path.is_dir():
        raise ConfigError(f"--out is the directory {output_path}; give the name of a file to write")
    with open_private_file(output_path) as file, client.stream("POST", f"/people/{person_id}/export") as response:
        file.writelines(response.iter_bytes())
    if as_json:
        print_json({"person_id": person_id, "file": str(output_path)})
    else:
        print(sanitise_text(f"Wrote {output_path}."))


@people.command("add")
def add_person(
    name: str,
    event: Annotated[int, typer.Option(metavar="ID", help="The sighting, from `facewire events`.")],
    force: ForceFlag = False,
) -> None:
    """Enrol somebody from a sighting, which needs no picture. `facewire correct ID --undo` reverses it."""
    result = connect().call("POST", f"/events/{event}/enrol", json={"name": name, "force": force})
    print(sanitise_text(f"Enrolled {result['person']} from event {event}."))
    if result["looks_like"]:
        print_stderr(f"Warning: this face looks like {result['looks_like']}")


@people.command("rename")
def rename_person(name: str, new_name: str) -> None:
    """Change a name, in past events too."""
    client = connect()
    client.call("PATCH", f"/people/{client.get_id('/people', name)}", json={"name": new_name})
    print("Renamed.")


@people.command("merge")
def merge_person(
    name: str, into: Annotated[str, typer.Argument(help="The name that remains.")], force: ForceFlag = False
) -> None:
    """Make two entries one person."""
    client = connect()
    source_id, target_id = client.get_id("/people", name), client.get_id("/people", into)
    client.call("POST", f"/people/{source_id}/merge", json={"into": target_id, "force": force})
    print("Merged.")


@people.command("remove")
def remove_person(name: str) -> None:
    """Erase every photo, vector and mention of a person. This cannot be undone."""
    _erase_resource(f"/people/{connect().get_id('/people', name)}", "them")


def _erase_resource(path: str, pronoun: str) -> None:
    client = connect()
    client.call_with_progress("DELETE", path)
    print(f"Erased from the sink. Earlier backups still hold {pronoun}.")
    if pending := [node["name"] for node in client.items("/nodes") if node["erasure_pending"]]:
        print(sanitise_text(f"Pending until they are next in touch: {', '.join(pending)}"))
