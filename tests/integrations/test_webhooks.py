import base64
import hashlib
import hmac
import json
import time

import pytest

from facewire_common.errors import FacewireError
from facewire_common.protocol import messages as m
from facewire_sink.alerts.clock_monitor import ClockMonitor
from facewire_sink.integrations.webhooks import worker
from facewire_sink.integrations.webhooks.registry import WebhookRegistry
from facewire_sink.integrations.webhooks.request import Target
from facewire_sink.store import alerts
from tests.integrations.support import Receiver, add_person
from tests.support.waiting import wait_until


def state_of(site, receiver):
    return site.call("GET", "/webhooks", params={"name": receiver.added["name"]})["items"][0]


def test_a_request_is_signed_as_standard_webhooks_says(site, camera, hook):
    receiver = hook()
    camera.see(add_person(site, "김 <b>"))
    request = receiver.next()
    headers, body = request.headers, json.loads(request.body)
    key = base64.b64decode(receiver.added["secret"].removeprefix("whsec_"))
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + request.body
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.new(key, signed, hashlib.sha256).digest()).decode()
    )
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 60
    assert (body["type"], body["data"]["person"], body["data"]["late"]) == ("sighting", "김 <b>", False)
    listed = site.api.get("/webhooks").text + site.api.get("/audit").text
    assert receiver.added["secret"] not in listed and "secret-path" not in listed


def test_kinds_choose_what_is_sent_and_text_says_when_it_was_late(site, camera, hook):
    phone, strangers, trouble = hook(kinds=["known"], format="text"), hook(kinds=["unknown"]), hook(kinds=["alert"])
    person = add_person(site, "Phone Ana")
    camera.see(person, known=False)
    camera.see(person)
    camera.see(person, age_s=600)
    camera.report(dropped=3)
    node = strangers.next_accepted()["data"]["node"]
    assert phone.next().body.decode() == f"Phone Ana is at {node}"
    assert phone.next().body.decode().startswith(f"Phone Ana was at {node} at ")
    assert trouble.next_accepted()["text"] == f"{node}: sightings dropped from the outbox: 3"
    assert phone.requests.empty() and strangers.requests.empty()


def test_a_retry_keeps_its_id_and_drops_an_erased_name(site, camera, hook):
    receiver = hook(kinds=["known"])
    receiver.status = 503
    erased, kept = add_person(site, "To be erased"), add_person(site, "To be kept")
    camera.see(kept)
    camera.see(erased)
    camera.see(kept)
    failed = receiver.next()
    wait_until(lambda: state_of(site, receiver)["problem"] == "it answered 503")
    site.call("DELETE", f"/people/{erased}")
    receiver.status = 200
    assert receiver.next().headers["webhook-id"] == failed.headers["webhook-id"]
    assert receiver.next_accepted()["data"]["person"] == "To be kept"
    wait_until(lambda: state_of(site, receiver)["delivered"] == 2)
    assert not any(b"To be erased" in file.read_bytes() for file in site.data.glob("facewire.db*"))


def test_a_hung_subscriber_delays_no_other_and_receives_no_erased_name(site, camera, hook):
    hung, healthy = hook(kinds=["known"]), hook(kinds=["known"])
    hung.may_answer.clear()
    erased, kept = add_person(site, "Erased meanwhile"), add_person(site, "Still here")
    camera.see(erased, count=30)
    hung.next()
    for _ in range(30):
        healthy.next_accepted()
    assert hung.requests.empty()
    site.call("DELETE", f"/people/{erased}")
    camera.see(kept)
    hung.may_answer.set()
    assert hung.next_accepted()["data"]["person"] == "Still here"


def test_a_restart_loses_and_repeats_nothing_and_lateness_is_judged_when_sending(site, camera, hook):
    receiver, person = hook(), add_person(site, "Across a restart")
    camera.see(person)
    camera.report(camera=m.CameraState.MISSING)
    before, alert = receiver.next_accepted(), receiver.next_accepted()
    wait_until(lambda: state_of(site, receiver)["delivered"] == 2)
    receiver.status = 503
    camera.see(person, age_s=27)
    late_from_s = time.monotonic() + 3.1
    receiver.next()
    site.sink.terminate()
    site.sink.wait()
    site.start_sink()
    time.sleep(max(0, late_from_s - time.monotonic()))
    receiver.status = 204
    after = receiver.next_accepted()
    camera.connect(camera=m.CameraState.MISSING)  # A healthy Hello could clear the alarm before the next report.
    camera.report(camera=m.CameraState.MISSING, dropped=1)

    assert receiver.next_accepted()["data"]["kind"] == "outbox_drops"
    assert not site.call("GET", "/events", params={"after": before["data"]["id"]})["items"][0]["late"]
    assert alert["data"]["kind"] == "camera_failed"
    assert (after["data"]["id"], after["data"]["late"]) == (before["data"]["id"] + 1, True)


def test_refused_and_stale_messages_are_dropped(parts, closer, monkeypatch):
    monkeypatch.setattr(worker, "_INITIAL_RETRY_S", 0.001)
    receiver, node = closer(Receiver()), parts.add_node()
    receiver.status = 307
    ClockMonitor(parts.database).update(10**9)
    registry = closer(WebhookRegistry(parts.database, parts.feed, parts.directory, parts.site))
    hook = registry.add_webhook("hook", Target(url=receiver.url), "test")
    with parts.database.write() as connection:
        for age_s in (86_500, 0):
            alerts.raise_alarm(connection, node.id, "node_silent", "", 0, int((time.time() - age_s) * 1000))
    wait_until(lambda: hook.dropped == 2)
    sent = [(request.path, request.headers["webhook-id"]) for request in receiver.requests.queue]
    assert sent == [("/secret-path", "alert_2")] * 5


def test_commands_add_try_list_and_remove(site, closer):
    receiver = closer(Receiver())
    assert site.run("webhook", "add", "by/hand", receiver.url, "--only", "known", "--text").stdout.startswith("whsec_")
    site.run("webhook", "test", "by/hand")
    assert receiver.next().body == b"This is a test from Facewire"
    receiver.status = 404
    with pytest.raises(FacewireError, match="answered 404"):
        site.run("webhook", "test", "by/hand")
    assert [(each["name"], each["kinds"]) for each in site.json("webhook", "list")] == [("by/hand", ["known"])]
    site.run("webhook", "remove", "by/hand")
    assert site.call("GET", "/webhooks")["items"] == []


@pytest.mark.parametrize(
    "url", ["", "example", "ftp://127.0.0.1/", "http://", "http://a..b/", "http://127.0.0.1:99999"]
)
def test_an_unusable_url_is_refused(url):
    with pytest.raises(ValueError, match="write it like"):
        Target(url=url)
