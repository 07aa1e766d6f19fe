"""Routes that manage rules, send test messages, and dry-run a rule against the event log."""

from typing import Annotated

from fastapi import APIRouter, Query

from facewire_sink.api.dependencies import READ_ACCESS, Admin, After, Id, Limit, Page, ServicesDependency, build_page
from facewire_sink.integrations.rules.service import Rule, RuleFields, Trial

router = APIRouter(tags=["rules"])


@router.get("/rules", response_model=Page[Rule], dependencies=[READ_ACCESS])
def list_rules(sink: ServicesDependency, after: After = 0, limit: Limit = 1000, name: str | None = None) -> object:
    return build_page(sink.rules.list_rules(after, name), limit)


@router.post("/rules", status_code=201)
def add_rule(sink: ServicesDependency, actor: Admin, body: RuleFields) -> Rule:
    """It applies to the sightings and alerts that are logged from now on."""
    return sink.rules.add_rule(body, actor)


@router.post("/rules/trial")
def run_trial(
    sink: ServicesDependency,
    body: RuleFields,
    days: Annotated[int, Query(ge=1, le=90)] = 7,
    rule_id: Annotated[int | None, Query(description="Treat the body as a change to this rule.")] = None,
) -> Trial:
    """Show what a rule would have matched in the last `days`. Nothing is saved or sent."""
    return sink.rules.run_trial(body, days, rule_id)


@router.get("/rules/{rule_id}", dependencies=[READ_ACCESS])
def get_rule(sink: ServicesDependency, rule_id: Id) -> Rule:
    return sink.rules.get_rule(rule_id)


@router.patch("/rules/{rule_id}")
def change_rule(sink: ServicesDependency, actor: Admin, rule_id: Id, body: RuleFields) -> Rule:
    return sink.rules.change_rule(rule_id, body, actor)


@router.post("/rules/{rule_id}/test", status_code=204)
def send_rule_test(sink: ServicesDependency, rule_id: Id) -> None:
    """Send one test message to each of the rule's destinations, and fail if any does not accept it."""
    sink.rules.send_test(rule_id)


@router.delete("/rules/{rule_id}", status_code=204)
def remove_rule(sink: ServicesDependency, actor: Admin, rule_id: Id) -> None:
    """Its alerts stay, and its unsent messages are discarded."""
    sink.rules.remove_rule(rule_id, actor)
