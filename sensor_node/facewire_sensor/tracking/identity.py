"""Decides whether looks show one person, to rejoin broken tracks and to avoid fusing two people's embeddings."""

from itertools import compress

import numpy as np

from facewire_common.datatypes import ExtractorProfile
from facewire_sensor.tracking.looks import Look, fuse_looks
from facewire_sensor.tracking.thumbnail import correlate_thumbnails

_DEFAULT_IMPOSTOR_COSINE = ((1e-2, 0.25), (1e-5, 0.47))
_SAME_CAMERA_MARGIN = 0.25
"""One camera's lighting raises impostor cosines, by up to this fraction of the gap from the table's maximum to 1."""
_SAME_TRACK_PRIOR = 0.7
_THUMBNAIL_THRESHOLDS = (0.88, 0.72)


class IdentityMatcher:
    def __init__(self, profile: ExtractorProfile) -> None:
        # The raw features of Bondi's networks are similar for all faces, so thumbnails replace them.
        self._uses_embeddings = profile.unit_length
        cosines = [cosine for _, cosine in profile.impostor_cosine or _DEFAULT_IMPOSTOR_COSINE]
        strict = max(cosines) + _SAME_CAMERA_MARGIN * (1 - max(cosines))
        self._thresholds = (strict, min(cosines)) if self._uses_embeddings else _THUMBNAIL_THRESHOLDS

    def measure_margin(self, first: list[Look], second: list[Look], prior: float) -> float:
        """Positive if the two sets show one person.

        `prior` is the other evidence for that. At 0 the threshold is one that different people practically never
        reach; at 1, one that about 1 pair in 100 does.
        """
        if self._uses_embeddings:
            # Only each set's best look is worth embedding for this.
            first, second = ([looks[0], *(x for x in looks[1:] if x.is_embedded)] for looks in (first, second))
            similarity = float(fuse_looks(first).features @ fuse_looks(second).features)
        else:
            similarity = max(correlate_thumbnails(one.thumbnail, other.thumbnail) for one in first for other in second)
        return similarity - self._get_threshold(prior)

    def _get_threshold(self, prior: float) -> float:
        return float(np.interp(prior, (0, 1), self._thresholds))

    def select_consistent(self, looks: list[Look]) -> list[Look]:
        """The largest subset that matches one of its members, with its most representative look first."""
        if not self._uses_embeddings:
            return looks
        features = np.stack([look.embedding.features for look in looks])
        matches = features @ features.T > self._get_threshold(_SAME_TRACK_PRIOR)
        group = list(compress(looks, matches[matches.sum(axis=1).argmax()]))
        fused = fuse_looks(group).features
        return sorted(group, key=lambda look: -look.utility * float(look.embedding.features @ fused))
