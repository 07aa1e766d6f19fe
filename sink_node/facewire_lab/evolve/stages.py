"""Training one network of the cascade."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.evolved.cascade import LOCATE, MARGIN_UNIT, MOVE_UNIT, SCAN, SIFT, VERIFY
from facewire_common.vision.evolved.fixed import to_real
from facewire_common.vision.evolved.pyramid import standardise
from facewire_common.vision.evolved.tables import Tables
from facewire_common.vision.evolved.windows import LANDMARKS, Points, Windows
from facewire_lab.evolve.examples import Augmenter, FaceSampler, Jitter, NegativePool
from facewire_lab.evolve.gradient import ConvNet, Shape

_BATCH_SIZE = 128
_ROUND_SIZE = 8 * _BATCH_SIZE
"""Examples are made this many at a time."""
_LEARNING_RATE = 3e-3
_WARM_UP = 0.03
_REWEIGHT_INTERVAL = 64
_MIN_HARDNESS = 0.02


@dataclass(frozen=True)
class Stage:
    side: int
    shapes: tuple[Shape, ...]
    jitter: Jitter
    """How far off the windows that reach it may be."""
    examples: int
    regression_weight: float = 1.0
    """The weight of errors in the window's regression, against those in its classification."""


STAGES = {
    SCAN: Stage(12, (Shape(20, 12), Shape(5, 1)), Jitter(0.05, 0.08, 0.17), 4_000_000, 0.06),
    SIFT: Stage(
        16, (Shape(12, 4, 2), Shape(16, 3, 2), Shape(48, 3), Shape(5, 1)), Jitter(0.045, 0.08, 0.17), 5_000_000, 0.15
    ),
    VERIFY: Stage(
        24,
        (Shape(16, 4, 2), Shape(32, 3, 2), Shape(32, 3), Shape(96, 3), Shape(5, 1)),
        Jitter(0.035, 0.07, 0.13),
        6_000_000,
        0.15,
    ),
    LOCATE: Stage(
        32,
        (Shape(12, 4, 2), Shape(24, 3, 2), Shape(48, 3, 2), Shape(96, 3), Shape(10, 1)),
        Jitter(0.03, 0.055, 0.08),
        7_000_000,
    ),
}


def train_classifier(
    stage: Stage,
    faces: FaceSampler,
    pool: NegativePool,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
) -> Tables:
    """A network that tells faces from the pool's windows, and moves a window onto its face.

    Hard negatives are drawn more often, in proportion to their last score.
    """
    network, augment = ConvNet(stage.side, stage.shapes, rng), Augmenter(stage.side, rng)
    hardness = np.full(len(pool), 0.25)
    half = _ROUND_SIZE // 2
    is_face = np.arange(_ROUND_SIZE) % 2 == 0
    rounds = max(1, stage.examples // _ROUND_SIZE)
    for round_index in range(rounds):
        report_progress(round_index / rounds)
        if round_index % _REWEIGHT_INTERVAL == 0:
            probabilities = np.cumsum(hardness + _MIN_HARDNESS)
        indices = np.searchsorted(probabilities, np.sort(rng.random(half)) * probabilities[-1])
        rng.shuffle(indices)
        face_columns, points = faces.draw(half, stage.side, stage.jitter, rng, portraits=0.45)
        columns = np.empty((stage.side**2, _ROUND_SIZE), np.uint8)
        columns[:, 0::2], columns[:, 1::2] = face_columns, pool.draw(indices, stage.side, rng)
        fitted = Windows.fit_to_landmarks(points)
        moves = _encode_offsets(np.stack([fitted.centres, np.log(fitted.spans)], axis=1)).repeat(2, axis=1)

        def errors(outputs: Floats, batch: slice, moves: Floats = moves) -> Floats:
            misses = np.clip(outputs[1:] - moves[:, batch], -1, 1) * is_face[batch] * stage.regression_weight
            return np.vstack([expit(outputs[0]) - is_face[batch], misses], dtype=np.float32)

        inputs = _to_inputs(augment(columns))
        hardness[indices] = expit(_train_batches(network, inputs, errors, round_index / rounds)[0, 1::2])
    return network.unroll(inputs, np.array([1 / MARGIN_UNIT, 1, 1, 1, 1], np.float32))


def train_locator(
    stage: Stage, faces: FaceSampler, rng: np.random.Generator, report_progress: Callable[[float], None]
) -> Tables:
    """A network that regresses each landmark's offset from its mean position."""
    network, augment = ConvNet(stage.side, stage.shapes, rng), Augmenter(stage.side, rng)
    rounds = max(1, stage.examples // _ROUND_SIZE)
    for round_index in range(rounds):
        report_progress(round_index / rounds)
        columns, points = faces.draw(_ROUND_SIZE, stage.side, stage.jitter, rng, portraits=0.8)
        offsets = _encode_offsets(points - LANDMARKS)

        def errors(outputs: Floats, batch: slice, offsets: Floats = offsets) -> Floats:
            return np.asarray(np.clip(outputs - offsets[:, batch], -0.15, 0.15), np.float32)

        inputs = _to_inputs(augment(columns))
        _train_batches(network, inputs, errors, round_index / rounds)
    return network.unroll(inputs, np.ones(stage.shapes[-1].channels, np.float32))


def _to_inputs(columns: Pixels) -> Floats:
    return to_real(standardise(columns))


def _encode_offsets(points: Points) -> Floats:
    """Points (n, k) as the outputs (2k, n) that stand for them."""
    return (np.ascontiguousarray(points).view(np.float64).T / MOVE_UNIT).astype(np.float32)


def _train_batches(
    network: ConvNet, inputs: Floats, errors: Callable[[Floats, slice], Floats], fraction_done: float
) -> Floats:
    """One step for each batch of the inputs. Returns the outputs from before each step."""
    rate = _LEARNING_RATE * min((fraction_done + 1e-3) / _WARM_UP, 1 - fraction_done)
    outputs = []
    for start in range(0, inputs.shape[1], _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        layers = network.forward(inputs[:, batch])
        outputs.append(layers[-1][0, 0])
        network.descend(network.gradients(layers, errors(outputs[-1], batch) / np.float32(_BATCH_SIZE)), rate)
    return np.hstack(outputs)
