"""Removing a revoked node."""

from contextlib import closing

from tests.integrations.support import Camera, add_person


def test_a_removed_node_is_unlisted_keeps_its_events_and_can_be_added_again(edge_site):
    def list_nodes(**params):
        return edge_site.call("GET", "/nodes", params={"name": "retired", **params})["items"]

    with closing(Camera(edge_site, "retired")) as camera:
        camera.see(add_person(edge_site, "Passer-by"))
    assert edge_site.api.delete(f"/nodes/{camera.id}").status_code == 409
    edge_site.call("POST", f"/nodes/{camera.id}/revoke")
    assert edge_site.api.delete(f"/nodes/{camera.id}").status_code == 204
    assert list_nodes() == []
    assert [node["removed"] for node in list_nodes(include_removed=True)] == [True]
    events = edge_site.call("GET", "/events", params={"node": "retired"})["items"]
    assert [(event["node"], event["person"]) for event in events] == [("retired", "Passer-by")]
    edge_site.call("POST", "/nodes", json={"name": "retired", "mode": "cta"})
    assert [(node["id"], node["initial_mode"]) for node in list_nodes()] == [(camera.id, "cta")]
