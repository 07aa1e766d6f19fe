import email
import email.policy
import json
import queue

from aiosmtpd.controller import Controller

from facewire_lab.testing.harness import find_free_ports
from tests.support.waiting import wait_until


class SmtpServer:
    def __init__(self):
        self.messages, [port] = queue.Queue(), find_free_ports(1)
        self.url = f"mailto://127.0.0.1:{port}?from=sink@example.com&to=guard@example.com&mode=insecure"
        self._controller = Controller(self, hostname="127.0.0.1", port=port, ready_timeout=30)
        self._controller.start()

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.put(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def receive_message(self):
        return self.messages.get(timeout=30)

    def close(self):
        self._controller.stop()


def get_apprise_url(receiver):
    return receiver.url.replace("http://", "json://")


def receive_text(receiver):
    return json.loads(receiver.next().body)["message"]


def list_matches(harness, rule):
    return [alert for alert in harness.call("GET", "/alerts")["items"] if alert["rule_id"] == rule["id"]]


def wait_for_counts(harness, rule, **expected):
    def get_rule_if_ready():
        current = harness.call("GET", f"/rules/{rule['id']}")
        return {key: current[key] for key in expected} == expected and current

    return wait_until(get_rule_if_ready, 30, description=f"the rule to have {expected}")
