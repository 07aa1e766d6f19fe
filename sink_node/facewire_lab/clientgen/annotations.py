"""Renders JSON Schema as Python annotations, identifiers and docstrings."""

import keyword
import re
import textwrap
from typing import Any

Schema = dict[str, Any]
_SCALAR_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_FORMAT_TYPES = {"date-time": "dt.datetime", "date": "dt.date", "binary": "File"}


def get_reference_name(schema: Schema) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]


def to_identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name)
    return f"{name}_" if keyword.iskeyword(name) else name


def to_class_name(name: str) -> str:
    return re.sub(r"\W", "", name)


def render_type(schema: Schema, components: Schema, *, is_argument: bool = False) -> str:
    """Only an argument's enumeration is a Literal: a model must accept the values that a newer sink adds."""

    def render(each: Schema) -> str:
        return render_type(each, components, is_argument=is_argument)

    if name := get_reference_name(schema):
        if "properties" not in components[name]:
            return render(components[name])
        return f"{'models.' * is_argument}{to_class_name(name)}"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(render, options)))
    if is_argument and "enum" in schema:
        return f"Literal{schema['enum']!r}"
    if "prefixItems" in schema:
        return f"tuple[{', '.join(map(render, schema['prefixItems']))}]"
    if schema.get("type") == "array":
        return f"list[{render(schema.get('items', {}))}]"
    if schema.get("type") == "object":
        values = schema.get("additionalProperties")
        return f"dict[str, {render(values) if isinstance(values, dict) else 'Any'}]"
    return _FORMAT_TYPES.get(schema.get("format", "")) or _SCALAR_TYPES.get(schema.get("type", ""), "Any")


def render_docstring(paragraphs: list[str], indent: int) -> list[str]:
    text = "\n\n".join(filter(None, paragraphs)).replace("\\", "\\\\").replace('"', "'")
    lines = [wrapped for line in text.splitlines() for wrapped in textwrap.wrap(line, 114 - indent) or [""]]
    if not lines:
        return []
    return [textwrap.indent('"""' + "\n".join(lines) + "\n" * (len(lines) > 1) + '"""', " " * indent)]
