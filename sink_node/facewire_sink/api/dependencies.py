"""Dependencies, access markers, parameter types and pagination for the routers."""

from collections.abc import Sequence
from typing import Annotated, Generic, Protocol, TypeVar

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, Field

from facewire_sink.auth.tokens import Principal
from facewire_sink.container import Services


async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _get_caller(request: Request) -> Principal:
    caller: Principal = request.state.caller
    return caller


async def _get_actor(request: Request) -> str:
    return str(request.state.caller.actor)


async def _allow_read_tokens() -> None:
    pass


async def _allow_anonymous() -> None:
    pass


# Markers for a route's `dependencies`, which AuthMiddleware reads. A route with neither needs an admin token.
READ_ACCESS = Depends(_allow_read_tokens)
PUBLIC_ACCESS = Depends(_allow_anonymous)

ServicesDependency = Annotated[Services, Depends(_get_services)]
Caller = Annotated[Principal, Depends(_get_caller)]
Admin = Annotated[str, Depends(_get_actor)]
"""The caller's name in the audit log."""
Id = Annotated[int, Path(ge=0, lt=2**63)]
After = Annotated[int, Query(ge=0, lt=2**62, description="The `next` of the previous page.")]
Limit = Annotated[int, Query(ge=1, le=5000)]


class _HasId(Protocol):
    @property
    def id(self) -> int: ...


ItemT = TypeVar("ItemT")


class Page(BaseModel, Generic[ItemT]):
    items: list[ItemT]
    next: int | None = Field(description="Give this as `after` for the next page. Null on the last.")


def build_page(items: Sequence[_HasId], limit: int) -> dict[str, object]:
    """Fetch up to `limit + 1` items: the extra one shows that there is a next page."""
    return {"items": items[:limit], "next": items[limit - 1].id if len(items) > limit else None}
