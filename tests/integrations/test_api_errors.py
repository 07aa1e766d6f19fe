"""The error codes of the REST API, and the checks that are made before a request's body is read."""

import json
import re
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from facewire_sink.api.auth import AuthMiddleware
from facewire_sink.api.dependencies import PUBLIC_ACCESS, READ_ACCESS
from facewire_sink.api.errors import add_error_handlers
from facewire_sink.auth.tokens import TokenRegistry

DOCUMENTED_CODES = {
    (status, code)
    for statuses, codes in re.findall(
        r"^\| ([\d, ]+) \| (.*?) \|", (Path(__file__).parents[2] / "docs/api.md").read_text(), re.MULTILINE
    )
    for status in map(int, statuses.split(","))
    for code in re.findall(r"\w+", codes)
}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def read_token(site):
    return site.call("POST", "/tokens", json={"name": "reads errors"})["token"]


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "code"),
    [
        ("GET", "/people", {"headers": {"Authorization": "Bearer wrong"}}, 401, "unauthenticated"),
        ("GET", "/no-such-path", {}, 404, "not_found"),
        ("DELETE", "/tokens/99999", {}, 404, "not_found"),
        ("GET", "/events?person=Nobody+Known", {}, 404, "person_not_found"),
        ("GET", "/events?node=no-such-node", {}, 404, "node_not_found"),
        ("PUT", "/site", {}, 405, "method_not_allowed"),
        ("PATCH", "/site", {"json": {"stranger_rate": 7}}, 422, "invalid_argument"),
        ("PATCH", "/site", {"content": b"{", "headers": JSON}, 422, "invalid_argument"),
        ("PATCH", "/site", {"content": b" " * 1_000_001, "headers": JSON}, 413, "request_too_large"),
        ("POST", "/identify", {"files": {"file": b"junk"}}, 415, "invalid_image"),
        ("POST", "/identify", {"headers": {"Content-Type": "multipart/form-data"}}, 400, "bad_request"),
    ],
)
def test_an_error_has_its_documented_code(site, method, path, options, status, code):
    response = site.api.request(method, path, **options)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert (status, code) in DOCUMENTED_CODES and response.json()["detail"]


def test_a_chunked_body_is_cut_off_at_the_limit(site):
    def send_chunks(path, headers):
        return site.api.post(path, content=(b" " * 100_001 for _ in range(10)), headers=JSON | headers)

    response = send_chunks("/tokens", {})
    assert (response.status_code, response.json()["code"]) == (413, "request_too_large")
    assert "1 MB" in response.json()["detail"]
    response = send_chunks("/recognition/subjects", {"x-api-key": site.token})
    assert (response.status_code, response.json()["code"], set(response.json())) == (400, 0, {"code", "message"})


def test_a_read_only_token_is_refused_before_the_body_is_sent(site, read_token):
    head = (
        f"POST /api/v1/people HTTP/1.1\r\nHost: sink\r\nAuthorization: Bearer {read_token}\r\nConnection: close\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 5000\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", site.http_port), timeout=30) as connection:
        connection.sendall(head.encode())
        response = connection.makefile("rb").read()
    assert response.startswith(b"HTTP/1.1 403")
    assert json.loads(response.partition(b"\r\n\r\n")[2])["code"] == "forbidden"


def test_a_command_appends_advice_that_the_api_omits(site):
    assert "facewire" not in site.api.get("/events?person=Nobody+Known").json()["detail"]
    assert site.run("events", "--person", "Nobody Known", check=False).stderr.count("`facewire people list`") == 1


@pytest.fixture
def small_api(parts):
    app, tokens = FastAPI(), TokenRegistry(parts.database)
    for path, dependencies in {"/unmarked": [], "/read": [READ_ACCESS], "/public": [PUBLIC_ACCESS]}.items():
        app.get(path, dependencies=dependencies)(lambda: None)
    app.get("/bug", dependencies=[PUBLIC_ACCESS])(lambda: {}["secret"])
    add_error_handlers(app)
    app.add_middleware(AuthMiddleware, routes=list(iter_route_contexts(app.routes[-4:])), tokens=tokens)
    secrets = ["wrong", *(tokens.add(role, role, "test")[1] for role in ("read", "admin"))]
    return SimpleNamespace(client=TestClient(app, raise_server_exceptions=False), secrets=secrets)


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize(
    ("path", "expected"), [("/unmarked", [401, 403, 200]), ("/read", [401, 200, 200]), ("/public", [200, 200, 200])]
)
def test_a_route_needs_an_admin_token_unless_it_is_marked(small_api, method, path, expected):
    headers = [{"Authorization": f"Bearer {secret}"} for secret in small_api.secrets]
    assert [small_api.client.request(method, path, headers=each).status_code for each in headers] == expected


def test_a_bug_has_a_code_and_reveals_nothing(small_api):
    response = small_api.client.get("/bug")
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert "secret" not in response.text
