"""Reconciles the node with the sink's plan: finds the missing blobs, and loads the plan once there are none."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from facewire_common.bundle import Bundle
from facewire_common.errors import ConfigError, MalformedBundleError
from facewire_common.protocol.messages import Mode, Plan, get_bundle_tag, get_effective_mode
from facewire_sensor.config import SensorConfig
from facewire_sensor.memory import release_memory
from facewire_sensor.plan.processing_config import ProcessingConfig, load_processing_config
from facewire_sensor.storage.blob_cache import BlobCache
from facewire_sensor.storage.outbox import Outbox

_NO_CODEC = "the site has no codec yet, so this node cannot send features; run `facewire codec fit`, or use cta mode"
_MAX_PREVIOUS_BUNDLES = 64

log = logging.getLogger(__name__)


class PlanManager:
    """Only the uplink thread calls the methods that change it. Any thread may read its attributes."""

    def __init__(self, config: SensorConfig, blobs: BlobCache, outbox: Outbox) -> None:
        self._config, self.blobs, self._outbox, self.state = config, blobs, outbox, outbox.state.plan
        self._local_models = config.models
        self._attempted_plan: Plan | None = None
        self._attempted_embedder: str | None = None
        self.processing_config: ProcessingConfig | None = None
        self.load_problem: str | None = None
        self.download_problem: str | None = None

    @property
    def is_reconciled(self) -> bool:
        """The desired plan is in use, or has failed to load."""
        return self.state.desired is not None and self._attempted_plan == self.state.desired

    @property
    def is_idle(self) -> bool:
        """No download is in progress: the plan is reconciled, or its download has been deferred."""
        return self.is_reconciled or self.download_problem is not None

    @property
    def can_encode(self) -> bool:
        return bool((processing_config := self.processing_config) and processing_config.encoders)

    @property
    def problem(self) -> str | None:
        return self.download_problem or self.load_problem

    def load_applied_plan(self) -> None:
        """Load the plan that was in use before the restart."""
        if (plan := self.state.applied) is not None and all(map(self.blobs.has, self._list_required_blobs(plan))):
            self._load(plan)

    def set_desired_plan(self, plan: Plan) -> None:
        self.download_problem = None
        if plan != self.state.desired:
            self.state.desired, applied = plan, self.state.applied
            if applied is not None and (applied.erasures != plan.erasures or plan.local_gallery is None):
                self.discard_local_gallery()
            self._outbox.save()

    def discard_local_gallery(self) -> None:
        """Stop naming people now. After an erasure, the next gallery may take a long time to download."""
        if (plan := self.state.applied) is not None and plan.local_gallery is not None:
            self.state.applied, self._attempted_plan = plan._replace(local_gallery=None), None
            self.processing_config = self.processing_config and replace(self.processing_config, local_gallery=None)
            self.blobs.discard(plan.local_gallery.hex())
            self._outbox.save()

    def find_bundle(self, bundle_tag: bytes) -> Bundle | None:
        """The bundle of an earlier plan that has this tag, if the node still has its manifest."""
        bundle_ids = (each for each in self.state.previous_bundle_ids if get_bundle_tag(each) == bundle_tag)
        return next(map(self.read_bundle, bundle_ids), None)

    def read_bundle(self, bundle_id: str) -> Bundle | None:
        if self.blobs.has(bundle_id):
            with suppress(MalformedBundleError):
                return Bundle.parse(bytes(self.blobs.read(bundle_id)))
        return None

    def _list_required_blobs(self, plan: Plan) -> Iterator[str]:
        for bundle_id in (digest.hex() for digest in plan.bundles):
            if (bundle := self.read_bundle(bundle_id)) is not None:
                yield from bundle.list_node_blobs(plan.quantised_embedder)
            yield bundle_id
        if plan.local_gallery is not None:
            yield plan.local_gallery.hex()

    def reconcile(self) -> str | None:
        """Return the digest of the next blob to download. If there is none, load the plan and delete unused blobs."""
        plan = self.state.desired
        if plan is None or self.is_reconciled:
            return None
        for digest in self._list_required_blobs(plan):
            if not (
                self.blobs.has(digest)
                or self._import_local_models(digest, plan)
                or self._import_quantised_embedder(digest, plan)
                or self._import_packaged_blob(digest, plan)
            ):
                return digest
        self._load(plan)
        if self.processing_config is not None and self.processing_config.plan == plan:
            retained_blobs = self._retain_previous_bundles()
            self.state.applied = plan
            self.blobs.keep_only({*self._list_required_blobs(plan), *retained_blobs})
            self._outbox.save(truncate_wal=True)
        return None

    def _retain_previous_bundles(self) -> set[str]:
        """Update `previous_bundle_ids`, and return the blobs needed to transcode undelivered sightings."""
        state = self.state
        outgoing_ids = [digest.hex() for digest in state.applied.bundles] if state.applied else []
        bundle_ids = tuple(dict.fromkeys((*outgoing_ids, *state.previous_bundle_ids)))[:_MAX_PREVIOUS_BUNDLES]
        state.previous_bundle_ids = bundle_ids if self._outbox.backlog or self._outbox.held_count else ()
        digests = set(state.previous_bundle_ids)
        for bundle in map(self.read_bundle, state.previous_bundle_ids):
            # A fitted codec cannot be inverted, and derives from the faces of people who may have been erased.
            if bundle is not None and bundle.codec is not None and bundle.codec.method == "embedding":
                digests.update(bundle.codec.blobs)
        return digests

    def _import_local_models(self, digest: str, plan: Plan) -> bool:
        """Copy the models that the config names into the cache, once. True if that supplied `digest`."""
        if self._local_models is not None and bytes.fromhex(digest) not in plan.bundles:
            from facewire_common.vision.registry import resolve_models

            choice, self._local_models = self._local_models, None
            try:
                for name, data in resolve_models(choice)[1].items():
                    self.blobs.discard(name)
                    self.blobs.append_chunk(name, len(data), data)
            except ConfigError as error:
                log.warning("the models will be downloaded from the sink instead: %s", error)
        return self.blobs.has(digest)

    def _import_quantised_embedder(self, digest: str, plan: Plan) -> bool:
        """Make the 8-bit embedder here if the node has the original, from its config or from before an upgrade."""
        if bytes.fromhex(digest) != plan.quantised_embedder or digest == self._attempted_embedder:
            return False
        bundle = self.read_bundle(plan.bundles[0].hex())
        if bundle is None or not all(map(self.blobs.has, bundle.models.blobs)):
            return False
        from facewire_common.vision.extractors.quantised import make_quantised_embedder

        self._attempted_embedder = digest
        blob = make_quantised_embedder(bundle.models, self.blobs.read)
        # The sink may run a release that quantises differently.
        if blob is not None and hashlib.sha256(blob).hexdigest() == digest:
            self.blobs.discard(digest)
            self.blobs.append_chunk(digest, len(blob), blob)
        return self.blobs.has(digest)

    def _import_packaged_blob(self, digest: str, plan: Plan) -> bool:
        """A default codec's projection is part of this package, unless the sink runs a release with other weights."""
        bundle = None if self.blobs.get_partial_size(digest) else self.read_bundle(plan.bundles[0].hex())
        if bundle is None or bundle.codec is None or bundle.codec.method != "embedding" or not bundle.codec.projection:
            return False
        from facewire_common.bundle.codec_blobs import pack_codec
        from facewire_common.pretrained import get_default_codec

        codec = get_default_codec(bundle.models)
        data = pack_codec(codec)[1].get(digest) if codec else None
        if data is not None:
            self.blobs.append_chunk(digest, len(data), bytes(data))
        return data is not None

    def _load(self, plan: Plan) -> None:
        mode = get_effective_mode(plan.mode, self._config.default_mode, self._config.allows_pixels)
        if self._config.default_mode is Mode.LOCAL and mode is not Mode.LOCAL and plan == self.state.desired:
            log.warning(
                "the sink has not granted local mode, so this node runs in %s mode; "
                "run `facewire node set NAME --mode local` on the sink",
                mode.label,
            )
        try:
            self.processing_config = load_processing_config(plan, mode, self.blobs, self.processing_config)
            self.load_problem = None if self.processing_config.encoders else _NO_CODEC
        except (MalformedBundleError, ConfigError) as error:
            self.load_problem = str(error)
        release_memory()
        # Reading deletes a damaged blob. The plan is then attempted again after that blob is downloaded.
        if all(map(self.blobs.has, self._list_required_blobs(plan))):
            self._attempted_plan = plan
        if self.load_problem and plan == self.state.desired:
            log.warning("%s", self.load_problem)
