"""Open-set classifier: SVMs rank candidates and a threshold accepts one. Runs on the sink and on `local` nodes."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats, Ids
from facewire_common.errors import MalformedBundleError
from facewire_common.vision.quality import LOW_QUALITY

# Magic and version, whether scores are cosines, whether there are SVMs, people, components, max_residual_norm.
_HEADER = struct.Struct("<6s??IId")
# Format 2 appends the thresholds by quality to format 1.
_MAGIC_BY_FORMAT = {1: b"FWCL\x00\x01", 2: b"FWCL\x00\x02"}
# Scores ranked at once: few enough to stay in the CPU's cache, enough to reuse each weight.
_BLOCK_SCORES = 1 << 18
_MIN_BLOCK_FACES = 64

REJECT_ALL_THRESHOLD = 2.0
"""Above every score."""
QUALITY_LEVELS = np.linspace(LOW_QUALITY, 1, 5)
"""The probe qualities at which thresholds are tabulated."""
_QUALITY_COLUMN_COUNT = len(QUALITY_LEVELS) + 1


class Matches(NamedTuple):
    candidate_ids: Ids
    """The best match, or 0 for nobody."""
    scores: Floats
    """From -1 to 1; higher is better."""
    accepted: NDArray[np.bool_]
    """Whether a stranger would rarely score so high."""
    thresholds: Floats
    """The score that would have named each candidate. Above 1 where none would."""
    low_quality: NDArray[np.bool_]
    """Whether the face is too poor to judge."""


@dataclass(frozen=True, eq=False)
class Classifier:
    """Immutable. Raises ValueError if its fields are inconsistent."""

    person_ids: Ids
    centre: Floats
    """(k,), subtracted from every vector first."""
    templates: Floats
    """(people, k). A face's score is its product with the template of its best match."""
    thresholds: Floats
    """(people,), the score at which a probe of quality 1 is named. Above 1 for those who never are."""
    cosine: bool = True
    """Whether vectors are scaled to unit length for scoring."""
    svm_weights: Floats | None = None
    """(people, k). Without them the templates rank."""
    svm_biases: Floats | None = None
    max_residual_norm: float = math.inf
    """For non-cosine scores, the typical upper limit of a face's norm orthogonal to its template.

    Non-faces exceed it and would score high by norm alone, so scores are divided by the squared excess ratio.
    """
    thresholds_by_quality: Floats | None = None
    """(people, 6): at each of QUALITY_LEVELS, then for unknown quality. None if `thresholds` apply at any quality."""

    def __post_init__(self) -> None:
        people, shape = self.person_ids.shape, (len(self.person_ids), len(self.centre))
        if self.templates.shape != shape or self.thresholds.shape != people:
            raise ValueError("there must be one template and one threshold for each person")
        svm_shapes = [None if part is None else part.shape for part in (self.svm_weights, self.svm_biases)]
        if svm_shapes not in ([None, None], [shape, people]):
            raise ValueError("there must be one SVM for each person, or none")
        by_quality = self.thresholds_by_quality
        if by_quality is not None and by_quality.shape != (*people, _QUALITY_COLUMN_COUNT):
            raise ValueError(f"thresholds_by_quality has shape {by_quality.shape}; expected one row for each person")

    @property
    def ranked_by(self) -> Literal["svm", "templates"]:
        return "templates" if self.svm_weights is None else "svm"

    @property
    def threshold(self) -> float:
        """The lowest score at which a probe of quality 1 is named, or 1 if nobody can be."""
        return float(self.thresholds.min(initial=1.0))

    def select_people(self, keep: NDArray[np.bool_]) -> Classifier:
        """Return the classifier of the people in the mask `keep`, without SVMs, which were trained on everybody."""
        by_quality = self.thresholds_by_quality
        return replace(
            self,
            person_ids=self.person_ids[keep],
            templates=self.templates[keep],
            thresholds=self.thresholds[keep],
            svm_weights=None,
            svm_biases=None,
            thresholds_by_quality=None if by_quality is None else by_quality[keep],
        )

    def match(
        self, vectors: Floats, qualities: Floats | None = None, excluded_person_ids: Ids | None = None
    ) -> Matches:
        """Classify (n, k) vectors. One that is zero or not finite has no candidate.

        `qualities` is NaN where unknown; None treats every face as sharp.
        `excluded_person_ids` holds, for each vector, one person id to exclude from its candidates.
        """
        vectors = np.asarray(vectors, np.float32)
        if vectors.ndim != 2 or vectors.shape[1] != len(self.centre):
            raise ValueError(f"this classifier takes vectors of shape (n, {len(self.centre)}), not {vectors.shape}")
        count = len(vectors)
        if not len(self.person_ids):
            scores, thresholds = np.zeros(count, np.float32), np.full(count, REJECT_ALL_THRESHOLD, np.float32)
            accepted = np.zeros(count, np.bool_)
            return Matches(np.zeros(count, np.int64), scores, accepted, thresholds, _flag_low_quality(qualities, count))
        with np.errstate(all="ignore"):
            rows = self._find_best_rows(vectors - self.centre, excluded_person_ids)
        return self._score(vectors, rows, qualities, excluded_person_ids)

    def rank(self, vector: Floats, count: int, quality: float | None = None) -> Matches:
        """Return up to `count` candidates for one (k,) vector, best first. Only the first can be accepted."""
        vectors = np.asarray(vector, np.float32)[np.newaxis]
        with np.errstate(all="ignore"):
            rows = np.argsort(-self._compute_margins(vectors - self.centre)[0], kind="stable")[:count]
        qualities = None if quality is None else np.full(len(rows), quality, np.float32)
        matches = self._score(vectors.repeat(len(rows), axis=0), rows, qualities)
        matches.accepted[1:] = False
        return Matches._make(column[matches.candidate_ids > 0] for column in matches)

    def _score(
        self, vectors: Floats, rows: NDArray[np.intp], qualities: Floats | None, excluded_person_ids: Ids | None = None
    ) -> Matches:
        """Score each vector against the person whose index is in `rows`."""
        with np.errstate(all="ignore"):
            centred = vectors - self.centre
            lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
            templates = self.templates[rows]
            scores = np.einsum("ij,ij->i", centred, templates)
            if self.cosine:
                scores /= np.maximum(lengths, 1e-30)
            else:
                residuals = lengths**2 - scores**2 / np.maximum(np.einsum("ij,ij->i", templates, templates), 1e-30)
                scores /= np.maximum(1, residuals / self.max_residual_norm / self.max_residual_norm)
            usable = np.isfinite(lengths + scores) & vectors.any(axis=1)
        if excluded_person_ids is not None:
            usable &= self.person_ids[rows] != excluded_person_ids
        scores = np.where(usable, np.minimum(np.maximum(scores, -1), 1), np.float32(0))
        thresholds, low_quality = self._interpolate_thresholds(rows, qualities), _flag_low_quality(qualities, len(rows))
        accepted = usable & ~low_quality & (scores >= thresholds)
        return Matches(self.person_ids[rows] * usable, scores, accepted, thresholds, low_quality)

    def _interpolate_thresholds(self, rows: NDArray[np.intp], qualities: Floats | None) -> Floats:
        table = self.thresholds_by_quality
        if qualities is None or table is None:
            return self.thresholds[rows]
        positions = np.interp(np.nan_to_num(qualities), QUALITY_LEVELS, np.arange(len(QUALITY_LEVELS)))
        columns = positions.astype(np.intp)
        lower, upper = table[rows, columns], table[rows, columns + 1]
        thresholds = np.where(np.isnan(qualities), table[rows, -1], lower + (positions - columns) * (upper - lower))
        return thresholds.astype(np.float32)

    def _compute_margins(self, centred: Floats) -> Floats:
        margins: Floats = centred @ (self.templates if self.svm_weights is None else self.svm_weights).T
        if self.svm_biases is not None:
            margins += self.svm_biases
        return margins

    def _find_best_rows(self, centred: Floats, excluded_person_ids: Ids | None) -> NDArray[np.intp]:
        best = np.empty(len(centred), np.intp)
        block = max(_MIN_BLOCK_FACES, _BLOCK_SCORES // len(self.person_ids))
        for start in range(0, len(centred), block):
            margins = self._compute_margins(centred[start : start + block])
            if excluded_person_ids is not None:
                margins[np.equal.outer(excluded_person_ids[start : start + block], self.person_ids)] = -np.inf
            margins.argmax(axis=1, out=best[start : start + block])
        return best

    def pack(self, format_version: Literal[1, 2] = 1) -> bytes:
        """Format 1, which every release reads, has one threshold per person: the one for unknown quality."""
        thresholds, by_quality = self.thresholds, self.thresholds_by_quality
        if by_quality is None:
            format_version = 1
        elif format_version == 1:
            thresholds, by_quality = by_quality[:, -1], None
        magic, has_svms = _MAGIC_BY_FORMAT[format_version], self.ranked_by == "svm"
        header = _HEADER.pack(magic, self.cosine, has_svms, *self.templates.shape, self.max_residual_norm)
        parts = (self.centre, thresholds, self.templates, self.svm_biases, self.svm_weights, by_quality)
        floats = (part.astype("<f4", copy=False).tobytes() for part in parts if part is not None)
        return b"".join((header, self.person_ids.astype("<i8").tobytes(), *floats))

    @classmethod
    def unpack(cls, data: bytes | memoryview) -> Classifier:
        """Raises MalformedBundleError."""
        if len(data) < _HEADER.size or _HEADER.unpack_from(data)[0] not in _MAGIC_BY_FORMAT.values():
            raise MalformedBundleError("the classifier is damaged, or comes from another release of Facewire")
        magic, cosine, has_svms, people, components, max_residual_norm = _HEADER.unpack_from(data)
        has_qualities = magic == _MAGIC_BY_FORMAT[2]
        sizes = [components, people, people * components, has_svms * people, has_svms * people * components]
        sizes.append(has_qualities * people * _QUALITY_COLUMN_COUNT)
        if not components or len(data) != _HEADER.size + 8 * people + 4 * sum(sizes):
            raise MalformedBundleError("the classifier is damaged: its length does not match its header")
        person_ids = np.frombuffer(data, "<i8", people, _HEADER.size)
        floats = np.frombuffer(data, "<f4", offset=_HEADER.size + 8 * people)
        if (person_ids < 1).any() or not np.isfinite(floats).all() or not max_residual_norm > 0:
            raise MalformedBundleError("the classifier is damaged: it holds values that are out of range")
        centre, thresholds, templates, biases, weights, by_quality = np.split(floats, np.cumsum(sizes)[:-1])
        return cls(
            person_ids,
            centre,
            templates.reshape(people, components),
            thresholds,
            cosine,
            weights.reshape(people, components) if has_svms else None,
            biases if has_svms else None,
            max_residual_norm,
            by_quality.reshape(people, _QUALITY_COLUMN_COUNT) if has_qualities else None,
        )


def _flag_low_quality(qualities: Floats | None, count: int) -> NDArray[np.bool_]:
    return np.zeros(count, np.bool_) if qualities is None else np.asarray(qualities, np.float32) < LOW_QUALITY
