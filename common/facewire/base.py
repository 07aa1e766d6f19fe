"""The base classes and serialisation helpers of the generated models and operations."""

import os
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, TypeAdapter

from facewire.connection import Connection
from facewire_common.runtime.files import open_private_file

ResultT = TypeVar("ResultT")
FilePath: TypeAlias = str | os.PathLike[str]
File: TypeAlias = FilePath | bytes | IO[bytes]
"""A file to upload: its path, its content, or a binary file object."""


class Unset(Enum):
    """The default of a body field that is not sent. It differs from None, which is sent as null."""

    UNSET = 0


UNSET = Unset.UNSET


class Model(BaseModel):
    """Fields that a newer sink adds are kept, as untyped attributes."""

    model_config = ConfigDict(extra="allow", defer_build=True, populate_by_name=True, protected_namespaces=())


@cache
def _get_adapter(value_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)


def to_json(value: object) -> Any:
    """Convert models, times and containers to JSON's types, without the fields that are unset."""
    if isinstance(value, Mapping):
        value = {name: each for name, each in value.items() if each is not UNSET}
    return _get_adapter(Any).dump_python(value, mode="json", exclude_unset=True, by_alias=True)


def quote_segment(value: object) -> str:
    # Dots are escaped too, or the segments "." and ".." would be resolved as a relative path.
    return quote(str(value), safe="").replace(".", "%2E")


def _read_file(file: File) -> tuple[str, bytes]:
    if isinstance(file, str | os.PathLike):
        return Path(file).name.encode(errors="replace").decode(), Path(file).read_bytes()
    return "upload", file if isinstance(file, bytes) else file.read()


def read_files(files: Mapping[str, File | list[File] | Unset | None]) -> list[tuple[str, tuple[str, bytes]]]:
    """The parts of a multipart body, as httpx takes them."""
    return [
        (name, _read_file(file))
        for name, value in files.items()
        if value is not UNSET and value is not None
        for file in (value if isinstance(value, list) else [value])
    ]


class TypedConnection(Connection):
    def _request_json(self, result_type: type[ResultT], method: str, path: str, **request: Any) -> ResultT:
        result: ResultT = _get_adapter(result_type).validate_json(self._request_bytes(method, path, **request))  # type: ignore[arg-type]
        return result

    def _request_pages(self, item_type: type[ResultT], path: str, params: Mapping[str, Any]) -> Iterator[ResultT]:
        return map(_get_adapter(item_type).validate_python, self.items(path, **params))  # type: ignore[arg-type]

    def _request_bytes(self, method: str, path: str, **request: Any) -> bytes:
        with self.stream(method, path, **request) as response:
            return response.read()

    def _request_bytes_if_ready(self, method: str, path: str, **request: Any) -> bytes | None:
        with self.stream(method, path, **request) as response:
            return None if response.status_code == 202 else response.read()

    def _request_file(self, destination: FilePath, method: str, path: str, **request: Any) -> None:
        with open_private_file(Path(destination)) as file, self.stream(method, path, **request) as response:
            file.writelines(response.iter_bytes())
