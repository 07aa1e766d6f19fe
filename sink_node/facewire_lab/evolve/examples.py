"""Samples face and non-face windows for training, by augmenting a few thousand photos."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from facewire_common.datatypes import Floats, Ids, Pixels
from facewire_common.vision.evolved.pyramid import Pyramids
from facewire_common.vision.evolved.windows import MIRRORED_ORDER, Points, Reals, Windows
from facewire_lab.evolve.photos import Photos

_STRETCH = 0.06
# A window this near a face, in position and in size, is neither a face nor a non-face.
_AMBIGUOUS_DISTANCE, _AMBIGUOUS_SIZE_RATIO = 0.35, 1.75


class Jitter(NamedTuple):
    """Standard deviations of a window's error: as a fraction of its side, as the log of its size, and in radians."""

    shift: float
    scale: float
    tilt: float

    def apply(self, windows: Windows, rng: np.random.Generator) -> Windows:
        across, down, scale, tilt = np.clip(rng.normal(size=(4, len(windows))), -2.5, 2.5)
        return windows.moved(self.shift * (across + 1j * down), self.scale * scale + 1j * self.tilt * tilt)


def _draw_stretches(count: int, rng: np.random.Generator) -> Reals:
    return np.asarray(np.exp(rng.normal(0, _STRETCH, count)) * rng.choice([-1, 1], count), np.float64)


class FaceSampler:
    def __init__(self, photos: Photos) -> None:
        self.photos = photos
        self.pyramids = Pyramids(photos.faces)
        self.windows = Windows.fit_to_landmarks(photos.landmarks)

    def draw(
        self, count: int, side: int, jitter: Jitter, rng: np.random.Generator, portraits: float = 0.5
    ) -> tuple[Pixels, Points]:
        """Columns, and the landmarks within each. About the fraction `portraits` comes from portraits, not crops."""
        is_portrait = self.photos.is_portrait
        whole, crops = int(is_portrait.sum()), int((~is_portrait).sum())
        probabilities = np.where(is_portrait, portraits / max(1, whole), (1 - portraits) / max(1, crops))
        indices = rng.choice(len(probabilities), count, p=probabilities / probabilities.sum())
        windows, stretches = jitter.apply(self.windows[indices], rng), _draw_stretches(count, rng)
        points = windows.from_image(self.photos.landmarks[indices])
        points = points.real / stretches[:, None] + 1j * points.imag
        points = np.where(stretches[:, None] < 0, points[:, MIRRORED_ORDER], points)
        return self.pyramids.extract_windows(windows, side, indices, stretches), points


@dataclass(frozen=True, eq=False)
class NegativePool:
    """Windows that hold no face."""

    pyramids: Pyramids
    image_indices: Ids
    windows: Windows

    def __len__(self) -> int:
        return len(self.image_indices)

    def extract_windows(self, indices: Ids, side: int) -> Pixels:
        return self.pyramids.extract_windows(self.windows[indices], side, self.image_indices[indices])

    def draw(self, indices: Ids, side: int, rng: np.random.Generator) -> Pixels:
        windows = Jitter(0.015, 0.025, 0.03).apply(self.windows[indices], rng)
        return self.pyramids.extract_windows(
            windows, side, self.image_indices[indices], _draw_stretches(len(indices), rng)
        )


class NegativeSampler:
    """Scenes, distorted copies of them, and whatever in the portraits is not a whole face."""

    def __init__(self, photos: Photos, copies: int, rng: np.random.Generator) -> None:
        self._load_photos = photos
        self._portraits = photos.is_portrait.nonzero()[0]
        scenes = [*photos.scenes, *(_distort(scene, rng) for _ in range(copies) for scene in photos.scenes)]
        self.scenes = len(scenes)
        self.megapixels = sum(scene.size for scene in scenes) / 1e6
        self.pyramids = Pyramids([*scenes, *(photos.faces[index] for index in self._portraits)])

    def gather(self, find: Callable[[int], Windows], max_count: int, rng: np.random.Generator) -> NegativePool:
        """What `find` proposes in each image, in a random order of images, until there are `max_count`."""
        parts, image_indices = [], []
        for image_index, windows in self._exclude_faces(find, rng):
            parts.append(windows)
            image_indices.append(np.full(len(windows), image_index))
            if (max_count := max_count - len(windows)) <= 0:
                break
        return NegativePool(self.pyramids, np.concatenate(image_indices), Windows.concatenate(parts))

    def sample_uniformly(self, count: int, min_side_px: float, rng: np.random.Generator) -> NegativePool:
        """Upright windows, with the distribution of positions and sizes that a scan has."""
        each = count / sum(self.pyramids.get_octave(image_index, 0).size for image_index in range(len(self.pyramids)))

        def find(image_index: int) -> Windows:
            height, width = self.pyramids.get_octave(image_index, 0).shape
            across, down, size = rng.random((3, 1 + int(each * height * width)))
            sides = np.minimum(min_side_px / np.sqrt(1 - size), min(height, width))
            return Windows(across * width + 1j * down * height, sides.astype(np.complex128))

        return self.gather(find, 2 * count, rng)

    def _exclude_faces(self, find: Callable[[int], Windows], rng: np.random.Generator) -> Iterator[tuple[int, Windows]]:
        for image_index in rng.permutation(len(self.pyramids)).tolist():
            windows = find(image_index)
            if image_index >= self.scenes:
                faces = self._load_photos.seen[self._load_photos.seen_in == self._portraits[image_index - self.scenes]]
                near = np.abs(windows.centres[:, None] - faces.centres) < _AMBIGUOUS_DISTANCE * np.abs(faces.spans)
                similar = np.abs(np.log(np.abs(windows.spans[:, None] / faces.spans))) < np.log(_AMBIGUOUS_SIZE_RATIO)
                windows = windows[~(near & similar).any(axis=1)]
            yield image_index, windows


def _distort(scene: Pixels, rng: np.random.Generator) -> Pixels:
    """A rotated, stretched and perhaps inverted or posterised copy holds other face-like patterns than the original."""
    height, width = scene.shape
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.3) * rng.integers(2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = np.diag(np.exp(rng.uniform(-0.2, 0.5, 2))) @ turn
    middle = np.array([width, height]) / 2
    affine = np.column_stack([matrix, middle - matrix @ middle])
    copy = cv2.warpAffine(scene, affine, (width, height), borderMode=cv2.BORDER_REFLECT)
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.4))
    if rng.random() < 0.25:
        levels = np.clip((levels - levels[int(np.median(copy))]) * rng.uniform(2, 8) + rng.uniform(0.5, 1), 0, 1)
    if rng.random() < 0.35:
        levels = 1 - levels
    return np.asarray(cv2.LUT(copy, np.rint(255 * levels).astype(np.uint8)), np.uint8)


class Augmenter:
    """Augments windows with blur, hard light, poor exposure, noise and occlusion."""

    def __init__(self, side: int, rng: np.random.Generator) -> None:
        self._side, self._rng = side, rng
        self._positions = np.linspace(-1, 1, side, dtype=np.float32)
        self._noise = rng.standard_normal(1 << 22, np.float32)

    def __call__(self, columns: Pixels) -> Pixels:
        rng, count = self._rng, columns.shape[1]

        def draw_strengths(probability: float, low: float, high: float) -> Floats:
            return np.asarray(rng.uniform(low, high, count) * (rng.random(count) < probability), np.float32)

        pixels = (columns.reshape(self._side, self._side, count) + np.float32(1)) * np.float32(1 / 256)
        ys, xs = self._positions[:, None, None], self._positions[:, None]
        hidden_x, hidden_y = (np.abs(axis - draw_strengths(1, -1, 1)) for axis in (xs, ys))
        radius = draw_strengths(0.15, 0.15, 0.4)
        np.copyto(pixels, np.roll(pixels[::-1], 1, axis=2), where=(hidden_x < radius) & (hidden_y < radius))
        pixels **= np.exp(draw_strengths(0.6, -0.7, 0.7))
        pixels *= np.exp(
            draw_strengths(0.4, -0.7, 0.7) * np.tanh(xs * draw_strengths(1, 1, 5) + draw_strengths(1, -1, 1))
        )
        pixels *= np.exp(draw_strengths(0.4, -0.5, 0.5) * ys + draw_strengths(0.4, -1.4, 0.7))
        np.minimum(pixels, 1, out=pixels)
        softness = draw_strengths(0.5, -0.15, 0.33)
        for lines in pixels, pixels.swapaxes(0, 1):
            lines[1:-1] += softness * (lines[2:] + lines[:-2] - 2 * lines[1:-1])
        start = rng.integers(len(self._noise) - pixels.size)
        noise = self._noise[start : start + pixels.size].reshape(pixels.shape)
        pixels += noise * (draw_strengths(0.4, 0, 0.25) * pixels[::3, ::3].std(axis=(0, 1)))
        return np.asarray(np.clip(pixels * 255, 0, 255), np.uint8).reshape(columns.shape)
