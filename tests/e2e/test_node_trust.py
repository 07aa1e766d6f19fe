"""Grants of local mode, names that are added again, and cloned cards, with real processes."""

import shutil

from facewire_common.protocol import messages as m
from facewire_lab.testing.simulated_node import build_idle_status
from tests.support.site import get_node, list_events
from tests.support.waiting import wait_until


def list_grants(site, node_id):
    entries = site.call("GET", "/audit")["items"]
    return [
        entry for entry in entries if entry["action"] == "node.grant_local" and entry["details"]["node_id"] == node_id
    ]


def list_alert_kinds(site, name):
    return [alert["kind"] for alert in site.call("GET", "/alerts")["items"] if alert["node"] == name]


def test_a_node_that_asks_for_local_mode_runs_in_atc_until_it_is_granted(site, orl):
    node_id = site.add_node("eager")
    site.replay("eager", orl.probes / "s1", "--faces", "--mode", "local")
    assert {event["mode"] for event in list_events(site, "eager")} == {"atc"}
    assert get_node(site, "eager")["local_mode_refused"] and not list_grants(site, node_id)
    assert "facewire node set eager --mode local" in site.run("node", "list").stdout
    site.run("node", "set", "eager", "--mode", "local")
    site.replay("eager", orl.probes / "s2", "--faces", "--mode", "local")
    assert list_events(site, "eager")[-1]["ranked_by"] == "node" and len(list_grants(site, node_id)) == 1
    assert get_node(site, "eager")["health"]["problem"] is None


def test_no_other_setting_lets_a_node_fall_back_to_local_mode(site, simulate):
    node_id = site.add_node("granted", "local")
    node = simulate(site.config("granted"))
    digest = node.handshake(m.Mode.LOCAL).local_gallery
    assert digest is not None and len(list_grants(site, node_id)) == 1
    for mode in (None, "cta"):
        site.call("PATCH", f"/nodes/{node_id}", json={"mode": mode})
        plan = node.handshake(m.Mode.LOCAL)
        assert (plan.mode, plan.local_gallery) == (m.Mode.ATC, None)
        assert node.request(m.Fetch(digest, 0, 100)) == m.Refusal(m.RefusalReason.UNKNOWN_BUNDLE)


def test_a_name_that_is_added_again_starts_afresh(site, simulate):
    node_id = site.add_node("reused", "local", max_fps=2, budget="5MB/month")
    node = simulate(site.config("reused"))
    node.handshake()
    node.request(build_idle_status(node.origin)._replace(dropped=3, camera=m.CameraState.FROZEN))
    site.call("POST", f"/nodes/{node_id}/revoke")
    assert site.add_node("reused") == node_id
    added = get_node(site, "reused")
    assert (added["state"], added["health"], added["last_seen"], added["dropped"]) == ("new", None, None, 0)
    assert set(added["settings"].values()) == {None}
    assert simulate(site.config("reused")).handshake(m.Mode.LOCAL).local_gallery is None


def test_a_cloned_card_raises_an_alert_and_cannot_confirm_an_erasure(own_site, orl, tmp_path):
    site, photos = own_site, orl.probes / "s1"
    node_id = site.add_node("gate", "local")
    site.replay("gate", photos, "--faces")
    shutil.copytree(site.directory / "gate", site.directory / "clone")
    shutil.copy(site.config("gate"), site.config("clone"))
    preview = "--source", photos, "--state", tmp_path / "scratch", "--preview", tmp_path / "view.jpg"
    site.run("sensor", "--config", site.config("gate"), *preview)
    site.replay("gate", photos, "--faces")
    assert not get_node(site, "gate")["duplicate_key"]

    site.replay("clone", photos, "--faces")
    wait_until(lambda: list_alert_kinds(site, "gate") == ["duplicate_key"])
    site.call("DELETE", f"/people/{site.call('GET', '/people')['items'][0]['id']}")
    site.replay("gate", photos, "--faces")
    listing = site.run("node", "list").stdout
    assert "Several sensors use this node's key" in listing and "erasure pending" in listing

    public_key = site.call("POST", f"/nodes/{node_id}/revoke")["public_key"]
    assert site.api.post("/nodes", json={"name": "gate", "public_key": public_key}).status_code == 409
    site.add_node("gate")
    assert not get_node(site, "gate")["duplicate_key"]
