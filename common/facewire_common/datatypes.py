"""Data types of the recognition pipeline: frames, detections, features and gallery faces."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Ids = NDArray[np.int64]
Box = tuple[int, int, int, int]
"""x1, y1, x2, y2 in pixels of the whole frame."""
Progress = Callable[[str, int, int], None]
"""Told the stage of some long work, the steps done and the steps in all."""


class LazyImage(Protocol):
    """A camera's or decoder's image, which is converted only on demand."""

    shape: tuple[int, int, int]

    def to_luma(self) -> Pixels:
        """(h, w). It may be a view with padded rows."""

    def to_bgr(self) -> Pixels: ...


@dataclass(frozen=True, eq=False)
class Frame:
    """One image from any source. It stays valid after the source has read later frames."""

    picture: Pixels | LazyImage
    index: int
    """Position in its source, from 0."""
    captured_at_ns: int
    """On `clock.monotonic_ns`, which never jumps."""
    scene_time_s: float | None = None
    """Presentation time from an arbitrary origin, independent of replay speed. None for a still image."""
    label: str | None = None
    """The subdirectory that a still image came from."""
    skipped_count: int = 0
    """How many frames just before this one were left undecoded."""
    was_still: bool = False
    """Whether they were skipped because the scene was still, and not merely because the frame rate is high."""

    def __post_init__(self) -> None:
        if isinstance(self.picture, np.ndarray) and (self.picture.dtype != np.uint8 or self.shape[2:] != (3,)):
            raise ValueError(f"a frame is uint8 (h, w, 3), not {self.picture.dtype} {self.shape}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.picture.shape

    @cached_property
    def pixels_bgr(self) -> Pixels:
        return self.picture if isinstance(self.picture, np.ndarray) else self.picture.to_bgr()

    @cached_property
    def motion_pixels(self) -> Pixels:
        """The cheapest form that shows motion: the luma (h, w) of a `LazyImage`, or else `pixels_bgr`."""
        return self.picture if isinstance(self.picture, np.ndarray) else self.picture.to_luma()


@dataclass(frozen=True, eq=False)
class Detections:
    """The faces in one image, in its pixel coordinates. No faces means length 0."""

    boxes_xyxy: Floats
    scores: Floats
    landmarks_xy: Floats
    """Eyes, nose tip and mouth corners, image-left first."""

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes_xyxy.shape != (count, 4) or self.landmarks_xy.shape != (count, 5, 2):
            raise ValueError("detections are boxes (n, 4), scores (n,) and landmarks (n, 5, 2)")

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def empty(cls) -> Detections:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty((0, 5, 2), np.float32))

    def box(self, index: int) -> Box:
        x1, y1, x2, y2 = (round(float(edge)) for edge in self.boxes_xyxy[index])
        return x1, y1, x2, y2


@dataclass(frozen=True)
class ExtractorProfile:
    """The properties of an extractor that the codec and the classifier depend on."""

    extractor_id: str
    """Changes whenever the features would. Features with different ids are never compared."""
    dimensions: int
    unit_length: bool
    """True for a learned embedding, which is coded and matched with no fitting."""
    impostor_cosine: tuple[tuple[float, float], ...] = ()
    """(false match rate, cosine threshold) rows, by descending rate. Empty if unmeasured."""


class GalleryFaces(NamedTuple):
    """Enrolled faces, one for each row."""

    person_ids: Ids
    features: Floats
    qualities: Floats
    """NaN where it has not been measured."""
    from_sighting: NDArray[np.bool_]
    """Whether the face was enrolled from an event, and so was filmed by one of the site's cameras."""
