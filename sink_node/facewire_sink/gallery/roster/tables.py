"""Reads a CSV or xlsx file into rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date
from itertools import islice
from typing import Any

from facewire_common.errors import InvalidArgumentError

MAX_FILE_BYTES = 10_000_000
MAX_ROW_COUNT = 50_000
_MAX_COLUMN_COUNT = 200
_MAX_UNPACKED_BYTES = 100_000_000
_DELIMITERS = ",;\t|"
_ZIP_SIGNATURE, _OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\x1a"))

Rows = Iterator[list[str]]


def _clean_cell(text: str) -> str:
    text = text.translate(_INVISIBLE_CHARACTERS).strip()
    # Exporters write ="007" to keep a spreadsheet from dropping the zeros.
    return match[1] if (match := re.fullmatch(r'="([^"]*)"', text)) else text


def is_workbook(content: bytes) -> bool:
    return content.startswith(_ZIP_SIGNATURE)


def read_tables(content: bytes, encoding: str) -> Iterator[tuple[str, Rows]]:
    """Yield each visible worksheet with its title or, for text, its reading with each delimiter.

    Use each table before the next is yielded. Raises InvalidArgumentError, as its rows may.
    """
    if len(content) > MAX_FILE_BYTES:
        raise InvalidArgumentError(f"the spreadsheet is over the limit of {MAX_FILE_BYTES // 10**6} MB; split it")
    if content.startswith(_OLE_SIGNATURE):
        raise InvalidArgumentError("the file is an .xls workbook or has a password; save it as .xlsx without one")
    if is_workbook(content):
        yield from _read_worksheets(content)
        return
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InvalidArgumentError(f"the encoding {encoding!r} is unknown; use one like cp1252 or utf-16") from None
    except ValueError:
        raise InvalidArgumentError(
            f"the file is not {encoding} text; save it as xlsx or CSV UTF-8, or give its encoding, such as cp1252 "
            "or utf-16"
        ) from None
    for delimiter in _DELIMITERS:
        yield delimiter, _limit_rows(_read_delimited(text.lstrip("\ufeff"), delimiter))


def _limit_rows(rows: Iterable[list[str]]) -> Rows:
    used_count = 0
    for row in rows:
        cells = list(map(_clean_cell, row[:_MAX_COLUMN_COUNT]))
        if (used_count := used_count + any(cells)) > MAX_ROW_COUNT:
            raise InvalidArgumentError(f"the spreadsheet is over the limit of {MAX_ROW_COUNT:,} rows; split it")
        yield cells


def _read_delimited(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InvalidArgumentError(f"line {reader.line_num} is not valid CSV: {error}") from None


def _format_cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, int | float) and value % 1 == 0:
        # The format 00000 displays an id with its leading zeros.
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)


def _describe_damage(error: Exception) -> InvalidArgumentError:
    return InvalidArgumentError(f"the file is not a readable xlsx workbook ({error}); save it as xlsx or CSV")


def _read_worksheet(worksheet: Any) -> Rows:
    worksheet.reset_dimensions()  # Some exporters state them wrongly.
    try:
        for row in islice(worksheet.iter_rows(), 2**20):
            yield list(map(_format_cell, row[:_MAX_COLUMN_COUNT]))
    except Exception as error:  # openpyxl passes on the errors of its ZIP and XML parsers, and documents none.
        raise _describe_damage(error) from None


def _read_worksheets(content: bytes) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    # It warns of each feature that it would lose on saving.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {_MAX_UNPACKED_BYTES // 10**6} MB")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:
        raise _describe_damage(error) from None
    with closing(workbook):
        for worksheet in workbook.worksheets:
            if worksheet.sheet_state == "visible":
                yield worksheet.title, _limit_rows(_read_worksheet(worksheet))
