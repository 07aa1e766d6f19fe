"""Immutable snapshots of the enrolled photos' features, raw or projected into a codec's space."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from facewire_common.codec import Codec
from facewire_common.datatypes import Floats, GalleryFaces, Ids
from facewire_sink.recognition.linalg.paged_matrix import PagedMatrix
from facewire_sink.recognition.training.context import SINGLE_THREADED, ExecutionContext
from facewire_sink.recognition.training.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class Gallery:
    """Immutable, so that training can read one snapshot while enrolment builds the next."""

    rows: PagedMatrix
    labels: Ids
    serials: Ids
    """A strictly increasing id for each photo, never reused."""
    qualities: Floats
    from_sighting: NDArray[np.bool_]

    @classmethod
    def empty(cls, width: int) -> Gallery:
        no_ids = np.empty(0, np.int64)
        return cls(PagedMatrix(width), no_ids, no_ids, np.empty(0, np.float32), np.empty(0, np.bool_))

    def add_faces(self, faces: GalleryFaces, serials: Ids) -> Gallery:
        return Gallery(
            self.rows.extended(faces.features),
            np.append(self.labels, faces.person_ids),
            np.append(self.serials, serials),
            np.append(self.qualities, faces.qualities),
            np.append(self.from_sighting, faces.from_sighting),
        )

    def to_training_set(
        self, gram: Callable[[ExecutionContext], Floats] | None = None, context: ExecutionContext = SINGLE_THREADED
    ) -> TrainingSet:
        return TrainingSet(
            self.rows, self.labels, gram, context, qualities=self.qualities, from_sighting=self.from_sighting
        )

    def starts_with(self, earlier: Gallery) -> bool:
        """Whether this snapshot differs from the earlier one only by appended photos."""
        count = len(earlier.serials)
        return np.array_equal(self.serials[:count], earlier.serials) and np.array_equal(
            self.labels[:count], earlier.labels
        )

    def without(self, *person_ids: int) -> Gallery:
        kept = ~np.isin(self.labels, person_ids)
        return self if kept.all() else self._select(kept, self.rows.kept(kept))

    def merged(self, source_id: int, target_id: int) -> Gallery:
        moved = self.labels == source_id
        return replace(self, labels=np.where(moved, target_id, self.labels)) if moved.any() else self

    def project(self, codec: Codec, earlier: Gallery, context: ExecutionContext) -> Gallery:
        """In a fitted codec's space, reusing the vectors in `earlier`.

        Someone enrolled after a discriminant fit has no direction of their own: their template would be a blend of
        other people's. They are omitted, and so are treated as strangers until the next fit.
        """
        served = np.isin(self.labels, codec.person_ids) if codec.person_ids else np.ones(len(self.labels), np.bool_)
        serials = self.serials[served]
        kept = np.isin(earlier.serials, serials)
        if not np.array_equal(earlier.serials[kept], serials[: kept.sum()]):
            # A merge has brought in older photos, so the order no longer holds.
            kept[:] = False
        rows = earlier.rows.kept(kept)
        pending = served.copy()
        pending[np.flatnonzero(served)[: len(rows)]] = False
        parts = [(page, pending[span]) for span, page in self.rows.spans() if pending[span].any()]
        for vectors in context.map(
            "Projecting the gallery", lambda part: codec.project(part[0] if part[1].all() else part[0][part[1]]), parts
        ):
            rows = rows.extended(vectors)
        return self._select(served, rows)

    def _select(self, mask: NDArray[np.bool_], rows: PagedMatrix) -> Gallery:
        return Gallery(rows, self.labels[mask], self.serials[mask], self.qualities[mask], self.from_sighting[mask])
