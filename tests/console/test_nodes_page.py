from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from facewire_common.protocol import messages as m
from facewire_common.transport.wakeup import WakeupSocket
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_lab.testing.simulated_node import SimulatedNode, build_idle_status
from tests.support.site import get_node

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)


def test_a_duplicate_key_and_a_refused_local_mode_are_shown(plain_site, open_console):
    plain_site.add_node("twin")
    for _ in range(2):
        with closing(WakeupSocket()) as wakeup, closing(SimulatedNode(plain_site.config("twin"), wakeup)) as node:
            node.request(m.Hello(1, m.Mode.LOCAL, False, build_idle_status(node.origin), start_count=1))
            node.request(build_idle_status(node.origin))
    console = open_console(plain_site).log_in()
    console.go_to_page("Nodes")
    card = console.get_list_items("Nodes").filter(has_text="twin")
    expect(card).to_contain_text("Duplicate key")
    expect(card).to_contain_text("facewire node set twin --mode local")
    console.click_button("Change twin")
    console.dialog.get_by_label("Mode").select_option("local")
    console.submit_dialog("Save")
    expect(card).not_to_contain_text("--mode local")
    assert get_node(plain_site, "twin")["settings"]["mode"] == "local"


def test_change_sends_only_edited_fields_and_explains_what_cta_needs(plain_site, open_console):
    node_id = plain_site.call("POST", "/nodes", json={"name": "side door"})["id"]
    console = open_console(plain_site).open_page("nodes")
    console.click_button("Change side door")
    plain_site.call("PATCH", f"/nodes/{node_id}", json={"budget": "7MB/month"})
    console.dialog.get_by_label("Mode").select_option("cta")
    expect(console.dialog.get_by_text("allow_pixels = true")).to_be_visible()
    console.submit_dialog("Save")
    expect(console.page.locator(".toast")).to_contain_text("CTA is not in use yet")
    settings = get_node(plain_site, "side door")["settings"]
    assert (settings["mode"], settings["budget"]) == ("cta", "7MB/month")


def test_a_new_key_survives_escape_and_a_revoked_node_can_be_added_again_or_removed(plain_site, open_console):
    console = open_console(plain_site).open_page("nodes")
    page, card = console.page, console.get_list_items("Nodes").filter(has_text="shed")
    console.click_button("Add a node")
    console.dialog.get_by_label("Mode").select_option("cta")
    console.dialog.get_by_label("Keep a picture").check()
    console.submit_dialog("Add", "shed")
    expect(console.dialog).to_contain_text("thumbnails = true")
    expect(console.dialog).to_contain_text("secret_key")
    for _ in range(3):
        page.keyboard.press("Escape")
    console.click_button("Done")
    expect(console.dialog).to_contain_text("has not been downloaded")
    console.click_button("Done")

    console.click_button("Revoke shed")
    console.submit_dialog("Revoke")
    console.click_button("Add again shed")
    expect(console.dialog.get_by_label("Mode")).to_have_value("cta")
    console.click_button("Cancel")
    console.click_button("Remove shed")
    console.submit_dialog("Remove")
    expect(card).to_have_count(0)


def test_aim_shows_a_frame_from_the_node(plain_site, open_console):
    plain_site.config("aimed").write_text(
        plain_site.call("POST", "/nodes", json={"name": "aimed", "mode": "cta"})["config"]
    )
    with closing(WakeupSocket()) as wakeup, closing(SimulatedNode(plain_site.config("aimed"), wakeup)) as node:
        node.handshake(m.Mode.CTA)
        console = open_console(plain_site).open_page("nodes")
        console.click_button("Aim aimed")
        while not isinstance(node.receive(), m.SnapshotRequest):
            pass
        node.request(m.Snapshot(encode_jpeg(np.zeros((48, 64, 3), np.uint8), 50)))
        expect(console.dialog.get_by_role("img")).to_have_js_property("naturalWidth", 64)


def test_tracking_is_set_for_a_node_and_for_one_camera(plain_site, open_console):
    cameras = {"front": {"direction": "in"}, "side": {"tracking": {"max_turn": 0.5, "motion_gate": False}}}
    node_id = plain_site.call("POST", "/nodes", json={"name": "lobby", "settings": {"cameras": cameras}})["id"]
    console = open_console(plain_site).open_page("nodes")
    console.click_button("Tracking lobby")
    get_field = console.dialog.get_by_label
    plain_site.call("PATCH", f"/nodes/{node_id}", json={"tracking": {"fuse_frames": 3}})
    get_field("Minimum face height").fill("48")
    get_field("Applies to").select_option("side")
    expect(get_field("Motion gate")).to_have_value("false")
    get_field("Maximum turn").clear()
    get_field("Region").fill("0.25, 0, 0.75, 1")
    get_field("Minimum face height").fill("4")
    console.submit_dialog("Save")
    expect(console.dialog.get_by_role("alert")).to_contain_text("min_face_px")
    get_field("Minimum face height").fill("64")
    console.submit_dialog("Save")
    expect(console.page.locator(".toast")).to_contain_text("Saved")
    settings = get_node(plain_site, "lobby")["settings"]
    front, side = settings["cameras"]["front"], settings["cameras"]["side"]
    assert settings["tracking"] == {"min_face_px": 48, "fuse_frames": 3}
    assert (side["tracking"], side["region"]) == ({"min_face_px": 64, "motion_gate": False}, [0.25, 0, 0.75, 1])
    assert (front["tracking"], front["direction"]) == (None, "in")


def test_a_failed_camera_has_one_notice(plain_site, open_console):
    page = open_console(plain_site).open_page("nodes").page
    cameras = [
        {"name": "front", "state": "missing", "picture": "ok", "problem": "cannot open the stream"},
        {"name": "side", "state": "ok", "picture": "ok", "problem": None},
    ]
    health = {"cameras": cameras, "problem": "front: cannot open the stream"}
    problems = page.evaluate(
        "async (node) => (await import(new URL('lib/node-health.js', document.querySelector('script').src)))"
        ".listProblems(node)",
        {"state": "online", "settings": {}, "health": health},
    )
    assert [problem["text"] for problem in problems] == ["Camera front is missing: cannot open the stream"]
