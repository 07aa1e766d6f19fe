"""Checks a request's token, role and size before any of its body is read."""

from collections.abc import Sequence
from typing import Literal

from fastapi.routing import RouteContext
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from facewire_common.errors import (
    AuthenticationError,
    DatabaseUnavailableError,
    FacewireError,
    PermissionDeniedError,
    RequestTooLargeError,
    StorageError,
)
from facewire_sink.api.compreface import errors as compreface
from facewire_sink.api.dependencies import PUBLIC_ACCESS, READ_ACCESS
from facewire_sink.api.errors import DATABASE_UNAVAILABLE, build_error_response, describe_size_limit
from facewire_sink.auth.tokens import Principal, Role, TokenRegistry, hash_token

_MAX_UPLOAD_BYTES = 128_000_000
_MAX_JSON_BYTES = 1_000_000


def _get_declared_role(route: RouteContext) -> Role | Literal["public"]:
    if PUBLIC_ACCESS in route.dependencies:
        return "public"
    return "read" if READ_ACCESS in route.dependencies else "admin"


def _parse_bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _build_compreface_response(error: FacewireError, token: str) -> Response:
    if isinstance(error, AuthenticationError):
        return compreface.refuse_key(token)
    if isinstance(error, PermissionDeniedError):
        return compreface.reply(compreface.Code.ACCESS_DENIED, str(error))
    code = compreface.Code.ENGINE_FAILED if isinstance(error, StorageError) else compreface.Code.OTHER
    return compreface.reply(code, str(error))


class AuthMiddleware:
    """A middleware, because FastAPI parses the body before it runs a route's dependencies."""

    def __init__(self, app: ASGIApp, routes: Sequence[RouteContext], tokens: TokenRegistry) -> None:
        self._app, self._routes, self._tokens = app, routes, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (role := self._find_required_role(scope)) == "public":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        is_compreface = scope["path"].startswith(compreface.PREFIXES)
        token = headers.get(compreface.KEY_HEADER, "").strip() if is_compreface else _parse_bearer_token(headers)
        limit_bytes = _MAX_UPLOAD_BYTES if headers.get("content-type", "").startswith("multipart/") else _MAX_JSON_BYTES
        try:
            caller = await self._authenticate(token)
            if role == "admin" and caller.role != "admin":
                raise PermissionDeniedError("this token is read-only")
            # Starlette would refuse this too, but in plain text.
            if int(headers.get("content-length", 0)) > limit_bytes:
                raise RequestTooLargeError(describe_size_limit(limit_bytes))
        except FacewireError as error:
            response = _build_compreface_response(error, token) if is_compreface else build_error_response(error)
            return await response(scope, receive, send)
        scope.setdefault("state", {})["caller"] = caller
        return await RequestBodyLimitMiddleware(self._app, limit_bytes)(scope, receive, send)

    def _find_required_role(self, scope: Scope) -> Role | Literal["public"]:
        # The router serves HEAD with the GET route.
        scope = {**scope, "method": "GET"} if scope["method"] == "HEAD" else scope
        for route in self._routes:
            if route.matches(scope)[0] == Match.FULL:
                return _get_declared_role(route)
        # What is left is a static file, a 404 or a 405.
        return "read" if scope["path"].startswith("/api/") else "public"

    async def _authenticate(self, token: str) -> Principal:
        if token and self._tokens.is_shared:
            # The client's previous request, or the revocation of this token, may have gone to another sink.
            try:
                await run_in_threadpool(self._tokens.refresh)
            except StorageError:
                raise DatabaseUnavailableError(DATABASE_UNAVAILABLE) from None
        if not token or (caller := self._tokens.find_by_digest(hash_token(token))) is None:
            raise AuthenticationError("the API token is missing, wrong or expired; send `Authorization: Bearer TOKEN`")
        return caller
