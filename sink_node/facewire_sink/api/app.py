"""Builds the FastAPI application from the routers."""

import warnings
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, HTTPException
from fastapi.routing import APIRoute, iter_route_contexts
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from facewire_common.address import Address
from facewire_sink.api import webhook_schema
from facewire_sink.api.auth import AuthMiddleware
from facewire_sink.api.compreface import faces, subjects
from facewire_sink.api.dependencies import PUBLIC_ACCESS
from facewire_sink.api.errors import DATABASE_UNAVAILABLE, ErrorResponse, add_error_handlers
from facewire_sink.api.routers import (
    alerts,
    codec,
    events,
    login,
    metrics,
    nodes,
    people,
    people_transfer,
    presence,
    rules,
    search,
    site,
    stats,
    strangers,
    stream,
    subscribers,
    thumbnails,
)
from facewire_sink.console.pages import add_console
from facewire_sink.container import Services


def _get_operation_id(route: APIRoute) -> str:
    """The handler's name, which is also the name of the Python client's method."""
    return f"compreface_{route.name}" if "CompreFace" in route.tags else route.name


def create_app(services: Services, advertise: Address) -> FastAPI:
    # FastAPI silences this warning while it builds a validator, but that of a StrictModel is built at its first use.
    warnings.filterwarnings("ignore", "The '(validation_|serialization_)?alias' attribute with value")
    app: FastAPI = FastAPIOffline(
        title="Facewire",
        version=version("facewire"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=_get_operation_id,
    )
    app.state.services, app.state.advertise = services, advertise
    app.state.stopping = False
    add_error_handlers(app)
    add_console(app)
    static_route_count = len(app.routes)  # The console's files and the API reference hold none of the site's data.

    @app.get("/healthz", tags=["site"], dependencies=[PUBLIC_ACCESS])
    async def check_health() -> dict[str, str]:
        """200 while the sink can serve, and 503 while it cannot reach its database. Needs no token."""
        if not services.site_service.is_healthy():
            raise HTTPException(503, DATABASE_UNAVAILABLE)
        return {"status": "ok"}

    # AuthMiddleware checks the token; HTTPBearer only tells the docs page to ask for a token.
    api = APIRouter(
        prefix="/api/v1",
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": ErrorResponse}, "5XX": {"model": ErrorResponse}},
    )
    for module in (
        people,
        people_transfer,
        stream,
        events,
        thumbnails,
        stats,
        nodes,
        codec,
        site,
        subscribers,
        rules,
        alerts,
        strangers,
        search,
        presence,
        login,
    ):
        api.include_router(module.router)
    app.include_router(api)
    app.include_router(metrics.router, dependencies=api.dependencies)
    app.include_router(faces.router)
    app.include_router(subjects.router)
    app.include_router(login.public_router)
    app.webhooks.include_router(webhook_schema.router, generate_unique_id_function=_get_operation_id)
    routes = list(iter_route_contexts(app.routes[static_route_count:]))
    app.add_middleware(AuthMiddleware, routes=routes, tokens=services.tokens)
    return app
