"""Sends one message of a rule to a notification URL, a webhook or the MQTT broker."""

import json
import secrets
from contextlib import closing

from facewire_common.errors import DeliveryError, NotFoundError
from facewire_sink.integrations.mqtt.bridge import MqttBridge
from facewire_sink.integrations.mqtt.broker import BrokerConnection, Message
from facewire_sink.integrations.rules import apprise_client
from facewire_sink.integrations.rules.definition import Destination
from facewire_sink.integrations.webhooks.registry import WebhookRegistry
from facewire_sink.integrations.webhooks.request import DeliveryFailure, WebhookMessage, open_client, post_message


class MessageSender:
    def __init__(self, webhooks: WebhookRegistry, mqtt: MqttBridge) -> None:
        self._webhooks, self._mqtt = webhooks, mqtt

    def send_message(
        self, destination: Destination, rule_id: int, message: WebhookMessage, subtopic: str
    ) -> DeliveryFailure | None:
        """`subtopic` is the last level of the MQTT topic."""
        if destination.kind == "url":
            return apprise_client.send_text(destination.url, message.text)
        if destination.kind == "webhook":
            return self._post(destination.webhook_id, message)
        return self._publish(f"rules/{rule_id}/{subtopic}", message)

    def _post(self, webhook_id: int, message: WebhookMessage) -> DeliveryFailure | None:
        try:
            worker = self._webhooks.get_worker(webhook_id)
        except NotFoundError:
            return DeliveryFailure("the webhook has been removed", is_permanent=True)
        with open_client() as client:
            return post_message(client, worker.target, worker.secret, message)

    def _publish(self, topic: str, message: WebhookMessage) -> DeliveryFailure | None:
        if (broker := self._mqtt.broker) is None:
            return DeliveryFailure("MQTT is off", is_permanent=True)
        payload = json.dumps({"text": message.text, **message.data}, ensure_ascii=False)
        try:
            # The publisher's connection belongs to its own thread.
            with closing(BrokerConnection(broker, f"facewire{secrets.token_hex(7)}")) as connection:
                connection.publish_confirmed([Message(f"{broker.prefix}/{topic}", payload)])
        except DeliveryError as error:
            return DeliveryFailure(str(error), is_permanent=False)
        return None
