"""Routes for the site's settings, tokens, the audit log and backups."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from facewire_common.clock import to_datetime
from facewire_common.config import StrictModel
from facewire_common.errors import PermissionDeniedError
from facewire_common.transport.zeromq.keys import derive_public_key
from facewire_sink.api.dependencies import (
    READ_ACCESS,
    Admin,
    After,
    Caller,
    Id,
    Limit,
    Page,
    ServicesDependency,
    build_page,
)
from facewire_sink.auth.tokens import Role
from facewire_sink.site import SiteSettings

router = APIRouter(tags=["site"])


class NewToken(StrictModel):
    name: str
    role: Role = "read"


class Token(BaseModel):
    id: int
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None = Field(description="Only a console login expires.")


class AddedToken(BaseModel):
    id: int
    token: str = Field(description="It is shown only this once.")


class AuditEntry(BaseModel):
    id: int
    at: datetime
    actor: str
    action: str
    details: dict[str, Any]


@router.get("/site", dependencies=[READ_ACCESS])
def get_settings(sink: ServicesDependency) -> SiteSettings:
    return sink.site.settings


@router.get("/site/key", dependencies=[READ_ACCESS])
def get_public_key(sink: ServicesDependency) -> dict[str, str]:
    """The `sink_public_key` of a node's config file."""
    return {"public_key": derive_public_key(sink.site.secret_key)}


@router.patch("/site")
def change_settings(sink: ServicesDependency, actor: Admin, body: SiteSettings) -> SiteSettings:
    """Fields left out stay as they are."""
    return sink.site_service.change_settings(body, actor)


@router.get("/tokens", response_model=Page[Token])
def list_tokens(sink: ServicesDependency, after: After = 0, limit: Limit = 1000) -> object:
    items = [
        Token(
            **record._asdict(),
            created_at=to_datetime(record.created_at_ms),
            expires_at=None if record.expires_at_ms is None else to_datetime(record.expires_at_ms),
        )
        for record in sink.tokens.list_valid(after)
    ]
    return build_page(items, limit)


@router.post("/tokens", status_code=201)
def add_token(sink: ServicesDependency, actor: Admin, body: NewToken) -> AddedToken:
    token_id, token = sink.tokens.add(body.name, body.role, actor)
    return AddedToken(id=token_id, token=token)


@router.delete("/tokens/{token_id}", status_code=204, dependencies=[READ_ACCESS])
def revoke_token(sink: ServicesDependency, token_id: Id, caller: Caller) -> None:
    """A read-only token may revoke only itself."""
    if caller.role != "admin" and caller.token_id != token_id:
        raise PermissionDeniedError("a read-only token may revoke only itself")
    sink.tokens.revoke(token_id, caller.actor)


@router.get("/audit", response_model=Page[AuditEntry])
def list_audit_entries(sink: ServicesDependency, after: After = 0, limit: Limit = 1000) -> object:
    rows = sink.site_service.list_audit_entries(after, limit + 1)
    return build_page([AuditEntry(**row._asdict(), at=to_datetime(row.at_ms)) for row in rows], limit)


@router.post("/backup", response_class=StreamingResponse, responses={200: {"content": {"application/vnd.sqlite3": {}}}})
def create_backup(sink: ServicesDependency, actor: Admin) -> StreamingResponse:
    """The whole site as one file, with its photos and its secret key."""
    size, chunks = sink.site_service.create_backup(actor)
    return StreamingResponse(chunks, headers={"Content-Length": str(size)}, media_type="application/vnd.sqlite3")
