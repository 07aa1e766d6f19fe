"""CompreFace's errors. Its clients read the `code`, and some ignore the HTTP status."""

import re
from collections.abc import Callable, Coroutine
from enum import IntEnum
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from facewire_common.config import format_validation_errors
from facewire_common.errors import (
    FacewireError,
    InvalidArgumentError,
    InvalidImageError,
    PersonExistsError,
    StorageError,
)

PREFIXES = ("/api/v1/recognition/", "/api/v1/detection/", "/api/v1/verification/")
KEY_HEADER = "x-api-key"
_KEY_PATTERN = re.compile(r"fw_.*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_FILE_PARTS = {"file", "source_image", "target_image"}


class Code(IntEnum):
    OTHER = 0
    ACCESS_DENIED = 1
    UNKNOWN_KEY = 10
    MISSING_KEY = 20
    BAD_FILE = 21
    BAD_VALUE = 26
    NO_FACE = 28
    SEVERAL_FACES = 31
    MISSING_PARAMETER = 33
    MISSING_PART = 34
    ENGINE_FAILED = 41
    UNKNOWN_SUBJECT = 42
    SUBJECT_EXISTS = 43
    UNKNOWN_IMAGE = 44


_STATUS = {
    Code.ACCESS_DENIED: 403,
    Code.UNKNOWN_KEY: 404,
    Code.ENGINE_FAILED: 500,
    Code.UNKNOWN_SUBJECT: 404,
    Code.UNKNOWN_IMAGE: 404,
}
_ERROR_CODES = {
    InvalidImageError: Code.BAD_FILE,
    InvalidArgumentError: Code.BAD_VALUE,
    PersonExistsError: Code.SUBJECT_EXISTS,
    StorageError: Code.ENGINE_FAILED,
}


class CompreFaceFailure(BaseModel):
    code: Code
    message: str


class CompreFaceError(FacewireError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.compreface_code = code


def reply(code: Code, message: str) -> Response:
    return JSONResponse({"code": code, "message": message}, _STATUS.get(code, 400))


def refuse_key(key: str) -> Response:
    if not key:
        return reply(Code.MISSING_KEY, f"the header {KEY_HEADER} is missing; send a Facewire token in it")
    code = Code.UNKNOWN_KEY if _KEY_PATTERN.fullmatch(key) else Code.BAD_VALUE
    return reply(code, "the API key is not a token of this sink; make one with `facewire token add NAME --admin`")


def _build_validation_response(error: RequestValidationError) -> Response:
    first, code = error.errors()[0], Code.BAD_VALUE
    if first["loc"][-1] in _FILE_PARTS:
        code = Code.MISSING_PART
    elif first["type"] == "missing" and first["loc"][0] == "query":
        code = Code.MISSING_PARAMETER
    return reply(code, format_validation_errors({**each, "loc": each["loc"][1:]} for each in error.errors()))


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def translate_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except CompreFaceError as error:
                return reply(error.compreface_code, str(error))
            except FacewireError as error:
                codes = (code for error_type, code in _ERROR_CODES.items() if isinstance(error, error_type))
                return reply(next(codes, Code.OTHER), str(error))
            except RequestValidationError as error:
                return _build_validation_response(error)
            except HTTPException as error:
                return reply(Code.OTHER, error.detail)

        return translate_errors


def create_router(prefix: str) -> APIRouter:
    # AuthMiddleware checks the key; APIKeyHeader only tells the docs page to ask for a key.
    return APIRouter(
        prefix=prefix,
        tags=["CompreFace"],
        route_class=_Route,
        dependencies=[Depends(APIKeyHeader(name=KEY_HEADER, auto_error=False))],
        responses={"4XX": {"model": CompreFaceFailure}, "5XX": {"model": CompreFaceFailure}},
    )
