"""Resolves `--models`: `builtin`, `opencv`, a directory with a models.toml, or one of Bondi's networks."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from facewire_common.config import StrictModel, read_toml, validate
from facewire_common.errors import ConfigError
from facewire_common.vision.download import SFACE, YUNET, fetch
from facewire_common.vision.extractors.onnx import Embedder
from facewire_common.vision.extractors.quantised import make_quantised_embedder
from facewire_common.vision.models import Models
from facewire_common.vision.network import Description, get_network_description
from facewire_common.vision.spec import (
    MAX_MODEL_BYTES,
    EmbedderSettings,
    EmbedderSpec,
    EvolvedSpec,
    ModelSpec,
    NetworkSpec,
    YunetSettings,
    YunetSpec,
)

BUILTIN_NETWORK = "fg11-ht-l2-opt"
# Measured on 1,522 LFW people, one photo each; docs/recognition.md gives the procedure.
SFACE_IMPOSTOR_COSINE = ((1e-2, 0.297), (1e-3, 0.365), (1e-4, 0.423), (1e-5, 0.478))
_NONE = "none"  # TOML has no null.


class _YunetTable(YunetSettings):
    file: str


class _EmbedderTable(EmbedderSettings):
    file: str


class _NetworkTable(StrictModel):
    kind: Literal["network"]
    name: str | None = None
    description: Description | None = None

    @field_validator("description", mode="before")
    @classmethod
    def _read_nones(cls, description: Any) -> Any:
        return _replace_recursively(description, _NONE, None)

    @model_validator(mode="after")
    def _one_network(self) -> Self:
        if (self.name is None) == (self.description is None):
            raise ValueError("give either a name or an [extractor.description] table")
        return self


class _ModelsToml(StrictModel):
    detector: Annotated[_YunetTable | EvolvedSpec, Field(discriminator="kind")] | None = None
    extractor: _EmbedderTable | _NetworkTable = Field(discriminator="kind")


def resolve_models(choice: str) -> tuple[ModelSpec, dict[str, bytes]]:
    """The spec and its files by SHA-256. A directory's models are run once as a check. Raises ConfigError."""
    if choice == "builtin":
        return build_builtin_spec(), {}
    if choice == "opencv":
        return _resolve_opencv_models()
    if not (choice and Path(choice, "models.toml").is_file()):
        try:
            return build_network_spec(get_network_description(choice)), {}
        except ConfigError:
            raise ConfigError(
                f"no models called {choice!r}; use builtin, opencv, or a directory that holds a models.toml"
            ) from None
    return _resolve_directory_models(Path(choice))


def load_models(choice: str) -> Models:
    """Raises ConfigError."""
    return build_models(*resolve_models(choice))


def build_models(spec: ModelSpec, blobs: dict[str, bytes]) -> Models:
    """The models as a site runs them, with the embedder's 8-bit form if it has one."""
    return Models(spec, blobs.__getitem__, make_quantised_embedder(spec, blobs.__getitem__))


def update_calibration(spec: ModelSpec) -> ModelSpec:
    """Return a site's stored `spec` with the current impostor table, if it is that of the `opencv` models."""
    if spec.name != "opencv" or not isinstance(spec.extractor, EmbedderSpec) or spec.extractor.sha256 != SFACE.sha256:
        return spec
    extractor = spec.extractor.model_copy(update={"impostor_cosine": SFACE_IMPOSTOR_COSINE})
    return spec.model_copy(update={"extractor": extractor})


def build_builtin_spec() -> ModelSpec:
    extractor = NetworkSpec(kind="network", description=get_network_description(BUILTIN_NETWORK))
    return ModelSpec(name="builtin", detector=EvolvedSpec(kind="evolved"), extractor=extractor)


def build_network_spec(description: Description) -> ModelSpec:
    """One of Bondi's networks with no detector. It needs no files."""
    return ModelSpec(name=description.name, extractor=NetworkSpec(kind="network", description=description))


def build_network_tables(description: Description) -> dict[str, Any]:
    """The contents of a models.toml for this network, ready for a TOML writer."""
    return {
        "extractor": {
            "kind": "network",
            "description": _replace_recursively(description.model_dump(mode="json"), None, _NONE),
        }
    }


def _replace_recursively(value: Any, old: str | None, new: str | None) -> Any:
    if isinstance(value, list):
        return [_replace_recursively(item, old, new) for item in value]
    if isinstance(value, dict):
        return {key: item if key == "name" else _replace_recursively(item, old, new) for key, item in value.items()}
    return new if value == old else value


def _resolve_opencv_models() -> tuple[ModelSpec, dict[str, bytes]]:
    try:
        blobs = {file.sha256: fetch(file) for file in (YUNET, SFACE)}
    except ConfigError as error:
        raise ConfigError(
            f"{error}\n"
            "Try again when the hub can be reached, or choose models that need no download:\n"
            "  facewire sink --models builtin      (less accurate)\n"
            "  facewire sink --models /path/to/directory      (a directory with a models.toml; see docs/models.md)\n"
            "Other commands take the same --models option."
        ) from None
    extractor = EmbedderSpec(
        kind="onnx",
        sha256=SFACE.sha256,
        dimensions=128,
        size=112,
        channels="rgb",
        divide_by=1,
        mean=(0, 0, 0),
        std=(1, 1, 1),
        impostor_cosine=SFACE_IMPOSTOR_COSINE,
    )
    return ModelSpec(name="opencv", detector=YunetSpec(kind="yunet", sha256=YUNET.sha256), extractor=extractor), blobs


def _resolve_directory_models(directory: Path) -> tuple[ModelSpec, dict[str, bytes]]:
    path = directory / "models.toml"
    tables = read_toml(_ModelsToml, path)
    blobs: dict[str, bytes] = {}

    def read(name: str) -> str:
        file = directory / name
        if not file.is_file():
            raise ConfigError(f"there is no such file in {directory}")
        if file.stat().st_size > MAX_MODEL_BYTES:
            raise ConfigError(f"it is over the limit of {MAX_MODEL_BYTES // 2**20} MiB")
        data = file.read_bytes()
        if data.startswith(b"version https://git-lfs"):
            raise ConfigError("it is a Git LFS pointer, not the model; download the file itself")
        sha256 = hashlib.sha256(data).hexdigest()
        blobs[sha256] = data
        return sha256

    name = directory.resolve().name
    # The names `builtin` and `opencv` are reserved.
    spec: dict[str, object] = {"name": f"./{name}" if name in ("", "builtin", "opencv") else name}
    if isinstance(detector := tables.detector, EvolvedSpec):
        spec["detector"] = detector
    elif detector is not None:
        from facewire_common.vision.detectors.yunet import Yunet

        with _prefix_errors(f"{path}: detector.file {detector.file!r}"):
            sha256 = read(detector.file)
            Yunet(blobs[sha256], detector.min_score)
        spec["detector"] = YunetSpec(sha256=sha256, **detector.model_dump(exclude={"file"}))
    if isinstance(extractor := tables.extractor, _NetworkTable):
        with _prefix_errors(f"{path}: extractor.name"):
            description = extractor.description or get_network_description(extractor.name or "")
        spec["extractor"] = NetworkSpec(kind="network", description=description)
    else:
        with _prefix_errors(f"{path}: extractor.file {extractor.file!r}"):
            sha256 = read(extractor.file)
            dimensions = Embedder(blobs[sha256], extractor).dimensions
        spec["extractor"] = EmbedderSpec(sha256=sha256, dimensions=dimensions, **extractor.model_dump(exclude={"file"}))
    return validate(ModelSpec, spec, str(path)), blobs


@contextmanager
def _prefix_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{origin}: {error}") from None
    except OSError as error:
        raise ConfigError(f"{origin}: {error.strerror}") from None
