import base64
import io
import json
import zipfile
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from PIL import Image

from facewire_common.protocol import messages as m
from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.mosquitto import Mosquitto, Subscriber
from tests.integrations.rule_support import SmtpServer, get_apprise_url, list_matches, receive_text, wait_for_counts
from tests.integrations.support import Camera, Receiver, add_person, portrait


@pytest.fixture(scope="module")
def site(tmp_path_factory, models):
    with ProcessHarness(tmp_path_factory.mktemp("rules")) as harness:
        harness.start_sink("--models", models)
        harness.call("PATCH", "/site", json={"time_zone": "Asia/Tokyo"})
        yield harness


@pytest.fixture
def receiver(closer):
    return closer(Receiver())


@pytest.fixture
def add_rule(site, receiver):
    def add(name, **fields):
        return site.call("POST", "/rules", json={"name": name, "notify": [get_apprise_url(receiver)], **fields})

    yield add
    for rule in site.call("GET", "/rules")["items"]:
        site.call("DELETE", f"/rules/{rule['id']}")


def test_a_rule_from_the_command_line_notifies_once_across_a_restart(site, closer, receiver, add_rule):
    gate, yard = closer(Camera(site, "gate")), closer(Camera(site, "yard"))
    ana, ben = add_person(site, "Ana"), add_person(site, "Ben")
    site.call("PATCH", f"/people/{ana}", json={"groups": ["Banned"]})
    now = datetime.now(ZoneInfo("Asia/Tokyo"))
    window = f"{now - timedelta(hours=3):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    options = "--group", "banned", "--strangers", "--node", "gate", "--between", window, "--cooldown", "10m"
    [rule] = site.json("rule", "add", "watch", *options, "--days", "tue-mon", "--notify", get_apprise_url(receiver))
    assert (rule["cooldown_s"], rule["notify"], len(rule["days"]), rule["everybody"]) == (600, ["json://"], 7, False)

    yard.see(ana)
    gate.see(ben)
    gate.see(ana, age_s=5 * 3600)
    gate.see(ana, count=2)
    assert receive_text(receiver) == "watch: Ana is at gate"
    wait_for_counts(site, rule, delivered=1, pending=0)

    receiver.status = 503
    gate.see(ana, known=False)
    assert receive_text(receiver) == "watch: A stranger is at gate"
    wait_for_counts(site, rule, pending=1, problems=["json:// failed: it answered 503"])
    site.sink.kill()
    site.sink.wait()
    receiver.status = 200
    site.start_sink()
    assert receiver.next_accepted()["message"] == "watch: A stranger is at gate"

    gate.connect()
    gate.see(ana)
    gate.see(ana, age_s=3600)
    text = receive_text(receiver)
    alerts = list_matches(site, rule)
    captured_at = datetime.fromisoformat(alerts[-1]["event"]["captured_at"]).astimezone(now.tzinfo)
    assert text == f"watch: Ana was at gate at {captured_at:%H:%M JST on %Y-%m-%d}"
    wait_for_counts(site, rule, delivered=3, pending=0, problems=[])
    assert len(alerts) == 3 and receiver.requests.empty()

    [trial] = site.json("rule", "set", "watch", "--node", "", "--cooldown", "0", "--no-strangers", "--trial")
    assert trial["sightings"] == 5 and site.call("GET", f"/rules/{rule['id']}")["nodes"] == ["gate"]
    site.run("alerts", "acknowledge", alerts[0]["id"])
    assert [alert["id"] for alert in site.json("alerts", "--open")] == [alert["id"] for alert in alerts[1:]]
    assert "secret-path" not in site.log("sink") + site.api.get("/audit").text


def test_a_rule_follows_a_rename_and_a_merge_and_does_not_widen_after_an_erasure(site, closer, receiver, add_rule):
    door = closer(Camera(site, "door"))
    first, second, other = (add_person(site, name) for name in ("Cy", "Cyril", "Di"))
    rule = add_rule("vip", people=["Cy"])
    site.call("PATCH", f"/people/{first}", json={"name": "Cy Young"})
    door.see(first)
    assert receive_text(receiver) == "vip: Cy Young is at door"
    site.call("POST", f"/people/{first}/merge", json={"into": second})
    door.see(second)
    assert receive_text(receiver) == "vip: Cyril is at door"
    assert [alert["detail"] for alert in list_matches(site, rule)] == ["Cyril matched the rule vip"] * 2
    archive = zipfile.ZipFile(io.BytesIO(site.api.post(f"/people/{second}/export").content))
    assert [json.loads(line)["rule_id"] for line in archive.open("alerts.jsonl")] == [rule["id"]] * 2

    site.call("DELETE", f"/people/{second}")
    changed = site.call("PATCH", f"/rules/{rule['id']}", json={"cooldown_s": 1})
    assert (changed["everybody"], changed["problems"]) == (False, ["1 of its people has been erased"])
    assert site.api.patch(f"/rules/{rule['id']}", json={"people": []}).status_code == 422
    add_rule("all", nodes=["door"])
    door.see(other)
    assert receive_text(receiver) == "all: Di is at door"
    assert list_matches(site, rule) == []


def test_a_stalled_receiver_delays_no_other_and_names_stay_text_in_email(site, closer, receiver, add_rule):
    smtp, name = closer(SmtpServer()), "<b>*김*</b> & :smile:"
    person_id = add_person(site, name)
    receiver.may_answer.clear()
    stalled_url = f"{get_apprise_url(receiver)}?rto=60"
    rule = add_rule("<i>", people=[name], notify=[stalled_url, f"{smtp.url}&emojis=yes&format=html"])
    closer(Camera(site, "hall")).see(person_id, count=2)
    assert receive_text(receiver) == f"<i>: {name} is at hall"
    for _ in range(2):
        message = smtp.receive_message()
        html = message.get_body(["html"]).get_content().replace("&nbsp;", " ")
        assert (
            message["Subject"] == "Facewire" and "&lt;i&gt;: &lt;b&gt;*김*&lt;/b&gt; &amp; :smile: is at hall" in html
        )
    wait_for_counts(site, rule, delivered=2, pending=2)


def test_a_webhook_gets_only_its_own_rules_and_node_alerts_are_routed(site, closer, receiver, add_rule, hook):
    rules_only, general = hook(kinds=[]), hook(kinds=["alert"])
    shed, person_id = closer(Camera(site, "shed")), add_person(site, "Eve")
    rule = add_rule("shed", people=["Eve"], node_alerts=True, nodes=["shed"], webhooks=["hook 0"])
    shed.see(person_id)
    body = rules_only.next_accepted()
    assert (body["type"], body["text"], body["data"]["event"]["person"]) == ("rule", "shed: Eve is at shed", "Eve")
    shed.report(camera=m.CameraState.FROZEN)
    alert = general.next_accepted()["data"]
    assert alert["kind"] == rules_only.next_accepted()["data"]["kind"] == "camera_failed"
    assert [receive_text(receiver) for _ in range(2)][1] == f"shed: shed: {alert['detail']}"
    wait_for_counts(site, rule, delivered=4)
    acknowledged = site.call("POST", f"/alerts/{alert['id']}/acknowledge")
    assert (
        acknowledged["acknowledged_at"] and [each["state"] for each in acknowledged["deliveries"]] == ["delivered"] * 2
    )


def test_the_thumbnail_follows_the_text(site, receiver, add_rule, tmp_path):
    Image.fromarray(portrait(0)).save(tmp_path / "face.png")
    rule = add_rule("picture", nodes=[], thumbnail=True)
    site.add_node("lobby", "cta")
    site.replay("lobby", tmp_path, "--faces")
    text, picture = receiver.next_accepted(), receiver.next_accepted()
    assert not text["attachments"] and base64.b64decode(picture["attachments"][0]["base64"]).startswith(b"\xff\xd8")
    wait_for_counts(site, rule, delivered=2, pending=0)


def test_urls_are_never_returned(site, receiver, add_rule):
    rule = add_rule("secret")
    token = site.call("POST", "/tokens", json={"name": "viewer"})["token"]
    headers = {"Authorization": f"Bearer {token}"}
    receiver.status = 403
    responses = [site.api.get("/rules", headers=headers), site.api.post(f"/rules/{rule['id']}/test")]
    assert [response.status_code for response in responses] == [200, 504] and "403" in responses[1].text
    assert not any("secret-path" in each.text or str(receiver.server_port) in each.text for each in responses)
    for path in (f"/rules/{rule['id']}/test", "/rules/trial", "/alerts/1/acknowledge"):
        assert site.api.post(path, json={}, headers=headers).status_code == 403
    receiver.status = 200
    site.call("PATCH", f"/rules/{rule['id']}", json={"notify": [0], "name": "kept"})
    site.call("POST", f"/rules/{rule['id']}/test")
    assert receiver.next_accepted()["message"] == "kept: this is a test from Facewire"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"notify": ["syslog://hunter2"]}, "own machine"),
        ({"notify": ["DBUS://hunter2"]}, "own machine"),
        ({"notify": ["mailto://u:hunter2@127.0.0.1?PGPprv=key.asc"]}, "names a file"),
        ({"notify": ["discord://1/hunter2?a=b;templ%61te=file.json"]}, "names a file"),
        ({"notify": ["hunter2://host"]}, "no service"),
        ({"notify": ["tgram://hunter2"]}, "missing or malformed"),
        ({"notify": ["hunter2"]}, "as for Apprise"),
        ({"notify": ["json://[hunter2"]}, "missing or malformed"),
        ({"notify": [0]}, "no URL at index 0"),
        ({"between": "10pm-6am"}, "22:00-06:00"),
        ({"between": "08:00-08:00"}, "starts when it ends"),
        ({"people": ["Nobody"]}, "nobody called"),
        ({"mqtt": True}, "MQTT is off"),
    ],
)
def test_an_invalid_rule_is_refused_without_quoting_its_url(site, fields, cause):
    response = site.api.post("/rules", json={"name": "bad", **fields})
    assert response.is_client_error and cause in response.json()["detail"]
    assert "hunter2" not in response.text + site.log("sink")


@pytest.mark.system
def test_a_late_match_is_not_published_on_the_live_topic(site, closer, add_rule, tmp_path):
    broker = closer(Mosquitto(tmp_path / "broker"))
    subscriber, porch = closer(Subscriber(broker)), closer(Camera(site, "porch"))
    site.call("PUT", "/mqtt", json={"url": broker.url})
    person_id = add_person(site, "Flo")
    rule = add_rule("mqtt", people=["Flo"], notify=[], mqtt=True)
    porch.see(person_id, age_s=600)
    porch.see(person_id)
    wait_for_counts(site, rule, delivered=2)
    site.call("DELETE", "/mqtt")
    messages = [each for each in subscriber.so_far() if b"rule_matched" in each.payload]
    assert [each.topic for each in messages] == [f"facewire/rules/{rule['id']}/{leaf}" for leaf in ("late", "alert")]
    assert json.loads(messages[1].payload)["text"] == "mqtt: Flo is at porch"
