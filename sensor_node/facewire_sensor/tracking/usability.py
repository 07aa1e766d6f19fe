"""Detects a camera that shows people but no usable face, because it is sideways, squeezed or too far away."""

import math
from collections import Counter
from collections.abc import Callable
from typing import cast

import cv2
import numpy as np

from facewire_common.datatypes import Detections, Pixels
from facewire_sensor.tracking.face import FaceBox
from facewire_sensor.tracking.quality import FaceMeasures

_MIN_UNUSABLE_S = 3.0
"""Of scene time with an unusable face in view. Somebody who approaches the camera becomes usable sooner."""
_MIN_UNUSABLE_S_AFTER_SUCCESS = 120.0
"""On a camera that has worked, where passers-by in the distance are normal."""
_MAX_LOOK_INTERVAL_S = 0.5
# Width over height of a frontal face's box from YuNet: 0.70 to 0.81 normally, and about 0.55 at half the width.
_MAX_SQUEEZED_ASPECT, _MIN_USABLE_ASPECT = 0.62, 0.7
_PROBE_PERIOD_S = 0.3
_PROBE_PERIOD_AFTER_SUCCESS_S = 10.0
_PROBE_SIDE_PX = 320
_ROTATIONS = (90, 270, 180)
_ADVICE = {
    "small": "they are too small; move the camera closer, or raise its resolution",
    "turned": "they are turned or squeezed; check the camera's aim and `aspect_ratio`",
    "squeezed": "they are squeezed; set `aspect_ratio`",
    "blurred": "they are blurred; check the focus, the light and `exposure_ms`",
    **{str(degrees): f"they are not upright; add {degrees} degrees to `rotation`" for degrees in _ROTATIONS},
}


class UsabilityMonitor:
    """Sums, by cause, the time for which unusable faces have been in view since the last usable one."""

    def __init__(self, detect: Callable[[Pixels, float], Detections], detector_min_score: float) -> None:
        self._detect, self._min_score = detect, detector_min_score
        self._unusable_ms = Counter[str]()
        self._has_succeeded = False
        self._probe_count = 0
        self._probed_at_s = self._looked_at_s = -math.inf
        self.problem: str | None = None

    def record_look(self, box: FaceBox, measures: FaceMeasures, now_s: float) -> None:
        aspect = box.width / box.height
        if measures.defect is None and aspect >= _MIN_USABLE_ASPECT:
            self._unusable_ms.clear()
            self._has_succeeded, self.problem = True, None
        elif measures.defect or aspect <= _MAX_SQUEEZED_ASPECT:
            interval_s, self._looked_at_s = now_s - self._looked_at_s, now_s
            self._record_unusable(measures.defect or "squeezed", min(interval_s, _MAX_LOOK_INTERVAL_S))

    def _record_unusable(self, cause: str, duration_s: float) -> None:
        self._unusable_ms[cause] += round(1000 * duration_s)
        limit_s = _MIN_UNUSABLE_S_AFTER_SUCCESS if self._has_succeeded else _MIN_UNUSABLE_S
        # The text is kept until a face is usable, since each change costs a status message.
        if self.problem is None and self._unusable_ms.total() >= 1000 * limit_s:
            self.problem = f"it shows people but no usable face: {_ADVICE[self._unusable_ms.most_common(1)[0][0]]}"

    def probe_rotation(self, pixels_bgr: Pixels, now_s: float) -> None:
        """Call with a frame in which something moves. At intervals, it looks for faces in one rotation of it."""
        period_s = _PROBE_PERIOD_AFTER_SUCCESS_S if self._has_succeeded else _PROBE_PERIOD_S
        if self.problem or now_s - self._probed_at_s < period_s:
            return
        self._probed_at_s, self._probe_count = now_s, self._probe_count + 1
        degrees, scale = _ROTATIONS[self._probe_count % len(_ROTATIONS)], _PROBE_SIDE_PX / max(pixels_bgr.shape[:2])
        small = pixels_bgr if scale >= 1 else cast(Pixels, cv2.resize(pixels_bgr, None, fx=scale, fy=scale))
        scores = self._detect(np.ascontiguousarray(np.rot90(small, -degrees // 90)), self._min_score).scores
        # A detector also responds to a face that is not upright, but with a lower score.
        if len(scores) and scores.max() > self._detect(small, self._min_score).scores.max(initial=0):
            self._record_unusable(str(degrees), period_s * len(_ROTATIONS))
