"""Routes for rate, accuracy and latency."""

from typing import Annotated

from fastapi import APIRouter, Query

from facewire_sink.api.dependencies import READ_ACCESS, ServicesDependency
from facewire_sink.api.routers.events import ScopeDependency
from facewire_sink.services.statistics import Savings, Series, Stats

router = APIRouter(tags=["stats"])


@router.get("/stats", dependencies=[READ_ACCESS])
def get_stats(sink: ServicesDependency, scope: ScopeDependency) -> Stats:
    return sink.statistics.compute_stats(scope)


@router.get("/stats/series", dependencies=[READ_ACCESS])
def get_series(
    sink: ServicesDependency,
    scope: ScopeDependency,
    step_s: Annotated[int, Query(ge=60, le=10**8, multiple_of=60)] = 3600,
) -> Series:
    """The figures of `GET /stats` for each step of time and each mode. By default, the last 24 steps."""
    return sink.statistics.compute_series(scope, step_s)


@router.get("/stats/savings", dependencies=[READ_ACCESS])
def get_savings(sink: ServicesDependency, scope: ScopeDependency) -> Savings:
    """What the faces that were sent as features would have cost as JPEGs, by this site's own measurements."""
    return sink.statistics.compute_savings(scope)
