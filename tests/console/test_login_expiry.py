"""The lifetime and revocation of console tokens, without a browser."""

import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta

from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from facewire_lab.testing.harness import ProcessHarness
from facewire_sink.auth.tokens import TokenRegistry, hash_token
from facewire_sink.store.database import Database


def build_headers(secret):
    return {"Authorization": f"Bearer {secret}"}


def log_in(site):
    code = site.call("POST", "/login-codes", json={"role": "admin"})["code"]
    return site.call("POST", f"{site.url}/login", headers=build_headers(code))


def test_a_console_token_lasts_twelve_hours(plain_site):
    login = log_in(plain_site)
    (token,) = (item for item in plain_site.call("GET", "/tokens")["items"] if item["id"] == login["id"])
    lifetime = datetime.fromisoformat(token["expires_at"]) - datetime.fromisoformat(token["created_at"])
    assert lifetime == timedelta(hours=12) == timedelta(seconds=login["expires_in_s"])


def test_a_logout_key_grants_no_access_and_revokes_only_console_tokens(plain_site):
    login, api_token = log_in(plain_site), plain_site.call("POST", "/tokens", json={"name": "permanent"})["token"]
    assert plain_site.api.get("/me", headers=build_headers(login["logout_key"])).status_code == 401
    keys = login["logout_key"], login["logout_key"], hash_token(api_token), hash_token(plain_site.token)
    responses = [plain_site.api.post(f"{plain_site.url}/logout", headers=build_headers(key)) for key in keys]
    assert [response.status_code for response in responses] == [204, 401, 401, 401]
    tokens = login["token"], api_token, plain_site.token
    assert [plain_site.api.get("/me", headers=build_headers(each)).status_code for each in tokens] == [401, 200, 200]


def test_an_expired_token_is_refused_and_then_deleted(tmp_path):
    now_ms = 0
    with closing(Database(tmp_path / "facewire.db")) as database:
        tokens = TokenRegistry(database, lambda: now_ms)
        _, token = tokens.add("console", "admin", "test", lifetime_s=10)
        now_ms = 9_999
        assert tokens.find_by_digest(hash_token(token)).role == "admin"
        now_ms = 10_000
        assert tokens.find_by_digest(hash_token(token)) is None and tokens.list_valid() == []
        tokens.add("console", "read", "test")
        assert [record.role for record in tokens.list_valid()] == ["read"]


def test_console_tokens_in_a_database_of_format_0001_expire(tmp_path):
    config, engine = Config(), create_engine(f"sqlite:///{tmp_path}/facewire.db")
    config.set_main_option("script_location", "facewire_sink.store:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        for name in ("console 1a2b3c4d", "console upstairs"):
            statement = "INSERT INTO tokens (name, role, digest, created_at) VALUES (?, 'admin', ?, 1)"
            connection.exec_driver_sql(statement, (name, hash_token(name)))
    engine.dispose()
    with closing(Database(tmp_path / "facewire.db")) as database:
        assert [record.name for record in TokenRegistry(database).list_valid()] == ["console upstairs"]


def test_an_open_stream_ends_when_its_token_expires(tmp_path):
    with ProcessHarness(tmp_path) as site:
        site.start_sink("--models", "builtin")
        login = log_in(site)
        with closing(sqlite3.connect(site.data / "facewire.db")) as connection, connection:
            connection.execute("UPDATE tokens SET expires_at = ?", (round(time.time() * 1000) + 4000,))
        site.call("POST", "/tokens", json={"name": "makes the sink reload its tokens"})
        with site.api.stream("GET", "/events/stream", headers=build_headers(login["token"]), timeout=12) as stream:
            assert stream.status_code == 200
            stream.read()
        assert site.api.get("/me", headers=build_headers(login["token"])).json()["code"] == "unauthenticated"
