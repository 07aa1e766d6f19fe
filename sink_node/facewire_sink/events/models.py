"""The public models of an event and an alert, as REST, the stream, webhooks and MQTT send them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from facewire_common.datatypes import Box
from facewire_sink.nodes.settings import ModeName

NodeAlertKind = Literal["node_silent", "camera_failed", "budget_low", "outbox_drops", "duplicate_key"]
SinkAlertKind = Literal["clock_jumped"]
AlertKind = Literal[NodeAlertKind, SinkAlertKind, "rule_matched"]
Status = Literal["matched", "no_face", "undecodable", "erased"]
Ranker = Literal["svm", "templates", "node"]
SightingKind = Literal["known", "unknown", "unclear", "expired"]


class Event(BaseModel):
    id: int
    node: str
    frame: int = Field(description="Its position in the camera's source, from 0.")
    box: Box
    captured_at: datetime
    received_at: datetime
    time_estimated: bool = Field(description="The node rebooted before it could learn the sink's time.")
    mode: ModeName
    status: Status
    person: str | None = Field(description="Who it is, after any correction. Null for a stranger or an unclear face.")
    candidate: str | None = Field(description="The best match, however poor.")
    score: float | None
    ranked_by: Ranker | None
    payload_bytes: int
    wire_bytes: int = Field(description="Its share of the TCP payload from the node, encryption included.")
    truth: str | None
    has_truth: bool = Field(description="True with a null `truth` means that it was a stranger.")
    late: bool = Field(description="Too old to act on: in the log, when it arrived; when pushed, as it is sent.")
    quality: float | None = Field(description="Of the face, from 0 to 1. Null on older events.")
    low_quality: bool | None = Field(description="The face was too poor to judge, so it may be anybody's.")
    threshold: float | None = Field(description="The score that would have named the candidate.")
    person_id: int | None
    node_id: int
    corrected: bool = Field(description="An operator has said who it is, so `person` is their answer.")
    first_person: str | None = Field(description="`person` as it was logged. The accuracy figures count this one.")
    expired_person: str | None = Field(description="Who it is, if they were past their expiry date. `person` is null.")
    expired_person_id: int | None
    camera: str = Field(description="Its name, which is unique within the node.")
    stranger: int | None = Field(None, description="The number that all visits of one unnamed person share.")

    @property
    def sighting_kind(self) -> SightingKind | None:
        """None if no face was matched."""
        if self.person is not None:
            return "known"
        if self.expired_person is not None:
            return "expired"
        if self.status != "matched":
            return None
        return "unclear" if self.low_quality and not self.corrected else "unknown"


class Alert(BaseModel):
    id: int
    at: datetime
    node: str | None = Field(description="Null if the alert is about the sink itself.")
    kind: AlertKind
    detail: str
    node_id: int | None
    camera: str | None = Field(None, description="Null unless the alert is about one camera.")
    rule: str | None = Field(None, description="The name of the rule that matched, unless it has been removed.")
    rule_id: int | None = None
    event: Event | None = Field(None, description="The sighting that the rule matched, after any correction.")
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
