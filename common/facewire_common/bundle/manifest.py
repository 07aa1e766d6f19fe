"""The schema of a bundle's manifest. A manifest is received over the network, so every value is bounded."""

import json
from typing import Annotated, Literal

from pydantic import Field

from facewire_common.config import StrictModel
from facewire_common.vision.spec import ModelSpec

FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 1 << 16

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
PersonId = Annotated[int, Field(ge=1, lt=1 << 63)]
ImpostorRow = tuple[Annotated[float, Field(gt=0, le=1)], Annotated[float, Field(ge=-1e6, le=1e6)]]


class CodecDescription(StrictModel):
    method: Literal["embedding", "pca", "discriminant"]
    step: float = Field(gt=0)
    components: int = Field(ge=1, le=1 << 14)
    bytes_per_face: float = Field(gt=0)
    tables: Sha256
    """The only blob that changes with the step."""
    distribution: Sha256
    projection: Sha256 | None = None
    mean: Sha256 | None = None
    """The mean, followed by the scale of each of the projection's rows."""
    space_id: str = Field(default="", max_length=128)
    person_ids: tuple[PersonId, ...] = Field(default=(), max_length=1 << 11)
    impostor_scores: tuple[ImpostorRow, ...] = Field(default=(), max_length=32)

    @property
    def blobs(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.tables, self.distribution, self.mean, self.projection)))


class Manifest(StrictModel):
    format: int
    models: ModelSpec
    codec: CodecDescription | None

    def canonical(self) -> bytes:
        return json.dumps(self.model_dump(mode="json"), sort_keys=True, separators=(",", ":")).encode()


class Versioned(StrictModel, extra="ignore"):
    """The part of a manifest that every release can read."""

    format: int
