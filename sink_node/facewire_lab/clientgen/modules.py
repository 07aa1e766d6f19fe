"""Renders the source of `facewire/models.py` and `facewire/operations.py`."""

from types import SimpleNamespace
from typing import cast

from facewire_common.address import Address
from facewire_lab.clientgen.annotations import Schema, render_docstring, render_type, to_class_name, to_identifier
from facewire_lab.clientgen.operations import render_operation
from facewire_sink.api.app import create_app
from facewire_sink.container import Services

_MODELS_HEADER = '''\
"""The API's request and response bodies. Generated from the OpenAPI schema by `facewire_lab.clientgen`; do not edit."""

from __future__ import annotations

import datetime as dt
from typing import Any

from pydantic import Field

from facewire.base import Model
'''
_OPERATIONS_HEADER = '''\
"""The API's operations. Generated from the OpenAPI schema by `facewire_lab.clientgen`; do not edit."""

import datetime as dt
from collections.abc import Iterator
from typing import Any, Literal

from facewire import models
from facewire.base import UNSET, File, FilePath, TypedConnection, Unset, quote_segment, read_files, to_json


class Operations(TypedConnection):
'''
# `Client` implements these itself.
_HANDWRITTEN_OPERATIONS = {"stream_events"}


def build_schema() -> Schema:
    # Describing the routes calls no service.
    return create_app(cast(Services, SimpleNamespace(tokens=None)), Address("localhost", 0)).openapi()


def _render_field(name: str, field: Schema, components: Schema, *, is_required: bool) -> list[str]:
    annotation, default = render_type(field, components), field.get("default")
    options = [] if to_identifier(name) == name else [f"alias={name!r}"]
    if not is_required:
        if default is None or "$ref" in field:
            annotation, default = f"{annotation.removesuffix(' | None')} | None", None
        options.insert(0, f"default={default!r}")
    value = f" = Field({', '.join(options)})" if options else ""
    if len(options) == 1 and not is_required and not isinstance(default, list | dict):
        value = f" = {default!r}"
    values = [value for option in field.get("anyOf", [field]) for value in option.get("enum", [])]
    notes = [field.get("description", ""), f"One of: {', '.join(map(str, values))}." * bool(values)]
    return [f"    {to_identifier(name)}: {annotation}{value}", *render_docstring([" ".join(filter(None, notes))], 4)]


def _render_models(components: Schema) -> str:
    lines = [_MODELS_HEADER]
    for name, model in sorted(components.items()):
        # Pages become iterators, and forms become arguments.
        if "properties" in model and not name.startswith(("Page_", "Body_")):
            lines += [f"class {to_class_name(name)}(Model):", *render_docstring([model.get("description", "")], 4)]
            for field_name, field in model["properties"].items():
                lines += _render_field(
                    field_name, field, components, is_required=field_name in model.get("required", [])
                )
    return "\n".join(lines)


def _render_operations(paths: Schema, components: Schema) -> str:
    lines = [_OPERATIONS_HEADER]
    for path, operations in paths.items():
        for method, operation in operations.items():
            if operation["operationId"] not in _HANDWRITTEN_OPERATIONS:
                lines += render_operation(method, path, operation, components)
    return "\n".join(lines)


def render_modules(schema: Schema) -> dict[str, str]:
    """The unformatted source of each generated module, by file name."""
    components = schema["components"]["schemas"]
    return {"models.py": _render_models(components), "operations.py": _render_operations(schema["paths"], components)}
