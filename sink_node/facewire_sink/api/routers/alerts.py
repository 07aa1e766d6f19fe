"""Routes that list and acknowledge alerts."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from facewire_common.config import StrictModel
from facewire_sink.api.dependencies import READ_ACCESS, Admin, After, Id, Limit, Page, ServicesDependency, build_page
from facewire_sink.services.alerts import AlertDetails

router = APIRouter(tags=["alerts"])


class AlertRange(StrictModel):
    last_id: int = Field(ge=0, lt=2**63, description="The newest alert that the operator has seen.")


class AcknowledgedCount(BaseModel):
    acknowledged: int


@router.get("/alerts", response_model=Page[AlertDetails], dependencies=[READ_ACCESS])
def list_alerts(
    sink: ServicesDependency,
    after: After = 0,
    limit: Limit = 1000,
    order: Literal["oldest", "newest"] = "oldest",
    acknowledged: bool | None = None,
) -> object:
    """Alerts about nodes and about the sink, and the sightings that rules have matched."""
    return build_page(sink.alerts.list_alerts(after, limit + 1, order == "newest", acknowledged), limit)


@router.post("/alerts/acknowledge")
def acknowledge_alerts(sink: ServicesDependency, actor: Admin, body: AlertRange) -> AcknowledgedCount:
    """Acknowledge every alert up to `last_id`."""
    return AcknowledgedCount(acknowledged=sink.alerts.acknowledge_up_to(body.last_id, actor))


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(sink: ServicesDependency, actor: Admin, alert_id: Id) -> AlertDetails:
    return sink.alerts.acknowledge_alert(alert_id, actor)
