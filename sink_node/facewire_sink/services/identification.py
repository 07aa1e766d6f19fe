"""Finds, names and compares the faces in uploaded photos. It stores and logs nothing."""

from functools import partial
from typing import BinaryIO, NamedTuple

from pydantic import BaseModel, Field

from facewire_common.clock import unix_time_ms
from facewire_common.datatypes import Box
from facewire_common.errors import ModelLoadError
from facewire_common.recognition.classifier import Matches
from facewire_common.vision.models import Models
from facewire_common.vision.photos import DetectedFace, find_faces
from facewire_common.vision.quality import LOW_QUALITY, Embedding
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.gallery.index import GalleryIndex
from facewire_sink.gallery.photo_limiter import PhotoLimiter
from facewire_sink.recognition import build_verifier
from facewire_sink.site import Site


class Face(BaseModel):
    box: Box
    person: str | None = Field(None, description="Null for a stranger, and for somebody past their expiry date.")
    candidate: str | None = Field(None, description="The best match, however poor.")
    score: float | None = None
    threshold: float | None = Field(None, description="The score that would have named the candidate.")
    quality: float | None = Field(None, description="From 0 to 1. Null for a crop that shows no face.")
    low_quality: bool | None = Field(None, description="Whether the face is too poor to judge, and so is not named.")
    expired_person: str | None = Field(None, description="Who it is, if they are past their expiry date.")


class Candidate(NamedTuple):
    name: str | None
    score: float
    threshold: float
    is_accepted: bool
    is_expired: bool = False
    """The face matches, but the person is past their expiry date. `is_accepted` is then False."""


class IdentificationService:
    def __init__(
        self,
        models: Models,
        directory: PersonDirectory,
        gallery_index: GalleryIndex,
        site: Site,
        photo_limiter: PhotoLimiter,
    ) -> None:
        self._models, self._directory, self._gallery_index = models, directory, gallery_index
        self._site, self._photo_limiter = site, photo_limiter

    def identify_faces(self, file: BinaryIO, *, is_crop: bool) -> list[Face]:
        """Raises InvalidImageError."""
        faces = []
        for found in self.find_faces(file, is_crop=is_crop):
            faces.append(face := Face(box=found.box))
            if found.crop is None:
                continue
            embedding = self.embed_face(found)
            face.quality, face.low_quality = embedding.quality, embedding.quality < LOW_QUALITY
            for best in self.rank_candidates(embedding, 1):
                face.candidate, face.person = best.name, best.name if best.is_accepted else None
                face.expired_person = best.name if best.is_expired else None
                face.score, face.threshold = round(best.score, 4), round(best.threshold, 4)
        return faces

    def find_faces(self, file: BinaryIO, *, is_crop: bool) -> list[DetectedFace]:
        """Raises InvalidImageError."""
        return self._photo_limiter.process(file, partial(find_faces, self._models, is_crop=is_crop))

    def embed_face(self, face: DetectedFace) -> Embedding:
        assert face.crop is not None
        return self._models.embed(face.crop, face.box[3] - face.box[1], face.score)

    def rank_candidates(self, embedding: Embedding, count: int) -> list[Candidate]:
        """Return up to `count` enrolled people, best first. Only the first can be accepted."""
        matcher = self._gallery_index.get_feature_matcher()
        matches = matcher.classifier.rank(
            matcher.project_features(embedding.features[None])[0], count, embedding.quality
        )
        return [
            self.apply_expiry(_build_candidate(matches, index, name), person_id)
            for index, person_id in enumerate(matches.candidate_ids.tolist())
            if (name := self._directory.resolve_name(person_id)) is not None
        ]

    def apply_expiry(self, candidate: Candidate, person_id: int) -> Candidate:
        if candidate.is_accepted and self._directory.is_expired(
            self._directory.resolve_id(person_id) or 0, unix_time_ms()
        ):
            return candidate._replace(is_accepted=False, is_expired=True)
        return candidate

    def compare_faces(self, reference: Embedding, probes: list[Embedding]) -> list[Candidate]:
        """Match each probe against a gallery of one. Raises ModelLoadError if the models have no impostor table."""
        if not self._models.profile.impostor_cosine:
            raise ModelLoadError("this site's models cannot compare two single photos; use learned models")
        classifier = build_verifier(self._models.profile, self._site.settings.stranger_rate, *reference)
        rankings = (classifier.rank(probe.features, 1, probe.quality) for probe in probes)
        return [
            _build_candidate(matches, 0, None) if len(matches.scores) else Candidate(None, 0, 1, False)
            for matches in rankings
        ]


def _build_candidate(matches: Matches, index: int, name: str | None) -> Candidate:
    return Candidate(
        name, float(matches.scores[index]), float(matches.thresholds[index]), bool(matches.accepted[index])
    )
