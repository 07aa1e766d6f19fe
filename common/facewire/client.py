"""The typed client of the sink's REST API."""

from collections.abc import Callable
from typing import Any

from facewire.base import File
from facewire.errors import NodeNotFoundError, PersonNotFoundError
from facewire.models import Alert, Event, Face, NodeSummary, Person
from facewire.operations import Operations
from facewire.stream import EventStream


class Client(Operations):
    """The sink's whole API. Each operation of its OpenAPI schema is a method, named by its operation id."""

    def identify(self, photo: File, *, faces: bool = False) -> list[Face]:
        """Name the faces in one photo. With `faces`, the photo is already a face crop. Nothing is stored."""
        return self.identify_faces(photo, faces=faces).faces

    def find_person(self, name: str) -> Person:
        """Raises PersonNotFoundError."""
        for person in self.list_people(name=name):
            return person
        raise PersonNotFoundError(f"no enrolled person is called {name!r}")

    def find_node(self, name: str) -> NodeSummary:
        """Raises NodeNotFoundError."""
        for node in self.list_nodes(name=name):
            return node
        raise NodeNotFoundError(f"no node is called {name!r}")

    def stream_events(self, *, after: int | str | None = None) -> EventStream[Event | Alert]:
        """Sightings and alerts as they are logged: from now, or after an event's id or a stream's `last_id`."""
        parsers: dict[str, Callable[[Any], Event | Alert]] = {
            "sighting": Event.model_validate,
            "alert": Alert.model_validate,
        }
        return EventStream(self, after, parsers)
