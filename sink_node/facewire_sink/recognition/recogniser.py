"""The gallery in memory, and a classifier for each space that nodes send in."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import joblib
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from facewire_common.codec import Codec
from facewire_common.datatypes import ExtractorProfile, Floats, GalleryFaces, Ids, Progress
from facewire_common.errors import ConflictError
from facewire_common.recognition.classifier import Classifier
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sink.recognition.calibration.impostor_scores import interpolate_threshold
from facewire_sink.recognition.feature_space import FeatureSpace, FitCache, GallerySnapshot, get_codec_key
from facewire_sink.recognition.gallery import Gallery
from facewire_sink.recognition.linalg.gram import compute_gram_matrix
from facewire_sink.recognition.model import check_rate
from facewire_sink.recognition.trainer import Trainer
from facewire_sink.recognition.training.context import ExecutionContext
from facewire_sink.recognition.training.fitting import CodecFit, check_request, fit_discriminant, fit_pca
from facewire_sink.recognition.training.hard_negatives import l2_normalise
from facewire_sink.recognition.training.training_set import TrainingSet

# Training is debounced. The delay grows with the work that a cancelled run would waste.
_DELAY_S = 0.3, 5.0
_DELAY_S_PER_VALUE = 5e-8
_MAX_WORKERS = 8
# Nodes that send no quality report the first frames of a visit, in which a face is often only 32 pixels high.
_UNMEASURED_SIGHTING_QUALITY = 0.42


@dataclass(frozen=True, eq=False)
class _GramCache:
    """The plain Gram matrix of the photos with these serials."""

    serials: Ids
    gram: Floats


class Recogniser:
    """Thread-safe. It does no I/O, and trains in a background thread.

    It limits the whole process's BLAS to one thread, and spreads long work over threads by itself. OpenBLAS has one
    pool: matching would queue behind training for it, and a program that exits while it is busy hangs for ever.
    """

    def __init__(self, profile: ExtractorProfile, stranger_rate: float) -> None:
        threadpool_limits(1, user_api="blas")
        self._profile = profile
        self._rate = check_rate(stranger_rate)
        self._workers = min(_MAX_WORKERS, joblib.cpu_count())
        self._lock = threading.RLock()
        self._gallery = Gallery.empty(profile.dimensions)
        self._next_serial = 0
        self._spaces: dict[str, FeatureSpace] = {}
        self._gram_cache: _GramCache | None = None
        self._fit_cache: FitCache | None = None
        self._trainer = Trainer(self._train)

    def add(
        self,
        person_ids: Ids,
        features: Floats,
        qualities: Floats | None = None,
        from_sighting: NDArray[np.bool_] | None = None,
    ) -> None:
        """Enrol (n, d) features, skipping those that are zero, not finite or below LOW_QUALITY.

        `qualities` is NaN where it has not been measured.
        """
        person_ids, features = np.asarray(person_ids, np.int64), np.asarray(features, np.float32)
        if not len(person_ids):
            return
        if features.shape != (len(person_ids), self._profile.dimensions) or person_ids.min() < 1:
            raise ValueError(f"give ids from 1, and features of shape ({len(person_ids)}, {self._profile.dimensions})")
        with np.errstate(all="ignore"):
            power = np.einsum("ij,ij->i", features, features)
        from_sighting = np.zeros(len(person_ids), np.bool_) if from_sighting is None else from_sighting
        qualities = np.full(len(person_ids), np.nan, np.float32) if qualities is None else qualities
        assumed_qualities = np.where(from_sighting, _UNMEASURED_SIGHTING_QUALITY, 1)
        qualities = np.where(np.isnan(qualities), assumed_qualities, qualities).astype(np.float32)
        faces = GalleryFaces(person_ids, features, qualities, from_sighting)
        usable = np.isfinite(power) & (power > 0) & (qualities >= LOW_QUALITY)
        if not usable.all():
            faces = GalleryFaces(person_ids[usable], features[usable], qualities[usable], from_sighting[usable])
        if self._profile.unit_length:
            faces = faces._replace(features=l2_normalise(faces.features))
        with self._lock:
            serials = self._next_serial + np.arange(len(faces.person_ids))
            self._next_serial += len(serials)
            self._set_gallery(self._gallery.add_faces(faces, serials))

    def remove(self, person_id: int) -> None:
        """After this returns, no classifier from this recogniser includes the person or was trained on their photos."""
        with self._lock:
            self._set_gallery(self._gallery.without(person_id))
        self.refresh()

    def replace(self, person_ids: Collection[int], faces: Iterable[GalleryFaces]) -> None:
        """Replace all faces of `person_ids` with `faces`, which may be empty. It gives the guarantee of `remove`."""
        with self._lock:
            self._set_gallery(self._gallery.without(*person_ids))
            for batch in faces:
                self.add(*batch)
        self.refresh()

    def merge(self, source_id: int, target_id: int) -> None:
        with self._lock:
            self._set_gallery(self._gallery.merged(source_id, target_id))
        self.refresh()

    def set_stranger_rate(self, rate: float) -> None:
        """Raises ConfigError if it is out of range."""
        self._rate = check_rate(rate)

    def prepare(self, codec: Codec | None) -> None:
        """Start serving a codec's space, or raw features for None, and return once its templates are ready."""
        if codec is not None and codec.dimensions != self._profile.dimensions:
            raise ValueError(f"the codec takes {codec.dimensions} features, not {self._profile.dimensions}")
        with self._lock:
            if (space := self._spaces.get(_get_space_key(codec))) is None:
                fit_cache = None
                if codec is not None and self._fit_cache is not None and self._fit_cache.space_id == codec.space_id:
                    fit_cache, self._fit_cache = self._fit_cache, None
                space = self._spaces[_get_space_key(codec)] = FeatureSpace(self._profile, codec, fit_cache)
                self._trainer.request(_DELAY_S[0])
            space.codec_keys.add(get_codec_key(codec))
        self._update_snapshot(space).classifier(self._rate, codec)

    def release(self, codec: Codec | None) -> None:
        """Free the space once every step that it was prepared for has been released."""
        with self._lock:
            if (space := self._spaces.get(_get_space_key(codec))) is not None:
                space.codec_keys.discard(get_codec_key(codec))
                if not space.codec_keys:
                    del self._spaces[_get_space_key(codec)]

    def refresh(self) -> None:
        """Return once every prepared space reflects all changes so far, at least with templates."""
        for space in self._list_spaces():
            self._update_snapshot(space)

    def classifier(self, codec: Codec | None, *, quantised: bool = True) -> Classifier:
        """Return the newest classifier, cached until a change, without waiting. Raises LookupError before `prepare`.

        It is for decoded vectors or, if not `quantised`, for those straight from `codec.project`.
        """
        space = self._spaces.get(_get_space_key(codec))
        if space is None or (snapshot := space.snapshot) is None:
            raise LookupError("this codec's space has not been prepared")
        return snapshot.classifier(self._rate, codec, quantised)

    def find_lookalikes(self, person_ids: Ids, features: Floats, codec: Codec | None = None) -> Ids:
        """For each new photo, the id of another person that it matches, or 0. Valid before or after `add`."""
        if not len(person_ids):
            return np.empty(0, np.int64)
        snapshot = self._update_snapshot(self._spaces.get(_get_space_key(codec)) or FeatureSpace(self._profile, codec))
        vectors = features if codec is None else codec.project(features)
        candidates, _, accepted, *_ = snapshot.classifier(self._rate, codec, False).match(vectors, None, person_ids)
        others: Ids = candidates * accepted
        return others

    def fit_codec(
        self, method: str, components: int | None = None, step: float | None = None, progress: Progress | None = None
    ) -> CodecFit:
        """Fit to the gallery as it is now, on the caller's thread. Raises ConfigError or ConflictError."""
        context = ExecutionContext(self._workers) if progress is None else ExecutionContext(self._workers, progress)
        check_request(self._build_training_set(self._gallery, context), method, components, step)
        with self._trainer.paused():
            gallery, self._fit_cache = self._gallery, None
            fitter = fit_pca if method == "pca" else fit_discriminant
            fit = fitter(self._build_training_set(gallery, context), components, step)
        false_match_rate = self._rate / len(fit.person_ids)
        if (
            self._profile.impostor_cosine
            and interpolate_threshold(fit.codec.impostor_scores, false_match_rate) == np.inf
        ):
            raise ConflictError(
                "the gallery is too small to calibrate a fitted codec for the site's stranger rate, so nobody would be "
                "named; enrol more people, or keep the model's own codec, which needs no fit"
            )
        with self._lock:
            if fit.reduced is not None and gallery is self._gallery:
                self._fit_cache = FitCache(fit.codec.space_id, gallery, fit.reduced)
        return replace(fit, reduced=None)

    def wait_trained(self, timeout_s: float | None) -> bool:
        """Wait until every prepared space's SVMs reflect all changes so far. False on a timeout."""
        return self._trainer.wait(timeout_s)

    def close(self) -> None:
        self._trainer.close()

    def _set_gallery(self, gallery: Gallery) -> None:
        if gallery is not self._gallery:
            if len(gallery.serials) < len(self._gallery.serials):
                self._gram_cache = None
            self._gallery, self._fit_cache = gallery, None
            values = len(gallery.serials) * gallery.rows.width
            self._trainer.request(float(np.clip(values * _DELAY_S_PER_VALUE, *_DELAY_S)))

    def _list_spaces(self) -> list[FeatureSpace]:
        with self._lock:
            return list(self._spaces.values())

    def _update_snapshot(self, space: FeatureSpace) -> GallerySnapshot:
        return space.update_snapshot(lambda: self._gallery, ExecutionContext(self._workers))

    def _build_training_set(self, gallery: Gallery, context: ExecutionContext) -> TrainingSet:
        """Raw features, with a Gram matrix that is extended as photos are added, not computed again."""

        def products(context: ExecutionContext) -> Floats:
            known = self._gram_cache
            if known is not None and not np.array_equal(known.serials, gallery.serials[: len(known.serials)]):
                known = None
            if known is None or len(known.serials) < len(gallery.serials):
                known = _GramCache(
                    gallery.serials, compute_gram_matrix(gallery.rows, context, known.gram if known else None)
                )
                with self._lock:
                    if np.array_equal(self._gallery.serials[: len(gallery.serials)], gallery.serials):
                        self._gram_cache = known
            return known.gram.copy()

        return gallery.to_training_set(products, context)

    def _train(self, progress: Progress) -> None:
        context = ExecutionContext(self._workers, progress)
        for space in self._list_spaces():
            space.update_snapshot(lambda: self._gallery, context)
        # The newest space is trained first, since nodes are about to use it.
        for space in reversed(self._list_spaces()):
            if space.codec_keys:
                space.train(self._build_training_set, context)


def _get_space_key(codec: Codec | None) -> str:
    """Invertible codecs share the raw feature space, and so its templates, SVMs and score scale."""
    return "" if codec is None or codec.is_invertible else f"{codec.method}:{codec.space_id}"
