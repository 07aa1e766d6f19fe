"""Describes the bodies that webhooks receive, under `webhooks` in the OpenAPI schema."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Response
from pydantic import BaseModel, Field

from facewire_sink.events.models import Alert, Event

router = APIRouter(tags=["subscribers"], default_response_class=Response)


class _WebhookBody(BaseModel):
    timestamp: datetime = Field(description="When it happened, which is not when it is sent.")
    text: str = Field(description="One sentence. It is the whole body of a webhook whose format is `text`.")


class SightingWebhookBody(_WebhookBody):
    type: Literal["sighting"]
    data: Event


class AlertWebhookBody(_WebhookBody):
    type: Literal["alert", "rule"] = Field(description="`rule` if a rule names this webhook as a destination.")
    data: Alert


class TrialWebhookBody(_WebhookBody):
    type: Literal["test"]
    data: dict[str, Any] = Field(description="Empty.")


@router.post("message", status_code=204, response_description="Any 2xx status acknowledges the message.")
def receive_message(
    body: SightingWebhookBody | AlertWebhookBody | TrialWebhookBody,
    webhook_id: Annotated[str, Header(description="The same in every attempt at one message.")],
    webhook_timestamp: Annotated[int, Header(description="This attempt's Unix time.")],
    webhook_signature: Annotated[str, Header(description="As in the Standard Webhooks specification.")],
) -> None:
    """What the sink posts to a webhook's URL."""
