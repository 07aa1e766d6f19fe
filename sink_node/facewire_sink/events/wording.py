"""Describes an event or an alert in one sentence."""

from datetime import tzinfo

from facewire_common.protocol.messages import DEFAULT_CAMERA_NAME
from facewire_sink.events.models import Alert, Event


def _describe_subject(event: Event) -> str:
    if event.expired_person is not None:
        return f"{event.expired_person}, past their expiry date,"
    return "Somebody, face unclear," if event.sighting_kind == "unclear" else event.person or "A stranger"


def describe_event(event: Event, time_zone: tzinfo) -> str:
    """A late event's sentence says when it was captured."""
    location = event.node if event.camera == DEFAULT_CAMERA_NAME else f"{event.node} ({event.camera})"
    if not event.late:
        return f"{_describe_subject(event)} is at {location}"
    time_text = f"{'about ' * event.time_estimated}{event.captured_at.astimezone(time_zone):%H:%M %Z on %Y-%m-%d}"
    return f"{_describe_subject(event)} was at {location} at {time_text}"


def describe_match(event: Event | None, rule_name: str | None) -> str:
    subject = "A sighting" if event is None else _describe_subject(event)
    return f"{subject} matched {'a removed rule' if rule_name is None else f'the rule {rule_name}'}"


def describe_alert(alert: Alert, time_zone: tzinfo) -> str:
    return describe_event(alert.event, time_zone) if alert.event else f"{alert.node or 'Sink'}: {alert.detail}"
