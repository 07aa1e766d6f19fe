"""The thesis's own detector: three evolved networks on 20x20 windows (Larkin, chapters 4 and 5)."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Detections, Floats, Ids, Pixels
from facewire_common.vision.evolved.engine import evaluate_columns, round_up_to_lanes
from facewire_common.vision.evolved.fixed import ONE, Fixed, to_real
from facewire_common.vision.evolved.merging import merge_windows, to_detections
from facewire_common.vision.evolved.pyramid import Pyramids
from facewire_common.vision.evolved.skin import SkinMap
from facewire_common.vision.evolved.spline import WEIGHTS_DIRECTORY
from facewire_common.vision.evolved.tables import Tables, read_networks
from facewire_common.vision.evolved.windows import LANDMARKS, Reals, Windows

ENSEMBLE_FILE = WEIGHTS_DIRECTORY / "ensemble.npz"
VOTE = "vote"
"""One linear neuron that weights the members' outputs by their precision, and subtracts the threshold."""
SIDE = 20
INPUTS = 292
SCALE_FACTOR = 1.2
ZOOM = 0.8
"""The thesis's window runs from brow to lip: it is this fraction of one that fits the whole face."""
MIN_WINDOWS = 3
"""A face needs this many windows to fire."""

_AXIS = np.arange(SIDE) - (SIDE - 1) / 2
_GRID = (_AXIS + 1j * _AXIS[:, None]).ravel()
OVAL_MASK: Ids = np.sort(np.argsort(np.hypot(_GRID.real / 0.92, _GRID.imag), kind="stable")[:INPUTS]).astype(np.int64)
"""The pixels that the mask leaves."""
INPUT_POSITIONS = _GRID[OVAL_MASK] / SIDE
"""Where each input lies in the window."""
_RAMPS = np.array([axis / np.linalg.norm(axis) for axis in (INPUT_POSITIONS.real, INPUT_POSITIONS.imag)], np.float32)


@njit(cache=True, nogil=True)
def _equalise(levels: NDArray[np.int16], counts: NDArray[np.int16], columns: Fixed) -> None:
    """Replace each level by its rank in its window, from -1 to 1."""
    inputs, windows = levels.shape
    for window in range(windows):
        counts[:] = 0
        for row in range(inputs):
            counts[levels[row, window] + 1] += 1
        for level in range(1, len(counts)):
            counts[level] += counts[level - 1]
        for row in range(inputs):
            level = levels[row, window]
            columns[row, window] = (counts[level] + counts[level + 1] - inputs) * ONE // inputs


def _correct_lighting(masked: Pixels) -> Fixed:
    values = masked.astype(np.float32)
    values -= _RAMPS.T @ (_RAMPS @ values)
    levels = np.clip(values + 64.5, 0, 383).astype(np.int16)
    columns: Fixed = np.empty_like(levels)
    _equalise(levels, np.empty(385, np.int16), columns)
    return columns


def preprocess_windows(columns: Pixels) -> Fixed:
    """Windows (400, n) as inputs (292, n): masked, less the best-fitting lighting gradient, and equalised."""
    return _correct_lighting(columns[OVAL_MASK])


class Ensemble:
    def __init__(self, networks: Mapping[str, Tables]) -> None:
        self._members = [tables for name, tables in networks.items() if name != VOTE]
        self._vote = networks[VOTE]

    def compute_margins(self, inputs: Fixed) -> Floats:
        """How far the weighted vote on each window lies above the threshold."""
        votes = np.concatenate([evaluate_columns(member, inputs) for member in self._members])
        return to_real(evaluate_columns(self._vote, votes)[0])

    def scan(
        self, pyramids: Pyramids, min_side_px: float, image_index: int = 0, skin: SkinMap | None = None
    ) -> tuple[Windows, Reals]:
        """The windows that fire, and their margins."""
        band_windows, margins = [], [np.empty(0)]
        for band in pyramids.iter_bands(SIDE, min_side_px, SCALE_FACTOR, image_index):
            windows, indices = band.select_windows(np.arange(band.count))
            if skin is not None:
                allowed = skin.allows(windows)
                windows, indices = windows[allowed], indices[allowed]
            pixel_indices = band.offsets[OVAL_MASK, None] + np.resize(indices, round_up_to_lanes(len(indices)))
            votes = self.compute_margins(_correct_lighting(band.pixels.take(pixel_indices)))[: len(indices)]
            band_windows.append(windows[votes >= 0])
            margins.append(votes[votes >= 0].astype(np.float64))
        return Windows.concatenate(band_windows), np.concatenate(margins)

    def detect(self, grey: Pixels, min_face_px: float = SIDE, skin: SkinMap | None = None) -> Detections:
        """Scores are mean margins. The landmarks are the mean positions for such a box."""
        windows, margins = self.scan(Pyramids([grey]), max(SIDE, min_face_px * ZOOM), skin=skin)
        faces, scores, sizes = merge_windows(windows, margins + 1 / ONE)
        is_confirmed = sizes >= MIN_WINDOWS
        return to_detections(
            faces[is_confirmed].to_image(LANDMARKS / ZOOM), scores[is_confirmed], grey.shape[1], grey.shape[0]
        )


@cache
def load_shipped_ensemble() -> Ensemble:
    return Ensemble(read_networks(ENSEMBLE_FILE))
