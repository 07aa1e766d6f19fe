"""The shipped detector: a cascade of three networks, each of which rejects windows and regresses the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from facewire_common.datatypes import Detections, Floats, Pixels
from facewire_common.vision.evolved.engine import evaluate_columns
from facewire_common.vision.evolved.fixed import Fixed, to_real
from facewire_common.vision.evolved.merging import merge_windows, to_detections
from facewire_common.vision.evolved.pyramid import Pyramids, standardise, standardise_band
from facewire_common.vision.evolved.skin import SkinMap
from facewire_common.vision.evolved.spline import WEIGHTS_DIRECTORY
from facewire_common.vision.evolved.tables import Tables, read_networks
from facewire_common.vision.evolved.windows import LANDMARKS, Points, Reals, Windows, mirror_landmarks

Evaluate = Callable[[Tables, Fixed], Floats]
"""Turns a network and its inputs (inputs, windows) into its outputs (outputs, windows)."""

CASCADE_FILE = WEIGHTS_DIRECTORY / "cascade.npz"
SCAN, SIFT, VERIFY, LOCATE = "scan", "sift", "verify", "locate"
MIN_SCORE = 0.8
MIN_FACE_PX = 20
SCALE_FACTOR = 2 ** (1 / 3)
"""The ratio between the window sizes that are scanned."""
MARGIN_UNIT = 4.0
"""A stage's first output times this is its log odds above its threshold. The next four move the window."""
MOVE_UNIT = 0.1
"""Of a window's side, for each unit of an output that moves a window or a landmark."""
VERIFY_WEIGHT = 0.75
"""The weight of the `verify` stage in a face's margin."""

# A face's margin also counts the `sift` stage and the landmarks' spread between views, as a fraction of the window's
# side: on a non-face the locator has nothing to converge on. docs/theses/detector.md says how the weights were fitted.
_SIFT_WEIGHT, _LOG_SPREAD_WEIGHT, _NEUTRAL_SPREAD = 0.3, -2.2, 0.008
# Scores fall quickly below the threshold, where nearly all windows are negatives. Above it they rise slowly, so that a
# clear face outranks a half-hidden one, and a print on a shirt stays under the tracker's threshold.
_SCORE_SCALE_BELOW, _SCORE_SCALE_ABOVE = 2.5, 10.0
_MERGING_SLOPE = 0.5
_RESCORING_MARGIN = 2.0
"""Windows this far below the last threshold are still merged and scored from several views."""
_BATCH_SIZE = 1024
# Test-time augmentation: four shifts, each also mirrored. Their errors are partly independent, so the mean is better.
_VIEW_SHIFTS = np.array([0.02 + 0.02j, -0.02 + 0.02j, 0.02 - 0.02j, -0.02 - 0.02j]).repeat(2)
_VIEW_LOG_SCALES = np.array([0.04, -0.04, -0.04, 0.04], np.complex128).repeat(2)
_VIEW_STRETCHES = np.array([1.0, -1.0] * 4)
_VIEW_COUNT = len(_VIEW_SHIFTS)


def evaluate_fixed_point(tables: Tables, columns: Fixed) -> Floats:
    return to_real(evaluate_columns(tables, columns))


def get_window_side(tables: Tables) -> int:
    return math.isqrt(tables.inputs)


@cache
def load_shipped_networks() -> dict[str, Tables]:
    return read_networks(CASCADE_FILE)


class Cascade:
    """Thread-safe."""

    def __init__(self, networks: Mapping[str, Tables] | None = None, evaluate: Evaluate = evaluate_fixed_point) -> None:
        self._networks = load_shipped_networks() if networks is None else networks
        self._evaluate = evaluate

    def detect(
        self,
        grey: Pixels,
        min_score: float = MIN_SCORE,
        min_face_px: float = MIN_FACE_PX,
        skin: SkinMap | None = None,
    ) -> Detections:
        """Faces of every size from `min_face_px`, hairline to chin. Best score first; boxes are clipped."""
        if not grey.size:
            return Detections.empty()
        landmarks, margins = self.find_faces(Pyramids([grey]), min_face_px, _score_to_margin(min_score), skin=skin)
        if not len(margins):
            return Detections.empty()
        return to_detections(landmarks, _margins_to_scores(margins), grey.shape[1], grey.shape[0])

    def find_faces(
        self,
        pyramids: Pyramids,
        min_face_px: float,
        min_margin: float,
        image_index: int = 0,
        skin: SkinMap | None = None,
    ) -> tuple[Points, Reals]:
        """The landmarks (n, 5) of each face, and its margin above the default threshold."""
        windows = self.scan(pyramids, min_face_px, image_index)
        if skin is not None:
            windows = windows[skin.allows(windows)]
        min_verify_margin = min_margin - _RESCORING_MARGIN
        for stage, floor in (SIFT, 0), (VERIFY, min_verify_margin):
            windows, margins = self.run_stage(stage, pyramids, windows, image_index)
            windows, margins = windows[margins >= floor], margins[margins >= floor]
            if not len(windows):
                return np.empty((0, len(LANDMARKS)), np.complex128), margins
        windows = merge_windows(windows, np.exp(_MERGING_SLOPE * margins))[0]
        margins = self._average_view_margins(VERIFY, pyramids, windows, image_index)
        windows, margins = windows[margins >= min_verify_margin], margins[margins >= min_verify_margin]
        view_landmarks = self._locate_in_views(pyramids, windows, image_index)
        landmarks = view_landmarks.mean(axis=1)
        spreads = np.abs(view_landmarks - landmarks[:, None]).mean(axis=(1, 2)) / np.abs(windows.spans)
        margins = (
            VERIFY_WEIGHT * margins
            + _SIFT_WEIGHT * self._average_view_margins(SIFT, pyramids, windows, image_index)
            + _LOG_SPREAD_WEIGHT * np.log(spreads / _NEUTRAL_SPREAD)
        )
        return landmarks[margins >= min_margin], margins[margins >= min_margin]

    def scan(self, pyramids: Pyramids, min_face_px: float, image_index: int = 0) -> Windows:
        """The windows that pass the first stage."""
        tables = self._networks[SCAN]
        band_windows, band_outputs = [], [np.empty((tables.outputs, 0), np.float32)]
        # Each size also covers faces half a step smaller.
        for band in pyramids.iter_bands(
            get_window_side(tables), min_face_px * math.sqrt(SCALE_FACTOR), SCALE_FACTOR, image_index
        ):
            outputs = self._evaluate(tables, standardise_band(band))
            windows, indices = band.select_windows((outputs[0] >= 0).nonzero()[0])
            band_windows.append(windows)
            band_outputs.append(outputs[:, indices])
        return _apply_regression(
            Windows.concatenate(band_windows), np.concatenate(band_outputs, axis=1, dtype=np.float64)
        )

    def run_stage(
        self, stage: str, pyramids: Pyramids, windows: Windows, image_index: int = 0
    ) -> tuple[Windows, Reals]:
        """The windows after a stage's regression, and their log odds above its threshold."""
        outputs = self._evaluate_stage(stage, pyramids, windows, image_index, np.ones(len(windows)))
        return _apply_regression(windows, outputs), outputs[0] * MARGIN_UNIT

    def locate(self, pyramids: Pyramids, windows: Windows, image_index: int = 0) -> Points:
        """The landmarks (n, 5) of the faces in some windows."""
        return np.asarray(self._locate_in_views(pyramids, windows, image_index).mean(axis=1), np.complex128)

    def _locate_in_views(self, pyramids: Pyramids, windows: Windows, image_index: int) -> Points:
        """Each view's estimate of the landmarks, as (n, views, 5) in the image."""
        views, stretches = _make_views(windows)
        outputs = self._evaluate_stage(LOCATE, pyramids, views, image_index, stretches)
        points = LANDMARKS + MOVE_UNIT * (outputs[0::2] + 1j * outputs[1::2]).T
        points = np.where(stretches[:, None] < 0, mirror_landmarks(points), points)
        return views.to_image(points).reshape(-1, _VIEW_COUNT, len(LANDMARKS))

    def _average_view_margins(self, stage: str, pyramids: Pyramids, windows: Windows, image_index: int) -> Reals:
        views, stretches = _make_views(windows)
        outputs = self._evaluate_stage(stage, pyramids, views, image_index, stretches)
        return np.asarray(outputs[0].reshape(-1, _VIEW_COUNT).mean(axis=1) * MARGIN_UNIT, np.float64)

    def _evaluate_stage(
        self, stage: str, pyramids: Pyramids, windows: Windows, image_index: int, stretches: Reals
    ) -> Reals:
        tables = self._networks[stage]
        outputs = np.empty((tables.outputs, len(windows)))
        for start in range(0, len(windows), _BATCH_SIZE):
            batch = slice(start, min(start + _BATCH_SIZE, len(windows)))
            columns = standardise(
                pyramids.extract_windows(windows[batch], get_window_side(tables), image_index, stretches[batch])
            )
            outputs[:, batch] = self._evaluate(tables, columns)[:, : batch.stop - start]
        return outputs


def _margins_to_scores(margins: Reals) -> Reals:
    return np.where(
        margins < 0,
        MIN_SCORE * np.exp(margins / _SCORE_SCALE_BELOW),
        1 - (1 - MIN_SCORE) * np.exp(-margins / _SCORE_SCALE_ABOVE),
    )


def _score_to_margin(score: float) -> float:
    if score < MIN_SCORE:
        return _SCORE_SCALE_BELOW * math.log(score / MIN_SCORE)
    return -_SCORE_SCALE_ABOVE * math.log((1 - score) / (1 - MIN_SCORE))


def _apply_regression(windows: Windows, outputs: Reals) -> Windows:
    return windows.moved(*(MOVE_UNIT * (outputs[1::2] + 1j * outputs[2::2])))


def _make_views(windows: Windows) -> tuple[Windows, Reals]:
    shifts, log_scales = np.tile(_VIEW_SHIFTS, len(windows)), np.tile(_VIEW_LOG_SCALES, len(windows))
    return windows.repeated(_VIEW_COUNT).moved(shifts, log_scales), np.tile(_VIEW_STRETCHES, len(windows))
