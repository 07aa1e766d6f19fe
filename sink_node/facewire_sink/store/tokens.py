"""Queries on the table of API tokens."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete, insert, select

from facewire_sink.store import changes
from facewire_sink.store.schema import tokens

Role = Literal["admin", "read"]


class TokenRecord(NamedTuple):
    id: int
    name: str
    role: Role
    digest: str
    created_at_ms: int
    expires_at_ms: int | None


def list_tokens(connection: Connection) -> list[TokenRecord]:
    return list(map(TokenRecord._make, connection.execute(select(tokens).order_by(tokens.c.id))))


def add_token(connection: Connection, name: str, role: Role, digest: str, now_ms: int, expiry_ms: int | None) -> int:
    changes.record_change(connection, changes.TOKENS)
    values = {"name": name, "role": role, "digest": digest, "created_at": now_ms, "expires_at": expiry_ms}
    return int(connection.execute(insert(tokens).returning(tokens.c.id), values).scalar_one())


def delete_token(connection: Connection, token_id: int) -> bool:
    changes.record_change(connection, changes.TOKENS)
    return connection.execute(delete(tokens).where(tokens.c.id == token_id)).rowcount > 0


def delete_expired_tokens(connection: Connection, now_ms: int) -> None:
    changes.record_change(connection, changes.TOKENS)
    connection.execute(delete(tokens).where(tokens.c.expires_at <= now_ms))
