"""The current and recent visits of one camera. It rejoins broken tracks, so that each visit is reported once."""

from dataclasses import replace

from facewire_common.camera_settings import TrackingConfig
from facewire_common.vision.quality import LOW_QUALITY
from facewire_sensor.tracking.identity import IdentityMatcher
from facewire_sensor.tracking.looks import Look, fuse_looks
from facewire_sensor.tracking.thumbnail import correlate_thumbnails
from facewire_sensor.tracking.tracker import Track
from facewire_sensor.tracking.visit import VisitState

_MIN_FIXTURE_S, _MAX_FIXTURES = 5.0, 32
"""A fixture is a face that never moves, such as a poster. It is remembered however long it is hidden."""
_MIN_SAMPLING_S = 0.8
_MIN_RECHECK_S, _MIN_UNCHANGED_CORRELATION = 2.0, 0.8


class VisitRegistry:
    def __init__(self, matcher: IdentityMatcher, config: TrackingConfig) -> None:
        self._matcher, self._config = matcher, config
        self._visits: list[VisitState] = []
        self._visit_of: dict[Track, VisitState] = {}

    def observe_track(self, track: Track) -> VisitState:
        """Extend the track's visit, or begin a new one if the track may now show another person."""
        visit = self._visit_of.get(track)
        # A track can also slide onto another face with no abrupt change, so a reported one is checked for drift.
        if (
            visit
            and (verified := visit.verified)
            and track.seen_at_s - verified.seen_at_s > _MIN_RECHECK_S
            and correlate_thumbnails(track.thumbnail, verified.thumbnail) < _MIN_UNCHANGED_CORRELATION
        ):
            visit.last, visit = replace(visit.last, thumbnail=verified.thumbnail), None
        if visit is None or track.has_changed:
            visit = self._visit_of[track] = VisitState(track, self._config.fuse_frames)
            self._visits.append(visit)
        visit.observe(track)
        return visit

    def needs_detections(self) -> bool:
        """Whether a new face needs more detections, even if it does not move."""
        return any(
            visit.verified is None and visit.last.seen_at_s - visit.first.seen_at_s < _MIN_SAMPLING_S
            for visit in self._visit_of.values()
        )

    def has_pending_visits(self) -> bool:
        """Whether a report may become due through the passing of time alone."""
        return any(visit.verified is None and visit.looks for visit in self._visits)

    def collect_reports(self, now_s: float, *, flush: bool) -> list[list[Look]]:
        """For each visit that is due, the looks to fuse. `flush` makes every unreported visit due."""
        reports = []
        for visit in [visit for visit in self._visits if visit.looks]:
            is_face = visit.is_confirmed or (flush and visit.confident_s and not visit.looks[0].defect)
            if not (is_face and visit in self._visits and visit.is_due(now_s, flush=flush)):
                continue
            # The best look alone is tried first, so that rejoining usually costs one embedding.
            if self._rejoin(visit) and not (visit in self._visits and visit.is_due(now_s, flush=flush)):
                continue
            # This embeds the other looks, whose fusion may match where the best one alone did not.
            self._matcher.select_consistent(visit.looks)
            if self._rejoin(visit) and not (visit in self._visits and visit.is_due(now_s, flush=flush)):
                continue
            looks = self._matcher.select_consistent(visit.looks)
            is_clear = fuse_looks(looks).quality >= LOW_QUALITY
            visit.unclear_utility = 0.0 if is_clear else visit.looks[0].utility
            if is_clear or (visit.verified is None and (flush or visit.is_overdue(now_s))):
                visit.verified, visit.looks = visit.last, [look for look in visit.looks if look in looks]
                reports.append(looks)
        return reports

    def expire_visits(self, tracks: list[Track], now_s: float, *, is_dark: bool) -> None:
        self._visit_of = {track: self._visit_of[track] for track in tracks}
        pending = [visit for visit in self._visits if visit.verified is None and visit.confident_s]
        # A visit is kept for as long as a pending one may yet turn out to continue it.
        horizon_s = min([now_s, *(visit.first.seen_at_s for visit in pending)]) - self._config.forget_after_s
        for visit in [visit for visit in self._visits if visit not in self._visit_of.values()]:
            is_lasting = is_dark or visit.last.seen_at_s - visit.first.seen_at_s >= _MIN_FIXTURE_S
            visit.is_fixture = (visit.is_fixture or is_lasting) and visit.is_static
            is_expired = visit.verified and visit.last.seen_at_s < horizon_s and not visit.is_fixture
            if is_expired or not (visit.verified or visit.is_confirmed):
                self._visits.remove(visit)
        fixtures = [visit for visit in self._visits if visit.is_fixture and visit.last.seen_at_s < horizon_s]
        if len(fixtures) > _MAX_FIXTURES:
            self._visits.remove(min(fixtures, key=lambda visit: visit.last.seen_at_s))

    def _rejoin(self, visit: VisitState) -> bool:
        """Merge `visit` with the others that show its person, until it joins a reported one. True if any did."""
        margins = {other: self._measure_margin(visit, other) for other in self._visits if other is not visit}
        match = max(margins, key=margins.__getitem__, default=None)
        if match is None or margins[match] <= 0:
            return False
        kept, absorbed = (match, visit) if match.verified else (visit, match)
        kept.absorb(absorbed)
        self._visits.remove(absorbed)
        self._visit_of = {track: kept if each is absorbed else each for track, each in self._visit_of.items()}
        if kept.verified:
            kept.verified = kept.last
        else:
            self._rejoin(kept)
        return True

    def _measure_margin(self, visit: VisitState, other: VisitState) -> float:
        # Two faces that were in view together are two people.
        if not other.is_confirmed or (visit.verified and other.verified) or visit.overlaps(other):
            return 0.0
        earlier, later = sorted((visit, other), key=lambda each: each.first.seen_at_s)
        is_recent = later.first.seen_at_s - earlier.last.seen_at_s <= self._config.forget_after_s
        if not (is_recent or (earlier.is_fixture and earlier.is_at_origin(later.last))):
            return 0.0
        return self._matcher.measure_margin(visit.looks, other.looks, earlier.estimate_prior(later))
