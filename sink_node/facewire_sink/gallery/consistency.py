"""Checks that the faces enrolled under one name show the same person."""

import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import ExtractorProfile, Floats
from facewire_sink.recognition.calibration.impostor_scores import extrapolate_table, interpolate_threshold

# The threshold is the cosine that this fraction of impostor pairs exceeds: 0.40 for SFace. In 60 people
# of LFW's training part, no two photos of one person scored below 0.42.
_FALSE_MATCH_RATE = 2e-4
# A face is also accepted if it matches any one face at this rate, such as a photo enrolled with `force`.
_SINGLE_FACE_FALSE_MATCH_RATE = 1e-6


def select_consistent_faces(profile: ExtractorProfile, faces: Floats, enrolled: Floats) -> NDArray[np.bool_]:
    """Return which of the new unit-length `faces` (n, d) may be enrolled beside a person's `enrolled` faces (m, d).

    With m = 0, those are the faces of the person who has more than half of them, if anybody has.
    Models without an impostor table cannot compare single faces, so all are selected.
    """
    if len(profile.impostor_cosine) < 2 or not len(faces):
        return np.ones(len(faces), np.bool_)
    table = extrapolate_table(profile.impostor_cosine)
    threshold = interpolate_threshold(table, _FALSE_MATCH_RATE)
    if len(enrolled):
        selected = (faces @ enrolled.T).max(axis=1) >= interpolate_threshold(table, _SINGLE_FACE_FALSE_MATCH_RATE)
        return _grow_cluster(faces, selected, enrolled.sum(axis=0), threshold)
    medoid = np.maximum(faces @ faces.T - threshold, 0).sum(axis=1).argmax()
    selected = _grow_cluster(faces, np.arange(len(faces)) == medoid, np.zeros_like(faces[0]), threshold)
    return selected & (2 * selected.sum() > len(faces))


def _grow_cluster(
    faces: Floats, selected: NDArray[np.bool_], enrolled_sum: Floats, threshold: float
) -> NDArray[np.bool_]:
    """Add the face nearest to the cluster's mean until none reaches `threshold`.

    The mean is updated as faces join, so it follows a gradual change of appearance, but one outlier links nothing.
    """
    total = enrolled_sum + faces[selected].sum(axis=0)
    while not selected.all():
        products = np.where(selected, -np.inf, faces @ total)
        nearest = products.argmax()
        if products[nearest] < threshold * np.linalg.norm(total):
            break
        selected[nearest] = True
        total = total + faces[nearest]
    return selected
