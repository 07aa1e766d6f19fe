"""Reading TOML files into frozen models that reject unknown keys."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from facewire_common.errors import ConfigError


class StrictModel(BaseModel):
    """Base of every table in a config file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


ModelT = TypeVar("ModelT", bound=BaseModel)


def format_validation_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one line. The values are left out, because they may be secrets."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")]))
        for error in errors
    )


def validate(model: type[ModelT], values: object, origin: str) -> ModelT:
    """Raises ConfigError that names `origin` and each key at fault."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise ConfigError(f"{origin}: {format_validation_errors(error.errors())}") from None


def read_toml(model: type[ModelT], path: Path) -> ModelT:
    """Raises ConfigError that names the file and the line or key at fault."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    return validate(model, values, str(path))
