"""Training the shipped cascade: each stage learns from the non-faces that the earlier ones let through."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from facewire_common.datatypes import Progress
from facewire_common.vision.evolved.cascade import (
    CASCADE_FILE,
    LOCATE,
    MARGIN_UNIT,
    MIN_FACE_PX,
    SCAN,
    SIFT,
    VERIFY,
    VERIFY_WEIGHT,
    Cascade,
    evaluate_fixed_point,
    get_window_side,
)
from facewire_common.vision.evolved.fixed import to_fixed, to_real
from facewire_common.vision.evolved.pyramid import standardise
from facewire_common.vision.evolved.tables import read_networks, write_networks
from facewire_common.vision.evolved.windows import Windows
from facewire_lab.evolve.examples import FaceSampler, NegativePool, NegativeSampler
from facewire_lab.evolve.photos import Photos
from facewire_lab.evolve.stages import STAGES, train_classifier, train_locator

PASS_FRACTIONS = {SCAN: 0.025, SIFT: 0.04}
"""Of the validation non-faces that reach each early stage. They determine the detection time."""
FALSE_PER_MEGAPIXEL = 0.1
"""On the validation scenes, at the default score."""

_COPIES = 14
_POOL = 1_500_000
_VALIDATION_POOL = 100_000
_MINING_FACE_PX = 16
_MINING_MARGIN = -1.0
"""The last stage also learns from windows that the one before it only just drops."""
_MIN_MARGIN = -8.0


class CascadeTraining:
    """`effort` scales the number of examples. A run resumes after its last finished network."""

    def __init__(self, training: Photos, validation: Photos, out: Path, seed: int, effort: float = 1.0) -> None:
        self._training, self._validation, self._seed, self._effort = training, validation, seed, effort
        self.file = out / CASCADE_FILE.name
        self.networks = read_networks(self.file) if self.file.exists() else {}
        self._faces = FaceSampler(training)

    @cached_property
    def _negatives(self) -> NegativeSampler:
        return NegativeSampler(
            self._training, round(_COPIES * min(1, self._effort)), np.random.default_rng([self._seed, 10])
        )

    @cached_property
    def _validation_negatives(self) -> NegativeSampler:
        return NegativeSampler(
            self._validation, round(_COPIES * min(1, self._effort)), np.random.default_rng([self._seed, 11])
        )

    def run(self, progress: Progress) -> None:
        for name in STAGES:
            if name not in self.networks:
                self.train(name, progress)
                write_networks(self.file, self.networks)

    def train(self, name: str, progress: Progress) -> None:
        rng = np.random.default_rng([self._seed, list(STAGES).index(name)])
        stage = replace(STAGES[name], examples=round(STAGES[name].examples * self._effort))

        def report_progress(fraction: float) -> None:
            progress(f"Training {name}", round(1000 * fraction), 1000)

        if name == LOCATE:
            self.networks[name] = train_locator(stage, self._faces, rng, report_progress)
            # A face's margin depends on the locator, so the last threshold cannot be set earlier.
            self.set_threshold(VERIFY)
            return
        pool = self._mine_negatives(name, self._negatives, round(_POOL * min(1, self._effort)), _MINING_MARGIN, rng)
        self.networks[name] = train_classifier(stage, self._faces, pool, rng, report_progress)
        if name != VERIFY:
            self.set_threshold(name)

    def set_threshold(self, name: str) -> None:
        """Shift a stage's first output, so that it is 0 at the threshold chosen on the validation photos."""
        tables = self.networks[name]
        if name == VERIFY:
            margins = np.sort(np.append(self._find_false_margins(_MIN_MARGIN), _MIN_MARGIN))[::-1]
            false_count = round(FALSE_PER_MEGAPIXEL * self._validation_negatives.megapixels)
            threshold = margins[min(false_count, len(margins) - 1)] / VERIFY_WEIGHT
        else:
            rng = np.random.default_rng([self._seed, 12])
            pool = self._mine_negatives(name, self._validation_negatives, 10 * _VALIDATION_POOL, 0, rng)
            columns = pool.extract_windows(
                np.sort(rng.integers(len(pool), size=_VALIDATION_POOL)), get_window_side(tables)
            )
            threshold = (
                np.quantile(evaluate_fixed_point(tables, standardise(columns))[0], 1 - PASS_FRACTIONS[name])
                * MARGIN_UNIT
            )
        biases = to_real(tables.biases)
        biases[-tables.outputs] -= threshold / MARGIN_UNIT
        self.networks[name] = replace(tables, biases=to_fixed(biases))

    def validate(self) -> dict[str, float]:
        """Recall on the held-out faces, false faces in the held-out scenes, and the landmarks' error."""
        cascade, faces = Cascade(self.networks), FaceSampler(self._validation)
        errors = []
        for index, landmarks in enumerate(self._validation.landmarks):
            true = faces.windows[index : index + 1]
            side = abs(true.spans[0])
            found = cascade.find_faces(faces.pyramids, side * np.exp(-0.5 - index % 10 / 30), 0, index)[0]
            found = found[np.abs(Windows.fit_to_landmarks(found).centres - true.centres) < 0.25 * side]
            if len(found):
                misses = found[0] - landmarks
                errors.append(np.abs(misses).mean() / abs(landmarks[1] - landmarks[0]))
        return {
            "faces": len(faces.windows),
            "recall": len(errors) / len(faces.windows),
            "false_per_megapixel": len(self._find_false_margins(0)) / self._validation_negatives.megapixels,
            "landmark_error_eye_spans": float(np.mean(errors)) if errors else float("nan"),
        }

    def _find_false_margins(self, min_margin: float) -> list[float]:
        cascade, negatives = Cascade(self.networks), self._validation_negatives
        found = (
            cascade.find_faces(negatives.pyramids, MIN_FACE_PX, min_margin, scene)[1]
            for scene in range(negatives.scenes)
        )
        return [margin for margins in found for margin in margins.tolist()]

    def _mine_negatives(
        self, name: str, negatives: NegativeSampler, max_count: int, min_margin: float, rng: np.random.Generator
    ) -> NegativePool:
        """Non-faces that pass the stages before this one."""
        if name == SCAN:
            return negatives.sample_uniformly(max_count, MIN_FACE_PX, rng)
        cascade = Cascade(self.networks)

        def find(image_index: int) -> Windows:
            windows = cascade.scan(negatives.pyramids, _MINING_FACE_PX * rng.uniform(1, 1.26), image_index)
            if name == SIFT:
                return windows[rng.random(len(windows)) < 0.3]
            windows, margins = cascade.run_stage(SIFT, negatives.pyramids, windows, image_index)
            return windows[margins >= min_margin]

        return negatives.gather(find, max_count, rng)
