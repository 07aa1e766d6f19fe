"""What Larkin's block search saves against a full search."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Pixels
from facewire_common.errors import ConfigError
from facewire_lab.bench.video import read_frames
from facewire_sensor.motion.bits import Integers, pack
from facewire_sensor.motion.search import BLOCK, SEARCH_RADIUS, Matches, search

Mask = NDArray[np.bool_]

BINARISATIONS: dict[str, Callable[[Pixels], Mask]] = {
    "shape": lambda grey: cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1] > 0,
    "texture": lambda grey: grey > cv2.blur(grey, (17, 17)),
}
LOAD_CYCLES = 2 * BLOCK + 2 * SEARCH_RADIUS - 1

_FULL_OPERATIONS = (2 * SEARCH_RADIUS * BLOCK) ** 2
_ARRAY_READS = _FULL_OPERATIONS * 1.5206 / 4.0170
"""What the systolic array of the thesis's table 7.1 reads for as many operations."""


class FramePair(NamedTuple):
    current: Mask
    reference: Mask
    corners_xy: Integers
    """Of the blocks that hold both colours. Shape coding searches for no others, and they would bias the means."""


def iter_frame_pairs(video: Path, binarisation: str, every: int) -> Iterator[FramePair]:
    """One in `every` frames, with the frame before it. Raises ConfigError if none of them has a block to search."""
    if not video.is_file():
        raise ConfigError(f"{video} is not a file; give a video")
    blocks = 0
    for frames in islice(pairwise(read_frames(video)), 0, None, every):
        reference, current = (
            BINARISATIONS[binarisation](np.asarray(cv2.cvtColor(frame.pixels_bgr, cv2.COLOR_BGR2GRAY), np.uint8))
            for frame in frames
        )
        rows, columns = current.shape[0] // BLOCK, current.shape[1] // BLOCK
        white_counts = current[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).sum(axis=(1, 3))
        corners_xy = BLOCK * np.argwhere((white_counts > 0) & (white_counts < BLOCK**2))[:, ::-1]
        if len(corners_xy):
            blocks += len(corners_xy)
            yield FramePair(current, reference, corners_xy)
    if not blocks:
        raise ConfigError(f"{video} has no block to search; give a video of two frames or more that is not blank")


def count_cycles(matches: Matches) -> Integers:
    """What the hardware estimator takes for each block."""
    return LOAD_CYCLES + matches.positions + matches.steps


def measure_searches(videos: Sequence[Path], every: int = 1) -> list[dict[str, object]]:
    return [
        row
        for video in videos
        for binarisation in BINARISATIONS
        for row in _compare_searches(video, binarisation, every)
    ]


def _compare_searches(video: Path, binarisation: str, every: int) -> Iterator[dict[str, object]]:
    counts_by_mode: dict[str, list[Integers]] = {"exhaustive": [], "fast": []}
    for pair in iter_frame_pairs(video, binarisation, every):
        min_sads = _compute_min_sads(pair)
        for mode, counts in counts_by_mode.items():
            matches = search(pack(pair.current), pack(pair.reference), pair.corners_xy, fast=mode == "fast")
            # As in the thesis, each sub-block spends three operations on its totals at each position.
            operations = 2 * BLOCK**2 + 12 * matches.positions + matches.pixels
            reads = 2 * BLOCK**2 + BLOCK * (matches.positions - 1) + matches.pixels
            counts.append(np.column_stack([matches.sads == min_sads, operations, reads, count_cycles(matches)]))
    for mode, counts in counts_by_mode.items():
        exact, mean_operations, mean_reads, cycles = np.concatenate(counts).mean(axis=0).tolist()
        yield {
            "video": video.name,
            "binary": binarisation,
            "search": mode,
            "blocks": sum(map(len, counts)),
            "least_sad_percent": round(100 * exact, 2),
            "operations_saved_percent": round(100 - 100 * mean_operations / _FULL_OPERATIONS, 2),
            "reads_saved_percent": round(100 - 100 * mean_reads / (2 * _FULL_OPERATIONS), 2),
            "array_reads_saved_percent": round(100 - 100 * mean_reads / _ARRAY_READS, 2),
            "cycles": round(cycles),
        }


def _compute_min_sads(pair: FramePair) -> list[int]:
    """Each block's minimum SAD over every position, by OpenCV. For pixels of 0 and 1, squares are absolute values."""
    current, padded = pair.current.astype(np.uint8), np.pad(pair.reference, SEARCH_RADIUS).astype(np.uint8)
    side = BLOCK + 2 * SEARCH_RADIUS - 1
    return [
        round(cv2.matchTemplate(padded[y:, x:][:side, :side], current[y:, x:][:BLOCK, :BLOCK], cv2.TM_SQDIFF).min())
        for x, y in pair.corners_xy
    ]
