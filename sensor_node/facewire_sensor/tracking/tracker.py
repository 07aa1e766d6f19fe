"""Frame-to-frame association, after SORT (Bewley et al. 2016) and ByteTrack (Zhang et al. 2022).

Each face is predicted at constant velocity. Confident detections are assigned first; the others only continue tracks.
"""

import math
from dataclasses import dataclass, field, replace

from facewire_common.datatypes import Floats, Pixels
from facewire_sensor.tracking.assignment import solve_assignment
from facewire_sensor.tracking.face import Face, FaceBox
from facewire_sensor.tracking.thumbnail import correlate_thumbnails, make_thumbnail

DISTANT_PX = 64
"""A smaller face will probably be seen better, if it is still moving or is occluded."""
_TRACK_TIMEOUT_S = 0.6
_VELOCITY_GAIN = 0.6
_GATE_AT_REST, _GATE_GROWTH_PER_S, _MAX_GATE = 0.6, 3.0, 1.5
"""In face heights, so that they hold at any distance and resolution."""
_MAX_COST = 2.0
_MAX_STOPPED_SHIFT = 0.25
_CHANGE_FACTOR, _MIN_CHANGE, _MAX_CHANGE = 2.2, 0.15, 0.35
"""An abrupt change is a thumbnail distance (1 - correlation) of this multiple of the track's running mean, within
these limits. Two different heads are at least 0.18 apart, and typically 0.5."""


@dataclass(eq=False)
class Track:
    face: Face
    thumbnail: Floats
    seen_at_s: float
    stopped: tuple[FaceBox, float]
    """Where, and since when, the face has kept its position and size."""
    velocity: complex | None = None
    """Pixels a second, as x + yj. None until the second detection."""
    mean_change: float = 0.1
    has_moved: bool = False
    has_changed: bool = False
    """Whether the appearance changed abruptly at the last detection, which may then show another person."""
    counted_defects: set[str] = field(default_factory=set)

    def predict_box(self, now_s: float) -> FaceBox:
        return replace(self.face.box, centre=self.face.box.centre + (self.velocity or 0) * (now_s - self.seen_at_s))

    def measure_cost(self, face: Face, thumbnail: Floats, now_s: float) -> float:
        """The sum of the differences in position, size and appearance. Infinite if `face` is outside the gate."""
        gate = _MAX_GATE if self.velocity is None else _GATE_AT_REST + _GATE_GROWTH_PER_S * (now_s - self.seen_at_s)
        if (distance := self.predict_box(now_s).measure_distance(face.box)) > min(gate, _MAX_GATE):
            return math.inf
        size_change = abs(math.log(face.box.height / self.face.box.height))
        return distance / _MAX_GATE + size_change + 1 - max(0, correlate_thumbnails(thumbnail, self.thumbnail))

    def update(self, face: Face, thumbnail: Floats, now_s: float) -> None:
        measured = (face.box.centre - self.face.box.centre) / (now_s - self.seen_at_s)
        previous = measured if self.velocity is None else self.velocity
        self.velocity = previous + _VELOCITY_GAIN * (measured - previous)
        change = 1 - correlate_thumbnails(thumbnail, self.thumbnail)
        limit = min(max(_CHANGE_FACTOR * self.mean_change, _MIN_CHANGE), _MAX_CHANGE)
        # Embeddings rejoin a distant face unreliably, so its track is split only on stronger evidence.
        self.has_changed = change > limit * (1.6 if face.box.height < DISTANT_PX else 1)
        self.mean_change += (change - self.mean_change) / 3
        box, stopped_box = face.box, self.stopped[0]
        if box.measure_distance(stopped_box) + abs(box.height / stopped_box.height - 1) > _MAX_STOPPED_SHIFT:
            self.stopped, self.has_moved = (box, now_s), True
        self.face, self.thumbnail, self.seen_at_s = face, thumbnail, now_s

    def hold(self, now_s: float) -> None:
        """Record that the face is known, without a detection, to be unchanged."""
        self.velocity, self.seen_at_s, self.has_changed = 0j, now_s, False
        self.mean_change *= 2 / 3


def update_tracks(
    tracks: list[Track], faces: list[Face], pixels_bgr: Pixels, now_s: float, min_score: float
) -> list[Track]:
    """Assign `faces` to `tracks`. Returns the tracks that have not timed out, and one for each new confident face."""
    thumbnails = {face: make_thumbnail(pixels_bgr, face.box) for face in faces}
    confident = [face for face in faces if face.score >= min_score]
    for candidates in confident, [face for face in faces if face.score < min_score]:
        unmatched = [track for track in tracks if track.seen_at_s < now_s]
        costs = [[track.measure_cost(face, thumbnails[face], now_s) for face in candidates] for track in unmatched]
        for row, column in solve_assignment(costs, _MAX_COST):
            unmatched[row].update(candidates[column], thumbnails.pop(candidates[column]), now_s)
    new_tracks = [Track(face, thumbnails[face], now_s, (face.box, now_s)) for face in confident if face in thumbnails]
    return [track for track in tracks if now_s - track.seen_at_s < _TRACK_TIMEOUT_S] + new_tracks
