"""CompreFace's detection, recognition and verification routes. They log nothing: Double Take polls every 30 s."""

import time
from itertools import accumulate
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, Query, UploadFile

from facewire_common.vision.photos import DetectedFace
from facewire_common.vision.quality import Embedding
from facewire_sink.api.compreface.errors import Code, CompreFaceError, create_router
from facewire_sink.api.compreface.similarity import compute_similarity
from facewire_sink.api.compreface.subjects import get_photo_owner
from facewire_sink.api.dependencies import READ_ACCESS, ServicesDependency

router = create_router("/api/v1")
Reply = dict[str, Any]
_MAX_PREDICTIONS = 20


def _get_area(face: DetectedFace) -> int:
    x1, y1, x2, y2 = face.box
    return (x2 - x1) * (y2 - y1)


def _measure_elapsed_ms(started_s: float) -> float:
    return round((time.perf_counter() - started_s) * 1000, 1)


class Options:
    """The query parameters that these routes share, and the parts of a reply that depend on them."""

    def __init__(
        self,
        sink: ServicesDependency,
        limit: Annotated[int, Query(ge=0, description="Of faces, largest first; 0 for all.")] = 0,
        det_prob_threshold: Annotated[float, Query(ge=0, le=1)] = 0,
        face_plugins: Annotated[str, Query(description="`landmarks` and `calculator`; others are ignored.")] = "",
        status: bool = False,
        detect_faces: Annotated[bool, Query(description="False if the picture is already a face crop.")] = True,
    ) -> None:
        self._sink, self._limit, self._min_score, self._status = sink, limit, det_prob_threshold, status
        self._plugins, self._is_crop = {name.strip() for name in face_plugins.split(",")}, not detect_faces

    def describe_faces(
        self, file: UploadFile, *, embed: bool = True, only_one: bool = False
    ) -> list[tuple[Reply, Embedding]]:
        """Return each face in CompreFace's format, with its embedding if `embed` is set. Raises if there is none."""
        started_s = time.perf_counter()
        faces = self._sink.identification.find_faces(file.file, is_crop=self._is_crop)
        faces = [face for face in faces if face.crop is not None and face.score >= self._min_score]
        detector_ms = _measure_elapsed_ms(started_s)
        if not faces:
            raise CompreFaceError(Code.NO_FACE, "No face is found in the given image")
        if only_one and len(faces) > 1:
            raise CompreFaceError(Code.SEVERAL_FACES, "More than one face in the source image")
        faces.sort(key=_get_area, reverse=True)
        return [self._describe_face(face, embed, detector_ms) for face in faces[: self._limit or None]]

    def _describe_face(self, face: DetectedFace, embed: bool, detector_ms: float) -> tuple[Reply, Embedding]:
        started_s, embedding = time.perf_counter(), Embedding(np.empty(0, np.float32), 0)
        if embed or "calculator" in self._plugins:
            embedding = self._sink.identification.embed_face(face)
        corners = zip(("x_min", "y_min", "x_max", "y_max"), map(int, face.box), strict=True)
        reply: Reply = {"box": {"probability": round(face.score, 5), **dict(corners)}}
        if "landmarks" in self._plugins and face.landmarks_xy is not None:
            reply["landmarks"] = face.landmarks_xy.round().astype(int).tolist()
        if "calculator" in self._plugins:
            reply["embedding"] = embedding.features.tolist()
        if self._status:
            reply["execution_time"] = {"detector": detector_ms, "calculator": _measure_elapsed_ms(started_s)}
        return reply, embedding

    def compare_faces(self, reference: Embedding, file: UploadFile, person_id: int = 0) -> list[Reply]:
        """`person_id` is the person whom `reference` shows, if they are enrolled."""
        faces, embeddings = zip(*self.describe_faces(file), strict=True)
        service = self._sink.identification
        matches = [service.apply_expiry(each, person_id) for each in service.compare_faces(reference, list(embeddings))]
        return [
            {**face, "similarity": compute_similarity(match.score, match.threshold, match.is_accepted)}
            for face, match in zip(faces, matches, strict=True)
        ]

    def build_reply(self, result: list[Reply]) -> Reply:
        versions = dict.fromkeys(("detector", "calculator"), f"facewire.{self._sink.models.spec.name}")
        return {"result": result, **({"plugins_versions": versions} if self._status else {})}


OptionsDependency = Annotated[Options, Depends()]


@router.post("/detection/detect", dependencies=[READ_ACCESS])
def detect_faces(options: OptionsDependency, file: UploadFile) -> Reply:
    return options.build_reply([face for face, _ in options.describe_faces(file, embed=False)])


@router.post("/recognition/recognize", dependencies=[READ_ACCESS])
def recognise_faces(
    sink: ServicesDependency,
    options: OptionsDependency,
    file: UploadFile,
    prediction_count: Annotated[int, Query(ge=1)] = 1,
) -> Reply:
    """The similarity of a stranger, an unclear face or an expired person is below 0.4, and of a match above 0.6."""
    faces = options.describe_faces(file)
    for face, embedding in faces:
        candidates = sink.identification.rank_candidates(embedding, min(prediction_count, _MAX_PREDICTIONS))
        similarities = (compute_similarity(each.score, each.threshold, each.is_accepted) for each in candidates)
        # Thresholds differ between people, but clients expect descending similarities.
        face["subjects"] = [
            {"subject": candidate.name, "similarity": similarity}
            for candidate, similarity in zip(candidates, accumulate(similarities, min), strict=True)
        ]
    return options.build_reply([face for face, _ in faces])


@router.post("/recognition/faces/{image_id}/verify", dependencies=[READ_ACCESS])
def verify_against_photo(
    sink: ServicesDependency, options: OptionsDependency, image_id: str, file: UploadFile
) -> Reply:
    photo = get_photo_owner(sink, image_id)
    if (reference := sink.people.find_photo_embedding(photo.id)) is None:
        raise CompreFaceError(Code.UNKNOWN_IMAGE, f"the image {image_id} cannot be used with the site's present models")
    faces = options.compare_faces(reference, file, photo.person_id)
    return options.build_reply([{**face, "subject": photo.name} for face in faces])


@router.post("/verification/verify", dependencies=[READ_ACCESS])
def verify_pair(options: OptionsDependency, source_image: UploadFile, target_image: UploadFile) -> Reply:
    [(source, reference)] = options.describe_faces(source_image, only_one=True)
    matches = options.compare_faces(reference, target_image)
    return options.build_reply([{"source_image_face": source, "face_matches": matches}])
