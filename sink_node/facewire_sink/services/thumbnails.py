"""Reads an event's thumbnail from the sink's cache, or requests it from the node."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from facewire_common.clock import monotonic_s, unix_time_ms
from facewire_common.errors import NotFoundError, ThumbnailNotFetchedError, ThumbnailUnavailableError
from facewire_common.protocol.messages import Mode
from facewire_sink.nodes.registry import Node, NodeRegistry
from facewire_sink.site import Site
from facewire_sink.store import audit, events, thumbnails
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.events import Outcome
from facewire_sink.store.thumbnails import ThumbnailRow

_POLL_INTERVAL_S = 0.025


class Thumbnail(NamedTuple):
    content: bytes
    media_type: str


class ThumbnailStatus(BaseModel):
    state: Literal["stored", "on_node", "queued", "unavailable"]
    detail: str = Field(description="The reason for the state, for a person.")


def _build_thumbnail(content: bytes) -> Thumbnail:
    return Thumbnail(content, "image/webp" if content.startswith(b"RIFF") else "image/jpeg")


def _is_reachable(node: Node) -> bool:
    health = node.report.health
    return node.get_state(unix_time_ms()) == "online" and not (
        health and (health.budget_spent or health.link != "zeromq")
    )


class ThumbnailService:
    def __init__(
        self, database: Database, site: Site, node_registry: NodeRegistry, notify_request: Callable[[int], None]
    ) -> None:
        self._database, self._site, self._node_registry = database, site, node_registry
        self._notify_request = notify_request

    def _explain_absence(self, connection: Connection, event_id: int) -> str:
        if (event := events.find_event(connection, event_id)) is None:
            raise NotFoundError(f"no event has the id {event_id}")
        node = self._node_registry.get(event.node_id)
        if event.outcome == Outcome.ERASED:
            return "it has been erased"
        if event.outcome in (Outcome.NO_FACE, Outcome.UNDECODABLE):
            return "it shows no face"
        if event.mode == Mode.CTA and not self._site.settings.keep_pictures_days:
            return "this site keeps no pictures, since its keep_pictures_days is 0"
        if event.mode != Mode.CTA and node.revoked:
            return f"{node.name} has been revoked"
        if event.mode != Mode.CTA and not node.report.allows_thumbnails:
            return f"{node.name} keeps no pictures; only thumbnails = true in its own config file changes that"
        return "its picture has expired, was deleted by an erasure, or was never kept"

    def _get_row(self, connection: Connection, event_id: int) -> ThumbnailRow:
        """Raises NotFoundError unless the sink has the thumbnail, or the node can be asked for it."""
        if (row := thumbnails.find_thumbnail(connection, event_id)) is not None:
            node = self._node_registry.get(row.node_id)
            if row.content is not None or (not node.revoked and node.report.allows_thumbnails is not False):
                return row
        reason = self._explain_absence(connection, event_id)
        raise ThumbnailUnavailableError(f"event {event_id} has no picture: {reason}")

    def _read_row(self, event_id: int) -> ThumbnailRow:
        with self._database.read() as connection:
            return self._get_row(connection, event_id)

    def get_status(self, event_id: int) -> ThumbnailStatus:
        try:
            row = self._read_row(event_id)
        except ThumbnailUnavailableError as error:
            return ThumbnailStatus(state="unavailable", detail=str(error))
        node = self._node_registry.get(row.node_id)
        if row.content is not None:
            return ThumbnailStatus(state="stored", detail="the sink has the picture")
        if row.requested_at is None:
            return ThumbnailStatus(state="on_node", detail=f"the picture is on {node.name}")
        if node.report.health and node.report.health.link != "zeromq":
            detail = f"no picture can cross the link of {node.name}; the request is queued until it uses ZeroMQ"
        elif node.get_state(unix_time_ms()) != "online":
            detail = f"{node.name} is not connected; the request is queued until it is"
        elif _is_reachable(node):
            detail = f"{node.name} has not answered yet, or has too little budget left; the request is queued"
        else:
            detail = f"{node.name} has spent its budget; the request is queued until the budget resets or is raised"
        return ThumbnailStatus(state="queued", detail=detail)

    def get_cached_thumbnail(self, event_id: int) -> Thumbnail:
        """Never contacts the node. Raises NotFoundError."""
        if (content := self._read_row(event_id).content) is None:
            raise ThumbnailNotFetchedError(f"the picture of event {event_id} is on its node; POST here to fetch it")
        return _build_thumbnail(content)

    def export_thumbnails(self, event_ids: Iterable[int]) -> Iterator[tuple[str, bytes]]:
        """Yield a file name and the content of each cached thumbnail, and then a list of those still on nodes."""
        remote_event_ids = []
        for event_id in event_ids:
            with self._database.read() as connection:
                row = thumbnails.find_thumbnail(connection, event_id)
            if row is not None and row.content is None:
                remote_event_ids.append(event_id)
            elif row is not None and row.content is not None:
                suffix = _build_thumbnail(row.content).media_type.removeprefix("image/")
                yield f"pictures/{event_id}.{suffix}", row.content
        if remote_event_ids:
            yield "pictures/on_nodes.json", json.dumps({"event_ids": remote_event_ids}).encode()

    def fetch_thumbnail(self, event_id: int, actor: str | None, timeout_s: float) -> Thumbnail | None:
        """Return the thumbnail, from the node if it is not cached. None if the request is still queued.

        It waits only for a node that is online and within its budget. An `actor` is recorded in the audit log.
        Raises NotFoundError.
        """
        deadline_s, row = monotonic_s() + timeout_s, self._read_row(event_id)
        if row.content is None and row.requested_at is None:
            self._queue_request(event_id, actor)
        node = self._node_registry.get(row.node_id)
        # Another sink's telemetry arrives seconds late, so it cannot show that the node is offline now.
        while row.content is None and monotonic_s() < deadline_s and (_is_reachable(node) or self._database.is_shared):
            time.sleep(_POLL_INTERVAL_S)
            row = self._read_row(event_id)
        return None if row.content is None else _build_thumbnail(row.content)

    def _queue_request(self, event_id: int, actor: str | None) -> None:
        with self._database.write() as connection:
            if (row := self._get_row(connection, event_id)).content is None:
                thumbnails.mark_requested(connection, event_id, row.node_id, unix_time_ms())
                if actor is not None:
                    audit.append_entry(connection, actor, "event.thumbnail", event_id=event_id)
        self._notify_request(row.node_id)
