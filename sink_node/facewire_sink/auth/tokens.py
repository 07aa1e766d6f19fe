"""Issues, checks and revokes API tokens. Only a token's digest is stored."""

import hashlib
import secrets
from collections.abc import Callable
from typing import NamedTuple

from facewire_common.clock import unix_time_ms
from facewire_common.errors import ConflictError, NotFoundError
from facewire_sink.gallery.directory import clean_name
from facewire_sink.store import audit, changes
from facewire_sink.store import tokens as token_store
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.settings import SettingKey
from facewire_sink.store.tokens import Role, TokenRecord

__all__ = ["Principal", "Role", "TokenRegistry", "generate_token", "hash_token"]

_HAS_FIRST_TOKEN = SettingKey[bool]("made_first_token", False)


class Principal(NamedTuple):
    """The holder of a valid token."""

    actor: str
    """The holder's name in the audit log."""
    role: Role
    digest: str
    token_id: int | None = None
    expires_at_ms: int | None = None


def generate_token() -> str:
    return "fw_" + secrets.token_urlsafe(32)


def hash_token(token: str) -> str:
    # A slow hash protects passwords that can be guessed; 256 random bits cannot be.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class TokenRegistry:
    def __init__(self, database: Database, now_ms: Callable[[], int] = unix_time_ms) -> None:
        self._database, self._now_ms = database, now_ms
        self.is_shared = database.is_shared
        """Whether other sinks can change the tokens, so that `refresh` must precede a lookup."""
        self._transient: dict[str, Principal] = {}
        with database.state_lock, database.read() as connection:
            self._reload(connection)
        database.change_feed.subscribe(changes.TOKENS, self._reload)

    def _reload(self, connection: Connection, _: object = None) -> None:
        self._set_records(token_store.list_tokens(connection))

    def _reload_on_commit(self, connection: Connection) -> None:
        records = token_store.list_tokens(connection)
        self._database.on_commit(lambda: self._set_records(records))

    def _set_records(self, records: list[TokenRecord]) -> None:
        self._records = records
        self._stored = {
            each.digest: Principal(f"token {each.id}", each.role, each.digest, each.id, each.expires_at_ms)
            for each in records
        }

    def refresh(self) -> None:
        """Apply other sinks' changes. Raises StorageError."""
        self._database.apply_remote_changes()

    def add_transient(self, token: str, actor: str) -> None:
        """Accept `token` as an admin's until this process ends."""
        self._transient[hash_token(token)] = Principal(actor, "admin", hash_token(token))

    def find_by_digest(self, digest: str) -> Principal | None:
        """None if the token is unknown, revoked or expired."""
        principal = self._stored.get(digest) or self._transient.get(digest)
        if principal and principal.expires_at_ms is not None and principal.expires_at_ms <= self._now_ms():
            return None
        return principal

    def is_valid(self, principal: Principal) -> bool:
        """False once the principal's token has been revoked or has expired."""
        return self.find_by_digest(principal.digest) is not None

    def list_valid(self, after_id: int = 0) -> list[TokenRecord]:
        return [each for each in self._records if each.id > after_id and self.find_by_digest(each.digest)]

    def add(
        self, name: str, role: Role, actor: str, token: str | None = None, lifetime_s: int | None = None
    ) -> tuple[int, str]:
        """Return the id and the token, which cannot be retrieved later."""
        name, token, now_ms = clean_name(name), token or generate_token(), self._now_ms()
        expires_at_ms = None if lifetime_s is None else now_ms + lifetime_s * 1000
        with self._database.write() as connection:
            token_store.delete_expired_tokens(connection, now_ms)
            if any(record.name == name for record in token_store.list_tokens(connection)):
                raise ConflictError(f"there is already a token called {name!r}; revoke it or choose another name")
            token_id = token_store.add_token(connection, name, role, hash_token(token), now_ms, expires_at_ms)
            audit.append_entry(connection, actor, "token.add", token_id=token_id, role=role)
            self._reload_on_commit(connection)
        return token_id, token

    def add_first_admin(self, save_token: Callable[[str], None]) -> bool:
        """Create an admin token, once for each site. It is passed to `save_token` before it becomes valid."""
        with self._database.write_lock:
            with self._database.read() as connection:
                if _HAS_FIRST_TOKEN.read(connection):
                    return False
            token = generate_token()
            save_token(token)
            self.add("first admin", "admin", "sink", token)
            with self._database.write() as connection:
                _HAS_FIRST_TOKEN.write(connection, True)
        return True

    def revoke(self, token_id: int, actor: str) -> None:
        with self._database.write() as connection:
            if not token_store.delete_token(connection, token_id):
                raise NotFoundError(f"no token has the id {token_id}")
            audit.append_entry(connection, actor, "token.revoke", token_id=token_id)
            self._reload_on_commit(connection)
