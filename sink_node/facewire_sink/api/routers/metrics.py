"""The Prometheus route."""

from fastapi import APIRouter, Response

from facewire_sink.api.dependencies import READ_ACCESS, ServicesDependency

router = APIRouter(tags=["stats"])
PATH = "/metrics"


@router.get(PATH, response_class=Response, responses={200: {"content": {"text/plain": {}}}}, dependencies=[READ_ACCESS])
def get_metrics(sink: ServicesDependency) -> Response:
    """For Prometheus. A read-only token will do."""
    return Response(sink.metrics.render_text(), media_type="text/plain; version=0.0.4; charset=utf-8")
