"""One annotated frame, for aiming a camera."""

import cv2

from facewire_common.camera_settings import TrackingConfig
from facewire_common.datatypes import Box, Frame, Pixels
from facewire_common.vision.models import Models
from facewire_common.vision.photos import detect_still
from facewire_sensor.tracking.detection import FaceFinder
from facewire_sensor.tracking.face import Face, Region, get_region_box, to_faces
from facewire_sensor.tracking.quality import judge_picture, measure_face

USABLE_BGR = (80, 220, 0)
SKIPPED_BGR = (60, 60, 255)
REGION_BGR = (0, 220, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_preview(frame: Frame, models: Models | None, config: TrackingConfig, region: Region | None) -> Pixels:
    """A copy of the frame with the region, and each face in green, or in red with the limit that it fails."""
    pixels = frame.pixels_bgr
    area = left, top, right, bottom = get_region_box(region, pixels.shape)
    canvas = pixels // 2
    canvas[top:bottom, left:right] = pixels[top:bottom, left:right]
    if region is not None:
        _draw_box(canvas, area, REGION_BGR)
    notes = [f"{pixels.shape[1]}x{pixels.shape[0]}", f"picture {judge_picture(pixels)}"]
    if models is None or models.spec.detector is None:
        notes.append("no detector, so faces are not marked")
    else:
        min_score = models.spec.detector.min_score
        for face in _find_faces(frame, models, config, area, min_score):
            measures = measure_face(pixels, area, face, [], config, min_score)
            defect = None if frame.scene_time_s is None else measures.defect
            colour = SKIPPED_BGR if defect else USABLE_BGR
            box = face.box.clip_to(pixels.shape)
            _draw_box(canvas, box, colour)
            lines = [
                f"{defect or 'ok'}: {face.box.height:.0f} px, score {face.score:.2f}",
                f"sharpness {measures.sharpness:.2f}, turn {measures.turn:.2f}",
            ]
            _draw_text(canvas, lines, box[0], box[3], colour)
    _draw_text(canvas, [", ".join(notes)], 0, 0, (255, 255, 255))
    return canvas


def _find_faces(frame: Frame, models: Models, config: TrackingConfig, area: Box, min_score: float) -> list[Face]:
    left, top, right, bottom = area
    faces = to_faces(detect_still(models, frame.pixels_bgr[top:bottom, left:right]), 1, left, top)
    if frame.scene_time_s is None:
        return faces
    # What the tracker would measure, and also the faces too small for its scans to see.
    finder = FaceFinder(models.detect, min_score, config.min_face_px)
    tracked = finder.find_faces(frame.pixels_bgr, area, [], coarse=[area], fine=[area])
    tracked = [face for face in tracked if face.score >= (min_score if config.min_score is None else config.min_score)]
    tiny = [face for face in faces if face.box.height < config.min_face_px]
    return tracked + [face for face in tiny if all(face.box.measure_distance(other.box) > 0.5 for other in tracked)]


def _get_zoom(canvas: Pixels) -> float:
    return max(1.0, float(canvas.shape[1]) / 960)


def _draw_box(canvas: Pixels, box: Box, colour: tuple[int, int, int]) -> None:
    cv2.rectangle(canvas, box[:2], (box[2] - 1, box[3] - 1), colour, round(2 * _get_zoom(canvas)))


def _draw_text(canvas: Pixels, lines: list[str], x: int, y: int, colour: tuple[int, int, int]) -> None:
    """On black, downwards from (x, y), moved to stay inside the image."""
    zoom = _get_zoom(canvas)
    size, weight, pitch, margin = 0.45 * zoom, round(zoom), round(18 * zoom), round(4 * zoom)
    width = max(cv2.getTextSize(line, _FONT, size, weight)[0][0] for line in lines) + 2 * margin
    x, y = max(0, min(x, canvas.shape[1] - width)), max(0, min(y, canvas.shape[0] - pitch * len(lines)))
    canvas[y : y + pitch * len(lines), x : x + width] = 0
    for row, line in enumerate(lines, 1):
        cv2.putText(canvas, line, (x + margin, y + row * pitch - margin), _FONT, size, colour, weight, cv2.LINE_AA)
