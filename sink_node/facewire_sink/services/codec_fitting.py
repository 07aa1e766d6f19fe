"""Fits the codec to the gallery, refits it as people change, and deletes the fits that nodes no longer use."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel, Field

from facewire_common.config import StrictModel
from facewire_common.errors import BudgetExceededError, ConfigError, ConflictError
from facewire_sink.bundles.backlog_decoders import BacklogDecoders
from facewire_sink.bundles.registry import BundleRecord, BundleRegistry, LoadedBundle
from facewire_sink.nodes.planner import Planner, fits_budget
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.store import audit, clock, people
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.settings import SettingKey

_LAST_FIT = SettingKey[dict[str, Any] | None]("fit", None)
_TRAINING_TIMEOUT_S = 600
_UNLOAD_IDLE_TIMEOUT_S = 5
_MIN_RETIRED_AGE_MS = 3_600_000

log = logging.getLogger(__name__)


class FitRequest(StrictModel):
    method: Literal["pca", "discriminant"] = "discriminant"
    components: int | None = Field(None, ge=1, description="By default it follows from the gallery.")
    step: float | None = Field(None, gt=0, description="The quantiser's step.")


class LastFit(BaseModel):
    request: FitRequest
    person_ids: list[int]
    accuracy: float | None
    bits_per_face: float


class FitProgress(BaseModel):
    stage: str
    done: int
    total: int


class CodecInUse(BaseModel):
    models: str
    bundle: str
    method: str | None = Field(None, description="Null until a codec is fitted, where the models need one.")
    components: int | None = None
    step: float | None = None
    bits_per_face: float | None = None
    accuracy: float | None = Field(None, description="Of the best match, cross-validated on the gallery.")
    download_bytes: int = Field(0, description="What each node fetches for this codec, beyond the models.")
    can_name: bool = Field(description="False while the gallery is too small to tell strangers apart.")
    stale: bool = Field(description="People have changed since a discriminant fit, and a refit is due.")
    problem: str | None = Field(description="Why the last refit failed.")
    work: FitProgress | None = Field(description="The progress of a fit that is under way.")


class CodecFittingService:
    def __init__(
        self,
        database: Database,
        bundle_registry: BundleRegistry,
        backlog_decoders: BacklogDecoders,
        node_registry: NodeRegistry,
        planner: Planner,
    ) -> None:
        self._database, self._bundle_registry, self._backlog_decoders = database, bundle_registry, backlog_decoders
        self._gallery_index, self._node_registry, self._planner = bundle_registry.gallery_index, node_registry, planner
        self._fit_lock = threading.RLock()
        self._progress: FitProgress | None = None
        self._refit_error: str | None = None
        with database.read() as connection:
            self._read_last_fit(connection)
        database.change_feed.subscribe(_LAST_FIT.name, self._read_last_fit)

    def start(self) -> None:
        """Discard the last fit if the models have changed since."""
        self._bundle_registry.sync_active_bundle()
        if self._last_fit is not None and self._bundle_registry.current is self._bundle_registry.base:
            log.warning("the codec was fitted to the site's earlier models; run `facewire codec fit` for a new one")
            self._save_fit(None, "sink")

    def _read_last_fit(self, connection: Connection, _: object = None) -> None:
        stored = _LAST_FIT.read(connection)
        self._last_fit, self._refit_error = LastFit(**stored) if stored else None, None

    def describe_codec(self) -> CodecInUse:
        active, last_fit = self._bundle_registry.current, self._last_fit
        description = CodecInUse(
            models=active.bundle.models.name,
            bundle=active.bundle.id,
            can_name=self._gallery_index.get_feature_matcher().classifier.threshold < 1,
            stale=self.is_stale,
            problem=self._refit_error,
            work=self._progress,
        )
        if (codec := active.codec) is not None:
            description.method, description.components, description.step = codec.method, codec.components, codec.step
            description.bits_per_face = round(last_fit.bits_per_face if last_fit else 8 * codec.bytes_per_face, 1)
            description.accuracy = last_fit.accuracy if last_fit else None
            description.download_bytes = codec.nbytes + len(active.bundle.manifest)
        return description

    @contextmanager
    def lock_fitting(self) -> Iterator[Callable[[], None]]:
        """Exclude fits on every sink, and switch to the last one's bundle. Reentrant. Yields as `job_lock` does."""
        with self._fit_lock, self._database.job_lock("fitting") as check_lock:
            self._bundle_registry.sync_active_bundle()
            yield check_lock

    def _set_progress(self, stage: str, done: int, total: int) -> None:
        self._progress = FitProgress(stage=stage, done=done, total=total)

    def _save_fit(self, fit: LastFit | None, actor: str) -> None:
        # Each method has its own unit of step, so the nodes' steps do not carry over.
        if (fit and fit.request.method) != (self._last_fit and self._last_fit.request.method):
            for node in self._node_registry.list_active():
                if node.settings.step is not None:
                    self._node_registry.update_settings(node, NodeSettings(step=None), actor)
        with self._database.write() as connection:
            _LAST_FIT.write(connection, fit.model_dump() if fit else None)
            audit.append_entry(connection, actor, "codec.set", bundle=self._bundle_registry.current.bundle.id)
        self._last_fit, self._refit_error = fit, None

    def _activate_fit(self, loaded_bundle: LoadedBundle, fit: LastFit | None, actor: str) -> None:
        self._bundle_registry.activate_bundle(loaded_bundle)
        self._save_fit(fit, actor)
        self._planner.replan()

    def _check_budgets(self, download_bytes: int) -> None:
        for node in self._node_registry.list_active():
            if node.mode != "cta" and not fits_budget(node, download_bytes):
                raise BudgetExceededError(
                    f"this codec is a download of {download_bytes:,} bytes for each node, more than is left of the "
                    f"budget of {node.name} ({node.settings.budget}); use fewer components, or raise the budget"
                )

    def fit_codec(self, request: FitRequest, actor: str, *, enforce_budgets: bool = True) -> None:
        """Return once the new codec is active and its SVMs are trained. Raises ConfigError or ConflictError."""
        recogniser = self._gallery_index.recogniser
        with self.lock_fitting() as check_lock:
            try:
                person_ids = self._list_people_with_photos()
                fit = recogniser.fit_codec(request.method, request.components, request.step, self._set_progress)
                if enforce_budgets:
                    self._check_budgets(fit.codec.nbytes)
                check_lock()  # If the lock was lost, an erasure on another sink has not waited for this fit.
                self._set_progress("Storing the bundle", 0, 1)
                loaded_bundle = self._bundle_registry.store_bundle(fit.codec, [int(id_) for id_ in fit.person_ids])
                last_fit = LastFit(
                    request=request, person_ids=person_ids, accuracy=fit.accuracy, bits_per_face=fit.bits_per_face
                )
                self._activate_fit(loaded_bundle, last_fit, actor)
                self._bundle_registry.unload_idle(_UNLOAD_IDLE_TIMEOUT_S)
                self._set_progress("Training the SVMs", 0, 1)
                recogniser.wait_trained(_TRAINING_TIMEOUT_S)
            finally:
                self._progress = None

    def reset_codec(self, actor: str) -> None:
        """Activate the bundle that needs no fitting."""
        with self.lock_fitting():
            self._activate_fit(self._bundle_registry.base, None, actor)

    @property
    def is_stale(self) -> bool:
        """A discriminant codec separates only the people that it was fitted on."""
        fit = self._last_fit
        is_discriminant = fit is not None and fit.request.method == "discriminant"
        return fit is not None and is_discriminant and fit.person_ids != self._list_people_with_photos()

    def _list_people_with_photos(self) -> list[int]:
        with self._database.read() as connection:
            return people.list_ids_with_photos(connection)

    def refit_if_stale(self, actor: str) -> None:
        with self.lock_fitting():
            if self._last_fit is not None and self.is_stale:
                try:
                    self.fit_codec(self._last_fit.request, actor)
                except (ConfigError, ConflictError) as error:
                    self._refit_error = (
                        f"the codec could not be refitted, so people enrolled since are often not recognised: {error}"
                    )
                    log.warning("%s", self._refit_error)

    def refresh_codec(self, actor: str) -> None:
        """Return once any pending refit, and any training that accuracy depends on, is done."""
        self.refit_if_stale(actor)
        # Templates rank learned embeddings as well as SVMs do, but raw network features far worse.
        if not self._gallery_index.profile.unit_length and self._gallery_index.get_feature_matcher().codec is None:
            self._gallery_index.recogniser.wait_trained(_TRAINING_TIMEOUT_S)

    def replace_fitted_codec(self, actor: str) -> None:
        """Repeat the last fit on the current gallery or, if that is impossible, reset the codec."""
        if self._last_fit is not None:
            request, has_default_codec = self._last_fit.request, self._bundle_registry.base.codec is not None
            # Fewer people may not support as many components.
            for attempt in dict.fromkeys((request, request.model_copy(update={"components": None}))):
                try:
                    return self.fit_codec(attempt, actor, enforce_budgets=has_default_codec)
                except (ConfigError, ConflictError) as error:
                    log.warning("the codec cannot be fitted again with the same options: %s", error)
        return self.reset_codec(actor)

    def _list_drain_times_ms(self) -> list[int]:
        """For each node that has ever connected, when it last had an empty outbox and the active bundle."""
        return [node.report.drained_at_ms for node in self._node_registry.list_active() if node.report.health]

    def delete_bundles_keeping_backlog(self, records: Collection[BundleRecord]) -> None:
        """Delete retired bundles now, although nodes may have sightings queued under them."""
        with self.lock_fitting():
            if self._list_drain_times_ms():
                self._backlog_decoders.add_decoders(records)
            self._bundle_registry.delete_bundles(records)

    def prune_retired_fits(self) -> None:
        """Delete the retired fits and backlog decoders that no node can still have sightings for."""
        if not self._fit_lock.acquire(blocking=False):
            return
        try:
            if self._database.coordinator.is_leader and (records := self._list_unused_fits()):
                with self.lock_fitting():
                    self._backlog_decoders.delete_decoders(records)
                    self._bundle_registry.delete_bundles(records)
            self._bundle_registry.unload_idle()
        finally:
            self._fit_lock.release()

    def _list_unused_fits(self) -> list[BundleRecord]:
        with self._database.read() as connection:
            cutoff_ms = min([clock.get_cutoff_ms(connection, _MIN_RETIRED_AGE_MS), *self._list_drain_times_ms()])
        return [
            record
            for record in self._bundle_registry.records_by_tag.values()
            if record.retired_at_ms and record.retired_at_ms < cutoff_ms
            if record.fitted_on or self._backlog_decoders.get_decoder(record)
        ]
