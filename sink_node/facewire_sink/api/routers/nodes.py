"""REST routes for nodes."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, Field

from facewire_common.config import StrictModel
from facewire_common.transport.zeromq.keys import check_key
from facewire_sink.api.dependencies import READ_ACCESS, Admin, After, Id, Limit, Page, ServicesDependency, build_page
from facewire_sink.nodes.settings import ModeName, NodeSettings
from facewire_sink.services.nodes import AddedNode, NodeSummary

router = APIRouter(tags=["nodes"])


class NewNode(StrictModel):
    name: str
    mode: ModeName = Field(
        "atc",
        description="Goes into the node's config. Only `cta` lets it send pixels. "
        "`local` is also the default for `settings.mode`, which grants the node every name and template.",
    )
    public_key: Annotated[str, AfterValidator(check_key)] | None = Field(None, description="Of a key made on the node.")
    thumbnails: bool = Field(
        False, description="Goes into the config: keep a picture of each face, to send on request."
    )
    settings: NodeSettings = NodeSettings()


@router.get("/nodes", response_model=Page[NodeSummary], dependencies=[READ_ACCESS])
def list_nodes(
    sink: ServicesDependency,
    after: After = 0,
    limit: Limit = 1000,
    name: str | None = None,
    include_removed: bool = False,
) -> object:
    return build_page(sink.nodes.list_nodes(after, limit + 1, name, include_removed), limit)


@router.post("/nodes", status_code=201)
def add_node(sink: ServicesDependency, actor: Admin, body: NewNode, request: Request) -> AddedNode:
    """A revoked name may be added again. It keeps its events, but not its settings or health."""
    return sink.nodes.add_node(
        body.name,
        body.mode,
        body.public_key,
        body.settings,
        request.app.state.advertise,
        actor,
        thumbnails=body.thumbnails,
    )


@router.patch("/nodes/{node_id}")
def change_node(sink: ServicesDependency, actor: Admin, node_id: Id, body: NodeSettings) -> NodeSummary:
    """Omitted fields are unchanged, at every depth. An offline node applies the change when it next connects."""
    return sink.nodes.change_node(node_id, body, actor)


@router.post("/nodes/{node_id}/revoke")
def revoke_node(sink: ServicesDependency, actor: Admin, node_id: Id) -> NodeSummary:
    """Nothing that the node sends from now on is logged. Its events stay."""
    return sink.nodes.revoke_node(node_id, actor)


@router.delete("/nodes/{node_id}", status_code=204)
def remove_node(sink: ServicesDependency, actor: Admin, node_id: Id) -> None:
    """Take a revoked node off the list. Its events stay, under its name."""
    sink.nodes.remove_node(node_id, actor)


@router.post("/nodes/{node_id}/snapshot", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def fetch_snapshot(sink: ServicesDependency, actor: Admin, node_id: Id, camera: str | None = None) -> Response:
    """One whole frame, for aiming; by default of the first working camera. The sink does not keep it."""
    jpeg = sink.nodes.fetch_snapshot(node_id, actor, camera)
    return Response(jpeg, media_type="image/jpeg", headers={"X-Content-Type-Options": "nosniff"})
