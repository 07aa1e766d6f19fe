"""A person's page and the spreadsheet import, in Chromium."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.support import Camera, photo, write_models

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)


def test_an_imported_person_is_edited_and_loses_a_photo(open_console, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/ana.png").write_bytes(photo(0))
    (tmp_path / "staff.csv").write_text("Name,Team,Photo\n<b>Ana</b>,Sales,ana.png\nBen,Sales,missing.png\n")
    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", write_models(tmp_path))
        console = open_console(harness, viewport={"width": 360, "height": 740}).log_in()
        page, outcome = console.page, console.page.get_by_role("region", name="Import")
        console.go_to_page("People")
        console.click_button("Import a spreadsheet")
        console.dialog.get_by_label("Spreadsheet").set_input_files(tmp_path / "staff.csv")
        console.dialog.get_by_label("Folder of photos").set_input_files(tmp_path / "photos")
        console.dialog.get_by_text("Columns, dates and encoding").click()
        console.dialog.get_by_label("already cut closely").check()
        console.submit_dialog("Check")
        expect(outcome).to_contain_text("Row 3 (Ben): missing.png: there is no such photo")
        assert harness.call("GET", "/people")["items"] == []

        held_routes = []
        page.route("**/people/import?*", lambda route: held_routes.append(route), times=1)
        console.click_button("Import 1 row")
        console.go_to_page("Live")
        console.go_to_page("People")
        expect(outcome.get_by_role("progressbar")).to_be_visible()
        held_routes[0].continue_()
        expect(outcome).to_contain_text("1 added, 0 updated, 0 unchanged, 1 refused")

        with closing(Camera(harness, "gate")) as camera:
            camera.see(harness.call("GET", "/people")["items"][0]["id"])
        page.get_by_role("link", name="<b>Ana</b>").click()
        expect(page.get_by_role("img", name="ana.png")).to_have_js_property("naturalWidth", 160)
        expect(console.get_list_items("Visits")).to_contain_text(["at gate"])
        console.click_button("Edit record")
        console.dialog.get_by_label("Valid until").fill("2020-01-31")
        console.submit_dialog("Save")
        expect(page.get_by_text("Expired after 31 Jan 2020")).to_be_visible()
        expect(page.get_by_role("region", name="Record")).to_contain_text("Sales")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        console.click_button("Remove ana.png")
        console.submit_dialog("Erase")
        expect(page.get_by_text("They have no photos")).to_be_visible()
        expect(page.get_by_role("region", name="Erasure")).to_contain_text("Erased from the sink")
