"""Finds and aligns the faces in a photo file, for identification and enrolment."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from facewire_common.datatypes import Box, Detections, Floats, Pixels
from facewire_common.errors import InvalidImageError
from facewire_common.vision.boxes import select, transform_detections
from facewire_common.vision.image_io.decode import DecodedImage, decode_image
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_common.vision.image_io.metadata import strip_metadata
from facewire_common.vision.models import Models
from facewire_common.vision.quality import MIN_ENROLMENT_QUALITY
from facewire_common.vision.subject_selection import select_primary_face

MAX_STILL_SIDE = 4096
"""Stills are decoded at no more than this length: a 12-megapixel photo whole, and 48 megapixels at half size."""
MAX_STORED_PHOTO_BYTES = 1_000_000

_CROP_SIDE = 1024
# A portrait is first searched at this length. That suffices if the face is still as large as a model's crop.
_FIRST_PASS_SIDE, _SUFFICIENT_FACE_SIDE = 1024, 112
_MIN_ENROLMENT_FACE_SIDE = 20
_MIN_CANDIDATE_SCORE = 0.6
# A large photo is stored as the face with a margin of this many face lengths, at no more than _STORED_SIDE pixels.
_STORED_MARGIN = 1.0
_STORED_SIDE = 1024
_STORED_JPEG_QUALITY = 92
# The median ratio of a detection's height to the distance from its eyes to its mouth.
_FACE_HEIGHT_PER_EYE_MOUTH_DISTANCE = 2.7
_ROTATED_FACE_MESSAGE = "the face is upside down or sideways; rotate the photo"


class DetectedFace(NamedTuple):
    box: Box
    """In the pixels of the upright original, as are the landmarks."""
    score: float
    landmarks_xy: Floats | None
    crop: Pixels | None


class EnrolmentFace(NamedTuple):
    photo: bytes
    """What the sink stores: the image without its metadata or, if that is large, a JPEG of the face's region."""
    landmarks_xy: Floats | None
    """In `photo`. None for a face crop."""
    features: Floats
    quality: float


def detect_still(models: Models, pixels_bgr: Pixels) -> Detections:
    """Faces of every size, best score first, with boxes clipped and landmarks refined.

    Raises ModelLoadError if the models have no detector.
    """
    return _refine_landmarks(models, pixels_bgr, models.search(pixels_bgr))


def _refine_landmarks(models: Models, pixels_bgr: Pixels, faces: Detections) -> Detections:
    landmarks = np.array([models.refine(pixels_bgr, points) for points in faces.landmarks_xy], np.float32)
    return Detections(faces.boxes_xyxy, faces.scores, landmarks.reshape(-1, 5, 2))


def locate_faces(models: Models, data: bytes) -> Detections:
    """Boxes in the pixels of the upright original, for when nobody is to be recognised. Raises InvalidImageError."""
    pixels, scale = decode_image(data, MAX_STILL_SIDE)
    return transform_detections(models.search(pixels), (0, 0), (scale, scale))


def find_faces(models: Models, data: bytes, *, is_crop: bool) -> list[DetectedFace]:
    """Best score first. A face crop gives one, whose `crop` is None if it has no face. Raises InvalidImageError."""
    pixels, scale = decode_image(data, _CROP_SIDE if is_crop else MAX_STILL_SIDE)
    height, width = pixels.shape[:2]
    if is_crop:
        crop = models.align_crop(pixels)
        return [DetectedFace((0, 0, round(width * scale), round(height * scale)), float(crop is not None), None, crop)]
    faces = detect_still(models, pixels)
    rescaled = transform_detections(faces, (0, 0), (scale, scale))
    return [
        DetectedFace(
            rescaled.box(index), float(score), rescaled.landmarks_xy[index], models.align(pixels, landmarks_xy)
        )
        for index, (score, landmarks_xy) in enumerate(zip(faces.scores, faces.landmarks_xy, strict=True))
    ]


def extract_enrolment_face(models: Models, data: bytes, *, is_crop: bool) -> EnrolmentFace:
    """Extract the photo's subject. Raises InvalidImageError with the reason if it is not safe to enrol."""
    if is_crop:
        if len(data) > MAX_STORED_PHOTO_BYTES:
            data = encode_jpeg(decode_image(data, _STORED_SIDE).pixels_bgr, _STORED_JPEG_QUALITY)
        photo, landmarks_xy, score = strip_metadata(data, _CROP_SIDE), None, None
        pixels = decode_image(photo, _CROP_SIDE).pixels_bgr
        height_px = len(pixels)
    else:
        try:
            (pixels, scale), face = _decode_subject(models, data)
        except InvalidImageError:
            if _is_rotated(models, decode_image(data, _FIRST_PASS_SIDE).pixels_bgr, None):
                raise InvalidImageError(_ROTATED_FACE_MESSAGE) from None
            raise
        height_px, score = face.box(0)[3] - face.box(0)[1], float(face.scores[0])
        if len(data) <= MAX_STORED_PHOTO_BYTES and scale == 1:
            photo, landmarks_xy = strip_metadata(data), face.landmarks_xy[0]
        else:
            photo, landmarks_xy = _encode_face_region(pixels, face)
        pixels = decode_image(photo).pixels_bgr
    if _is_rotated(models, pixels, landmarks_xy):
        raise InvalidImageError(_ROTATED_FACE_MESSAGE)
    features, quality = models.embed(_align_face(models, pixels, landmarks_xy), height_px, score)
    # The quality scale is calibrated on learned embeddings only.
    if models.profile.unit_length and quality < MIN_ENROLMENT_QUALITY:
        raise InvalidImageError(
            f"the face is too blurred, small, dark or covered to enrol safely (quality {quality:.2f}, minimum "
            f"{MIN_ENROLMENT_QUALITY:.2f}); use a clearer photo"
        )
    return EnrolmentFace(photo, landmarks_xy, features, quality if models.profile.unit_length else 1.0)


def measure_stored_quality(models: Models, photo: bytes, landmarks_xy: Floats | None) -> float:
    """Return the quality of an enrolled photo, or 0 if its face is rotated. Raises InvalidImageError."""
    pixels = decode_image(photo, _CROP_SIDE if landmarks_xy is None else None).pixels_bgr
    height_px = float(len(pixels))
    if landmarks_xy is not None:
        landmarks_xy = np.asarray(landmarks_xy, np.float32)
        eye_mouth_distance = np.linalg.norm(landmarks_xy[:2].mean(axis=0) - landmarks_xy[3:].mean(axis=0))
        height_px = _FACE_HEIGHT_PER_EYE_MOUTH_DISTANCE * float(eye_mouth_distance)
    crop = _align_face(models, pixels, landmarks_xy)
    return 0.0 if _is_rotated(models, pixels, landmarks_xy) else models.estimate_quality(crop, height_px)


def _is_rotated(models: Models, pixels_bgr: Pixels, landmarks_xy: Floats | None) -> bool:
    if not models.profile.unit_length:
        return False
    from facewire_common.vision.orientation import is_rotated  # Imports OpenCV, which Bondi's networks do not need.

    return is_rotated(models, pixels_bgr, landmarks_xy)


def _encode_face_region(pixels_bgr: Pixels, face: Detections) -> tuple[bytes, Floats]:
    """Return a JPEG of the region around the face, and the landmarks in it."""
    from facewire_common.vision.multiscale import resize

    x1, y1, x2, y2 = face.box(0)
    margin = round(_get_longer_side(face.box(0)) * _STORED_MARGIN)
    left, top = max(0, x1 - margin), max(0, y1 - margin)
    region = pixels_bgr[top : y2 + margin, left : x2 + margin]
    resized = resize(region, min(1, _STORED_SIDE / max(region.shape[:2])))
    scale_xy = (resized.shape[1] / region.shape[1], resized.shape[0] / region.shape[0])
    landmarks_xy = transform_detections(face, (-left, -top), scale_xy).landmarks_xy[0]
    return encode_jpeg(resized, _STORED_JPEG_QUALITY), landmarks_xy


def _align_face(models: Models, pixels_bgr: Pixels, landmarks_xy: Floats | None) -> Pixels:
    """Without `landmarks_xy`, the image is a face crop. Raises InvalidImageError."""
    crop = models.align_crop(pixels_bgr) if landmarks_xy is None else models.align(pixels_bgr, landmarks_xy)
    if crop is None:
        raise InvalidImageError("no face found; with --faces, each image must be cropped closely around one face")
    return crop


def align_subject(models: Models, data: bytes, *, is_crop: bool) -> Pixels:
    """Return the aligned crop of the photo's subject. Raises InvalidImageError if there is no clear subject."""
    if is_crop:
        return _align_face(models, decode_image(data, _CROP_SIDE).pixels_bgr, None)
    image, face = _decode_subject(models, data)
    return models.align(image.pixels_bgr, face.landmarks_xy[0])


def _decode_subject(models: Models, data: bytes) -> tuple[DecodedImage, Detections]:
    image = decode_image(data, _FIRST_PASS_SIDE)
    if image.scale > 1:
        with suppress(InvalidImageError):
            face = find_subject(models, image.pixels_bgr)
            if _get_longer_side(face.box(0)) >= _SUFFICIENT_FACE_SIDE:
                return image, face
        image = decode_image(data, MAX_STILL_SIDE)
    return image, find_subject(models, image.pixels_bgr)


def _get_longer_side(box: Box) -> int:
    return max(box[2] - box[0], box[3] - box[1])


def find_subject(models: Models, pixels_bgr: Pixels) -> Detections:
    """Exactly one face. Raises InvalidImageError, saying why the photo cannot be used."""
    # Low-score detections compete too. Otherwise a bystander would be enrolled instead of a partly occluded subject.
    min_score = models.spec.detector.min_score if models.spec.detector else 0
    faces = models.search(pixels_bgr, min(min_score, _MIN_CANDIDATE_SCORE))
    if not (faces.scores >= min_score).any():
        raise InvalidImageError("no face found")
    index = select_primary_face(faces, pixels_bgr.shape[1], pixels_bgr.shape[0])
    if index is None:
        raise InvalidImageError(f"{len(faces)} faces, and none is clearly dominant; crop the photo to one person")
    if faces.scores[index] < min_score:
        raise InvalidImageError("the main face is hidden, blurred or turned away; use a clearer photo")
    if _get_longer_side(faces.box(index)) < _MIN_ENROLMENT_FACE_SIDE:
        raise InvalidImageError("the face is too small to recognise; use a closer photo")
    return _refine_landmarks(models, pixels_bgr, select(faces, [index]))


def extract_stored_features(models: Models, photo: bytes, landmarks_xy: Floats | None) -> Floats:
    """The features of an enrolled face under these models, which need no detector. Raises InvalidImageError."""
    if landmarks_xy is None:
        return models.extract(align_subject(models, photo, is_crop=True))
    return models.extract(models.align(decode_image(photo).pixels_bgr, np.asarray(landmarks_xy, np.float32)))
