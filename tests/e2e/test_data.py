import datetime
import sqlite3
import subprocess
from contextlib import closing

import httpx
import pytest

from facewire_lab.testing.harness import ProcessHarness
from tests.support.site import NETWORK, get_node, list_events
from tests.support.waiting import wait_until

OFFLINE_OPTIONS = "--sink", "127.0.0.1:1", "--give-up", "0.5"


def read_all_files(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


def test_erasure_reaches_the_database_the_bundles_and_the_nodes(own_site, orl):
    site, name = own_site, "Zebedee Quux"
    site.add_node("alone", "local")
    site.replay("alone", orl.probes, "--faces", "--labelled")
    site.run("people", "rename", "s1", name)
    site.start_sensor("alone", orl.probes / "s1", "--faces").wait()
    site.start_sensor("alone", orl.probes / "s3", "--faces", *OFFLINE_OPTIONS).wait()
    logged_count, node_directory = len(list_events(site, "alone")), site.directory / "alone"
    with closing(sqlite3.connect(site.data / "facewire.db")) as db:
        query = "SELECT content, vector FROM photos JOIN features ON id = photo_id WHERE person_id = ?"
        photo_rows = db.execute(
            query, db.execute("SELECT id FROM people WHERE name = ?", (name,)).fetchone()
        ).fetchall()
    projection = max((node_directory / "blobs").iterdir(), key=lambda path: path.stat().st_size).read_bytes()
    stored = read_all_files(site.data)
    traces = [
        blob[start : start + 64] for pair in (*photo_rows, [projection]) for blob in pair for start in (3000, 5000)
    ]
    traces = [name.encode(), *(trace for trace in traces if len(trace) == 64)]
    assert sum(trace in stored for trace in traces) > len(traces) / 2 and name.encode() in read_all_files(
        node_directory
    )

    assert "alone" in site.run("people", "remove", name).stdout
    assert not [trace for trace in traces if trace in read_all_files(site.data)]
    assert name not in site.run("audit", "--json").stdout + site.run("events", "--json").stdout + site.log("sink")
    assert get_node(site, "alone")["erasure_pending"]

    site.replay("alone", orl.probes / "s1", "--faces")
    assert not get_node(site, "alone")["erasure_pending"]
    assert not [trace for trace in traces if trace in read_all_files(node_directory)]
    queued_count = len(list((orl.probes / "s3").iterdir()))
    later = list_events(site, "alone")[logged_count:]
    assert [(event["status"], event["candidate"]) for event in later[:queued_count]] == [
        ("matched", "s3")
    ] * queued_count
    assert {(event["status"], event["person"]) for event in later[queued_count:]} == {("matched", None)}


def test_local_node_backlog_survives_merge_and_restart(own_site, orl):
    own_site.add_node("alone", "local")
    own_site.replay("alone", orl.probes / "s1", "--faces")
    before = [event["candidate"] for event in list_events(own_site, "alone")]
    own_site.start_sensor("alone", orl.probes / "s1", "--faces", *OFFLINE_OPTIONS).wait()
    own_site.run("people", "merge", "s1", "s2")
    own_site.sink.kill()
    own_site.sink.wait()
    own_site.start_sink()
    own_site.replay("alone", orl.probes / "s1", "--faces")
    merged = ["s2" if name == "s1" else name for name in before]
    assert "s1" in before and [event["candidate"] for event in list_events(own_site, "alone")] == merged * 2


def test_live_backup_restores_completely(site, orl, tmp_path):
    site.add_node("kept")
    site.replay("kept", orl.probes / "s1", "--faces")
    site.run("backup", tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
    with ProcessHarness(tmp_path) as other:
        other.run("restore", tmp_path / "backup", "--data", other.data)
        assert "--replace" in other.run("restore", tmp_path / "backup", "--data", other.data, check=False).stderr
        (tmp_path / "cut").write_bytes((tmp_path / "backup").read_bytes()[:100_000])
        assert (
            "damaged" in other.run("restore", tmp_path / "cut", "--data", other.data, "--replace", check=False).stderr
        )
        other.start_sink()
        for path in ("/events", "/people"):
            assert other.call("GET", path) == site.call("GET", path)
        options = "--source", orl.probes / "s1", "--faces", "--sink", f"127.0.0.1:{other.listen_port}"
        other.run("sensor", "--config", site.config("kept"), *options)
        assert len(list_events(other, "kept")) == 2 * len(list_events(site, "kept"))
        assert "starting again" in other.run("restore", tmp_path / "backup", "--data", other.data, "--replace").stdout
        wait_until(lambda: other.log("sink").count("ready") == 2)
        assert other.call("GET", "/events") == site.call("GET", "/events") and other.sink.poll() is None
        other.run("enroll", orl.probes / "s1", "--name", "Newcomer", "--faces")
        assert other.json("people", "list")[-1]["id"] > 100_000


def test_a_second_sink_and_a_newer_database_are_refused(own_site):
    arguments = "sink", "--data", own_site.data, "--http", "127.0.0.1:0", "--listen", "127.0.0.1:0"
    assert "another sink" in own_site.run(*arguments, check=False).stderr
    own_site.sink.terminate()
    own_site.sink.wait()
    with closing(sqlite3.connect(own_site.data / "facewire.db")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    result = own_site.run(*arguments, check=False)
    assert result.returncode == 1 and "newer release" in result.stderr


def test_events_expire(own_site, orl):
    own_site.add_node("gate")
    own_site.replay("gate", orl.probes / "s1", "--faces")
    assert own_site.json("site")[0] == {**own_site.json("site")[0], "stranger_rate": 0.001, "keep_events_days": 90}
    assert list_events(own_site, "gate")
    own_site.run("site", "--keep-events-days", "0.00001")
    wait_until(lambda: not list_events(own_site, "gate"))
    assert own_site.call("GET", "/stats")["faces"] == 0


def test_no_data_route_answers_without_a_token_and_a_read_token_changes_nothing(site):
    token = site.run("token", "add", "viewer").stdout.strip()
    assert token.encode() not in read_all_files(site.data) and site.token.encode() not in read_all_files(site.data)
    with httpx.Client(base_url=site.url, trust_env=False) as client:
        paths = client.get("/openapi.json").json()["paths"]
        api_routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/api/v1/")]
        for method, path in api_routes:
            url = path.replace("{", "1{").partition("{")[0] + path.rpartition("}")[2] * ("}" in path)
            assert client.request(method, url).is_client_error, path
        reader = {"Authorization": f"Bearer {token}"}
        assert client.get("/api/v1/events").status_code == 401
        assert client.get("/api/v1/events", headers=reader).status_code == 200
        for method, path in (("DELETE", "people/1"), ("POST", "backup"), ("GET", "tokens"), ("GET", "audit")):
            assert client.request(method, f"/api/v1/{path}", headers=reader).status_code == 403
        site.run("token", "revoke", "viewer")
        assert client.get("/api/v1/events", headers=reader).status_code == 401
        assert "https://" not in client.get("/docs").text
    assert [change["action"] for change in site.json("audit")][-2:] == ["token.add", "token.revoke"]


def test_a_request_past_the_limit_is_refused(site):
    def generate_oversized_body():
        yield from (b" " * 100_000 for _ in range(11))

    for content in (b" " * 1_100_000, generate_oversized_body()):
        reply = site.api.post("/tokens", content=content, headers={"Content-Type": "application/json"})
        assert reply.status_code == 413 and "limit" in reply.json()["detail"]


@pytest.mark.parametrize("tls", [False, pytest.param(True, marks=pytest.mark.system)])
def test_commands_find_the_sink_on_its_own_machine(harness, tls):
    del harness.environment["FACEWIRE_URL"], harness.environment["FACEWIRE_TOKEN"]
    cert, key = harness.directory / "cert.pem", harness.directory / "key.pem"
    if tls:
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=sink.example"]
        subprocess.run([*command, "-keyout", key, "-out", cert], check=True, capture_output=True)
    options = ("--tls-cert", cert, "--tls-key", key) if tls else ()
    harness.start(
        "sink",
        "sink",
        "--data",
        harness.data,
        "--http",
        "127.0.0.1:0",
        "--listen",
        "127.0.0.1:0",
        "--models",
        NETWORK,
        *options,
    )
    wait_until(lambda: "ready" in harness.log("sink"))
    assert ("https://" in harness.log("sink")) is tls
    assert harness.json("people", "list") == []
    assert {path.stat().st_mode & 0o777 for path in harness.data.iterdir()} == {0o600}
    assert (harness.data / "admin-token").read_text().strip() not in harness.log("sink")


@pytest.mark.system
def test_capture_times_are_correct_despite_wrong_node_clock(site, orl):
    site.add_node("lost in time")
    # A wrong clock moves neither the monotonic one nor the times of files, by which a replay is resumed.
    faketime_prefix = ["env", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1", "faketime", "-f"]
    started = datetime.datetime.now(datetime.UTC)
    site.start_sensor("lost in time", orl.probes / "s1", "--faces", prefix=[*faketime_prefix, "-3000d"]).wait()
    site.start_sensor(
        "lost in time", orl.probes / "s2", "--faces", *OFFLINE_OPTIONS, prefix=[*faketime_prefix, "+900d"]
    ).wait()
    queued_by = datetime.datetime.now(datetime.UTC)
    site.replay("lost in time", orl.probes / "s2", "--faces")
    events = list_events(site, "lost in time")
    assert len(events) == len([*(orl.probes / "s1").iterdir(), *(orl.probes / "s2").iterdir()])
    assert all(started < datetime.datetime.fromisoformat(event["captured_at"]) < queued_by for event in events)
