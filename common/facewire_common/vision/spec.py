"""The serialisable specification of a site's models, which a bundle includes. Files are named by their SHA-256."""

import hashlib
import json
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from facewire_common.config import StrictModel
from facewire_common.datatypes import ExtractorProfile
from facewire_common.vision.network import Description

MAX_MODEL_BYTES = 512 * 2**20
MAX_EMBEDDING_DIMENSIONS = 4096

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_Fraction = Annotated[float, Field(gt=0, lt=1, strict=True)]
_Cosine = Annotated[float, Field(gt=-1, lt=1, strict=True)]
_Offset = Annotated[float, Field(ge=-1e4, le=1e4, strict=True)]
_Divisor = Annotated[float, Field(ge=1e-4, le=1e4, strict=True)]


class YunetSettings(StrictModel):
    """What a models.toml and a bundle both say about YuNet."""

    kind: Literal["yunet"]
    min_score: float = Field(default=0.8, ge=0.1, lt=1, strict=True)


class YunetSpec(YunetSettings):
    sha256: Sha256

    @property
    def weights_id(self) -> str:
        return self.sha256


class EvolvedSpec(StrictModel):
    """The built-in detector. Its weights come with Facewire, so it has no file."""

    kind: Literal["evolved"]
    revision: Literal[1] = 1
    """Goes up with the weights, since they decide how faces are aligned."""
    min_score: float = Field(default=0.8, ge=0.1, lt=1, strict=True)
    min_face_px: int = Field(default=20, ge=16, le=1000, strict=True)
    skin_filter: bool = Field(default=False, strict=True)

    @property
    def weights_id(self) -> str:
        return f"evolved {self.revision}"


class EmbedderSettings(StrictModel):
    """What a models.toml and a bundle both say about an embedder. Its input is (pixel / divide_by - mean) / std."""

    kind: Literal["onnx"]
    size: int = Field(ge=32, le=512, strict=True)
    # No defaults: a wrong guess would raise no error, and would quietly cost accuracy.
    channels: Literal["rgb", "bgr"]
    divide_by: _Divisor
    mean: tuple[_Offset, _Offset, _Offset]
    std: tuple[_Divisor, _Divisor, _Divisor]
    impostor_cosine: tuple[tuple[_Fraction, _Cosine], ...] = Field(default=(), max_length=32)

    @field_validator("impostor_cosine")
    @classmethod
    def _sort_by_descending_rate(cls, table: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
        table = tuple(sorted(table, reverse=True))
        if len(table) == 1:
            raise ValueError("give at least two [rate, cosine] pairs; `facewire lab calibrate` measures them")
        if any(rare[0] == common[0] or rare[1] <= common[1] for common, rare in pairwise(table)):
            raise ValueError("in [rate, cosine] pairs, a lower rate must have a higher cosine")
        return table


class EmbedderSpec(EmbedderSettings):
    sha256: Sha256
    dimensions: int = Field(ge=2, le=MAX_EMBEDDING_DIMENSIONS)


class NetworkSpec(StrictModel):
    """One of Bondi's networks. Its random filters follow from the description, so it has no file."""

    kind: Literal["network"]
    description: Description


class ModelSpec(StrictModel):
    name: str = Field(min_length=1, max_length=255)
    detector: Annotated[YunetSpec | EvolvedSpec, Field(discriminator="kind")] | None = None
    extractor: EmbedderSpec | NetworkSpec = Field(discriminator="kind")

    @model_validator(mode="after")
    def _embedders_need_landmarks(self) -> Self:
        if self.detector is None and isinstance(self.extractor, EmbedderSpec):
            raise ValueError("an ONNX embedder needs a [detector], which finds the points that faces are aligned by")
        return self

    @property
    def has_detector(self) -> bool:
        return self.detector is not None

    @property
    def blobs(self) -> tuple[str, ...]:
        """The SHA-256 of every file that the models need."""
        return tuple(
            part.sha256 for part in (self.detector, self.extractor) if isinstance(part, YunetSpec | EmbedderSpec)
        )

    @property
    def profile(self) -> ExtractorProfile:
        extractor = self.extractor
        # The detector is included because it determines the alignment. Names and thresholds are excluded.
        identity = [
            self.detector and self.detector.weights_id,
            extractor.model_dump(mode="json", exclude={"impostor_cosine": True, "description": {"name"}}),
        ]
        extractor_id = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
        if isinstance(extractor, NetworkSpec):
            return ExtractorProfile(extractor_id, extractor.description.dimensions, unit_length=False)
        return ExtractorProfile(extractor_id, extractor.dimensions, True, extractor.impostor_cosine)


class ModelFiles(NamedTuple):
    """Where a detector or an extractor gets its weights."""

    read_blob: Callable[[str], bytes | memoryview]
    """Returns a file by its SHA-256."""
    quantised_embedder: bytes | memoryview | None
    """The blob to run instead of the embedder's ONNX file."""
