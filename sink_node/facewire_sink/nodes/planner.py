"""Builds each node's plan from its settings and the active bundle."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from facewire_common.errors import ConfigError
from facewire_common.protocol.messages import (
    DEFAULT_THUMBNAIL_RETENTION_S,
    Capability,
    Hello,
    Mode,
    Plan,
    get_effective_mode,
)
from facewire_common.recognition.classifier import Classifier
from facewire_common.recognition.local_gallery import LocalGallery
from facewire_common.transport.zeromq.cost import ip_bytes
from facewire_sink.bundles.registry import BundleRegistry, LoadedBundle
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.nodes.registry import Node, NodeRegistry
from facewire_sink.nodes.settings import DEFAULT_JPEG_QUALITY
from facewire_sink.store import bundles
from facewire_sink.store.database import Database
from facewire_sink.store.erasure import ERASURE_COUNT

# Steps for a node on a tight budget, as multiples of the site's step. Coarser ones lose too much accuracy.
_FALLBACK_STEPS = (1.0, 1.25)
_USABLE_BUDGET_FRACTION = 0.9


class NodeAssignment(NamedTuple):
    plan: Plan
    blobs: frozenset[str]
    """The digests that the node may fetch from the database."""
    local_gallery: bytes | None


class _PackedGallery(NamedTuple):
    classifier: Classifier
    directory_version: int
    digest: bytes
    data: bytes


def fits_budget(node: Node, download_bytes: int, *, ignore_usage: bool = False) -> bool:
    """Whether what is left of the node's budget, or with `ignore_usage` all of it, covers a download."""
    budget, health = node.settings.parsed_budget, node.report.health
    used = health.budget_used_bytes if health and not ignore_usage else 0
    return budget is None or ip_bytes(download_bytes) <= _USABLE_BUDGET_FRACTION * budget.limit_bytes - used


def is_preview(hello: Hello) -> bool:
    """Whether `hello` is from `sensor --preview`, which must not change the node's health or confirm an erasure."""
    return hello.start_count == 0


def is_detached_preview(node: Node, hello: Hello) -> bool:
    """Whether `hello` is from a preview with a state directory that later erasures would not wait for."""
    health = node.report.health
    return is_preview(hello) and not (hello.outbox_id == node.report.outbox_id and health and health.bundle)


class Planner:
    def __init__(
        self,
        database: Database,
        node_registry: NodeRegistry,
        bundle_registry: BundleRegistry,
        directory: PersonDirectory,
        get_picture_retention_s: Callable[[], float] = lambda: DEFAULT_THUMBNAIL_RETENTION_S,
    ) -> None:
        self._get_picture_retention_s = get_picture_retention_s
        self._database, self._directory = database, directory
        self._node_registry, self._bundle_registry = node_registry, bundle_registry
        self._local_galleries: dict[tuple[str, int, bool], _PackedGallery] = {}
        self._blob_sizes: dict[str, int] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.erasure_count = 0

    def _list_steps(self, node: Node) -> list[float]:
        codec = self._bundle_registry.current.codec
        if codec is None:
            return []
        preferred = node.settings.step or codec.step
        fallbacks = [codec.step * factor for factor in _FALLBACK_STEPS] if node.settings.budget else []
        return [preferred, *(step for step in fallbacks if step > preferred)]

    def replan(self) -> None:
        """Call after any change that affects plans. It stores step variants, so that `build_assignment` is quick."""
        for step in {step for node in self._node_registry.list_active() for step in self._list_steps(node)}:
            with suppress(ConfigError):
                self._bundle_registry.ensure_step_variant(step)
        with self._database.state_lock, self._database.read() as connection:
            self.erasure_count = ERASURE_COUNT.read(connection)
            self._local_galleries = {}
        self.on_change()

    def _build_local_gallery(self, classifier: Classifier, reads_expiry: bool) -> LocalGallery:
        directory = self._directory
        expiry_times_ms = {id_: at_ms for id_ in directory.attributes if (at_ms := directory.get_expiry_ms(id_))}
        if reads_expiry:
            return LocalGallery(classifier, directory.names.copy(), expiry_times_ms)
        # The node may be offline when a date passes. Without the name, its hook treats the person as a stranger.
        return LocalGallery(
            classifier, {id_: name for id_, name in directory.names.items() if id_ not in expiry_times_ms}
        )

    def estimate_first_download_bytes(self, node: Node) -> int:
        """The size of the blobs that a new node of this release downloads."""
        registry = self._bundle_registry
        bundle = (registry.base if node.mode == "cta" else registry.current).bundle
        digests = set(bundle.list_node_blobs(registry.quantised_embedder))
        if bundle.codec is not None and bundle.codec.method == "embedding":
            digests -= set(bundle.codec.blobs)  # They are small, or part of the package.
        if not digests <= self._blob_sizes.keys():
            with self._database.read() as connection:
                self._blob_sizes = bundles.get_blob_sizes(connection)
        return sum(self._blob_sizes.get(digest, 0) for digest in digests)

    def _pack_local_gallery(self, variant: LoadedBundle, hello: Hello) -> _PackedGallery:
        format_version: Literal[1, 2] = 2 if hello.capabilities & Capability.QUALITY_THRESHOLDS else 1
        classifier, version = variant.get_classifier(), self._directory.version
        reads_expiry = bool(hello.capabilities & Capability.PERSON_EXPIRY)
        packed = self._local_galleries.get(key := (variant.bundle.id, format_version, reads_expiry))
        if packed is None or packed.classifier is not classifier or packed.directory_version != version:
            data = self._build_local_gallery(classifier, reads_expiry).pack(format_version)
            packed = _PackedGallery(classifier, version, hashlib.sha256(data).digest(), data)
            self._local_galleries[key] = packed
        return packed

    def build_assignment(self, node: Node, hello: Hello) -> NodeAssignment:
        budget = node.settings.parsed_budget
        requested_mode = Mode[node.settings.mode.upper()] if node.settings.mode else None
        mode = get_effective_mode(requested_mode, hello.default_mode, hello.allows_pixels)
        # Local mode discloses every name and template, so a node's own config cannot select it.
        if mode is Mode.LOCAL and requested_mode is not Mode.LOCAL:
            mode = requested_mode = Mode.ATC
        is_capable = hello.capabilities & Capability.QUANTISED_EMBEDDER
        quantised_embedder = self._bundle_registry.quantised_embedder if is_capable else None
        with self._database.state_lock:
            current = self._bundle_registry.current
            variants = list(filter(None, map(self._bundle_registry.get_step_variant, self._list_steps(node)))) or [
                current
            ]
            # JPEG needs no projection, unless it is cheap enough to keep for when the budget runs short.
            if mode is Mode.CTA and not (budget and current.codec and current.codec.nbytes < budget.limit_bytes / 10):
                variants = [self._bundle_registry.base]
            local_gallery = None
            if mode is Mode.LOCAL and variants[0].codec is not None and not is_detached_preview(node, hello):
                variants, local_gallery = variants[:1], self._pack_local_gallery(variants[0], hello)
            plan = Plan(
                mode=requested_mode,
                jpeg_quality=node.settings.jpeg_quality or DEFAULT_JPEG_QUALITY,
                bundles=tuple(bytes.fromhex(variant.bundle.id) for variant in variants),
                local_gallery=local_gallery.digest if local_gallery else None,
                max_fps=node.settings.max_fps,
                region=node.settings.region,
                budget=budget,
                erasures=self.erasure_count,
                cameras=node.settings.build_camera_plans(),
                quantised_embedder=quantised_embedder,
            )
        if hello.capabilities & Capability.THUMBNAILS:
            plan = plan._replace(thumbnail_retention_s=round(self._get_picture_retention_s()))
        blobs = frozenset(
            blob
            for variant in variants
            for blob in (variant.bundle.id, *variant.bundle.list_node_blobs(quantised_embedder))
        )
        return NodeAssignment(plan, blobs, local_gallery.data if local_gallery else None)
