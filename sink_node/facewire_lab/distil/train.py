"""Training the projection, and measuring it on people that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facewire_common.codec import Codec
from facewire_common.datatypes import Floats, Ids, Pixels
from facewire_common.errors import ConfigError
from facewire_common.pretrained import build_projected_codec
from facewire_common.vision.models import Models
from facewire_common.vision.spec import NetworkSpec
from facewire_lab.distil.faces import Faces, blend_faces
from facewire_lab.distil.regression import Basis, Regression
from facewire_sink.recognition import ExecutionContext

# With more, the coarser step that fits the payload loses more than they add.
COMPONENTS = 96
_HOLDOUT_STRIDE = 4
_MIN_PEOPLE = 32
_BASIS_PHOTOS = 1500
_BATCH_SIZE = 3500
_FALSE_MATCH_RATES = (1e-1, 1e-2, 1e-3, 1e-4)
_MIN_TAIL_PAIRS = 10
_MAX_MEASURED_PHOTOS = 4000


class TrainingResult(NamedTuple):
    codec: Codec
    held_out_person_count: int
    true_accept_rates: tuple[float, ...]
    """For each row of the impostor table, the fraction of genuine pairs that exceed it."""


class Trainer:
    def __init__(self, student: Models, teacher: Models, context: ExecutionContext, seed: int = 0) -> None:
        """Raises ConfigError unless the teacher is a learned embedding."""
        if not teacher.profile.unit_length:
            raise ConfigError(f"{teacher.spec.name} gives no embedding to learn; use opencv or a model directory")
        self._student, self._teacher, self._context = student, teacher, context
        self._seeds = np.random.SeedSequence(seed)

    def train(self, faces: Faces, blends: int, directions: int) -> TrainingResult:
        """It is fitted without a quarter of the people, measured on them, and then fitted again with them.

        Raises ConfigError if there are too few.
        """
        people = np.unique(faces.labels)
        if not _MIN_PEOPLE <= len(people) < len(faces.labels):
            raise ConfigError(
                f"there are {len(faces.labels)} usable photos of {len(people)} people; give whole photos of at least "
                f"{_MIN_PEOPLE} people, a subdirectory with two or more for each; it does better with thousands"
            )
        is_held_out = np.isin(faces.labels, people[::_HOLDOUT_STRIDE])
        training, held_out = faces.select(~is_held_out), faces.select(is_held_out)
        network = self._student.spec.extractor
        assert isinstance(network, NetworkSpec)
        sample = self._extract(training.crops[:: 1 + len(training.crops) // _BASIS_PHOTOS])
        basis = Basis.fit(sample, network.description.shapes[-1][1], directions)
        regression = Regression(basis, self._teacher.profile.dimensions)
        self._add_photos(regression, training)
        self._add_blends(regression, training, blends // 3)
        measured = slice(_MAX_MEASURED_PHOTOS)
        vectors = build_projected_codec(regression.solve(COMPONENTS)).project(self._extract(held_out.crops[measured]))
        table, true_accept_rates = _measure_impostor_table(vectors, held_out.labels[measured])
        self._add_photos(regression, held_out)
        self._add_blends(regression, faces, blends - blends // 3)
        codec = build_projected_codec(regression.solve(COMPONENTS), table)
        return TrainingResult(codec, len(np.unique(held_out.labels[measured])), true_accept_rates)

    def _extract(self, crops: Sequence[Pixels] | Pixels) -> Floats:
        return np.stack(self._context.map("Extracting features", self._student.extract, list(crops)))

    def _add_photos(self, regression: Regression, faces: Faces) -> None:
        for start in range(0, len(faces.labels), 2 * _BATCH_SIZE):
            batch = slice(start, start + 2 * _BATCH_SIZE)
            for crops in (faces.crops[batch], faces.crops[batch, :, ::-1]):
                regression.add(self._extract(crops), faces.targets[batch], faces.labels[batch])

    def _add_blends(self, regression: Regression, faces: Faces, count: int) -> None:
        def make_blend(seed: np.random.SeedSequence) -> tuple[Pixels, Floats]:
            return blend_faces(faces.portraits, np.random.default_rng(seed), self._student, self._teacher)

        for start in range(0, count, _BATCH_SIZE):
            blended = self._context.map(
                "Blending faces", make_blend, self._seeds.spawn(min(_BATCH_SIZE, count - start))
            )
            regression.add(self._extract([crop for crop, _ in blended]), np.stack([target for _, target in blended]))


def _measure_impostor_table(vectors: Floats, labels: Ids) -> tuple[tuple[tuple[float, float], ...], tuple[float, ...]]:
    """From every pair of photos, since one photo of each person would not reach the lower false match rates."""
    cosines, is_lower_triangle = vectors @ vectors.T, np.tri(len(labels), k=-1, dtype=np.bool_)
    is_genuine = labels[:, np.newaxis] == labels
    impostors, genuine = cosines[is_lower_triangle & ~is_genuine], cosines[is_lower_triangle & is_genuine]
    rates = [rate for rate in _FALSE_MATCH_RATES if rate * len(impostors) >= _MIN_TAIL_PAIRS]
    if len(rates) < 2 or not len(genuine):
        raise ConfigError("the held-out people have too few photos to measure on; give more people, or more of each")
    table = tuple((rate, round(float(np.quantile(impostors, 1 - rate)), 3)) for rate in rates)
    return table, tuple(float((genuine > cosine).mean()) for _, cosine in table)
