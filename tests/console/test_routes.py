"""The routes that the console adds, on a real sink."""

import re
import sqlite3
from contextlib import closing

import httpx
import pytest
from typer.testing import CliRunner

from facewire_sink.auth.login_codes import LIFETIME_S, LoginCodeStore
from facewire_sink.cli.console import app
from facewire_sink.store.database import Database
from tests.console.site import copy_photos, enrol


def request_with_token(harness, method, path, secret=None, **request):
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    return httpx.request(method, harness.url + path, headers=headers, trust_env=False, verify=False, **request)


def run_command(harness, *arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), env=harness.environment, catch_exceptions=False)
    assert done.exit_code == 0
    return done.stdout


def test_no_data_route_answers_without_a_token(plain_site):
    paths = request_with_token(plain_site, "GET", "/openapi.json").json()["paths"]
    assert {"/login", "/api/v1/strangers", "/api/v1/stats/series"} <= set(paths)
    for path in set(paths) - {"/healthz"}:
        for method in paths[path]:
            response = request_with_token(plain_site, method, re.sub(r"{.*?}", "1", path))
            # CompreFace's routes refuse a missing key as CompreFace does.
            assert response.status_code == 401 or "x-api-key" in response.json()["message"], (method, path)


@pytest.mark.parametrize("path", ["/", "/console/index.html", "/console/app.js"])
def test_pages_come_with_a_strict_policy(plain_site, path):
    policy = request_with_token(plain_site, "GET", path).raise_for_status().headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_a_login_code_gives_one_token_of_its_role(plain_site):
    code = run_command(plain_site, "console", "--read-only").strip().removeprefix(f"{plain_site.url}/#login=")
    assert request_with_token(plain_site, "GET", "/api/v1/me", code).status_code == 401
    token = request_with_token(plain_site, "POST", "/login", code).json()["token"]
    assert request_with_token(plain_site, "POST", "/login", code).status_code == 401
    assert request_with_token(plain_site, "GET", "/api/v1/me", token).json() == {"role": "read"}
    assert (
        request_with_token(plain_site, "POST", "/api/v1/login-codes", token, json={"role": "admin"}).status_code == 403
    )


def test_a_read_only_token_revokes_itself_and_no_other(plain_site):
    own, other = (plain_site.call("POST", "/tokens", json={"name": name, "role": "read"}) for name in ("own", "other"))
    replies = [
        request_with_token(plain_site, "DELETE", f"/api/v1/tokens/{it['id']}", own["token"]) for it in (other, own, own)
    ]
    assert [reply.status_code for reply in replies] == [403, 204, 401]


def test_a_login_code_is_revoked_with_the_token_that_issued_it(plain_site):
    added = plain_site.call("POST", "/tokens", json={"name": "leaver", "role": "admin"})
    code = request_with_token(plain_site, "POST", "/api/v1/login-codes", added["token"], json={"role": "admin"}).json()[
        "code"
    ]
    plain_site.call("DELETE", f"/tokens/{added['id']}")
    assert request_with_token(plain_site, "POST", "/login", code).status_code == 401


def test_a_login_code_expires(tmp_path):
    times = iter([0, 0, LIFETIME_S * 1000 - 1, LIFETIME_S * 1000])
    with closing(Database(tmp_path / "facewire.db")) as database:
        tickets = LoginCodeStore(database, lambda: next(times))
        early, late = tickets.issue("admin", "token"), tickets.issue("admin", "token")
        assert tickets.redeem(early).role == "admin"
        assert tickets.redeem(late) is None


def test_the_built_in_models_say_why_they_group_nobody(plain_site):
    found = plain_site.call("GET", "/strangers")
    assert found["items"] == [] and "--models opencv" in found["limitation"]
    assert plain_site.api.post("/strangers/enrol", json={"name": "x", "event_ids": [1, 2]}).status_code == 409


@pytest.mark.parametrize("query", [{"step_s": 90}, {"step_s": 60, "since": "2020-01-01T00:00:00Z"}])
def test_a_series_that_is_too_fine_is_refused(plain_site, query):
    response = plain_site.api.get("/stats/series", params=query)
    assert response.status_code == 422 and "step_s" in response.json()["detail"]


def test_strangers_are_grouped_named_and_erased(site, faces, tmp_path):
    first, second, third = faces[2][:4], faces[3][:3], faces[4][:2]
    site.add_node("gate")
    site.replay("gate", copy_photos(tmp_path / "seen", *first, *second, *third, faces[5][0]))

    def groups():
        return [sorted(group["event_ids"]) for group in site.call("GET", "/strangers")["items"]]

    assert groups() == [[1, 2, 3, 4], [5, 6, 7], [8, 9]]
    for mixed in ([1, 2, 3, 4, 5], [1, 10], [1, 99]):
        assert site.api.post("/strangers/enrol", json={"name": "Cleo", "event_ids": mixed}).status_code == 409
    assert site.call("GET", "/people")["items"] == []

    site.call("POST", "/strangers/enrol", json={"name": "Cleo", "event_ids": [1, 2, 3]})
    assert site.call("GET", "/events")["items"][3]["truth"] == "Cleo"
    assert site.api.post("/strangers/enrol", json={"name": "Eve", "event_ids": [1, 2, 3, 4]}).status_code == 409
    enrol(site, "Dara", third)
    assert groups() == [[5, 6, 7]]
    assert len(run_command(site, "strangers", "list", "--json").splitlines()) == 1
    stats = site.call("GET", "/stats")
    assert (stats["with_truth"], stats["candidate_accuracy"]) == (0, None)

    site.call("DELETE", f"/people/{site.call('GET', '/people', params={'name': 'Cleo'})['items'][0]['id']}")
    assert groups() == [[5, 6, 7]]
    with closing(sqlite3.connect(site.data / "facewire.db")) as database:
        assert database.execute("SELECT count(code), count(truth_id) FROM events WHERE id <= 4").fetchone() == (0, 0)
    assert "Enrolled Eve from 3 of 3" in run_command(site, "strangers", "name", 5, "Eve")
    assert groups() == []


def test_savings_are_computed_from_measured_jpegs(site, faces, tmp_path):
    seen = copy_photos(tmp_path / "seen", *faces[0][:3])
    site.add_node("gate")
    site.add_node("yard", "cta")
    site.replay("gate", seen)
    assert site.call("GET", "/stats/savings")["saved_bytes"] is None
    enrol(site, "Ana", faces[0][:1])
    from_gallery = site.call("GET", "/stats/savings")
    site.replay("yard", seen)
    from_nodes = site.call("GET", "/stats/savings")

    sent = {mode: site.call("GET", "/events", params={"mode": mode})["items"] for mode in ("atc", "cta")}
    sizes = {mode: [event["payload_bytes"] for event in events] for mode, events in sent.items()}
    assert (from_gallery["jpeg_source"], from_nodes["jpeg_source"]) == ("gallery", "cta")
    assert from_gallery["jpeg_bytes_per_face"] == pytest.approx(sizes["cta"][0], rel=0.05)
    assert from_nodes["saved_bytes"] == sum(sizes["cta"]) - sum(sizes["atc"]) > 0
    points = site.call("GET", "/stats/series", params={"step_s": 60, "node": "yard"})["points"]
    assert sum(point["payload_bytes"] for point in points) == sum(sizes["cta"])
