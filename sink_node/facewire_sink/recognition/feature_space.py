"""Keeps the gallery and its classifier up to date in one space: raw features, or one codec's projection."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from facewire_common.codec import Codec
from facewire_common.datatypes import ExtractorProfile
from facewire_common.recognition.classifier import Classifier
from facewire_sink.recognition.gallery import Gallery
from facewire_sink.recognition.model import RecognitionModel, build_template_model, train_model
from facewire_sink.recognition.training.context import ExecutionContext
from facewire_sink.recognition.training.hard_negatives import SvmCache
from facewire_sink.recognition.training.training_set import TrainingSet

# Each node may have its own quantiser step. Their classifiers differ only in their thresholds.
_MAX_CLASSIFIERS = 256

CodecKey = tuple[str, float] | None


def get_codec_key(codec: Codec | None) -> CodecKey:
    return None if codec is None else (codec.space_id, codec.step)


@dataclass(frozen=True, eq=False)
class FitCache:
    """Reusable results of a codec fit: its input gallery, and the same photos in the new space."""

    space_id: str
    source: Gallery
    reduced: TrainingSet


@dataclass(frozen=True, eq=False)
class GallerySnapshot:
    """The model of one space for one version of the gallery."""

    source: Gallery
    projected: Gallery
    """The same, in this space."""
    training_set: TrainingSet
    model: RecognitionModel
    trained: bool
    classifiers: dict[tuple[float, CodecKey, bool], Classifier] = field(default_factory=dict)

    def classifier(self, stranger_rate: float, codec: Codec | None, quantised: bool = True) -> Classifier:
        key = (stranger_rate, get_codec_key(codec), quantised and codec is not None)
        if (known := self.classifiers.get(key)) is not None:
            return known
        if len(self.classifiers) >= _MAX_CLASSIFIERS:
            self.classifiers.clear()
        return self.classifiers.setdefault(key, self.model.classifier(stranger_rate, codec, quantised=quantised))


class FeatureSpace:
    def __init__(self, profile: ExtractorProfile, codec: Codec | None, fit_cache: FitCache | None = None) -> None:
        self.codec = codec if codec is not None and not codec.is_invertible else None
        self.codec_keys: set[CodecKey] = set()
        """The codecs that it was prepared for; None is raw features."""
        self.snapshot: GallerySnapshot | None = None
        self._lock = threading.Lock()
        """Serialises writers of `snapshot`. Readers take no lock."""
        self._profile = profile
        self._svm_cache: SvmCache = {}
        self._fit_cache = fit_cache

    def update_snapshot(self, get_gallery: Callable[[], Gallery], context: ExecutionContext) -> GallerySnapshot:
        """Serve the newest gallery, with templates unless nothing in this space has changed."""
        with self._lock:
            self.snapshot = self._build_snapshot(get_gallery(), context)
            return self.snapshot

    def train(self, raw_set: Callable[[Gallery, ExecutionContext], TrainingSet], context: ExecutionContext) -> None:
        """Train the snapshot's SVMs, unless it is replaced meanwhile. Not reentrant."""
        snapshot, fit_cache = self.snapshot, self._fit_cache
        if snapshot is None or snapshot.trained:
            return
        if fit_cache is not None and fit_cache.reduced.rows is snapshot.projected.rows:
            training = fit_cache.reduced
            training.context = context
        elif self.codec is None:
            training = raw_set(snapshot.projected, context)
        else:
            training = snapshot.projected.to_training_set(context=context)
        training, source = training.reuse_sums_from(snapshot.training_set), snapshot.source.to_training_set()
        model = train_model(training, self._profile, self.codec, self._svm_cache, source)
        with self._lock:
            self._fit_cache = None
            if self.snapshot is not None and self.snapshot.projected is snapshot.projected:
                self.snapshot = replace(self.snapshot, model=model, trained=True, classifiers={})

    def _build_snapshot(self, gallery: Gallery, context: ExecutionContext) -> GallerySnapshot:
        old = self.snapshot
        if old is not None and old.source is gallery:
            return old
        projected = gallery
        if self._fit_cache is not None and self._fit_cache.source is gallery:
            projected = replace(gallery, rows=self._fit_cache.reduced.rows)
        elif self.codec is not None:
            self._fit_cache = None
            projected = gallery.project(
                self.codec, old.projected if old else Gallery.empty(self.codec.components), context
            )
        training_set = projected.to_training_set()
        if old is not None and projected.starts_with(old.projected):
            if len(projected.labels) == len(old.projected.labels):
                return replace(old, source=gallery)
            training_set.reuse_sums_from(old.training_set)
        else:
            # Somebody may have been erased, and these were trained on their photos.
            self._svm_cache = {}
        model = build_template_model(training_set, self._profile, self.codec, gallery.to_training_set())
        return GallerySnapshot(gallery, projected, training_set, model, trained=len(training_set.person_ids) < 2)
