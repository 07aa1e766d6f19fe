"""Downloads the sink's settings in reply chunks, and builds a plan from them and the node's cached blobs."""

import hashlib
import logging
import math

from facewire_common.bundle import make_bundle
from facewire_common.errors import ConfigError, MalformedMessageError, StorageError
from facewire_common.pretrained import get_default_codec
from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram.messages import Reply, Waiting, describe_waiting
from facewire_common.protocol.datagram.settings import Settings, get_settings_digest
from facewire_common.protocol.wire import unpack_fields
from facewire_common.vision.extractors.quantised import make_quantised_embedder
from facewire_common.vision.registry import resolve_models
from facewire_sensor.uplink.context import NodeContext

_UNUSED_JPEG_QUALITY = 30
_NO_MODELS = (
    "this node does not have the site's models and codec, which cannot cross this link; run the sensor once with "
    "`--sink HOST:PORT`, over ZeroMQ, or run `facewire prepare` and give the sensor the same --models"
)

log = logging.getLogger(__name__)


class SettingsClient:
    """For the uplink thread."""

    def __init__(self, node: NodeContext) -> None:
        self._node, self._state = node, node.outbox.state.datagram
        self.waiting = Waiting(0)
        self.applied: Settings | None = None
        """The sink's settings, once a reply in this run has confirmed them."""
        self._partial: bytes | None = None if self._state.packed_settings else b""

    @property
    def fetch_offset(self) -> int | None:
        """The start of the next chunk to request. None if the node's copy is current."""
        return None if self._partial is None else len(self._partial)

    def load_stored_plan(self) -> None:
        plans, models = self._node.plans, self._node.config.models
        if plans.state.applied is not None:
            self._apply(Settings.from_plan(plans.state.desired or plans.state.applied), plans.state.applied)
        elif models is not None and (plan := self._install_default_bundle(models)) is not None:
            self._apply(Settings.from_plan(plan), plan)

    def handle_reply(self, reply: Reply, requested_offset: int | None) -> None:
        plans = self._node.plans
        # An erasure stops local naming now. The settings may take several more downlinks.
        if plans.state.applied is not None and reply.erasures_low_byte != plans.state.applied.erasures % 256:
            plans.discard_local_gallery()
        if reply.settings_digest != get_settings_digest(self._state.packed_settings):
            partial = self._partial = self._partial or b""
            if requested_offset != len(partial):
                return
            self._partial = partial = partial + reply.settings_chunk
            if not reply.is_last_chunk:
                return
            self._partial = b""  # If the settings have changed between two chunks, the transfer starts again.
            if get_settings_digest(partial) != reply.settings_digest:
                return
            self._state.packed_settings = partial
        self._partial = None
        try:
            settings = unpack_fields(self._state.packed_settings, Settings)
        except MalformedMessageError as error:
            log.warning("the sink's settings are ignored: %s", error)
            return
        if settings != self.applied:
            self.applied = settings
            if (base := plans.state.applied or self._find_default_bundle(settings.bundle_prefix)) is None:
                plans.download_problem, self.waiting = _NO_MODELS, Waiting.BUNDLE
            else:
                self._apply(settings, base)

    def _find_default_bundle(self, bundle_prefix: bytes) -> m.Plan | None:
        choices = ("builtin", "opencv") if self._node.config.models is None else ()
        return next(filter(None, (self._install_default_bundle(choice, bundle_prefix) for choice in choices)), None)

    def _install_default_bundle(self, models: str, bundle_prefix: bytes = b"") -> m.Plan | None:
        """Build the bundle that a sink makes for `models`, and store it if its id starts with `bundle_prefix`."""
        cache = self._node.plans.blobs
        try:
            spec, model_blobs = resolve_models(models)
            bundle, codec_blobs = make_bundle(spec, get_default_codec(spec))
            if not bundle.id.startswith(bundle_prefix.hex()):
                return None
            blobs = {**model_blobs, **codec_blobs, bundle.id: bundle.manifest}
            embedder_digest = None
            if (embedder := make_quantised_embedder(spec, model_blobs.__getitem__)) is not None:
                embedder_digest = hashlib.sha256(embedder).digest()
                blobs[embedder_digest.hex()] = embedder
            for digest in (bundle.id, *bundle.list_node_blobs(embedder_digest)):
                cache.discard(digest)
                cache.append_chunk(digest, len(blobs[digest]), bytes(blobs[digest]))
        except (ConfigError, StorageError) as error:
            log.warning("cannot use the models %s: %s", models, error)
            return None
        plan = m.Plan(None, _UNUSED_JPEG_QUALITY, (bytes.fromhex(bundle.id),), None, None, None, None, 0)
        return plan._replace(quantised_embedder=embedder_digest)

    def _apply(self, settings: Settings, base: m.Plan) -> None:
        """`base` is a plan whose blobs the node has."""
        node, plans, waiting = self._node, self._node.plans, Waiting(0)
        has_erasure, is_local = settings.erasures != base.erasures, settings.mode is m.Mode.LOCAL
        plan = base._replace(**{name: value for name, value in settings._asdict().items() if name in base._fields})
        gallery = base.local_gallery if is_local and not has_erasure else None
        plan = plan._replace(mode=m.Mode.LOCAL if is_local else m.Mode.ATC, local_gallery=gallery)
        if m.get_effective_mode(settings.mode, node.config.default_mode, node.config.allows_pixels) is m.Mode.CTA:
            waiting |= Waiting.CTA
        if is_local and not (gallery or b"").startswith(settings.gallery_prefix or b"-"):
            waiting |= Waiting.GALLERY
        if not base.bundles[0].startswith(settings.bundle_prefix):
            waiting |= Waiting.BUNDLE
            bundle = plans.read_bundle(base.bundles[0].hex())
            # A fitted codec may derive from the erased person's face, so the erasure cannot be confirmed.
            if bundle is not None and bundle.codec is not None and bundle.codec.method != "embedding":
                plan = plan._replace(erasures=base.erasures)
        if has_erasure:
            node.outbox.drop_held(math.inf)
        if node.thumbnails is not None:  # Datagrams cannot carry a thumbnail review, so an erasure deletes them all.
            node.thumbnails.start_review(settings.erasures)
            node.thumbnails.finish_review(settings.erasures)
        node.budget.apply_budget(plan.budget)
        plans.set_desired_plan(plan)
        if plans.reconcile() is not None:
            plans.download_problem = _NO_MODELS
        if waiting & ~self.waiting:
            log.warning("%s", describe_waiting(waiting))
        self.waiting = waiting
