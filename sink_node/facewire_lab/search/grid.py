"""Grid files: steps that each vary some parameters of a network."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from facewire_common.config import StrictModel, format_validation_errors, read_toml
from facewire_common.errors import ConfigError
from facewire_common.vision.network import Description, get_network_description

THESIS_GRID = Path(__file__).with_name("thesis.toml")
MAX_NETWORKS = 20_000
BEST = "best"
"""As a base: the most accurate network of the steps before."""

_NORM = ("norm.size", "norm.stretch", "norm.threshold")
_LAYER = ("filters", "filter_size", "floor", "ceiling", "pool.size", "pool.order", *_NORM)
_NO_LIMIT = {"floor": -math.inf, "ceiling": math.inf}


class _StepTable(StrictModel):
    model_config = ConfigDict(extra="allow")

    name: str | None = Field(None, min_length=1, max_length=60)
    base: str = "fg11-ht-l2-opt"


class _GridFile(StrictModel):
    step: list[_StepTable] = Field([], max_length=100)


@dataclass(frozen=True)
class Step:
    name: str
    base: str
    values: dict[str, list[Any]]
    """What to try for each parameter, such as `layer1.pool.size`."""

    @property
    def size(self) -> int:
        return math.prod(map(len, self.values.values()))

    def networks(self, base: Description) -> list[Description]:
        """Every combination that can run. Raises ConfigError for a parameter or value that no network has."""
        by_name = {}
        for combination in itertools.product(*self.values.values()):
            fields = base.model_dump()
            for parameter, value in zip(self.values, combination, strict=True):
                _set_parameter(fields, parameter, value)
            try:
                network = name_by_parameters(Description.model_validate(fields))
                by_name[network.name] = network
            except ValidationError as error:
                # An error with no location concerns the whole network: it is too large, or exhausts the image.
                if field_errors := [
                    {**field_error, "loc": [_format_parameter_name(field_error["loc"])]}
                    for field_error in error.errors()
                    if field_error["loc"]
                ]:
                    raise ConfigError(format_validation_errors(field_errors)) from None
        if not by_name:
            raise ConfigError("every network is too large, or leaves nothing of the image; try smaller windows")
        return list(by_name.values())


def read_grid(path: Path) -> list[Step]:
    """Raises ConfigError that names the file, the step and the fault, before any work is done."""
    steps: list[Step] = []
    base = None
    tables = read_toml(_GridFile, path).step
    if not tables:
        raise ConfigError(f"{path} has no [[step]] table; see docs/lab.md for an example")
    for number, table in enumerate(tables, start=1):
        try:
            step = Step(table.name or f"step {number}", table.base, _parse_values(table.model_extra or {}))
            steps.append(step)
            if (total := sum(step.size for step in steps)) > MAX_NETWORKS:
                raise ConfigError(f"the grid reaches {total:,} networks and the limit is {MAX_NETWORKS:,}")
            if step.base != BEST:
                base = _describe_base(step.base)
            elif base is None:
                raise ConfigError(f'base = "{BEST}" needs a step before it')
            # The best is not known yet, so such a step is checked on one network of the step before.
            base = step.networks(base)[0]
        except ConfigError as error:
            raise ConfigError(f"{path}, step {number}: {error}") from None
    return steps


def name_by_parameters(network: Description) -> Description:
    """Name the network after a hash of its parameters, so that equal networks have one name."""
    numbers = network.model_dump_json(exclude={"name"})
    return network.model_copy(update={"name": f"net-{hashlib.sha256(numbers.encode()).hexdigest()[:10]}"})


def list_parameters(network: Description) -> dict[str, Any]:
    """The network's parameters, by the names that a grid file uses."""
    fields = network.model_dump()
    layers = {f"layer{number}": layer for number, layer in enumerate(fields["layers"], start=1)}
    return dict(_flatten({"size": network.size, "layer0": {"norm": fields["norm"]}, **layers}))


def _describe_base(name: str) -> Description:
    try:
        return get_network_description(name)
    except ConfigError as error:
        raise ConfigError(f"base: {error}, or {BEST}") from None


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _parse_values(table: dict[str, Any]) -> dict[str, list[Any]]:
    values = {}
    for parameter, entry in _flatten(table):
        if parameter in values:
            raise ConfigError(f"{parameter} is given twice")
        values[parameter] = entry if isinstance(entry, list) else [entry]
        if not values[parameter] or any(type(value) not in (int, float) for value in values[parameter]):
            raise ConfigError(f"{parameter} must be a number or a list of numbers, with no quotes")
    return values


def _set_parameter(fields: dict[str, Any], parameter: str, value: float) -> None:
    if parameter == "size":
        fields["size"] = value
        return
    match = re.fullmatch(r"layer([0-9])\.(.+)", parameter)
    if match is None or match[2] not in (_NORM if match[1] == "0" else _LAYER):
        raise ConfigError(
            f"there is no parameter {parameter}; use size, layer0.norm.*, or layerN. and one of {', '.join(_LAYER)}"
        )
    number, (*tables, key) = int(match[1]), match[2].split(".")
    if number > len(fields["layers"]):
        raise ConfigError(f"there is no layer{number}: the base has {len(fields['layers'])} layers")
    table = fields["layers"][number - 1] if number else fields
    for name in tables:
        table = table[name]
    table[key] = None if value == _NO_LIMIT.get(key) else value


def _format_parameter_name(location: tuple[int | str, ...]) -> str:
    """The grid file's name for the location of a pydantic error."""
    if location[0] == "layers":
        return ".".join([f"layer{int(location[1]) + 1}", *map(str, location[2:])])
    return ".".join(map(str, location if location[0] == "size" else ("layer0", *location)))
