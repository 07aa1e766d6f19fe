"""Stores, loads, activates and deletes bundles: every one that a queued sighting may still name."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from facewire_common.bundle import Bundle, make_bundle
from facewire_common.clock import monotonic_s
from facewire_common.codec import Codec
from facewire_common.errors import CodecRequiredError
from facewire_common.pretrained import get_default_codec
from facewire_common.protocol.messages import get_bundle_tag
from facewire_common.recognition.classifier import Classifier
from facewire_common.vision.spec import ModelSpec
from facewire_sink.gallery.index import GalleryIndex
from facewire_sink.recognition import Recogniser
from facewire_sink.store import bundles, changes
from facewire_sink.store.database import Connection, Database

_IDLE_TIMEOUT_S = 120


class BundleRecord(NamedTuple):
    row_id: int
    """Events store it as `bundle_id`."""
    digest: str
    family: str
    """The digest of the bundle that this one differs from only in its quantiser step."""
    bundle: Bundle | None
    """None once deleted."""
    fitted_on: frozenset[int]
    """The ids of the people whose photos its codec was fitted on."""
    retired_at_ms: int | None


@dataclass(eq=False)
class LoadedBundle:
    """A bundle with its codec in memory, and the recogniser of its extractor."""

    record: BundleRecord
    bundle: Bundle
    codec: Codec | None
    recogniser: Recogniser
    used_at_s: float = field(default_factory=monotonic_s)

    def get_classifier(self) -> Classifier:
        return self.recogniser.classifier(self.codec)


def _shares_classifier(codec: Codec, other: Codec | None) -> bool:
    return other is not None and (codec.space_id, codec.step) == (other.space_id, other.step)


class BundleRegistry:
    """Bundles are unloaded only under the database's `state_lock`, so its holder may use any loaded bundle."""

    base: LoadedBundle
    """The bundle that needs no fitting. It has no codec where the extractor requires a fitted one."""
    current: LoadedBundle
    """The active bundle, which nodes are told to use."""

    def __init__(self, database: Database, spec: ModelSpec, gallery_index: GalleryIndex) -> None:
        self._database, self._spec, self.gallery_index = database, spec, gallery_index
        # Held while blobs are written, read or collected, which takes too long for the database's locks.
        self._blob_lock = threading.RLock()
        self._loaded: dict[str, LoadedBundle] = {}
        self._step_variants: dict[float, LoadedBundle] = {}
        self.records_by_tag: dict[bytes, BundleRecord] = {}
        """By bundle tag."""
        database.change_feed.subscribe(changes.BUNDLES, self._read_records)

    def start(self) -> None:
        """Store the default bundle, activate it or the site's fitted one, and delete unreferenced blobs."""
        with self.lock_blobs():
            self.reload_records()
            with self._database.read() as connection:
                previous = self.records_by_tag.get(get_bundle_tag(bundles.ACTIVE_BUNDLE.read(connection)))
                digests = bundles.QUANTISED_EMBEDDER.read(connection).values()
            self.quantised_embedder = next(map(bytes.fromhex, digests), None)
            """The digest of the blob that nodes fetch in place of the embedder's ONNX file, if there is one."""
            self.base = self.current = self.store_bundle(get_default_codec(self._spec))
            self.activate_bundle(self._restore_fitted_bundle(previous) or self.base)
            self.delete_unreferenced_blobs()

    def _restore_fitted_bundle(self, record: BundleRecord | None) -> LoadedBundle | None:
        """A fitted codec survives any change of models that keeps the extractor."""
        if record is None or record.bundle is None or not record.fitted_on:
            return None
        if record.bundle.models.profile.extractor_id != self._spec.profile.extractor_id:
            return None
        fitted = self.load(record)
        return fitted if record.bundle.models == self._spec else self.store_bundle(fitted.codec, record.fitted_on)

    @contextmanager
    def lock_blobs(self) -> Iterator[None]:
        """Keep every sink from collecting the blobs of a bundle that is half stored. Reentrant."""
        with self._database.job_lock("shelf"), self._blob_lock:
            yield

    def reload_records(self) -> None:
        """Read `entries` again, after a change to the bundles table."""
        with self._database.state_lock, self._database.read() as connection:
            self._read_records(connection)

    def _read_records(self, connection: Connection, _: object = None) -> None:
        self.records_by_tag = {
            get_bundle_tag(row.digest): BundleRecord(
                row_id=row.id,
                digest=row.digest,
                family=row.family,
                bundle=Bundle.parse(row.manifest) if row.manifest else None,
                fitted_on=frozenset(row.fitted_on),
                retired_at_ms=row.retired_at,
            )
            for row in bundles.list_bundles(connection)
        }

    def sync_active_bundle(self) -> None:
        """Switch to the bundle that another sink has activated, and unload those that it has deleted."""
        with self._blob_lock:
            with self._database.read() as connection:
                record = self.records_by_tag[get_bundle_tag(bundles.ACTIVE_BUNDLE.read(connection))]
            if record.digest != self.current.bundle.id and record.bundle is not None:
                active = self.load(record)
                self.gallery_index.prepare_feature_matcher(active.codec)
                self._set_current(active)
            deleted = {record.digest for record in self.records_by_tag.values() if record.bundle is None}
            self._unload_bundles(deleted - {self.current.bundle.id})

    def _set_current(self, active: LoadedBundle) -> None:
        with self._database.state_lock:
            self.current, self._step_variants = active, {active.codec.step: active} if active.codec else {}
            self.gallery_index.set_active_codec(active.codec)

    def store_bundle(
        self, codec: Codec | None, fitted_on: Collection[int] = (), family: str | None = None
    ) -> LoadedBundle:
        """Store and load a bundle of the site's models and `codec`, without activating it."""
        bundle, blobs = make_bundle(self._spec, codec)
        recogniser = self.gallery_index.recogniser
        with self.lock_blobs():
            recogniser.prepare(codec)
            bundles.put_blobs(self._database, {**blobs, bundle.id: bundle.manifest})
            with self._database.write() as connection:
                bundles.put_bundle(connection, bundle.id, family or bundle.id, bundle.manifest, fitted_on)
            self.reload_records()
            record = self.records_by_tag[get_bundle_tag(bundle.id)]
            return self._loaded.setdefault(bundle.id, LoadedBundle(record, bundle, codec, recogniser))

    def activate_bundle(self, loaded_bundle: LoadedBundle) -> None:
        with self.lock_blobs():
            self.gallery_index.prepare_feature_matcher(loaded_bundle.codec)
            with self._database.write() as connection:
                bundles.ACTIVE_BUNDLE.write(connection, loaded_bundle.bundle.id)
                bundles.retire_other_families(connection, loaded_bundle.bundle.id)
                self._database.on_commit(partial(self._set_current, loaded_bundle))
                self._database.on_commit(self.reload_records)

    def ensure_step_variant(self, step: float) -> None:
        """Store and load the active bundle with another quantiser step. Raises ConfigError."""
        if step in self._step_variants:
            return
        with self.lock_blobs():
            self.sync_active_bundle()
            current = self.current
            if current.codec is None:
                raise CodecRequiredError("this site has no codec yet, so a quantiser step cannot be set")
            if step not in self._step_variants:
                fitted_on = self.records_by_tag[get_bundle_tag(current.bundle.id)].fitted_on
                variant = self.store_bundle(current.codec.with_step(step), fitted_on, current.bundle.id)
                self._step_variants[step] = variant

    def get_step_variant(self, step: float) -> LoadedBundle | None:
        return self._step_variants.get(step)

    def get_loaded(self, record: BundleRecord) -> LoadedBundle | None:
        if (loaded_bundle := self._loaded.get(record.digest)) is not None:
            loaded_bundle.used_at_s = monotonic_s()
        return loaded_bundle

    def load(self, record: BundleRecord) -> LoadedBundle:
        """Slow the first time. A bundle of earlier models is matched against the features that they extracted."""
        assert record.bundle is not None
        with self._blob_lock:
            if (loaded_bundle := self.get_loaded(record)) is None:
                with self._database.read() as connection:
                    codec = record.bundle.load_codec(cache(partial(bundles.read_blob, connection)))
                recogniser = self.gallery_index.load_recogniser(record.bundle.models.profile)
                recogniser.prepare(codec)
                loaded_bundle = self._loaded[record.digest] = LoadedBundle(record, record.bundle, codec, recogniser)
            return loaded_bundle

    def _unload_bundles(self, digests: Collection[str]) -> None:
        with self._database.state_lock:
            for digest in self._loaded.keys() & digests:
                unloaded = self._loaded.pop(digest)
                siblings = [other for other in self._loaded.values() if other.recogniser is unloaded.recogniser]
                if unloaded.codec and not any(_shares_classifier(unloaded.codec, other.codec) for other in siblings):
                    unloaded.recogniser.release(unloaded.codec)
            self.gallery_index.retain_recognisers(
                {loaded.bundle.models.profile.extractor_id for loaded in self._loaded.values()}
            )

    def unload_idle(self, idle_timeout_s: float = _IDLE_TIMEOUT_S) -> None:
        with self._blob_lock:
            in_use = {self.base, self.current, *self._step_variants.values()}
            idle = [loaded for loaded in self._loaded.values() if monotonic_s() - loaded.used_at_s >= idle_timeout_s]
            self._unload_bundles({loaded.bundle.id for loaded in idle if loaded not in in_use})
            self.gallery_index.release_raw_features()

    def delete_bundles(self, records: Collection[BundleRecord]) -> None:
        """Delete those of `records` that are not active, with their blobs."""
        with self.lock_blobs():
            self.sync_active_bundle()
            digests = {record.digest for record in records if record.family != self.current.bundle.id}
            with self._database.write() as connection:
                bundles.delete_manifests(connection, digests)
                bundles.delete_other_blobs(connection, self._list_referenced_blobs(connection, digests))
                self._database.on_commit(partial(self._unload_bundles, digests))
                self._database.on_commit(self.reload_records)

    def delete_unreferenced_blobs(self) -> None:
        self.delete_bundles(())

    def _list_referenced_blobs(self, connection: Connection, deleted_digests: Collection[str]) -> set[str]:
        # Only nodes need the model files of earlier bundles, and they have them already.
        blobs = {*self._spec.blobs, *bundles.QUANTISED_EMBEDDER.read(connection).values()}
        for record in self.records_by_tag.values():
            if record.bundle is not None and record.digest not in deleted_digests:
                blobs |= {record.digest, *(record.bundle.codec.blobs if record.bundle.codec else ())}
        return blobs.union(*(decoder["blobs"] for decoder in bundles.BACKLOG_DECODERS.read(connection).values()))
