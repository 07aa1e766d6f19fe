"""Decodes the features that events store, each with the bundle that coded it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from facewire_common.datatypes import Floats
from facewire_sink.bundles.registry import BundleRegistry, LoadedBundle

StoredCode = tuple[int, bytes | None]
"""An event's `bundle_id` and `code` columns."""


class DecodedCodes(NamedTuple):
    loaded_bundle: LoadedBundle
    indices: list[int]
    """The position of each row of `vectors` in the input."""
    vectors: Floats
    """In the space of the bundle's codec. A damaged code gives zeros."""


class EventFeatureReader:
    """Its methods may load bundles, so call them without the database's locks."""

    def __init__(self, bundle_registry: BundleRegistry) -> None:
        self._bundle_registry = bundle_registry

    def decode_by_bundle(self, codes: Sequence[StoredCode], extractor_id: str | None = None) -> Iterator[DecodedCodes]:
        """Skips null codes, destroyed bundles and, if `extractor_id` is given, the bundles of other extractors."""
        groups: dict[int, dict[int, bytes]] = defaultdict(dict)
        for index, (bundle_id, code) in enumerate(codes):
            if code is not None:
                groups[bundle_id][index] = code
        for record in self._bundle_registry.records_by_tag.values():
            if record.bundle is None or not (group := groups.get(record.row_id)):
                continue
            if extractor_id in (None, record.bundle.models.profile.extractor_id):
                loaded_bundle = self._bundle_registry.load(record)
                if loaded_bundle.codec is not None:
                    yield DecodedCodes(loaded_bundle, list(group), loaded_bundle.codec.decode(list(group.values()))[0])

    def read_features(self, codes: Sequence[StoredCode]) -> Floats:
        """Unit-length features (n, d) under the site's current models. A row is zero where the event has none."""
        profile = self._bundle_registry.base.bundle.models.profile
        features = np.zeros((len(codes), profile.dimensions), np.float32)
        for loaded_bundle, indices, vectors in self.decode_by_bundle(codes, profile.extractor_id):
            if loaded_bundle.codec is not None and loaded_bundle.codec.is_invertible:
                features[indices] = loaded_bundle.codec.reconstruct(vectors) * vectors.any(axis=1, keepdims=True)
        return features
