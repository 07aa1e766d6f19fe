"""Selects the subject among a photo's faces. Enrolling the wrong one is far worse than refusing the photo."""

import numpy as np

from facewire_common.datatypes import Detections
from facewire_common.vision.boxes import areas

# The subject's area must be this many times that of every other face: about 1.5 times the width.
_MIN_AREA_RATIO = 2.2
# An off-centre face needs this ratio instead to be selected over a central one.
_MIN_AREA_RATIO_OVER_CENTRAL = 6.0
# A face is central if its offset from the image's centre is under these fractions of its own width and height.
_MAX_CENTRAL_OFFSET = (0.35, 0.6)
# A face this many times further from the centre than the central one is a bystander. Its area is weighted by its
# gap to the image's edge, which is measured in lengths of that face.
_BYSTANDER_DISTANCE_RATIO = 2.0
_EDGE_GAPS = (0.2, 0.6)
_EDGE_WEIGHTS = (0.36, 1.0)


def select_primary_face(faces: Detections, width: int, height: int) -> int | None:
    """The index of the photo's subject, or None if there is no face or no clear subject."""
    if len(faces) < 2:
        return 0 if len(faces) else None
    boxes, centre_xy = faces.boxes_xyxy, np.array([width, height]) / 2
    sides, offsets = boxes[:, 2:] - boxes[:, :2], np.abs((boxes[:, :2] + boxes[:, 2:]) / 2 - centre_xy)
    weights = areas(boxes).astype(np.float64)
    is_central = (offsets < sides * _MAX_CENTRAL_OFFSET).all(axis=1)
    largest = int(weights.argmax())
    if is_central.any() and weights[largest] < _MIN_AREA_RATIO_OVER_CENTRAL * weights[is_central].max():
        subject = int((weights * is_central).argmax())
        # Only the edge that a face lies towards counts: in a low, wide image every face is near the top.
        gaps = ((centre_xy - offsets) / sides - 0.5)[np.arange(len(faces)), offsets.argmax(axis=1)]
        distances = np.hypot(*offsets.T)
        is_bystander = ~is_central & (distances > _BYSTANDER_DISTANCE_RATIO * distances[subject])
        weights *= np.where(is_bystander, np.interp(gaps, _EDGE_GAPS, _EDGE_WEIGHTS), 1)
    else:
        subject = largest
    return subject if weights[subject] >= _MIN_AREA_RATIO * np.delete(weights, subject).max() else None
