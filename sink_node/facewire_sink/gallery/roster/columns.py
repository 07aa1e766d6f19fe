"""Decides which column of a roster holds each field, from its heading."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal

from facewire_common.errors import InvalidArgumentError

FieldName = Literal["name", "first_name", "last_name", "external_id", "groups", "expires_on", "photo"]

_PERSON = "(employee|emp|staff|person|personnel|worker|member|student)"
# Matched against a whole heading, in lower case and without spaces, punctuation or a note in brackets.
_HEADING_PATTERNS: dict[FieldName, str] = {
    "name": f"{_PERSON}?(full|display)?name|person",
    "first_name": "(first|given|fore)names?",
    "last_name": "(last|family|sur)name",
    "external_id": f"({_PERSON}|external|badge|payroll)(id|no|nr|num|number|code)|id|badge",
    "groups": "(access)?groups?|departments?|dept|teams?",
    "expires_on": "(access|badge|pass)?(expir(es|y|ation)(on|date)?|valid(until|to|till|through|thru))"
    "|(contract|access)?end(date)?|(leaving|termination)date|lastday|until",
    "photo": r"(photo|photograph|picture|image|portrait|headshot)s?(file)?(name|path)?\d*|file(name)?",
}
# Ignoring such a column could leave somebody valid for ever, so the caller must say what it is.
_POSSIBLE_EXPIRY = re.compile(r"expir|until|terminat|\b(valid|ends?|leaving|leaver)\b", re.IGNORECASE)


def _normalise_heading(heading: str) -> str:
    text = unicodedata.normalize("NFKC", heading).casefold().replace("#", "no")
    return re.sub(r"\([^()]*\)|[\W_]", "", text)


def _find_columns(headings: Sequence[str], field: FieldName, overrides: Mapping[FieldName, str]) -> list[int]:
    if field in overrides:
        expected = overrides[field].casefold().split()
        return [index for index, text in enumerate(headings) if expected and text.casefold().split() == expected]
    keys = map(_normalise_heading, headings)
    return [index for index, key in enumerate(keys) if re.fullmatch(_HEADING_PATTERNS[field], key)]


def score_header(cells: Sequence[str], overrides: Mapping[FieldName, str]) -> int:
    """Return the number of fields that the row has a heading for, or 0 if none is a name."""
    fields = {field for field in _HEADING_PATTERNS if _find_columns(cells, field, overrides)}
    return len(fields) if fields & {"name", "first_name", "last_name"} else 0


def assign_columns(headings: Sequence[str], overrides: Mapping[FieldName, str]) -> dict[FieldName, list[int]]:
    """Only `photo` can have several indices. An empty override ignores a field. Raises InvalidArgumentError."""
    overridden = {index for field in overrides for index in _find_columns(headings, field, overrides)}
    columns: dict[FieldName, list[int]] = {}
    for field in _HEADING_PATTERNS:
        indices = _find_columns(headings, field, overrides)
        if overrides.get(field) and not indices:
            raise InvalidArgumentError(f"no column has the heading {overrides[field]!r}, which was given for {field}")
        if indices := [index for index in indices if field in overrides or index not in overridden]:
            columns[field] = indices
    if "name" not in overrides and {"first_name", "last_name"} <= overrides.keys() & columns.keys():
        columns.pop("name", None)
    elif "name" in columns and ("name" in overrides or {"first_name", "last_name"} <= columns.keys()):
        columns.pop("first_name", None)
        columns.pop("last_name", None)
    for field, indices in columns.items():
        if len(indices) > 1 and field != "photo":
            candidates = " and ".join(repr(headings[index]) for index in indices)
            raise InvalidArgumentError(f"{candidates} could each be {field}; say which column is, or remove the others")
    if "name" in columns and columns.keys() & {"first_name", "last_name"}:
        raise InvalidArgumentError(
            f"{headings[columns['name'][0]]!r} may be the full name or a part of it; say which column is name, or "
            "which are first_name and last_name"
        )
    if "expires_on" not in columns and "expires_on" not in overrides:
        for heading in headings:
            if _POSSIBLE_EXPIRY.search(heading.replace("_", " ")):
                raise InvalidArgumentError(
                    f"{heading!r} may be the expiry date; say which column is expires_on, or that none is"
                )
    return columns
