"""Builds, signs and posts one webhook request, and classifies the response."""

import base64
import hmac
import json
import secrets
import ssl
import time
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import cache
from typing import Any, Literal, NamedTuple

import httpx
from pydantic import Field, field_validator

from facewire_common.clock import monotonic_s
from facewire_common.config import StrictModel
from facewire_common.tls import create_client_context
from facewire_sink.events.models import Alert, Event, SightingKind
from facewire_sink.events.wording import describe_alert, describe_event

Kind = Literal[SightingKind, "alert"]
_SECRET_PREFIX = "whsec_"
_TIMEOUT_S = 10
_MAX_RESPONSE_BYTES = 65_536
_RETRYABLE_STATUS_CODES = {408, 429, 502, 503, 504}


class Target(StrictModel):
    url: str = Field(max_length=2000)
    kinds: list[Kind] = Field(
        ["known", "unknown", "unclear", "expired", "alert"], description="What it receives besides rules' messages."
    )
    format: Literal["json", "text"] = Field("json", description="`text` posts only the sentence.")

    @field_validator("url")
    @classmethod
    def _validate_url(cls, text: str) -> str:
        with suppress(httpx.InvalidURL, UnicodeError):
            url = httpx.URL(text.strip())
            # The resolver refuses some hosts that a URL allows, such as those with an empty label.
            if url.scheme in ("http", "https") and url.host.encode("idna") and 0 < (url.port or 80) < 2**16:
                return text.strip()
        raise ValueError("write it like https://example.com/hook")

    @property
    def origin(self) -> str:
        """The rest of a URL is often a secret."""
        url = httpx.URL(self.url)
        return f"{url.scheme}://{url.netloc.decode()}"


class WebhookMessage(NamedTuple):
    type: str
    id: str
    """The same in every attempt."""
    timestamp: datetime
    """When it happened, which is not when it is sent."""
    text: str
    data: dict[str, Any]


class DeliveryFailure(NamedTuple):
    reason: str
    is_permanent: bool
    """The server responded with a status that a retry is unlikely to change."""


def generate_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def build_message(message: Event | Alert, time_zone: tzinfo) -> WebhookMessage:
    data = message.model_dump(mode="json")
    if isinstance(message, Alert):
        return WebhookMessage("alert", f"alert_{message.id}", message.at, describe_alert(message, time_zone), data)
    text = describe_event(message, time_zone)
    return WebhookMessage("sighting", f"sighting_{message.id}", message.captured_at, text, data)


@cache
def _get_tls_context() -> ssl.SSLContext:
    return create_client_context()


def open_client() -> httpx.Client:
    """It follows no redirect, so names go only where the operator said."""
    return httpx.Client(
        verify=_get_tls_context(), timeout=_TIMEOUT_S, trust_env=False, headers={"User-Agent": "facewire"}
    )


def post_message(client: httpx.Client, target: Target, secret: str, message: WebhookMessage) -> DeliveryFailure | None:
    """Signed as the Standard Webhooks specification says."""
    if target.format == "text":
        media_type, body = "text/plain; charset=utf-8", message.text.encode()
    else:
        timestamp = message.timestamp.isoformat().replace("+00:00", "Z")
        fields = {"type": message.type, "timestamp": timestamp, "text": message.text, "data": message.data}
        media_type, body = "application/json", json.dumps(fields, ensure_ascii=False).encode()
    sent_at, key = str(int(time.time())), base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = base64.b64encode(hmac.digest(key, f"{message.id}.{sent_at}.".encode() + body, "sha256")).decode()
    headers = {
        "Content-Type": media_type,
        "webhook-id": message.id,
        "webhook-timestamp": sent_at,
        "webhook-signature": f"v1,{signature}",
    }
    try:
        with client.stream("POST", target.url, content=body, headers=headers) as response:
            _drain_response(response)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # Only the system's own messages are passed on: the others may quote the response, and so the request.
        cause = error if isinstance(error, httpx.NetworkError) and str(error) else type(error).__name__
        return DeliveryFailure(f"no usable answer ({cause})", is_permanent=False)
    status = response.status_code
    return (
        None if response.is_success else DeliveryFailure(f"it answered {status}", status not in _RETRYABLE_STATUS_CODES)
    )


def _drain_response(response: httpx.Response) -> None:
    """Reading a short response to its end lets the connection be used again."""
    deadline_s = monotonic_s() + _TIMEOUT_S
    with suppress(httpx.HTTPError):
        for _ in response.iter_raw():
            if response.num_bytes_downloaded > _MAX_RESPONSE_BYTES or monotonic_s() > deadline_s:
                return
