"""Detects and tracks the faces in frames, and returns visits. It does no I/O, and uses only the frames' time stamps."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, ParamSpec, TypeVar

from facewire_common.camera_settings import TrackingConfig
from facewire_common.datatypes import Box, Floats, Frame, Pixels
from facewire_common.protocol.messages import SKIP_REASONS
from facewire_common.vision.models import Models
from facewire_common.vision.photos import detect_still
from facewire_common.vision.quality import LOW_QUALITY, Embedding
from facewire_common.vision.subject_selection import select_primary_face
from facewire_sensor.tracking.detection import FaceFinder
from facewire_sensor.tracking.face import Face, Region, get_region_box, to_faces
from facewire_sensor.tracking.identity import IdentityMatcher
from facewire_sensor.tracking.looks import Look, fuse_looks
from facewire_sensor.tracking.quality import PictureState, is_probable_print, judge_picture, measure_face
from facewire_sensor.tracking.registry import VisitRegistry
from facewire_sensor.tracking.scheduler import DetectionScheduler
from facewire_sensor.tracking.timing import RateLimiter, SceneClock
from facewire_sensor.tracking.tracker import Track, update_tracks
from facewire_sensor.tracking.usability import UsabilityMonitor

__all__ = ["SKIP_REASONS", "STAGES", "Pipeline", "PipelineHealth", "TrackingConfig", "Visit"]

STAGES = ("detect", "track", "extract")

_TRACKING_PERIOD_S = 0.1
_INSPECTION_PERIOD_S = 2.0
_MAX_TRACKABLE_INTERVAL_S = 1.0
_LOW_SCORE_WEIGHT, _STATIC_SCORE_MARGIN = 0.25, 0.15
_EXIT_HORIZON_S = 0.3

_P = ParamSpec("_P")
_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Visit:
    """One person's stay in a video, described by its most representative look, or one face in a still."""

    frame: int
    box: Box
    captured_at_ns: int
    label: str | None
    crop: Pixels | None
    """Aligned. None only where a frame that should be a face crop shows no face."""
    features: Floats | None
    quality: float | None
    """From 0 to 1: of `features`, or else of `crop`. None if there is no crop."""
    other_crops: tuple[Pixels, ...] = ()
    """The visit's further looks, best first, which CTA mode also sends."""


@dataclass(frozen=True)
class PipelineHealth:
    """Totals since the start."""

    frames: int
    picture: PictureState | Literal["no_usable_face"]
    skipped: dict[str, int]
    """Each track counts once for each reason, however many frames it is in."""
    cpu_s: dict[str, float]
    embeddings: int = 0


class Pipeline:
    def __init__(self, models: Models, config: TrackingConfig, *, faces: bool) -> None:
        self.want_features = True
        self.region: Region | None = None
        self.max_fps: float | None = None
        self._models, self._config, self._faces = models, config, faces
        self._frame_count = self._embedding_count = 0
        self._picture: PictureState = "ok"
        self._skipped: dict[str, int] = dict.fromkeys(SKIP_REASONS, 0)
        self._cpu_s = dict.fromkeys(STAGES, 0.0)
        self._detector_score = models.spec.detector.min_score if models.spec.detector else 0.0
        self._min_score = self._detector_score if config.min_score is None else config.min_score
        self._finder = FaceFinder(self._time_stage("detect", models.detect), self._detector_score, config.min_face_px)
        self.usability = UsabilityMonitor(self._time_stage("detect", models.detect), self._detector_score)
        self._registry = VisitRegistry(IdentityMatcher(models.profile), config)
        self._tracks: list[Track] = []
        self._clock, self._tracked_at_s = SceneClock(), 0.0
        self._frame_limit, self._tracking_limit, self._inspection_limit = RateLimiter(), RateLimiter(), RateLimiter()
        self._is_inspected = False

    def step(self, frame: Frame) -> list[Visit]:
        """The visits that this frame completes. Raises ConfigError if it needs a detector that the models lack."""
        started_s, staged_s = time.thread_time(), sum(self._cpu_s.values())
        visits = self._process_frame(frame)
        self._cpu_s["track"] += time.thread_time() - started_s - (sum(self._cpu_s.values()) - staged_s)
        return visits

    @property
    def is_idle(self) -> bool:
        """Whether frames may be skipped for as long as `detect_change` finds none."""
        # Time passes only once a video is tracked, and stills must not load the scheduler.
        now_s = self._tracked_at_s
        return now_s > 0 and self._scheduler.is_still(now_s) and not self._registry.has_pending_visits()

    @property
    def frame_period_s(self) -> float:
        """The interval between the video frames that `step` processes; 0 if it processes every frame."""
        return 0 if self._faces else _TRACKING_PERIOD_S

    def detect_change(self, frame: Frame) -> bool:
        """Whether `step` would find a change in `frame`. It changes no state."""
        return self._scheduler.detect_change(
            frame.motion_pixels, get_region_box(self.region, frame.shape), self._tracks
        )

    def flush(self) -> list[Visit]:
        """Report the visits that are still waiting for more frames."""
        return self._report_visits(flush=True)

    def health(self) -> PipelineHealth:
        skipped, cpu_s = dict(self._skipped), dict(self._cpu_s)
        return PipelineHealth(
            self._frame_count,
            "no_usable_face" if self.usability.problem else self._picture,
            skipped,
            cpu_s,
            self._embedding_count,
        )

    @cached_property
    def _scheduler(self) -> DetectionScheduler:
        return DetectionScheduler(self._config)

    def _process_frame(self, frame: Frame) -> list[Visit]:
        min_interval_s = 1 / max_fps if (max_fps := self.max_fps) else 0.0
        scene_time_s = frame.scene_time_s
        if scene_time_s is not None and min_interval_s and not self._frame_limit.is_due(scene_time_s, min_interval_s):
            return []
        self._frame_count += 1 + frame.skipped_count
        if self._faces:
            crop = self._time_stage("detect", self._models.align_crop)(frame.pixels_bgr)
            return [self._make_still_visit(frame, get_region_box(None, frame.pixels_bgr.shape), crop, None)]
        area = get_region_box(self.region, frame.shape)
        if scene_time_s is None:
            return self._process_still(frame, area)
        now_s = self._clock.advance(scene_time_s, was_still=frame.was_still)
        if not self._is_inspected and self._inspection_limit.is_due(now_s, _INSPECTION_PERIOD_S):
            self._picture, self._is_inspected = judge_picture(frame.pixels_bgr), True
        if not self._tracking_limit.is_due(now_s, _TRACKING_PERIOD_S):
            return []
        self._track_faces(frame, area, now_s)
        self._registry.expire_visits(self._tracks, now_s, is_dark=self._picture == "dark")
        return self._report_visits(flush=min_interval_s > _MAX_TRACKABLE_INTERVAL_S)

    def _process_still(self, frame: Frame, area: Box) -> list[Visit]:
        pixels, (left, top, right, bottom) = frame.pixels_bgr, area
        detections = self._time_stage("detect", detect_still)(self._models, pixels[top:bottom, left:right])
        subject_index = select_primary_face(detections, right - left, bottom - top)
        visits = []
        for index, face in enumerate(to_faces(detections, 1, left, top)):
            crop = self._models.align(pixels, face.landmarks_xy)
            visit = self._make_still_visit(frame, face.box.clip_to(pixels.shape), crop, face)
            visits.append(visit if index == subject_index else replace(visit, label=None))
        return visits

    def _make_still_visit(self, frame: Frame, box: Box, crop: Pixels | None, face: Face | None) -> Visit:
        features = quality = None
        if crop is not None and self.want_features:
            features, quality = self._embed(crop, face)
        elif crop is not None:
            quality = self._models.estimate_quality(crop, *([face.box.height, face.score] if face else []))
        return Visit(frame.index, box, frame.captured_at_ns, frame.label, crop, features, quality)

    def _track_faces(self, frame: Frame, area: Box, now_s: float) -> None:
        previous_s, self._tracked_at_s = self._tracked_at_s, now_s
        force = self._registry.needs_detections() or any(track.seen_at_s < previous_s for track in self._tracks)
        plan = self._scheduler.plan_detection(frame.motion_pixels, area, self._tracks, now_s, force=force)
        if plan is None:
            for track in self._tracks:
                track.hold(now_s)
                self._registry.observe_track(track)
            return
        self._is_inspected = False
        faces = self._finder.find_faces(frame.pixels_bgr, area, plan.predicted, coarse=plan.coarse, fine=plan.fine)
        if plan.fine:
            self.usability.probe_rotation(frame.pixels_bgr, now_s)
        self._tracks = update_tracks(self._tracks, faces, frame.pixels_bgr, now_s, self._min_score)
        for track in self._tracks:
            if track.seen_at_s == now_s:
                self._offer_look(frame, area, track)

    def _offer_look(self, frame: Frame, area: Box, track: Track) -> None:
        visit, face = self._registry.observe_track(track), track.face
        others = [other.face for other in self._tracks if other is not track]
        ahead = track.predict_box(track.seen_at_s + _EXIT_HORIZON_S).centre
        margins = ahead.real - area[0], ahead.imag - area[1], area[2] - ahead.real, area[3] - ahead.imag
        visit.is_near_edge = min(margins) < face.box.height
        measures = measure_face(frame.pixels_bgr, area, face, others, self._config, self._detector_score)
        if measures.defect and measures.defect not in track.counted_defects:
            track.counted_defects.add(measures.defect)
            self._skipped[measures.defect] += 1
        self.usability.record_look(face.box, measures, track.seen_at_s)
        if measures.defect == "small":
            return
        # Low-score detections help to confirm a face, but never do so alone.
        # Static clutter that scores near the threshold exceeds it in some frames, so it must do so by a margin.
        margin = 0 if track.has_moved else _STATIC_SCORE_MARGIN * (1 - self._min_score)
        weight = 1 if face.score >= self._min_score + margin else _LOW_SCORE_WEIGHT * (visit.confident_s > 0)
        if not is_probable_print(face, others, self._detector_score):
            visit.confident_s += weight * max(self._clock.interval_s, _TRACKING_PERIOD_S)
        if not visit.is_open:
            return
        # Size, score and pose do not show a mask. The crop's quality does, but is too noisy to rank clear looks.
        if self._models.estimate_quality(self._models.align(frame.pixels_bgr, face.landmarks_xy)) < LOW_QUALITY:
            measures = replace(measures, utility=measures.utility / 2)
        align = self._time_stage("detect", self._refine_and_align)
        visit.offer_look(Look(frame, track, measures, align, self._embed))

    def _refine_and_align(self, pixels_bgr: Pixels, landmarks_xy: Floats) -> Pixels:
        return self._models.align(pixels_bgr, self._models.refine(pixels_bgr, landmarks_xy))

    def _embed(self, crop: Pixels, face: Face | None) -> Embedding:
        self._embedding_count += 1
        return self._time_stage("extract", self._models.embed)(crop, *([face.box.height, face.score] if face else []))

    def _report_visits(self, *, flush: bool) -> list[Visit]:
        visits = []
        for looks in self._registry.collect_reports(self._tracked_at_s, flush=flush):
            best = looks[0]
            features, quality = fuse_looks(looks) if self.want_features else (None, best.embedding.quality)
            visit = Visit(best.frame_index, best.box, best.captured_at_ns, None, best.crop, features, quality)
            visits.append(replace(visit, other_crops=tuple(look.crop for look in looks[1:])))
        return visits

    def _time_stage(self, stage: str, function: Callable[_P, _T]) -> Callable[_P, _T]:
        def call_timed(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            started_s = time.thread_time()
            result = function(*args, **kwargs)
            self._cpu_s[stage] += time.thread_time() - started_s
            return result

        return call_timed
