"""Routes that configure webhooks and MQTT."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from facewire_sink.api.dependencies import Admin, After, Id, Limit, Page, ServicesDependency, build_page
from facewire_sink.gallery.directory import normalise_name
from facewire_sink.integrations.mqtt.broker import Broker
from facewire_sink.integrations.webhooks.request import Kind, Target
from facewire_sink.integrations.webhooks.worker import WebhookWorker

router = APIRouter(tags=["subscribers"])


class NewWebhook(Target):
    name: str


class Webhook(BaseModel):
    id: int
    name: str
    origin: str = Field(description="The URL without its path, which may be a secret.")
    kinds: list[Kind]
    format: str
    delivered: int
    dropped: int = Field(description="Refused five times, or undelivered after a day.")
    behind: int = Field(description="Events and alerts that it has yet to consider.")
    problem: str | None = Field(description="Why the last request failed.")


class AddedWebhook(Webhook):
    secret: str = Field(description="It signs every request, and is shown only this once.")


class Mqtt(BaseModel):
    url: str | None = Field(None, description="Null when MQTT is off.")
    username: str | None = None
    prefix: str | None = None
    discovery_prefix: str | None = None
    connected: bool = False
    problem: str | None = None


def _build_webhook(worker: WebhookWorker) -> Webhook:
    return Webhook(
        id=worker.id,
        name=worker.name,
        origin=worker.target.origin,
        kinds=worker.target.kinds,
        format=worker.target.format,
        delivered=worker.delivered,
        dropped=worker.dropped,
        behind=worker.count_pending(),
        problem=worker.problem,
    )


@router.get("/webhooks", response_model=Page[Webhook])
def list_webhooks(sink: ServicesDependency, after: After = 0, limit: Limit = 1000, name: str | None = None) -> object:
    workers = [
        worker
        for worker in sink.webhooks.list_workers()
        if worker.id > after and (name is None or worker.name == normalise_name(name))
    ]
    return build_page([_build_webhook(worker) for worker in workers], limit)


@router.post("/webhooks", status_code=201)
def add_webhook(sink: ServicesDependency, actor: Admin, body: NewWebhook) -> AddedWebhook:
    """It receives the events and alerts that are logged from now on."""
    worker = sink.webhooks.add_webhook(body.name, Target(**body.model_dump(exclude={"name"})), actor)
    return AddedWebhook(**dict(_build_webhook(worker)), secret=worker.secret)


@router.post("/webhooks/{webhook_id}/test", status_code=204)
def try_webhook(sink: ServicesDependency, webhook_id: Id) -> None:
    """Post one message of the type `test`, and fail if it is not accepted."""
    sink.webhooks.get_worker(webhook_id).send_test()


@router.delete("/webhooks/{webhook_id}", status_code=204)
def remove_webhook(sink: ServicesDependency, actor: Admin, webhook_id: Id) -> None:
    sink.webhooks.remove_webhook(webhook_id, actor)


@router.get("/mqtt")
def show_mqtt(sink: ServicesDependency) -> Mqtt:
    if (broker := sink.mqtt.broker) is None:
        return Mqtt()
    fields = broker.model_dump(exclude={"password", "ca"})
    return Mqtt(**fields, **sink.mqtt.get_state()._asdict())


@router.put("/mqtt")
def set_mqtt(sink: ServicesDependency, actor: Admin, body: Broker, force: bool = False) -> Mqtt:
    """Test the broker, clear the previous one's topics, and switch. With `force`, switch even if clearing fails."""
    sink.mqtt.set_broker(body, actor, force=force)
    return show_mqtt(sink)


@router.delete("/mqtt", status_code=204)
def stop_mqtt(sink: ServicesDependency, actor: Admin, force: bool = False) -> None:
    """Clear every retained topic and stop publishing; with `force`, even if the broker cannot be reached."""
    sink.mqtt.set_broker(None, actor, force=force)
