"""The state of one visit: where and when its face was seen, its best looks, and whether it is due for a report."""

from copy import copy

import numpy as np

from facewire_sensor.tracking.looks import Look
from facewire_sensor.tracking.thumbnail import correlate_thumbnails
from facewire_sensor.tracking.tracker import DISTANT_PX, Track

_CONFIRMATION_S = 0.25
_SETTLE_S = 0.95
"""A large face that has not improved for this long has stopped improving. A smaller one gets longer, if it moves."""
_IMPROVEMENT_RATIO = 1.08
_GOOD_UTILITY = 0.75
_MAX_GOOD_LOOK_PRIOR = 0.4
_FULL_DETAIL_PX = 112
_MIN_UTILITY_RATIO = 0.65
_MIN_LOOK_SPACING_S, _REDUNDANCY_FACTOR = 0.19, 0.85
"""Consecutive looks have the same errors, which fusion cannot average out."""
_LOST_TIMEOUT_S, _OCCLUDED_TIMEOUT_S, _POOR_TIMEOUT_S = 0.55, 2.5, 10.0
_MAX_INTERVALS = 32
# In face heights, and face heights a second.
_MAX_JITTER, _MAX_STATIC_SHIFT, _MAX_SPEED = 0.025, 0.1, 3.0


class VisitState:
    """It begins as one tracklet: a run of detections with no abrupt change of appearance. Merging adds others."""

    def __init__(self, track: Track, look_count: int) -> None:
        self.track, self.first, self.last = track, copy(track), copy(track)
        self.verified: Track | None = None
        """The track as it was when its identity was last checked. None until the visit is reported."""
        self.looks: list[Look] = []
        """The best so far, best first. They are frozen once reported as clear."""
        self.confident_s = 0.0
        self.unclear_utility = 0.0
        """The best look's utility when the visit was last judged too poor to name; otherwise 0."""
        self.is_near_edge = self.is_fixture = False
        self._look_count, self._static_s = look_count, 0.0
        self._improved_at_s, self._peaks = track.seen_at_s, np.zeros(2)
        self._intervals_s = [(track.seen_at_s, track.seen_at_s)]

    @property
    def is_confirmed(self) -> bool:
        return self.confident_s >= _CONFIRMATION_S

    @property
    def is_open(self) -> bool:
        """Whether a report may still follow."""
        return self.verified is None or self.unclear_utility > 0

    @property
    def is_static(self) -> bool:
        """Whether the face has stayed where it first appeared, apart from brief disturbances."""
        return self._static_s >= 0.8 * sum(end_s - start_s for start_s, end_s in self._intervals_s)

    def is_at_origin(self, track: Track, tolerance: float = _MAX_STATIC_SHIFT) -> bool:
        return track.face.box.measure_distance(self.first.face.box) < tolerance

    def observe(self, track: Track) -> None:
        if self.is_at_origin(track, _MAX_STATIC_SHIFT if track.face is self.last.face else _MAX_JITTER):
            self._static_s += track.seen_at_s - self.last.seen_at_s
        self.last = copy(track)
        self._intervals_s[-1] = self._intervals_s[-1][0], track.seen_at_s

    def offer_look(self, look: Look) -> None:
        """The evidence improves with a better look, and while the face is still approaching."""
        self._record_peaks(np.array([look.utility, min(look.face.box.height, _FULL_DETAIL_PX)]), look.at_s)
        self._merge_looks(look)

    def _merge_looks(self, *looks: Look) -> None:
        """Keep the best of the present looks and `looks`."""

        def get_gain(look: Look) -> float:
            is_redundant = any(abs(look.at_s - other.at_s) < _MIN_LOOK_SPACING_S for other in self.looks)
            return look.utility * (_REDUNDANCY_FACTOR if is_redundant else 1)

        candidates, self.looks = [*self.looks, *looks], []
        min_utility = _MIN_UTILITY_RATIO * max((look.utility for look in candidates), default=0)
        candidates = [look for look in candidates if look.utility >= min_utility]
        while candidates and len(self.looks) < self._look_count:
            self.looks.append(max(candidates, key=get_gain))
            candidates.remove(self.looks[-1])

    def is_due(self, now_s: float, *, flush: bool) -> bool:
        """Whether the evidence is good, has stopped improving or can wait no longer, by cheap measures alone."""
        best = self.looks[0]
        if self.verified is None and (flush or self.is_overdue(now_s)):
            return True
        if not self.is_open or best.defect or best.utility < _IMPROVEMENT_RATIO**2 * self.unclear_utility:
            return False
        if sum(look.utility >= _GOOD_UTILITY for look in self.looks) == self._look_count:
            return True
        if self.last.seen_at_s - self.last.stopped[1] >= _SETTLE_S:
            return now_s - self._improved_at_s >= _SETTLE_S / 2
        settle_s = np.interp(best.face.box.height, (DISTANT_PX / 2, _FULL_DETAIL_PX), (_POOR_TIMEOUT_S / 2, _SETTLE_S))
        return bool(now_s - self._improved_at_s >= settle_s)

    def is_overdue(self, now_s: float) -> bool:
        may_return = self.looks[0].face.box.height < DISTANT_PX and not self.is_near_edge
        timeout_s = _OCCLUDED_TIMEOUT_S if may_return else _LOST_TIMEOUT_S
        return now_s - self.last.seen_at_s > timeout_s or now_s - self._improved_at_s > _POOR_TIMEOUT_S

    def overlaps(self, other: "VisitState") -> bool:
        return any(a <= d and c <= b for a, b in self._intervals_s for c, d in other._intervals_s)

    def estimate_prior(self, later: "VisitState") -> float:
        """From 0 to 1: how strongly position and appearance suggest that `later` continues this visit."""
        end, start = self.last, later.first
        weaker, stronger = sorted((self, later), key=lambda visit: visit.looks[0].utility)
        if (gap_s := start.seen_at_s - end.seen_at_s) < 0:
            return 0.7 * (later.track is self.track)
        reach_px = (1 + _MAX_SPEED * gap_s) * min(start.face.box.height, end.face.box.height)
        if gap_s > _OCCLUDED_TIMEOUT_S or abs(start.face.box.centre - end.face.box.centre) > reach_px:
            return 0.0
        continuity = float(np.interp(correlate_thumbnails(start.thumbnail, end.thumbnail), (0.65, 0.9), (0, 1)))
        # A poor look scores low against all good looks, even the same person's. Losing it costs little.
        is_expendable = weaker.verified is None and (
            weaker.looks[0].face.box.height < DISTANT_PX or weaker.looks[0].utility < 0.7 * stronger.looks[0].utility
        )
        # Two good looks of one person have a high cosine, so a similar thumbnail must not override a low one.
        if weaker.looks[0].utility >= _GOOD_UTILITY:
            continuity = min(continuity, _MAX_GOOD_LOOK_PRIOR)
        return max(continuity, 0.7 if is_expendable else 0.2)

    def absorb(self, other: "VisitState") -> None:
        earlier, later = sorted((self, other), key=lambda visit: visit.first.seen_at_s)
        earlier._record_peaks(later._peaks, later._improved_at_s)
        self._static_s += other._static_s * self.is_at_origin(other.first)
        self.first, self._peaks, self._improved_at_s = earlier.first, earlier._peaks, earlier._improved_at_s
        self._intervals_s = sorted(self._intervals_s + other._intervals_s)[-_MAX_INTERVALS:]
        self.confident_s += other.confident_s
        if other.last.seen_at_s > self.last.seen_at_s:
            self.last, self.is_near_edge = other.last, other.is_near_edge
        if self.is_open:
            self._merge_looks(*other.looks)

    def _record_peaks(self, values: np.ndarray, at_s: float) -> None:
        if (improved := values > _IMPROVEMENT_RATIO * self._peaks).any():
            self._peaks, self._improved_at_s = np.where(improved, values, self._peaks), at_s
