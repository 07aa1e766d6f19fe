"""Keeps queued sightings decodable after an erasure has deleted the fitted bundle that coded them.

A fitted projection is computed from everybody's photos, so an erasure must delete it. Matching a payload needs only the
entropy coder's tables and the other people's classifier. Without the projection, neither can be compared with a face.
"""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facewire_common.bundle.codec_blobs import pack_codec, unpack_codec
from facewire_common.bundle.manifest import CodecDescription
from facewire_common.codec import Codec
from facewire_common.codec.projection import Projection
from facewire_common.recognition.classifier import Classifier
from facewire_sink.bundles.registry import BundleRecord, BundleRegistry
from facewire_sink.store import bundles
from facewire_sink.store.bundles import BACKLOG_DECODERS, StoredDecoder
from facewire_sink.store.database import Connection, Database


class BacklogDecoder(NamedTuple):
    codec: Codec
    """Good for `decode` only: its projection is all zeros."""
    classifier: Classifier


def _remove_projection(codec: Codec) -> Codec:
    count = codec.components
    zeros = Projection(np.zeros(1, np.float32), np.zeros((count, 1), np.int8), np.zeros(count, np.float32))
    return replace(codec, projection=zeros, person_ids=())


class BacklogDecoders:
    """Change them only under `CodecFittingService.lock_fitting`."""

    def __init__(self, database: Database, bundle_registry: BundleRegistry) -> None:
        self._database, self._bundle_registry = database, bundle_registry
        with database.read() as connection:
            self._read_decoders(connection)
        database.change_feed.subscribe(BACKLOG_DECODERS.name, self._read_decoders, include_local_changes=False)

    def _read_decoders(self, connection: Connection, _: object = None) -> None:
        decoders = {}
        for digest, stored in BACKLOG_DECODERS.read(connection).items():
            blobs = {blob_digest: bundles.read_blob(connection, blob_digest) for blob_digest in stored["blobs"]}
            codec = unpack_codec(CodecDescription.model_validate(stored["codec"]), blobs, dimensions=1)
            decoders[digest] = BacklogDecoder(codec, Classifier.unpack(blobs[stored["classifier"]]))
        self._decoders = decoders

    def get_decoder(self, record: BundleRecord) -> BacklogDecoder | None:
        return self._decoders.get(record.digest)

    def add_decoders(self, records: Collection[BundleRecord]) -> None:
        """Call once the erased people have left the recognisers, and before these bundles are deleted."""
        added = {}
        for record in records:
            loaded_bundle = self._bundle_registry.load(record)
            if loaded_bundle.codec is not None:
                added[record.digest] = BacklogDecoder(
                    _remove_projection(loaded_bundle.codec), loaded_bundle.get_classifier()
                )
        self._save_decoders(self._decoders | added)

    def retain_people(self, is_retained: Callable[[int], bool]) -> None:
        """Remove everybody else from the stored classifiers."""
        changed = {}
        for digest, decoder in self._decoders.items():
            mask = np.array([is_retained(person_id) for person_id in decoder.classifier.person_ids.tolist()], np.bool_)
            if not mask.all():
                changed[digest] = decoder._replace(classifier=decoder.classifier.select_people(mask))
        if changed:
            self._save_decoders(self._decoders | changed)

    def delete_decoders(self, records: Collection[BundleRecord]) -> None:
        if digests := self._decoders.keys() & {record.digest for record in records}:
            self._save_decoders({digest: self._decoders[digest] for digest in self._decoders.keys() - digests})

    def _save_decoders(self, decoders: dict[str, BacklogDecoder]) -> None:
        stored = {}
        with self._bundle_registry.lock_blobs():
            for digest, decoder in decoders.items():
                description, blobs = pack_codec(decoder.codec)
                packed_classifier = decoder.classifier.pack(format_version=2)
                classifier_digest = hashlib.sha256(packed_classifier).hexdigest()
                blobs[classifier_digest] = packed_classifier
                bundles.put_blobs(self._database, blobs)
                stored[digest] = StoredDecoder(
                    codec=description.model_dump(mode="json"), classifier=classifier_digest, blobs=list(blobs)
                )
            with self._database.write() as connection:
                BACKLOG_DECODERS.write(connection, stored)
                self._database.on_commit(lambda: setattr(self, "_decoders", decoders))
            self._bundle_registry.delete_unreferenced_blobs()
