"""Logs a browser in to the console with an expiring token of its own, and out again."""

import secrets
from contextlib import suppress
from typing import NamedTuple

from facewire_common.errors import AuthenticationError, NotFoundError
from facewire_sink.auth.login_codes import LoginCodeStore
from facewire_sink.auth.tokens import Principal, Role, TokenRegistry, hash_token
from facewire_sink.store.database import Database

LOGIN_LIFETIME_S = 12 * 3600


class Login(NamedTuple):
    id: int
    token: str
    logout_key: str
    """The token's digest. It can only revoke the token, so a browser may keep it until the sink is reachable."""


class LoginService:
    def __init__(self, database: Database, tokens: TokenRegistry) -> None:
        self._codes, self._tokens = LoginCodeStore(database), tokens

    def issue_code(self, role: Role, issuer: Principal) -> str:
        return self._codes.issue(role, issuer.digest)

    def log_in(self, code: str) -> Login:
        record = self._codes.redeem(code)
        if record is None or (issuer := self._tokens.find_by_digest(record.issuer_digest)) is None:
            raise AuthenticationError("this login link has been used or has expired")
        name = f"console {secrets.token_hex(4)}"
        token_id, token = self._tokens.add(name, record.role, issuer.actor, lifetime_s=LOGIN_LIFETIME_S)
        return Login(token_id, token, hash_token(token))

    def log_out(self, logout_key: str) -> None:
        """Raises AuthenticationError unless a valid console token has this key."""
        self._tokens.refresh()
        principal = self._tokens.find_by_digest(logout_key)
        if principal is None or principal.token_id is None or principal.expires_at_ms is None:
            raise AuthenticationError("no console login has this logout key; it may have ended already")
        with suppress(NotFoundError):  # Several tabs may send the key at once.
            self._tokens.revoke(principal.token_id, principal.actor)
