"""Validates and merges a person's external id, groups and expiry date."""

import re
import unicodedata
from datetime import date
from typing import Annotated

from pydantic import BeforeValidator

from facewire_common.errors import InvalidArgumentError
from facewire_sink.gallery.directory import normalise_name
from facewire_sink.store.people import PersonAttributes

_MAX_LABEL_LENGTH = 100
_MAX_GROUP_COUNT = 100
_MIN_EXPIRY_YEAR = 1970


def _parse_iso_date(value: object) -> date:
    """Pydantic's own parser would also take a number, as a Unix time."""
    if isinstance(value, date):
        return value
    if not isinstance(value, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d", value.strip()):
        raise ValueError(f"{value!r} is not a date; write it as YYYY-MM-DD")
    return date.fromisoformat(value.strip())


IsoDate = Annotated[date, BeforeValidator(_parse_iso_date)]


def _clean_label(text: str, description: str) -> str:
    text = normalise_name(text)
    if len(text) > _MAX_LABEL_LENGTH:
        raise InvalidArgumentError(f"{description} has at most {_MAX_LABEL_LENGTH} characters")
    if any(unicodedata.category(char) in ("Cc", "Cs") for char in text):
        raise InvalidArgumentError(f"{description} cannot hold control characters, as {text!r} does")
    return text


def clean_attributes(attributes: PersonAttributes) -> PersonAttributes:
    """Normalise the text, sort the groups, and drop those that differ only in case. Raises InvalidArgumentError."""
    external_id, groups, expires_on = attributes
    labels = [_clean_label(group, "a group's name") for group in groups or ()]
    groups_by_key = {label.casefold(): label for label in reversed(labels) if label}
    if len(groups_by_key) > _MAX_GROUP_COUNT:
        raise InvalidArgumentError(f"a person is in at most {_MAX_GROUP_COUNT} groups")
    if expires_on is not None and expires_on.year < _MIN_EXPIRY_YEAR:
        raise InvalidArgumentError(f"the expiry date {expires_on} is before {_MIN_EXPIRY_YEAR}")
    return PersonAttributes(
        _clean_label(external_id or "", "an external id") or None,
        tuple(groups_by_key[key] for key in sorted(groups_by_key)),
        expires_on,
    )


def merge_attributes(source: PersonAttributes, target: PersonAttributes) -> PersonAttributes:
    """The earlier expiry date applies, so that a merge never makes an expired person valid."""
    expires_on = min(filter(None, (source.expires_on, target.expires_on)), default=None)
    external_id = target.external_id or source.external_id
    return clean_attributes(PersonAttributes(external_id, target.groups + source.groups, expires_on))
