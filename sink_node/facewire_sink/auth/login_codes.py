"""Single-use codes for login links. A link stays in a browser's history, so it holds a code and never a token."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

from facewire_common.clock import unix_time_ms
from facewire_sink.auth.tokens import Role, hash_token
from facewire_sink.store.database import Database
from facewire_sink.store.settings import SettingKey

LIFETIME_S = 600
_MAX_PENDING_CODES = 100
# The fields of a LoginCodeRecord, by the digest of its code.
_PENDING_CODES = SettingKey[dict[str, tuple[Role, str, int]]]("tickets", {})


class LoginCodeRecord(NamedTuple):
    role: Role
    issuer_digest: str
    """The code is invalid once the token with this digest is."""
    expires_at_ms: int


class LoginCodeStore:
    """Keeps the codes' digests in the database, so that a link from one sink works on another."""

    def __init__(self, database: Database, now_ms: Callable[[], int] = unix_time_ms) -> None:
        self._database, self._now_ms = database, now_ms

    def issue(self, role: Role, issuer_digest: str) -> str:
        code, now_ms = secrets.token_urlsafe(18), self._now_ms()
        with self._database.write() as connection:
            records = [(digest, LoginCodeRecord(*fields)) for digest, fields in _PENDING_CODES.read(connection).items()]
            pending = [(digest, record) for digest, record in records if record.expires_at_ms > now_ms]
            pending.append((hash_token(code), LoginCodeRecord(role, issuer_digest, now_ms + LIFETIME_S * 1000)))
            _PENDING_CODES.write(connection, dict(pending[-_MAX_PENDING_CODES:]))
        return code

    def redeem(self, code: str) -> LoginCodeRecord | None:
        """Delete the code and return its record, or None if it is unknown or has expired."""
        digest = hash_token(code)
        # This is reached without a token, so an unknown code must not take the write lock.
        with self._database.read() as connection:
            if digest not in _PENDING_CODES.read(connection):
                return None
        with self._database.write() as connection:
            pending = _PENDING_CODES.read(connection)
            record = LoginCodeRecord(*pending.pop(digest)) if digest in pending else None
            _PENDING_CODES.write(connection, pending)
        return record if record is not None and self._now_ms() < record.expires_at_ms else None
