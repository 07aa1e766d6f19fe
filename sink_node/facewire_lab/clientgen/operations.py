"""Renders one operation of the schema as a method."""

from typing import NamedTuple

from facewire_lab.clientgen.annotations import (
    Schema,
    get_reference_name,
    render_docstring,
    render_type,
    to_identifier,
)

_API_PREFIX = "/api/v1"


class _Argument(NamedTuple):
    name: str
    wire_name: str
    location: str
    """`path`, `body` for a whole JSON body, or httpx's keyword: `params`, `json`, `data` or `files`."""
    annotation: str
    default: str | None
    description: str


def _list_arguments(operation: Schema, components: Schema, *, is_paginated: bool) -> list[_Argument]:
    arguments = []
    for parameter in operation.get("parameters", []):
        name, is_required = parameter["name"], parameter.get("required")
        annotation = render_type(parameter["schema"], components, is_argument=True)
        arguments.append(
            _Argument(
                "page_size" if is_paginated and name == "limit" else to_identifier(name),
                name,
                {"path": "path", "query": "params"}[parameter["in"]],
                annotation if is_required else f"{annotation.removesuffix(' | None')} | None",
                None if is_required else "None",
                parameter.get("description", ""),
            )
        )
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        if (body := components.get(get_reference_name(content["schema"]))) is None:
            annotation = render_type(content["schema"], components, is_argument=True)
            return [*arguments, _Argument("body", "", "body", annotation, None, "")]
        for name, field in body["properties"].items():
            annotation, is_required = render_type(field, components, is_argument=True), name in body.get("required", [])
            is_nullable, non_null = annotation.endswith(" | None"), annotation.removesuffix(" | None")
            form_location = "files" if "File" in annotation else "data"
            arguments.append(
                _Argument(
                    to_identifier(name),
                    name,
                    "json" if media_type == "application/json" else form_location,
                    annotation if is_required else f"{non_null} | Unset{' | None' * is_nullable}",
                    None if is_required else "UNSET",
                    field.get("description", ""),
                )
            )
    body_names = {each.name for each in arguments if each.location not in ("path", "params")}
    return [
        each._replace(name=f"query_{each.name}") if each.location == "params" and each.name in body_names else each
        for each in arguments
    ]


def _render_path(path: str, arguments: list[_Argument]) -> str:
    template = path.removeprefix(_API_PREFIX) if path.startswith(_API_PREFIX) else f"{{self.url}}{path}"
    for argument in arguments:
        if argument.location == "path":
            template = template.replace(f"{{{argument.wire_name}}}", f"{{quote_segment({argument.name})}}")
    return f"{'f' * ('{' in template)}{template!r}"


def _render_request(operation: Schema, arguments: list[_Argument]) -> list[str]:
    keywords = [f"json=to_json({each.name})" for each in arguments if each.location == "body"]
    for location in ("params", "json", "data", "files"):
        if pairs := [f"{each.wire_name!r}: {each.name}" for each in arguments if each.location == location]:
            keywords.append(f"{location}={'read_files' if location == 'files' else 'to_json'}({{{', '.join(pairs)}}})")
    if operation["operationId"].startswith("compreface_"):
        keywords.append("headers={'x-api-key': self._token}")
    return keywords


def render_operation(method: str, path: str, operation: Schema, components: Schema) -> list[str]:
    responses = operation["responses"]
    content = responses[min(responses)].get("content", {})
    result = content.get("application/json", {}).get("schema")
    is_paginated = get_reference_name(result or {}).startswith("Page_")
    arguments = _list_arguments(operation, components, is_paginated=is_paginated)
    target = [_render_path(path, arguments), *_render_request(operation, arguments)]
    request = ", ".join([repr(method.upper()), *target])

    if is_paginated:
        item = components[get_reference_name(result)]["properties"]["items"]["items"]
        item_type = render_type(item, components, is_argument=True)
        returns, statement = f"Iterator[{item_type}]", f"return self._request_pages({item_type}, {', '.join(target)})"
    elif result is not None:
        returns = render_type(result, components, is_argument=True)
        statement = f"return self._request_json({returns}, {request})"
    elif "204" in responses:
        returns, statement = "None", f"self._request_bytes({request})"
    elif "202" in responses:
        returns, statement = "bytes | None", f"return self._request_bytes_if_ready({request})"
    elif "text/plain" in content:
        returns, statement = "str", f"return self._request_bytes({request}).decode()"
    elif any(media_type.startswith("image/") for media_type in content):
        returns, statement = "bytes", f"return self._request_bytes({request})"
    else:  # An export, which may be larger than memory.
        arguments.append(_Argument("destination", "", "", "FilePath", None, "The file to write, with mode 0600."))
        returns, statement = "None", f"self._request_file(destination, {request})"

    required = [f"{each.name}: {each.annotation}" for each in arguments if each.default is None]
    optional = [f"{each.name}: {each.annotation} = {each.default}" for each in arguments if each.default is not None]
    signature = ", ".join(["self", *required, *["*"] * bool(optional), *optional])
    notes = "\n".join(f"{each.name}: {each.description}" for each in arguments if each.description)
    return [
        f"    def {operation['operationId']}({signature}) -> {returns}:",
        *render_docstring([f"`{method.upper()} {path}`", operation.get("description", ""), notes], 8),
        f"        {statement}",
    ]
