"""A rule as it is stored, and the part of its evaluation that needs no state."""

import hashlib
import re
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import AfterValidator, Field

from facewire_common.config import StrictModel
from facewire_sink.store.deliveries import get_destination_label
from facewire_sink.store.log_ids import Cursor

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
MAX_COOLDOWN_S = 30 * 86_400
_MINUTES_PER_DAY = 1440
_TIME_PATTERN = r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])"


@lru_cache(maxsize=1024)
def _parse_time_window(text: str) -> tuple[int, int]:
    """Return the start and the end in minutes after midnight."""
    if not (match := re.fullmatch(rf"\s*{_TIME_PATTERN}\s*[-\u2013]\s*{_TIME_PATTERN}\s*", text)):
        raise ValueError(f"{text!r} is not a time window; write it like 22:00-06:00, on the 24-hour clock")
    start_hour, start_minute, end_hour, end_minute = map(int, match.groups())
    start, end = (start_hour * 60 + start_minute) % _MINUTES_PER_DAY, end_hour * 60 + end_minute
    if start == end:
        raise ValueError(f"the time window {text!r} starts when it ends; omit it to match at all times")
    return start, end


def _normalise_time_window(text: str) -> str:
    return "-".join(f"{minutes // 60:02}:{minutes % 60:02}" for minutes in _parse_time_window(text))


TimeWindow = Annotated[str, Field(max_length=30), AfterValidator(_normalise_time_window)]


class RuleOptions(StrictModel):
    """The fields that are stored as the API gives them."""

    enabled: bool = True
    everybody: bool = Field(False, description="Any face. Implied if a new rule selects nothing else.")
    groups: list[str] = Field([], max_length=100)
    expired: bool = Field(False, description="People who are past their expiry date.")
    strangers: bool = False
    min_visits: int = Field(1, ge=1, le=10_000, description="A stranger matches from this visit on.")
    unclear: bool = Field(False, description="Faces too poor to judge.")
    node_alerts: bool = Field(False, description="Alerts about nodes, and about the sink if no node is given.")
    cameras: list[str] = Field([], max_length=100, description="Names, on any of the nodes. Empty for all.")
    between: TimeWindow | None = Field(None, description="In the site's time zone.", examples=["22:00-06:00"])
    days: list[Weekday] = Field([], max_length=7, description="The days on which `between` starts. Empty for all.")
    cooldown_s: int = Field(0, ge=0, le=MAX_COOLDOWN_S, description="The least time between one person's alerts.")
    mqtt: bool = Field(False, description="Publish to the site's broker.")
    thumbnail: bool = Field(False, description="Send the face's picture after the text, to the `notify` URLs.")


class Destination(NamedTuple):
    kind: Literal["url", "webhook", "mqtt"]
    url: str = ""
    webhook_id: int = 0

    @property
    def key(self) -> str:
        """Identifies the receiver in the deliveries table. Only the part before the space may be shown."""
        if self.kind == "url":
            return f"{self.url.partition('://')[0].lower()}:// {hashlib.sha256(self.url.encode()).hexdigest()[:32]}"
        return f"{self.kind} {self.webhook_id}"

    def __repr__(self) -> str:
        return get_destination_label(self.key)


class RuleDefinition(RuleOptions):
    person_ids: list[int] = Field([])
    """As they were when the rule was saved. An erased person's id stays, and matches nobody."""
    node_ids: list[int] = Field([])
    urls: list[str] = Field([], repr=False)
    webhook_ids: list[int] = Field([])

    @property
    def has_subjects(self) -> bool:
        flags = self.everybody, self.expired, self.strangers, self.unclear, self.node_alerts
        return bool(self.person_ids or self.groups or any(flags))

    def list_destinations(self) -> list[Destination]:
        return [
            *(Destination("url", url) for url in self.urls),
            *(Destination("webhook", webhook_id=webhook_id) for webhook_id in self.webhook_ids),
            *[Destination("mqtt")] * self.mqtt,
        ]

    def includes_location(self, node_id: int | None, camera: str | None) -> bool:
        """`camera` is None for an alert about a whole node, which concerns all of its cameras."""
        if self.node_ids and node_id not in self.node_ids:
            return False
        return not self.cameras or camera is None or camera in self.cameras

    def includes_time(self, at_ms: int, time_zone: tzinfo) -> bool:
        """The window includes its start and excludes its end."""
        if self.between is None and not self.days:
            return True
        local_time = datetime.fromtimestamp(at_ms // 1000, time_zone)
        minute, weekday = local_time.hour * 60 + local_time.minute, local_time.weekday()
        start, end = _parse_time_window(self.between or "00:00-24:00")
        if not (start <= minute < end if start < end else minute >= start or minute < end):
            return False
        return not self.days or WEEKDAYS[weekday - (minute < start)] in self.days


class StoredRule(NamedTuple):
    id: int
    name: str
    definition: RuleDefinition
    start: Cursor
    """The rule applies to what is logged after this position."""
