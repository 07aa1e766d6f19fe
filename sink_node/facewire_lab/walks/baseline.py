"""The baseline: YuNet and SFace on every face at 5 frames a second, with area-weighted votes, as in Frigate."""

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from facewire_common.errors import InvalidImageError
from facewire_common.vision.download import SFACE, YUNET
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.discovery import list_images, read_photo
from facewire_common.vision.registry import resolve_models
from facewire_lab.walks.scoring import Report, Walk
from facewire_sensor.tracking.timing import RateLimiter

_PERIOD_S = 0.2
_MIN_SCORE = 0.8
_MIN_COSINE = 0.363
"""The threshold that OpenCV publishes for SFace."""
_MIN_FACE_PX = 32
_TRACK_TIMEOUT_S = 1.0


@dataclass
class _Track:
    centre: complex
    seen_at_s: float
    largest: tuple[float, Report] | None = None
    votes: Counter[str | None] = field(default_factory=Counter)


class OpenCvLoop:
    def __init__(self) -> None:
        _, blobs = resolve_models("opencv")
        cv2.setNumThreads(1)
        with TemporaryDirectory() as directory:
            for file in YUNET, SFACE:
                Path(directory, f"{file.sha256}.onnx").write_bytes(blobs[file.sha256])
            self._detector = cv2.FaceDetectorYN.create(f"{directory}/{YUNET.sha256}.onnx", "", (320, 320), _MIN_SCORE)
            self._recogniser = cv2.FaceRecognizerSF.create(f"{directory}/{SFACE.sha256}.onnx", "")

    def run_walk(self, walk: Walk) -> tuple[list[Report], int, float]:
        """One report for each track, the number of embeddings, and the CPU seconds spent on the video."""
        templates = {name: self._build_template(directory) for name, directory in walk.gallery.items()}
        tracks: list[_Track] = []
        started_s, limiter, index, embedding_count = time.thread_time(), RateLimiter(), -1, 0
        with walk.video.open("rb") as file:
            capture = cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        while capture.grab():
            index, now_s = index + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if not limiter.is_due(now_s, _PERIOD_S):
                continue
            pixels = capture.retrieve()[1]
            for face in self._detect_faces(pixels):
                x, y, width, height = map(round, face[:4].tolist())
                if height < _MIN_FACE_PX:
                    continue
                features, embedding_count = self._embed_face(pixels, face), embedding_count + 1
                cosine, name = max((float(features @ template), name) for name, template in templates.items())
                track = _follow_face(tracks, complex(x + width / 2, y + height / 2), height, now_s)
                track.votes[name if cosine >= _MIN_COSINE else None] += width * height
                if track.largest is None or width * height > track.largest[0]:
                    track.largest = width * height, Report(index, (x, y, x + width, y + height), None)
        capture.release()
        reports = [
            track.largest[1]._replace(name=track.votes.most_common(1)[0][0]) for track in tracks if track.largest
        ]
        return reports, embedding_count, time.thread_time() - started_s

    def _detect_faces(self, pixels_bgr: Any) -> list[Any]:
        self._detector.setInputSize(pixels_bgr.shape[1::-1])
        faces: Any = self._detector.detect(pixels_bgr)[1]
        return [] if faces is None else list(faces)

    def _embed_face(self, pixels_bgr: Any, face: Any) -> Any:
        return _normalise(self._recogniser.feature(self._recogniser.alignCrop(pixels_bgr, face))[0])

    def _build_template(self, directory: Path) -> Any:
        total = np.zeros(128)
        for path in list_images(directory):
            try:
                pixels = decode_image(read_photo(path)).pixels_bgr
            except InvalidImageError:
                continue
            # YuNet misses faces of more than about 300 pixels.
            scale = min(1, 640 / max(pixels.shape))
            pixels = np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
            if faces := self._detect_faces(pixels):
                total += self._embed_face(pixels, max(faces, key=lambda face: face[3]))
        return _normalise(total)


def _normalise(vector: Any) -> Any:
    return vector / (np.linalg.norm(vector) or 1)


def _follow_face(tracks: list[_Track], centre: complex, height: int, now_s: float) -> _Track:
    """Continue the nearest recent track within one face height, or append a new one."""
    recent = (track for track in tracks if 0 < now_s - track.seen_at_s <= _TRACK_TIMEOUT_S)
    track = min(recent, key=lambda track: abs(track.centre - centre), default=None)
    if track is None or abs(track.centre - centre) > height:
        tracks.append(track := _Track(centre, now_s))
    track.centre, track.seen_at_s = centre, now_s
    return track
