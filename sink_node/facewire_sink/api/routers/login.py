"""Routes for logging in to the console and out of it."""

from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

from facewire_common.config import StrictModel
from facewire_sink.api.dependencies import PUBLIC_ACCESS, READ_ACCESS, Caller, ServicesDependency
from facewire_sink.api.routers.site import AddedToken
from facewire_sink.auth.login_codes import LIFETIME_S
from facewire_sink.auth.tokens import Role
from facewire_sink.services.logins import LOGIN_LIFETIME_S

router = APIRouter(tags=["console"])
public_router = APIRouter(tags=["console"], dependencies=[PUBLIC_ACCESS])
_bearer = HTTPBearer(auto_error=False)


async def _get_bearer_value(bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> str:
    return bearer.credentials.strip() if bearer else ""


BearerValue = Annotated[str, Depends(_get_bearer_value)]


class Access(StrictModel):
    role: Role


class LoginCode(BaseModel):
    code: str = Field(description="Opening `/#login=CODE` logs a browser in. It works once.")
    expires_in_s: int


class ConsoleToken(AddedToken):
    logout_key: str = Field(description="Revokes the token at `/logout`, and can do nothing else.")
    expires_in_s: int


@router.get("/me", dependencies=[READ_ACCESS])
async def get_access(caller: Caller) -> Access:
    """The role of the caller's token."""
    return Access(role=caller.role)


@router.post("/login-codes", status_code=201)
def add_login_code(sink: ServicesDependency, caller: Caller, body: Access) -> LoginCode:
    return LoginCode(code=sink.logins.issue_code(body.role, caller), expires_in_s=LIFETIME_S)


@public_router.post("/login", status_code=201)
def log_in(sink: ServicesDependency, code: BearerValue) -> ConsoleToken:
    """Exchange a login code, sent in place of a token, for a new token that expires."""
    return ConsoleToken(**sink.logins.log_in(code)._asdict(), expires_in_s=LOGIN_LIFETIME_S)


@public_router.post("/logout", status_code=204)
def log_out(sink: ServicesDependency, logout_key: BearerValue) -> None:
    """Revoke a token from `/login`, given its `logout_key` in place of a token."""
    sink.logins.log_out(logout_key)
