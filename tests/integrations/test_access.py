"""What a caller without a token can learn, and what metrics and logs give away."""

import json
import os
import re
import subprocess
import sys

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from facewire_common.protocol import messages as m
from tests.integrations.support import add_person, compreface, photo
from tests.support.waiting import wait_until


def list_routes(site):
    paths = site.api.get(f"{site.url}/openapi.json").json()["paths"]
    return [(method.upper(), re.sub(r"\{.*?\}", "1", path)) for path in paths for method in paths[path]]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer fw_wrong", "x-api-key": "fw_wrong"}])
def test_no_route_answers_without_a_token(site, headers):
    routes = list_routes(site)
    assert {("GET", "/metrics"), ("GET", "/api/v1/events/stream"), ("GET", "/api/v1/recognition/subjects")} < {*routes}
    with httpx.Client(base_url=site.url, headers=headers, trust_env=False, verify=False) as client:
        for method, path in set(routes) - {("GET", "/healthz")}:
            response = client.request(method, path)
            assert response.status_code == 401 or response.json()["code"] in (10, 20), (method, path)


def test_a_read_only_token_changes_nothing_and_sees_no_subscriber(site):
    site.call("POST", "/tokens", json={"name": "takes the id that the routes name"})
    token = site.call("POST", "/tokens", json={"name": "only reads"})["token"]
    headers = {"Authorization": f"Bearer {token}", "x-api-key": token}
    for method, path in list_routes(site):
        if path.startswith("/api/") and (method != "GET" or path.endswith(("/webhooks", "/mqtt"))):
            is_query = path.endswith(("/identify", "/search", "/recognize", "/verify", "/detect"))
            assert (site.api.request(method, site.url + path, headers=headers).status_code != 403) == is_query, path


def test_a_read_only_token_may_get_all_but_the_administrative_routes(site):
    token = site.call("POST", "/tokens", json={"name": "gets everything"})["token"]
    headers, forbidden_paths = {"Authorization": f"Bearer {token}", "x-api-key": token}, set()
    for path in (path for method, path in list_routes(site) if method == "GET"):
        with site.api.stream("GET", site.url + path, headers=headers) as response:
            if response.status_code == 403:
                forbidden_paths.add(path.removeprefix("/api/v1/"))
    picture_paths = {"photos/1", "events/1/thumbnail", "events/1/thumbnail/status"}
    assert forbidden_paths == {"tokens", "audit", "webhooks", "mqtt", *picture_paths}


def test_metrics_and_logs_name_nobody(site, camera, hook):
    receiver = hook()
    receiver.status = 500
    camera.see(add_person(site, "Private Person"), count=3)
    compreface(site, "POST", "/recognition/faces", params={"subject": "Private Person"}, files={"file": b"junk"})
    compreface(site, "POST", "/recognition/recognize", files={"file": photo(0)})
    camera.report(camera=m.CameraState.FROZEN, backlog=7)
    wait_until(
        lambda: f"node {camera.id}: " in site.log("sink") and f"webhook {receiver.added['id']} " in site.log("sink")
    )

    text, log = site.api.get(f"{site.url}/metrics").text, site.log("sink")
    node = site.call("GET", "/events", params={"person": "Private Person"})["items"][0]["node"]
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    node_samples = {
        (each.name, each.labels.get("kind")): each.value for each in samples if each.labels.get("node") == node
    }
    assert node_samples["facewire_log_named", None] == 3
    assert node_samples["facewire_node_backlog", None] == 7
    assert (
        node_samples["facewire_node_alarm", "camera_failed"],
        node_samples["facewire_node_alarm", "node_silent"],
    ) == (1, 0)
    lines = [json.loads(line) for line in log.splitlines()]
    assert any((line.get("node_id"), line.get("alert")) == (camera.id, "camera_failed") for line in lines)
    for secret in ("Private Person", site.token, receiver.added["secret"], "secret-path"):
        assert secret not in text + log


@pytest.mark.parametrize("style", ["text", "json"])
def test_a_crash_is_logged_without_the_values_that_it_quotes(style):
    program = (
        "import sys, threading; from facewire_common.runtime.daemon import start_daemon; start_daemon('x');"
        "threading.Thread(target=lambda: {}[sys.argv[1]]).start()"
    )
    environment = os.environ | {"FACEWIRE_LOG": style, "FACEWIRE_DEBUG": ""}
    result = subprocess.run([sys.executable, "-c", program, "Ana"], env=environment, capture_output=True, text=True)
    assert result.returncode == 70 and "KeyError" in result.stderr and "Ana" not in result.stderr
