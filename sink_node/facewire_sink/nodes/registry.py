"""The in-memory registry of nodes, kept consistent with the database and with other sinks."""

from collections import Counter
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import TypeAdapter

from facewire_common.errors import ConflictError, NodeNotFoundError, StorageError
from facewire_sink.gallery.directory import clean_name, normalise_name
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.nodes.telemetry import NodeTelemetry
from facewire_sink.store import audit, changes, nodes
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.settings import SettingKey

State = Literal["new", "online", "asleep", "stopped", "silent", "revoked"]
_TELEMETRY = TypeAdapter(NodeTelemetry)
_REFUSALS = SettingKey[dict[str, int]]("refusals", {})
_GRACE_S = 30
_SAVE_BATCH_SIZE = 100


@dataclass(eq=False)
class Node:
    id: int
    name: str
    public_key: str
    revoked: bool
    settings: NodeSettings
    report: NodeTelemetry
    is_dirty: bool = False

    @property
    def mode(self) -> str | None:
        """The mode set on the sink, or else the last one reported."""
        return self.settings.mode or (self.report.health.mode if self.report.health else None)

    @property
    def is_local_mode_refused(self) -> bool:
        """Whether the node would be in local mode by its own config, but has no grant."""
        follows_own_config = self.settings.mode is None or (
            self.settings.mode == "cta" and not self.report.allows_pixels
        )
        return self.report.requests_local_mode and follows_own_config

    @property
    def silence_timeout_ms(self) -> int | None:
        """None for a node that has shut down cleanly and has no `wakes_every_s`."""
        health, interval_s = self.report.health, self.settings.wakes_every_s
        if health is None or (health.phase != "online" and interval_s is None):
            return None
        # A node on a tight budget wakes without connecting until its heartbeat is due.
        return (2 * max(interval_s or 0, health.heartbeat_s) + _GRACE_S) * 1000

    @property
    def next_report_due_ms(self) -> int | None:
        """None if no report is expected, or the node sleeps for an unknown time."""
        health, reported_at_ms = self.report.health, self.report.reported_at_ms or self.report.last_seen_ms
        if self.revoked or health is None or reported_at_ms is None or self.silence_timeout_ms is None:
            return None
        if health.phase == "online":
            return reported_at_ms + 1000 * health.heartbeat_s
        # On a budget, a node wakes without connecting until its heartbeat is due.
        min_interval_s = health.heartbeat_s if self.settings.budget else 0
        return reported_at_ms + 1000 * max(self.settings.wakes_every_s or 0, min_interval_s)

    def get_state(self, now_ms: int) -> State:
        health, last_seen_ms, timeout_ms = self.report.health, self.report.last_seen_ms, self.silence_timeout_ms
        if self.revoked:
            return "revoked"
        if health is None or last_seen_ms is None:
            return "new"
        # `last_seen_ms` is in the future if the sink's clock has been set back.
        if timeout_ms is not None and abs(now_ms - last_seen_ms) > timeout_ms:
            return "silent"
        return "online" if health.phase == "online" else "asleep" if health.phase == "asleep" else "stopped"


class NodeRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.by_id: dict[int, Node] = {}
        self._by_key: dict[str, Node] = {}
        self._saved_counters: dict[int, tuple[int, ...]] = {}
        self.refusals, self._saved_refusals = Counter[str](), Counter[str]()
        with database.read() as connection:
            for record in nodes.list_nodes(connection):
                self._apply_record(record)
            self._reload_refusals(connection)
        for topic in (changes.NODES, changes.REPORTS):
            database.change_feed.subscribe(topic, self._reload, include_local_changes=False)
        database.change_feed.subscribe(_REFUSALS.name, self._reload_refusals, include_local_changes=False)

    def _reload(self, connection: Connection, node_ids: set[int]) -> None:
        for record in nodes.read_nodes(connection, node_ids):
            self._apply_record(record)

    def _apply_record(self, record: nodes.NodeRecord) -> None:
        settings, stored = NodeSettings.from_stored(record.settings), _TELEMETRY.validate_python(record.report)
        node = self.by_id.get(record.id)
        if node is not None and node.report.generation == stored.generation:
            node.report.merge(stored, self._saved_counters.get(node.id, NodeTelemetry().get_counters()))
            node.settings, node.revoked = settings, record.revoked
        else:
            self._register(Node(record.id, record.name, record.public_key, record.revoked, settings, stored))
        self._saved_counters[record.id] = stored.get_counters()

    def _register(self, node: Node) -> None:
        """A session keeps the Node that it began with, so a replaced one is marked as revoked."""
        if (old := self.by_id.get(node.id)) is not None:
            old.revoked = True
            if self._by_key.get(old.public_key) is old:
                del self._by_key[old.public_key]
        self.by_id[node.id] = self._by_key[node.public_key] = node

    def _reload_refusals(self, connection: Connection, _: object = None) -> None:
        stored = Counter[str](_REFUSALS.read(connection))
        self.refusals.update(stored - self._saved_refusals)
        self._saved_refusals = stored

    def list_active(self) -> list[Node]:
        return [node for node in list(self.by_id.values()) if not node.revoked]

    def find_by_key(self, public_key: str) -> Node | None:
        node = self._by_key.get(public_key)
        return None if node is None or node.revoked else node

    def authorise_key(self, public_key: str) -> Node | None:
        """Like `find_by_key`, but also finds a node that another sink has only just added."""
        if self.find_by_key(public_key) is None and self._database.coordinator.is_reachable():
            with suppress(StorageError):
                self._database.apply_remote_changes()
        return self.find_by_key(public_key)

    def find(self, name: str) -> Node | None:
        name = normalise_name(name)
        return next((node for node in list(self.by_id.values()) if node.name == name), None)

    def get_by_name(self, name: str) -> Node:
        if (node := self.find(name)) is None:
            raise NodeNotFoundError(f"there is no node called {name!r}")
        return node

    def get(self, node_id: int) -> Node:
        if node_id not in self.by_id:
            raise NodeNotFoundError(f"no node has the id {node_id}")
        return self.by_id[node_id]

    def add(self, name: str, public_key: str, settings: NodeSettings, actor: str, mode: str | None = None) -> Node:
        """A revoked node's name may be added again. It keeps its id, events and directions, and nothing else."""
        name = clean_name(name)
        with self._database.write() as connection:
            revoked = self.find(name)
            if revoked is not None and not revoked.revoked:
                raise ConflictError(f"there is already a node called {name!r}; revoke it first, or choose another name")
            if (owner := self._by_key.get(public_key)) not in (None, revoked):
                raise ConflictError(f"that key belongs to the node {owner.name!r}; give each node a key of its own")
            if revoked is not None and revoked.public_key == public_key and revoked.report.has_duplicate_key:
                raise ConflictError(f"several sensors hold that key of {name!r}; generate a new key on each of them")
            settings = (revoked.settings.extract_directions() if revoked else NodeSettings()).merge(settings)
            node_id = revoked.id if revoked else nodes.insert_node(connection, name, public_key)
            report = revoked.report.start_next_generation() if revoked else NodeTelemetry()
            report.initial_mode = mode
            values = {"settings": settings.model_dump(), "report": _TELEMETRY.dump_python(report, mode="json")}
            nodes.update_node(connection, node_id, public_key=public_key, revoked=False, **values)
            audit.append_entry(connection, actor, "node.add", node_id=node_id, **settings.model_dump(exclude_none=True))
            if settings.mode == "local":
                audit.append_entry(connection, actor, "node.grant_local", node_id=node_id)
            node = Node(node_id, name, public_key, False, settings, report)
            self._database.on_commit(lambda: self._register(node))
            self._database.on_commit(lambda: self._saved_counters.pop(node_id, None))
        return node

    def update_settings(self, node: Node, overrides: NodeSettings, actor: str) -> None:
        """Change only the fields that are set in `overrides`."""
        values = overrides.model_dump(exclude_unset=True)
        with self._database.write() as connection:
            current = self.by_id[node.id]
            merged = current.settings.merge(overrides)
            nodes.update_node(connection, node.id, settings=merged.model_dump())
            audit.append_entry(connection, actor, "node.set", node_id=node.id, **values)
            if merged.mode == "local" != current.settings.mode:
                audit.append_entry(connection, actor, "node.grant_local", node_id=node.id)
            self._database.on_commit(lambda: setattr(current, "settings", merged))

    def revoke(self, node: Node, actor: str) -> None:
        with self._database.write() as connection:
            nodes.update_node(connection, node.id, revoked=True)
            audit.append_entry(connection, actor, "node.revoke", node_id=node.id)
            self._database.on_commit(lambda: setattr(self.by_id[node.id], "revoked", True))

    def remove(self, node_id: int, actor: str) -> None:
        """Unlist a revoked node, and discard its settings and health. Its name and directions stay, for its events."""
        with self._database.write() as connection:
            revoked = self.get(node_id)
            if not revoked.revoked:
                raise ConflictError(f"the node {revoked.name!r} is still in use; revoke it first")
            report = replace(revoked.report.start_next_generation(), is_removed=True)
            # The flag outlives the removal, so that `add` still refuses the shared key.
            report.duplicate_erasures = revoked.report.duplicate_erasures
            settings = revoked.settings.extract_directions()
            values = {"settings": settings.model_dump(), "report": _TELEMETRY.dump_python(report, mode="json")}
            nodes.update_node(connection, node_id, **values)
            audit.append_entry(connection, actor, "node.remove", node_id=node_id)
            node = Node(node_id, revoked.name, revoked.public_key, True, settings, report)
            self._database.on_commit(lambda: self._register(node))
            self._database.on_commit(lambda: self._saved_counters.pop(node_id, None))

    def record_audit_event(self, node: Node, actor: str, action: str) -> None:
        with self._database.write() as connection:
            audit.append_entry(connection, actor, action, node_id=node.id)

    def save(self) -> None:
        """Store the telemetry and refusal counts, which change too often to be written on each change."""
        dirty = [node for node in list(self.by_id.values()) if node.is_dirty]
        for start in range(0, len(dirty), _SAVE_BATCH_SIZE):
            self._save_reports(dirty[start : start + _SAVE_BATCH_SIZE])
        if self.refusals != self._saved_refusals:
            with self._database.write() as connection:
                refusals = self.refusals.copy()
                _REFUSALS.write(connection, refusals)
                self._database.on_commit(lambda: setattr(self, "_saved_refusals", refusals))

    def _save_reports(self, batch: list[Node]) -> None:
        with self._database.write_lock:
            for node in batch:
                node.is_dirty = False
            # A node that has been added again meanwhile must not get its predecessor's telemetry.
            reports = {node.id: copy(node.report) for node in batch if self.by_id[node.id] is node}
            rows = {node_id: _TELEMETRY.dump_python(report, mode="json") for node_id, report in reports.items()}
            try:
                with self._database.write() as connection:
                    nodes.save_reports(connection, rows)
            except StorageError:
                for node in batch:
                    node.is_dirty = True
                raise
            self._saved_counters |= {node_id: report.get_counters() for node_id, report in reports.items()}
