"""Turns exceptions into HTTP responses of the form `{"detail": ..., "code": ...}`."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY

from facewire_common import errors
from facewire_common.config import format_validation_errors
from facewire_common.errors import DatabaseUnavailableError

DATABASE_UNAVAILABLE = "the sink cannot use its database; its log says why"

_STATUS_BY_ERROR: dict[type[errors.FacewireError], int] = {
    errors.AuthenticationError: 401,
    errors.PermissionDeniedError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.RequestTooLargeError: 413,
    errors.InvalidImageError: 415,
    errors.InvalidArgumentError: 422,
    DatabaseUnavailableError: 503,
    errors.LinkError: 504,
    errors.DeliveryError: 504,
    errors.StorageError: 507,
}
# For errors that the framework raises, which have only a status.
_CODE_BY_STATUS = {status: error.code for error, status in _STATUS_BY_ERROR.items()} | {405: "method_not_allowed"}


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause, for a person. Its wording may change.")
    code: str = Field(description="The kind of error, for a program. It is stable across releases.")


def _build_response(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else headers
    return JSONResponse({"detail": detail, "code": code}, status, headers)


def build_error_response(error: errors.FacewireError) -> JSONResponse:
    status = next((_STATUS_BY_ERROR[base] for base in type(error).__mro__ if base in _STATUS_BY_ERROR), 422)
    return _build_response(status, error.code, str(error))


def describe_size_limit(limit_bytes: int) -> str:
    return f"the request is over the limit of {limit_bytes // 10**6} MB; send fewer or smaller files"


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(errors.FacewireError)
    async def handle_expected_error(_: Request, error: errors.FacewireError) -> JSONResponse:
        return build_error_response(error)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        detail = format_validation_errors({**each, "loc": each["loc"][1:]} for each in error.errors())
        return build_error_response(errors.InvalidArgumentError(detail))

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> JSONResponse:
        status, limit_bytes = error.status_code, request.scope.get(MAX_BODY_SIZE_SCOPE_KEY)
        detail = describe_size_limit(limit_bytes) if status == 413 and limit_bytes else error.detail
        return _build_response(status, _CODE_BY_STATUS.get(status, "bad_request"), detail, error.headers)

    @app.exception_handler(Exception)
    async def handle_bug(*_: object) -> JSONResponse:
        # Starlette raises the exception again after this response, so the server logs it.
        return _build_response(500, "internal_error", "the sink has hit a bug; its log has the traceback")
