"""Parses the dates in a roster, and refuses any that has more than one reading."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from typing import Literal

from facewire_common.errors import InvalidArgumentError

DateOrder = Literal["dmy", "mdy", "ymd"]

# Not `calendar.month_name`, which follows the sink's locale.
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAY_PREFIX = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
# A time with a UTC offset is not matched, unless it is midnight UTC: the day could differ in the site's time zone.
_TIME_SUFFIX = re.compile(r",?[ t](00:00(:00(\.0+)?)?(z|\+00:00)|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?)$")
_MAX_LENGTH = 60


def _list_readings(text: str) -> dict[DateOrder, date]:
    text = _TIME_SUFFIX.sub("", _WEEKDAY_PREFIX.sub("", " ".join(text[:_MAX_LENGTH].casefold().split())))
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    parts = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text).rstrip("."))
    if len(parts) != 3:
        return {}
    readings: dict[DateOrder, date] = {}
    orders: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
    for order in orders:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        month_numbers = [number for number, name in enumerate(_MONTHS, 1) if month[2:] and name.startswith(month)]
        # 31-Dec-27 is a spreadsheet format, in which the day is first.
        if len(year) not in (2, 4) or (month_numbers and order == "ymd" and len(year) == 2):
            continue
        with suppress(ValueError, OverflowError):
            full_year = int(year) + (2000 if len(year) == 2 else 0)
            readings[order] = date(full_year, month_numbers[0] if month_numbers else int(month), int(day))
    return readings


def infer_date_order(texts: Iterable[str]) -> DateOrder | None:
    """Return the only order that fits every date of a column, if there is one.

    Dates that start with a four-digit year or name their month are no evidence: a spreadsheet may have rewritten them.
    """
    orders: set[DateOrder] = {"dmy", "mdy", "ymd"}
    for text in set(texts):
        if re.match(r"\d\d?[-/. ]+\d", text) and (readings := _list_readings(text)):
            orders &= readings.keys()
    return orders.pop() if len(orders) == 1 else None


def parse_date(text: str, order: DateOrder | None) -> date:
    """Raises InvalidArgumentError."""
    readings = _list_readings(text)
    if order in readings:
        return readings[order]
    dates = sorted(set(readings.values()))
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        # Workbooks count from 1900 or from 1904, and a number does not say which.
        raise InvalidArgumentError(f"{text} is a spreadsheet's day number, not a date; format its column as dates")
    if not dates:
        raise InvalidArgumentError(f"{text!r} is not a date; write it as YYYY-MM-DD")
    if order is not None and re.match(r"\d\d?[-/. ]+\d", text):
        raise InvalidArgumentError(f"{text!r} is not a date in the order {order}; write it as YYYY-MM-DD")
    if len(dates) > 1:
        raise InvalidArgumentError(
            f"the date {text!r} is ambiguous: {' or '.join(map(str, dates))}; give the date order, or write YYYY-MM-DD"
        )
    return dates[0]
