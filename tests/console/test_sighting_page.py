"""The page of one sighting, and an operator's path from an unknown visitor to their erasure."""

import pytest
from playwright.sync_api import expect

from facewire_lab.testing.harness import ProcessHarness
from tests.console.site import enrol
from tests.integrations.support import photo, write_models
from tests.support.site import list_events
from tests.support.thumbnails import add_thumbnail_node, find_copies, run_sensor, wait_for_erasure, write_photos

pytestmark = pytest.mark.system
TIMEOUT_MS = 30_000


def wait_for_image(page, name):
    expect(image := page.get_by_role("img", name=name)).not_to_have_js_property("naturalWidth", 0, timeout=TIMEOUT_MS)
    expect(image).to_be_visible()


def test_the_page_explains_the_match_and_fetches_the_picture_only_on_request(open_console, tmp_path):
    with ProcessHarness(tmp_path) as site:
        site.start_sink("--models", write_models(tmp_path))
        for index, name in enumerate(("<b>Ana</b>", "Bo")):
            site.call("POST", "/people", data={"name": name}, files=[("file", photo(index))], params={"faces": True})
        add_thumbnail_node(site, "gate")
        with run_sensor(site, "gate", write_photos(tmp_path / "photos", 0, 5), 2, "--faces") as (known, unknown):
            console = open_console(site, viewport={"width": 320, "height": 700}).open_page(f"events/{known['id']}")
            page, main = console.page, console.page.locator("main")
            wait_for_image(page, "The enrolled photo of <b>Ana</b>")
            expect(main).to_contain_text("Sure <b>Ana</b> scored")
            expect(main).to_contain_text("Runner-upBo")
            assert site.call("GET", f"/events/{known['id']}/thumbnail/status")["state"] == "on_node"
            console.click_button("Fetch picture")
            wait_for_image(page, "The face that the camera saw")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.goto(f"{site.url}/#/events/{unknown['id']}")
        expect(main).to_contain_text("No match")
        console.click_button("Fetch picture")
        expect(main).to_contain_text("gate is not connected; the request is queued")

        viewer = open_console(site).log_in(site.call("POST", "/tokens", json={"name": "viewer"})["token"])
        viewer.page.get_by_role("link", name=f"View sighting {known['id']}").click()
        expect(viewer.page.locator("main")).to_contain_text("Pictures need an admin login.")
        viewer.page.goto(f"{site.url}/#/events/999")
        expect(viewer.page.locator("main")).to_contain_text("No such sighting")


def test_an_operator_sees_names_finds_and_erases_a_visitor(open_console, shared, tmp_path):
    corridor = shared / "data/walks/corridor"
    with ProcessHarness(tmp_path) as site:
        site.environment["HF_HUB_CACHE"] = str(shared / "hub")
        site.start_sink("--models", "opencv")
        wrong_photo, *photos = (
            shared / "data/walks/corridor/gallery" / name for name in ("q/1.jpg", "p/1.jpg", "p/2.jpg")
        )
        other_id = enrol(site, "Pat", photos)
        files = [("file", ("wrong.jpg", wrong_photo.read_bytes()))]
        site.call("POST", "/people", data={"name": "Pat"}, files=files, params={"force": True})
        add_thumbnail_node(site, "gate")
        site.replay("gate", corridor / "video.mp4")
        visit_count = len(list_events(site, "gate"))
        with run_sensor(site, "gate", corridor / "video.mp4", 2 * visit_count) as events:
            visit = min(
                (each for each in events[visit_count:] if not each["low_quality"]), key=lambda each: each["score"]
            )
            earlier_visit = events[events.index(visit) - visit_count]
            assert visit["person"] is None and earlier_visit["box"] == visit["box"]

            console = open_console(site).log_in()
            page = console.page
            page.get_by_role("link", name=f"View sighting {visit['id']}", exact=True).click()
            console.click_button("Fetch picture")
            wait_for_image(page, "The face that the camera saw")
            content = site.api.get(f"/events/{visit['id']}/thumbnail").content
            assert find_copies(site.data, content) and find_copies(tmp_path / "gate", content)

            console.click_button("Enrol…")
            console.submit_dialog("Enrol", "Vera")
            expect(page.get_by_label(f"Event {earlier_visit['id']}", exact=True)).to_be_checked(timeout=TIMEOUT_MS)
            page.get_by_role("button", name="selected visit").click()
            expect(page.get_by_text("No visits found")).to_be_visible(timeout=TIMEOUT_MS)
            person_id = site.call("GET", f"/events/{earlier_visit['id']}")["person_id"]
            assert person_id not in (None, other_id)

            page.goto(f"{site.url}/#/people/{other_id}")
            console.click_button("Remove wrong.jpg")
            console.submit_dialog("Erase")
            expect(console.get_list_items("Photos")).to_have_count(2, timeout=TIMEOUT_MS)

            page.goto(f"{site.url}/#/people/{person_id}")
            expect(page.get_by_role("heading", name="Vera")).to_be_visible()
            console.click_button("Erase")
            console.submit_dialog("Erase")
            expect(console.dialog).to_be_hidden(timeout=TIMEOUT_MS)
            wait_for_erasure(site, "gate")
            assert find_copies(tmp_path, content) == []

            page.goto(f"{site.url}/#/events/{visit['id']}")
            expect(page.locator("main")).to_contain_text("It has been erased.")
            others = [each for each in list_events(site, "gate") if each["status"] == "matched" and each["person"]]
            assert site.api.post(f"/events/{others[0]['id']}/thumbnail", params={"timeout_s": 30}).status_code == 200
