"""Use cases for nodes: listing, adding, changing, revoking, removing, and fetching a snapshot."""

import shlex
from collections.abc import Callable
from datetime import datetime

import tomli_w
from pydantic import BaseModel, Field

from facewire_common.address import Address
from facewire_common.clock import to_datetime, unix_time_ms
from facewire_common.errors import CodecRequiredError, ConfigError, ConflictError, InvalidArgumentError, NotFoundError
from facewire_common.transport.zeromq.keys import derive_public_key, generate_secret_key
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.gallery.directory import normalise_name
from facewire_sink.nodes.planner import Planner, fits_budget
from facewire_sink.nodes.registry import Node, NodeRegistry, State
from facewire_sink.nodes.settings import ModeName, NodeSettings
from facewire_sink.nodes.telemetry import Health


class NodeSummary(BaseModel):
    id: int
    name: str
    public_key: str
    state: State
    last_seen: datetime | None
    reported_at: datetime | None = Field(description="When `health` was reported.")
    next_report_due: datetime | None = Field(description="At the latest. Null if no report is expected.")
    settings: NodeSettings
    budget_bytes: int | None
    budget_warning: str | None = Field(description="Set if the budget cannot pay for the models that it still needs.")
    initial_mode: str | None = Field(description="The mode written into its config when it was added, if recorded.")
    removed: bool
    allows_pixels: bool | None
    allows_thumbnails: bool | None = Field(description="Its own config lets it keep a picture of each face.")
    local_mode_refused: bool = Field(description="Its config asks for local mode, which has not been granted.")
    duplicate_key: bool = Field(description="Several sensors have used its key. Only a new key clears this.")
    erasure_pending: bool = Field(description="The node may still hold data of somebody who has been erased.")
    bytes_up: int
    bytes_down: int
    dropped: int = Field(description="Sightings that the node had to discard.")
    refused: int
    health: Health | None


class AddedNode(NodeSummary):
    config: str = Field(description="The node's config file. Its secret key is kept nowhere else.")


def _describe_health(node: Node) -> Health | None:
    """The reported health, with the problems that only the sink can see added to `problem`."""
    if (health := node.report.health) is None:
        return None
    name, problems = shlex.quote(node.name), []
    if node.report.has_duplicate_key:
        problems.append(
            "Several sensors use this node's key, as after cloning a card, so it cannot confirm an erasure. "
            "Revoke it, delete the state directory on every copy, and add each sensor with a key of its own."
        )
    if node.is_local_mode_refused and not node.revoked:
        problems.append(
            "Its config asks for local mode, which only the sink can grant, so it runs in atc mode. "
            f"To send it every name and template, run `facewire node set {name} --mode local`."
        )
    return health.model_copy(update={"problem": " ".join(filter(None, [*problems, health.problem])) or None})


def _find_camera_index(node: Node, name: str | None) -> int:
    """By default, that of the first working camera. Raises NotFoundError if the node has reported no such camera."""
    cameras = node.report.health.cameras if node.report.health else []
    if name is None:
        matches = [camera for camera in cameras if camera.state == "ok"] or cameras
    elif not (matches := [camera for camera in cameras if camera.name == normalise_name(name)]):
        names = ", ".join(camera.name for camera in cameras) or "none yet"
        raise NotFoundError(f"{node.name} has no camera called {name!r}; it has reported {names}")
    camera_names = node.report.camera_names
    return camera_names.index(matches[0].name) if matches and matches[0].name in camera_names else 0


class NodeService:
    def __init__(
        self,
        node_registry: NodeRegistry,
        bundle_registry: BundleRegistry,
        planner: Planner,
        sink_secret_key: str,
        request_snapshot: Callable[[Node, int], bytes],
    ) -> None:
        self._node_registry, self._bundle_registry, self._planner = node_registry, bundle_registry, planner
        self._sink_public_key, self._request_snapshot = derive_public_key(sink_secret_key), request_snapshot

    def _describe_budget_shortfall(self, node: Node) -> str | None:
        health, budget = node.report.health, node.settings.parsed_budget
        if budget is None or node.revoked or (health and health.bundle):
            return None
        download_bytes = self._planner.estimate_first_download_bytes(node)
        # The bytes used so far may be a part of this download.
        if fits_budget(node, download_bytes, ignore_usage=True):
            return None
        return (
            f"A budget of {node.settings.budget} cannot pay for the {download_bytes / 1e6:,.1f} MB download of the "
            "models, without which the node recognises nobody. Set the budget after its first start, or give it a "
            "local copy with `facewire sensor --models`."
        )

    def _summarise(self, node: Node) -> NodeSummary:
        report, budget = node.report, node.settings.parsed_budget
        return NodeSummary(
            id=node.id,
            name=node.name,
            public_key=node.public_key,
            state=node.get_state(unix_time_ms()),
            last_seen=to_datetime(report.last_seen_ms) if report.last_seen_ms else None,
            reported_at=to_datetime(ms) if (ms := report.reported_at_ms or report.last_seen_ms) else None,
            next_report_due=to_datetime(ms) if (ms := node.next_report_due_ms) else None,
            budget_warning=self._describe_budget_shortfall(node),
            settings=node.settings,
            budget_bytes=budget.limit_bytes if budget else None,
            initial_mode=report.initial_mode,
            removed=report.is_removed,
            allows_pixels=report.allows_pixels,
            allows_thumbnails=report.allows_thumbnails,
            local_mode_refused=node.is_local_mode_refused,
            duplicate_key=report.has_duplicate_key,
            erasure_pending=report.is_erasure_pending(self._planner.erasure_count),
            bytes_up=report.bytes_up,
            bytes_down=report.bytes_down,
            dropped=report.dropped,
            refused=report.refused,
            health=_describe_health(node),
        )

    def list_nodes(
        self, after_id: int, limit: int, name: str | None, include_removed: bool = False
    ) -> list[NodeSummary]:
        name = name and normalise_name(name)
        nodes = [
            node for node in list(self._node_registry.by_id.values()) if include_removed or not node.report.is_removed
        ]
        matches = [node for node in nodes if node.id > after_id and name in (None, node.name)]
        return list(map(self._summarise, matches[:limit]))

    def _prepare_step(self, step: float | None) -> None:
        try:
            if step is not None:
                self._bundle_registry.ensure_step_variant(step)
        except CodecRequiredError:
            raise
        except ConfigError as error:
            raise InvalidArgumentError(f"step: '{step:g}' is not valid: {error}") from None

    def add_node(
        self,
        name: str,
        mode: ModeName,
        public_key: str | None,
        settings: NodeSettings,
        sink: Address,
        actor: str,
        *,
        thumbnails: bool = False,
    ) -> AddedNode:
        """`mode`, `sink` and `thumbnails` go into the node's config. Without `public_key`, so does a new secret key."""
        if mode == "local" and settings.mode is None:
            settings = settings.model_copy(update={"mode": "local"})
        self._prepare_step(settings.step)
        secret_key = generate_secret_key()
        node = self._node_registry.add(name, public_key or derive_public_key(secret_key), settings, actor, mode)
        if settings.budget is not None:
            self._planner.replan()
        config = {
            "name": node.name,
            "sink": str(sink),
            "sink_public_key": self._sink_public_key,
            **({"secret_key_file": "node.key"} if public_key else {"secret_key": secret_key}),
            "mode": mode,
            **({"thumbnails": True} if thumbnails else {}),
        }
        return AddedNode(**dict(self._summarise(node)), config=tomli_w.dumps(config))

    def change_node(self, node_id: int, overrides: NodeSettings, actor: str) -> NodeSummary:
        node = self._node_registry.get(node_id)
        for name, camera in (overrides.cameras or {}).items():
            if camera is not None and node.report.health is not None:
                _find_camera_index(node, name)
        self._prepare_step(overrides.step)
        self._node_registry.update_settings(node, overrides, actor)
        self._planner.replan()
        return self._summarise(node)

    def revoke_node(self, node_id: int, actor: str) -> NodeSummary:
        node = self._node_registry.get(node_id)
        self._node_registry.revoke(node, actor)
        self._planner.on_change()
        return self._summarise(node)

    def remove_node(self, node_id: int, actor: str) -> None:
        self._node_registry.remove(node_id, actor)

    def fetch_snapshot(self, node_id: int, actor: str, camera: str | None = None) -> bytes:
        """One frame as a JPEG. Raises LinkError if the node sends none."""
        node = self._node_registry.get(node_id)
        if node.report.allows_pixels is False:
            raise ConflictError(
                f"{node.name} sends no pixels; only `allow_pixels = true` in its own config file changes that"
            )
        if node.report.health and node.report.health.link != "zeromq":
            raise ConflictError(f"no snapshot can cross the link of {node.name}; use `sensor --preview` there")
        camera_index = _find_camera_index(node, camera)
        self._node_registry.record_audit_event(node, actor, "node.snapshot")
        return self._request_snapshot(node, camera_index)
