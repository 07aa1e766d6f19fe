"""The console in Chromium, against a real sink and real sensors."""

import csv
import re
import threading
from datetime import datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.console.site import copy_photos, enrol

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)

PAGES = ("Live", "People", "Strangers", "Nodes", "Stats")
AWKWARD_NAMES = ("<b>x</b>", "=1+1", "a/b", "A&B", "김민수", "<img src=x onerror=alert(1)>", "#?%2F+ " + "w" * 120)
RECORD_ARRIVALS = """() => {
    window.arrivals = {};
    new MutationObserver(() => {
        for (const row of document.querySelectorAll("[data-event]")) arrivals[row.dataset.event] ??= Date.now();
    }).observe(document.body, { childList: true, subtree: true });
}"""


def test_from_a_new_sink_to_an_erasure(site, faces, open_console, tmp_path):
    console = open_console(site).log_in()
    page, (ana, ben, visitor, passer_by) = console.page, faces[:4]
    expect(page.get_by_text("No sightings yet")).to_be_visible()

    copy_photos(tmp_path / "people/Ana", *ana[:3])
    copy_photos(tmp_path / "people/Ben", *ben[:3])
    Image.new("L", (200, 200), 128).save(tmp_path / "people/Ben/wall.png")
    (tmp_path / "people/Ben/notes.txt").write_text("not a photo")
    page.get_by_role("link", name="Add photos").click()
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "people")
    console.submit_dialog("Enrol")
    outcome = page.get_by_role("region", name="Upload")
    expect(outcome).to_contain_text("Enrolled 6 photos of 2 people")
    expect(outcome.get_by_role("listitem")).to_have_text(["Refusedwall.png (Ben): no face found"])
    expect(console.get_list_items("People").get_by_role("link")).to_have_text(["Ana", "Ben"])

    console.go_to_page("Nodes")
    console.click_button("Add a node")
    console.dialog.get_by_label("Budget").fill("lots")
    console.submit_dialog("Add", "gate")
    expect(console.dialog.get_by_role("alert")).to_contain_text("5MB/month")
    console.dialog.get_by_label("Budget").fill("1GB/day")
    console.submit_dialog("Add")
    expect(console.dialog).to_contain_text("facewire sensor --config node.toml --source picamera")
    with page.expect_download() as download:
        console.click_button("Download node.toml")
    download.value.save_as(site.config("gate"))
    console.click_button("Done")

    console.go_to_page("Live")
    page.evaluate(RECORD_ARRIVALS)
    site.replay("gate", copy_photos(tmp_path / "seen", *visitor[:4], passer_by[0], ben[4], ana[4]))
    rows = console.get_list_items("Sightings")
    expect(rows).to_have_count(7)
    expect(rows.first).to_contain_text("Ana at gate")
    shown_ms = page.evaluate("arrivals")
    delays_s = [
        shown_ms[str(event["id"])] / 1000 - datetime.fromisoformat(event["received_at"]).timestamp()
        for event in site.call("GET", "/events")["items"]
    ]

    accuracy = page.get_by_role("region", name="Accuracy").locator("strong")
    console.click_button("Right", rows.first)
    expect(rows.first).to_contain_text("Confirmed")
    expect(rows.first.get_by_role("button", name="Undo")).to_be_focused()
    console.go_to_page("Stats")
    expect(accuracy).to_have_text("100%")
    console.go_to_page("Live")
    console.click_button("Other…", rows.nth(1))
    console.submit_dialog("Save", "Ana")
    expect(rows.nth(1)).to_contain_text("Logged as Ben")
    console.go_to_page("Stats")
    expect(accuracy).to_have_text("50%")

    console.go_to_page("Strangers")
    expect(console.get_list_items("Strangers")).to_have_count(1)
    console.click_button("Name this person")
    console.submit_dialog("Enrol", "Cleo")
    expect(page.get_by_text("No repeat visitors")).to_be_visible()
    console.go_to_page("Live")
    site.replay("gate", copy_photos(tmp_path / "back", visitor[5]))
    expect(rows.first).to_contain_text("Cleo at gate")

    console.go_to_page("People")
    console.click_button("Erase Cleo")
    console.submit_dialog("Erase")
    expect(console.get_list_items("People").get_by_role("link")).to_have_text(["Ana", "Ben"])
    for label in PAGES:
        console.go_to_page(label)
        assert "Cleo" not in page.content()

    console.go_to_page("People")
    console.click_button("Merge Ben")
    console.submit_dialog("Merge", "Ana")
    expect(console.dialog.get_by_role("alert")).not_to_be_empty()  # They are different people.
    console.dialog.get_by_role("checkbox").check()
    console.submit_dialog("Merge")
    expect(console.get_list_items("People")).to_contain_text(["6 faces"])
    console.go_to_page("Nodes")
    expect(console.get_list_items("Nodes")).to_contain_text(["of 1GB/day"])
    console.click_button("Revoke gate")
    console.submit_dialog("Revoke")
    expect(console.get_list_items("Nodes")).to_contain_text(["Revoked"])
    assert sorted(delays_s)[len(delays_s) // 2] < 1


def test_names_stay_text_and_pages_fit_a_phone(site, faces, open_console, tmp_path):
    console = open_console(site, viewport={"width": 360, "height": 740}, has_touch=True).log_in()
    page, node = console.page, "<b>A&B=?#"
    console.go_to_page("People")
    for name, photos in zip(AWKWARD_NAMES, faces, strict=False):
        page.locator("input[multiple]").set_input_files(photos[:3])
        console.submit_dialog("Enrol", name)
        expect(page.get_by_role("link", name=name, exact=True)).to_be_visible()
    site.add_node(node)
    site.replay(node, copy_photos(tmp_path / "seen", *(photos[0] for photos in faces[: len(AWKWARD_NAMES)])))

    for label in PAGES:
        console.go_to_page(label)
        assert page.locator("main b:text-is('x'), main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.get_by_role("rowheader").last).to_contain_text(node)
    console.go_to_page("Live")
    page.get_by_label("Node").select_option(label=node)
    for name in AWKWARD_NAMES:
        page.get_by_label("Person").select_option(label=name)
        expect(console.get_list_items("Sightings").locator(".what p:first-child")).to_have_text([f"{name} at {node}"])
        with page.expect_download() as download:
            console.click_button("Export CSV")
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            assert [row["person"] for row in csv.DictReader(file)] == ["'=1+1" if name == "=1+1" else name]


def test_a_dropped_directory_is_one_person(site, faces, open_console, tmp_path):
    console = open_console(site).log_in()
    console.go_to_page("People")
    directory, box = copy_photos(tmp_path / "Zoë", *faces[0][:2]), console.page.locator(".drop").bounding_box()
    (directory / "._000.png").write_text("a resource fork")
    dragged = {
        "x": box["x"] + 9,
        "y": box["y"] + 9,
        "data": {"items": [], "files": [str(directory)], "dragOperationsMask": 1},
    }
    devtools = console.page.context.new_cdp_session(console.page)
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, **dragged})
    expect(console.dialog.get_by_label("2 photos in Zoë")).to_have_value("Zoë")
    console.page.keyboard.press("Enter")
    console.click_button("Rename Zoë")
    console.page.keyboard.type("Zoe\n")
    expect(console.get_list_items("People")).to_contain_text(["Zoe2 faces"])


def test_live_carries_on_after_the_sink_restarts(site, faces, open_console, tmp_path):
    site.add_node("gate")
    console = open_console(site).log_in()
    site.sink.terminate()
    site.sink.wait()
    expect(console.page.get_by_text("Reconnecting")).to_be_visible()
    site.start_sink()
    site.replay("gate", copy_photos(tmp_path / "seen", faces[0][0]))
    expect(console.get_list_items("Sightings")).to_contain_text([re.compile(r"(Unknown|Stranger \d+) at gate")])


def test_a_login_link_works_once(plain_site, open_console):
    link = f"{plain_site.url}/#login={plain_site.call('POST', '/login-codes', json={'role': 'admin'})['code']}"
    first, second = open_console(plain_site), open_console(plain_site)
    first.page.goto(link)
    first.wait_for_page("Live")
    assert "login" not in first.page.url
    second.page.goto(link)
    expect(second.page.get_by_text("has been used or has expired")).to_be_visible()
    second.page.get_by_label("API token").fill("wrong")
    second.click_button("Log in")
    expect(second.page.get_by_role("alert")).to_contain_text("does not know this token")


def test_a_read_only_token_is_offered_no_changes_and_is_logged_out_when_revoked(plain_site, faces, open_console):
    enrol(plain_site, "Dara", faces[5][:2], faces=True)
    plain_site.add_node("porch")
    added = plain_site.call("POST", "/tokens", json={"name": "viewer"})
    console = open_console(plain_site).log_in(added["token"])
    for label, text in (("People", "Dara"), ("Nodes", "porch"), ("Strangers", "strangers cannot be grouped")):
        console.go_to_page(label)
        expect(console.page.get_by_role("main")).to_contain_text(text)
        expect(console.page.get_by_role("main").get_by_role("button")).to_have_count(0)
    console.go_to_page("Live")
    plain_site.call("DELETE", f"/tokens/{added['id']}")
    expect(console.page.get_by_label("API token")).to_be_visible()


def test_another_site_cannot_use_the_login(plain_site, open_console, tmp_path):
    context = open_console(plain_site).log_in().page.context
    assert context.cookies() == []
    (tmp_path / "index.html").write_text(f'<iframe src="{plain_site.url}/"></iframe>')
    changes = len(plain_site.call("GET", "/audit")["items"])
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        other = context.new_page()
        other.goto(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert not other.frames[1].url.startswith(plain_site.url)
    outcomes = other.evaluate(
        """async (api) => {
            const outcome = (path, options) =>
                fetch(api + path, { credentials: "include", ...options }).then(({ type }) => type, () => "blocked");
            return [
                await outcome("people"),
                await outcome("people", { headers: { Authorization: "Bearer x" } }),
                await outcome("backup", { method: "POST", mode: "no-cors" }),
                await outcome("nodes", { method: "POST", mode: "no-cors", body: '{"name": "planted"}' }),
            ];
        }""",
        f"{plain_site.url}/api/v1/",
    )
    assert outcomes[:2] == ["blocked", "blocked"]
    assert len(plain_site.call("GET", "/audit")["items"]) == changes
